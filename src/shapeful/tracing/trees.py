"""Nested arguments and results, taken apart into their leaves and put together again.

`{"a": x, "b": [y, z]}` is a `Tree` with the leaves `x`, `y` and `z`.
The path of `y` is `['b'][0]`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any, Final, NamedTuple

from shapeful.errors import TraceError

MAX_DEPTH: Final = 32


class Tree(NamedTuple):
    """A value's structure. None stands for a leaf."""

    kind: type
    keys: tuple[Any, ...]
    """Positions, a dict's keys or a record's fields."""
    children: tuple[Tree | None, ...]

    @property
    def is_record(self) -> bool:
        return is_dataclass(self.kind) or hasattr(self.kind, "_fields")

    def path(self, root: str, key: Any) -> str:
        """That of a child, as `@checked` spells it: `x.ids`, `x[0]`, `x['ids']`."""
        return f"{root}.{key}" if self.is_record else f"{root}[{key!r}]"


def flatten(value: Any, leaves: list[Any], depth: int = 0) -> Tree | None:
    """Add the value's leaves to the list."""
    kind = type(value)
    keys: Any
    items: Any
    if isinstance(value, dict):
        keys, items = value, value.values()
    elif isinstance(value, tuple | list):
        keys, items = getattr(value, "_fields", range(len(value))), value
    elif is_dataclass(kind):
        keys = [each.name for each in fields(value) if hasattr(value, each.name)]
        items = [getattr(value, key) for key in keys]
    else:
        leaves.append(value)
        return None
    if depth == MAX_DEPTH:
        raise TraceError(f"a value contains itself, or nests more than {MAX_DEPTH} deep")
    return Tree(kind, tuple(keys), tuple([flatten(item, leaves, depth + 1) for item in items]))


def rebuild(tree: Tree | None, leaves: Iterator[Any]) -> Any:
    if tree is None:
        return next(leaves)
    items = [rebuild(child, leaves) for child in tree.children]
    kind: Any = tree.kind
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    if issubclass(kind, list):
        return kind(items)
    pairs = zip(tree.keys, items, strict=True)
    if issubclass(kind, dict):
        mapping = kind()
        mapping.update(pairs)
        return mapping
    # Its `__post_init__` has done its work on the leaves already.
    record = object.__new__(kind)
    for key, item in pairs:
        object.__setattr__(record, key, item)
    return record


def paths(tree: Tree | None, root: str) -> Iterator[str]:
    """Each leaf's name."""
    if tree is None:
        yield root
        return
    for key, child in zip(tree.keys, tree.children, strict=True):
        yield from paths(child, tree.path(root, key))
