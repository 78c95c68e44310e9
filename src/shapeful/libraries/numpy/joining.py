"""Joining and splitting."""

from collections.abc import Callable
from itertools import pairwise

from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, Size
from shapeful.algebra.types import MAX_VALUES, TensorType
from shapeful.analysis.plain import Many, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    Arrays,
    apply,
    is_sequence,
    is_size,
    number,
    one_axis,
    reshaped,
    resized,
    signed,
)
from shapeful.libraries.numpy.arguments import as_array
from shapeful.libraries.numpy.creation import with_rank
from shapeful.libraries.numpy.promotion import promoted, promoted_weakly
from shapeful.libraries.numpy.reductions import along, flat
from shapeful.libraries.numpy.structure import with_depth
from shapeful.libraries.numpy.table import maps, writes_within_kind
from shapeful.rules.guards import require_divisible, require_rank, same_dim
from shapeful.rules.indexing import indexed


def _first(arrays: Arrays) -> TensorType:
    if not arrays.items:
        raise ShapeError("needs at least one array")
    return arrays.items[0]


def joined_along(
    arrays: Arrays, axis: Value, adjust: Callable[[TensorType], TensorType] = lambda x: x
) -> TensorType:
    axis, first = number(axis), adjust(_first(arrays))
    require_rank(first, 1)
    at = one_axis(first, axis)
    result = apply("Concat", *map(adjust, arrays.items), axis=at)
    return resized(result, at, result.shape[at] * arrays.times)


@maps("concatenate concat", dtype=promoted_weakly)
@writes_within_kind
def concatenate(
    arrays: Arrays, /, axis: Value = 0, out: Value = None, *, dtype: Value = None
) -> TensorType:
    return joined_along(arrays, 0, flat) if axis is None else joined_along(arrays, axis)


@maps("stack", dtype=promoted)
@writes_within_kind
def stack(arrays: Arrays, axis: Value = 0, out: Value = None, *, dtype: Value = None) -> TensorType:
    first = _first(arrays)
    at = one_axis(first, axis, first.rank + 1)
    for other in arrays.items:
        if other.rank != first.rank:
            raise ShapeError(f"{first} and {other} must have the same number of axes")
        first = reshaped(first, [same_dim(first, i, other, i).size for i in range(first.rank)])
    return reshaped(first, (*first.shape[:at], len(arrays.items) * arrays.times, *first.shape[at:]))


@maps("vstack", dtype=promoted)
def vstack(tup: Arrays, *, dtype: Value = None) -> TensorType:
    return joined_along(tup, 0, lambda x: with_rank(x, 2))


@maps("hstack", dtype=promoted)
def hstack(tup: Arrays, *, dtype: Value = None) -> TensorType:
    return joined_along(tup, int(_first(tup).rank > 1), lambda x: with_rank(x, 1))


@maps("dstack", dtype=promoted)
def dstack(tup: Arrays) -> TensorType:
    return joined_along(tup, 2, with_depth)


def as_columns(x: TensorType) -> TensorType:
    return x if x.rank > 1 else reshaped(x, (*flat(x).shape, 1))


@maps("column_stack", dtype=promoted)
def column_stack(tup: Arrays) -> TensorType:
    return joined_along(tup, 1, as_columns)


@maps("append", dtype=promoted)
def append(arr: TensorType, values: TensorType, axis: Value = None) -> TensorType:
    return concatenate(Arrays([arr, values]), axis)


@maps("insert")
def insert(arr: TensorType, obj: Value, values: TensorType, axis: Value = None) -> TensorType:
    arr, at = along(arr, axis)
    added: Size = UNKNOWN
    if is_size(obj):
        added = with_rank(values, arr.rank).shape[0]
    elif is_sequence(obj) and len(obj) > 1 and all(map(is_size, obj)):
        added = len(obj)
    return resized(arr, at, arr.shape[at] + added)


@maps("delete")
def delete(arr: TensorType, obj: Value, axis: Value = None) -> TensorType:
    arr, at = along(arr, axis)
    length = arr.shape[at]
    removed: Size = 1 if is_size(obj) else UNKNOWN
    if is_sequence(obj):
        places = [each for each in obj if type(each) is int]
        if len(places) == len(obj) and (isinstance(length, int) or min(places, default=0) >= 0):
            removed = len({each + length if each < 0 else each for each in places})
    return resized(arr, at, length - removed)


def _pieces(ary: TensorType, where: Value, axis: Value, *, evenly: bool) -> Value:
    require_rank(ary, 1)
    at = one_axis(ary, axis)
    length = ary.shape[at]
    if is_size(where):
        if at_least(0, where):
            raise ShapeError(f"indices_or_sections is {where}, but must be at least 1")
        if evenly:
            share = require_divisible(length, where, f"axis {at} of {ary}")
        if not isinstance(where, int) or where > MAX_VALUES:
            return Many(resized(ary, at, share if evenly else UNKNOWN), where)
        # The first pieces take what is left over.
        spare = [0] * where if evenly else range(where)[::-1]
        return [resized(ary, at, (length + each) // where) for each in spare]
    if not is_sequence(where) or not isinstance(as_array(where).shape[0], int):
        return Many(resized(ary, at, UNKNOWN))
    cuts = pairwise([None, *map(signed, where), None])
    return [indexed(ary, [*[slice(None)] * at, slice(*cut)]) for cut in cuts]


@maps("split", dtype=None)
def split(ary: TensorType, indices_or_sections: Value, axis: Value = 0) -> Value:
    return _pieces(ary, indices_or_sections, axis, evenly=True)


@maps("array_split", dtype=None)
def array_split(ary: TensorType, indices_or_sections: Value, axis: Value = 0) -> Value:
    return _pieces(ary, indices_or_sections, axis, evenly=False)


@maps("hsplit", dtype=None)
def hsplit(ary: TensorType, indices_or_sections: Value) -> Value:
    return split(ary, indices_or_sections, int(ary.rank > 1))


@maps("vsplit", dtype=None)
def vsplit(ary: TensorType, indices_or_sections: Value) -> Value:
    require_rank(ary, 2)
    return split(ary, indices_or_sections)


@maps("dsplit", dtype=None)
def dsplit(ary: TensorType, indices_or_sections: Value) -> Value:
    return split(ary, indices_or_sections, 2)


@maps("unstack", dtype=None, scalar=True)
def unstack(x: TensorType, /, *, axis: Value = 0) -> Value:
    at = one_axis(x, axis)
    count, item = x.shape[at], resized(x, at)
    return (item,) * count if isinstance(count, int) and count <= MAX_VALUES else Many(item, count)
