"""Reading einops' patterns, and matching one side of a pattern to a shape.

`parse("b (h 2) ... 1")` is `(("b",), ("h", 2), ("...",), ())`: a group for each axis, holding the
names and numbers whose product is its size. A `...` outside brackets is the string `"..."`.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Final, TypeAlias

from shapeful.algebra.size import CannotTell, Size, product
from shapeful.algebra.types import TensorType
from shapeful.errors import ShapeError
from shapeful.rules.guards import require_divisible, require_rank, require_size

Group: TypeAlias = tuple[str | int, ...]
Side: TypeAlias = tuple[Group | str, ...]
Lengths: TypeAlias = dict[str, tuple[Size, ...]]
"""The size that each name stands for. Only `...` stands for more or fewer than one."""

REST: Final = "..."
_NAME: Final = re.compile(r"\.\.\.|\w+")
_AXIS: Final = re.compile(r"\([^()]*\)|[^ ()]+|[()]")


@lru_cache(maxsize=1024)
def parse(text: str) -> Side:
    side: list[Group | str] = []
    for axis in _AXIS.findall(text):
        words = axis.strip("()").split()
        if axis in ("(", ")") or not all(map(_NAME.fullmatch, words)):
            raise ShapeError(f"{axis!r} in {text.strip()!r} is not an axis or a group of axes")
        group = tuple(int(word) if word.isdecimal() else word for word in words if word != "1")
        side.append(REST if axis == REST else group)
    return tuple(side)


def sides(pattern: str) -> tuple[Side, Side]:
    if pattern.count("->") != 1:
        raise ShapeError(f"{pattern!r} must have one '->'")
    left, right = map(parse, pattern.split("->"))
    for names in map(names_in, (left, right)):
        if twice := [name for name in names if names.count(name) > 1]:
            raise ShapeError(f"{pattern!r} has {twice[0]} twice on one side")
    return left, right


def parts_of(side: Side) -> list[str | int]:
    return [part for axis in side for part in ([axis] if isinstance(axis, str) else axis)]


def names_in(side: Side) -> list[str]:
    return [part for part in parts_of(side) if isinstance(part, str)]


def matched(x: TensorType, side: Side, given: Mapping[str, Size]) -> Lengths:
    """The size of each name, from the shape and from those that the call gives."""
    fixed = len(side) - (REST in side)
    require_rank(x, fixed, None if REST in side else fixed)
    lengths: Lengths = {name: (size,) for name, size in given.items()}
    at = 0
    for axis in side:
        if isinstance(axis, str):
            lengths[REST] = x.shape[at : at + x.rank - fixed]
            at += x.rank - fixed
        else:
            lengths |= _factors(x, at, axis, given)
            at += 1
    return lengths


def _factors(x: TensorType, at: int, group: Group, given: Mapping[str, Size]) -> Lengths:
    text = f"({' '.join(map(str, group))})" if len(group) != 1 else str(group[0])
    missing = [part for part in group if isinstance(part, str) and part not in given]
    known = product([p if isinstance(p, int) else given[p] for p in group if p not in missing])
    if len(missing) > 1 or (REST in missing):
        raise ShapeError(f"the sizes in {text} cannot be worked out: give all of them but one")
    if not missing:
        size = require_size(x, at, known, f"for {text}")
        return {part: (size,) for part in group if isinstance(part, str) and len(group) == 1}
    if known == 0:
        raise CannotTell
    return {missing[0]: (require_divisible(x.shape[at], known, f"axis {at} of {x}"),)}


def shape_of(side: Side, lengths: Lengths) -> Sequence[Size]:
    shape: list[Size] = []
    for axis in side:
        if isinstance(axis, str):
            shape += lengths[REST]
        else:
            factors = [(part,) if isinstance(part, int) else lengths[part] for part in axis]
            shape.append(product([size for sizes in factors for size in sizes]))
    return shape
