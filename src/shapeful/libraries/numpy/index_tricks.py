"""The objects that make an array from a subscript: `r_`, `c_`, `mgrid` and `ogrid`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import isfinite

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, CannotTell
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.libraries.arguments import Arrays, is_sequence, shaped
from shapeful.libraries.numpy.arguments import as_array
from shapeful.libraries.numpy.creation import arange, meshgrid, with_rank
from shapeful.libraries.numpy.joining import as_columns, joined_along
from shapeful.libraries.numpy.promotion import promoted, promoted_weakly
from shapeful.libraries.numpy.table import TABLE, entry
from shapeful.libraries.table import finished


def _range(span: Value) -> TensorType:
    if not isinstance(span, slice):
        raise CannotTell
    start, step = (0 if span.start is None else span.start), span.step
    if isinstance(step, complex):
        # `0:1:5j` is five points.
        return shaped(int(abs(step)) if isfinite(abs(step)) else UNKNOWN, dtype=dtypes.FLOAT64)
    found = arange(start, span.stop, step)
    assert isinstance(found, TensorType)
    plain = all(as_array(each).literal for each in (start, span.stop, step or 1))
    return found if plain else found.with_dtype(dtypes.ANY)


def _in_a_row(parts: Arrays) -> TensorType:
    return joined_along(parts, 0, lambda x: with_rank(x, 1))


def _side_by_side(parts: Arrays) -> TensorType:
    return joined_along(parts, -1, as_columns)


def _concatenated(how: Callable[[Arrays], TensorType], items: Sequence[Value]) -> Value:
    # A leading string changes the axis and the rank.
    if items[0] is OPAQUE or isinstance(items[0], str):
        return OPAQUE
    parts = [_range(item) if isinstance(item, slice) else item for item in items]
    return entry(how, promoted_weakly)([parts], {})


def _grid(sparse: bool, items: Sequence[Value]) -> Value:
    ranges = list(map(_range, items))
    dtype = promoted(*ranges)
    if sparse:
        return meshgrid(*(each.with_dtype(dtype) for each in ranges), sparse=True, indexing="ij")
    return shaped(len(ranges), *(each.shape[0] for each in ranges), dtype=dtype)


def _subscripted(name: str, args: Sequence[Value], _: Mapping[str, Value]) -> Value:
    key = args[0] if len(args) == 1 else ()
    several = type(key) is tuple
    if isinstance(key, Many) or key == ():
        return OPAQUE
    items = key if is_sequence(key) and several else [key]
    if name.endswith("_"):
        return _concatenated(_in_a_row if name == "r_" else _side_by_side, items)
    return finished(_grid(name == "ogrid", items) if several else _range(key), scalar=False)


for _name in ("r_", "c_", "mgrid", "ogrid"):
    TABLE[f"{_name}.__getitem__"] = partial(_subscripted, _name)
