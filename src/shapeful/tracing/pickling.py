"""A fused function's graphs as plain data, so that a pickle names none of our modules.

Each of our records becomes a tuple that starts with its kind, so the classes may move:

    Comparison(symbol("n"), ">=", 2)  ->  ("Comparison", {"left": ("Expr", ...), ...})

The user's own values and classes, and NumPy's arrays, are left to `pickle`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Final

from shapeful import __version__
from shapeful.algebra import size, types
from shapeful.algebra.comparison import Comparison
from shapeful.errors import ModelError
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.blueprint import Blueprint, Output
from shapeful.tracing.guards import Replay, Requirement
from shapeful.tracing.parameters import Fixed, Input, Layout, Setting
from shapeful.tracing.recording import Graph, Node, Recording
from shapeful.tracing.trees import Tree
from shapeful.tracing.variants import Choice, Variants

FORMAT: Final = 1
"""Raise it when a record's fields change in a way that older pickles must be converted for."""

_RECORDS: Final[Mapping[str, Any]] = {
    each.__name__: each
    for each in (
        Blueprint, Choice, Comparison, Fixed, Graph, Input, Layout, Node, Output, Recording, Replay,
        Requirement, Setting, types.MapType, types.OptionalType, types.SequenceType,
        types.TensorType,
    )
}  # fmt: skip
_CONTAINERS: Final[Mapping[str, Any]] = {"tuple": tuple, "list": list, "frozenset": frozenset}
_SINGLETONS: Final = {"unknown": size.UNKNOWN, "any axes": size.ANY_AXES, "Tensor": Tensor}


def packed(variants: Mapping[str, Any], blueprints: Mapping[Hashable, Blueprint]) -> dict[str, Any]:
    graphs = _Packer().pack((dict(variants), dict(blueprints)))
    return {"version": FORMAT, "written by": __version__, "graphs": graphs}


def unpacked(state: Mapping[str, Any]) -> tuple[Variants, dict[Hashable, Blueprint]]:
    if state["version"] > FORMAT:
        raise ModelError(
            f"this fused function was pickled by shapeful {state['written by']}, whose format is "
            f"too new for {__version__}"
        )
    kept, blueprints = _unpack(state["graphs"])
    if state["written by"] != __version__:
        # Another version may write other nodes for the same function.
        del kept["_fingerprint"]
    variants = object.__new__(Variants)
    variants.__setstate__(kept)
    return variants, blueprints


class _Packer:
    """What is shared stays shared, which keeps the pickle small."""

    def __init__(self) -> None:
        self._done: Final[dict[int, tuple[object, object]]] = {}

    def pack(self, value: Any) -> Any:
        if type(value) in (str, int, bool, type(None)):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, self._new(value)
        return self._done[id(value)][1]

    def _new(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if name := next((name for name, each in _SINGLETONS.items() if each is value), None):
            return name, None
        if kind is dict:
            return "dict", [(self.pack(key), self.pack(item)) for key, item in value.items()]
        if _CONTAINERS.get(kind.__name__) is kind:
            return kind.__name__, list(map(self.pack, value))
        if kind in (size.Expr, size.Variadic):
            return kind.__name__, self.pack((dict(value.terms), value.text))
        if kind is size.Atom:
            return "Atom", self.pack((str(value), value.kind, value.args))
        if kind is Tree:
            # The class of a model's outputs has no name to be pickled by, but its instances pickle.
            whole = tuple.__new__(value.kind, value.keys) if issubclass(value.kind, tuple) else None
            return "Tree", (
                whole if value.is_record and whole else value.kind,
                self.pack(value[1:]),
            )
        if _RECORDS.get(kind.__name__) is kind:
            names = [each.name for each in fields(value)] if is_dataclass(value) else value._fields
            return kind.__name__, {name: self.pack(getattr(value, name)) for name in names}
        return "value", value


def _unpack(data: Any) -> Any:
    if type(data) is not tuple:
        return data
    kind, parts = data
    if kind in _SINGLETONS or kind == "value":
        return _SINGLETONS.get(kind, parts)
    if kind == "dict":
        return {_unpack(key): _unpack(item) for key, item in parts}
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](map(_unpack, parts))
    if kind in ("Expr", "Variadic", "Atom"):
        return getattr(size, kind)(*_unpack(parts))
    if kind == "Tree":
        return tree_like(parts[0], *_unpack(parts[1]))
    return _RECORDS[kind](**{name: _unpack(each) for name, each in parts.items()})


def tree_like(example: Any, *rest: Any) -> Tree:
    """`example` is the tree's class, or an instance of it."""
    return Tree(example if isinstance(example, type) else type(example), *rest)
