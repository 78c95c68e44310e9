"""Subscripts, and the calls that pick, sort or search for elements."""

from collections.abc import Mapping, Sequence

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import larger
from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Variadic, ceil_divide
from shapeful.algebra.types import MAX_RANK, TensorType
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    Arrays,
    apply,
    flag,
    is_sequence,
    is_size,
    listed,
    number,
    resized,
    shaped,
    signed,
)
from shapeful.libraries.numpy.arguments import as_array
from shapeful.libraries.numpy.creation import meshgrid
from shapeful.libraries.numpy.promotion import promoted, promoted_weakly
from shapeful.libraries.numpy.reductions import along
from shapeful.libraries.numpy.table import TABLE, entry, maps, named, store
from shapeful.libraries.table import finished
from shapeful.rules.guards import broadcast, require_rank, same_dim
from shapeful.rules.indexing import Index, indexed


def _subscript(item: Value) -> Index:
    if item is None or item is ...:
        return item
    if is_size(item):
        return signed(item)
    if isinstance(item, slice):
        parts = (item.start, item.stop, item.step)
        return slice(*(None if part is None else signed(part) for part in parts))
    array = named(item, "the index")._replace(literal=False)
    return array._replace(dtype=dtypes.INT64) if is_sequence(item) and 0 in array.shape else array


def _selected(a: TensorType, key: Value) -> tuple[TensorType, bool]:
    """What a subscript selects, and whether that is a scalar if it has no axes."""
    items = key if is_sequence(key) and type(key) is tuple else [key]
    # A sequence of unknown length may be a tuple, with an index for each of several axes.
    if isinstance(key, Many) or any(type(item) is Variadic for item in items):
        return TensorType(a.dtype), False
    result = indexed(named(a, "the array"), [_subscript(item) for item in items])
    return TensorType(a.dtype, result.shape), not any(item is ... for item in items)


def _get_item(args: Sequence[Value], _: Mapping[str, Value]) -> Value:
    if len(args) != 2 or not isinstance(args[0], TensorType):
        return OPAQUE
    result, scalar = _selected(args[0], args[1])
    return finished(result, scalar=scalar)


def _stored(target: TensorType, value: TensorType) -> TensorType:
    store(value, target._replace(name=target.name.replace("target", "the selection", 1)))
    return target


def _set_item(args: Sequence[Value], _: Mapping[str, Value]) -> Value:
    if len(args) == 3 and isinstance(args[0], TensorType):
        target, value = _selected(args[0], args[1])[0], args[2]
        # An element of an array of objects or records may itself be an array or a sequence.
        plain = target.dtype != dtypes.ANY or (isinstance(value, TensorType) and target.rank)
        if plain and target.shape != (ANY_AXES,):
            entry(_stored)([target, value], {})
    return OPAQUE


TABLE["ndarray.__getitem__"] = _get_item
TABLE["ndarray.__setitem__"] = _set_item


@maps("take", methods="take", scalar=True)
def take(
    a: TensorType, indices: TensorType, axis: Value = None, out: Value = None, mode: Value = None
) -> TensorType:
    a, at = along(a, axis)
    # The other modes bring any index into range.
    known = indices.value if mode in (None, "raise") else None
    return apply("Gather", a, indices._replace(value=known, literal=False), axis=at)


@maps("take_along_axis")
def take_along_axis(arr: TensorType, indices: TensorType, axis: Value = -1) -> TensorType:
    arr, at = along(arr, axis)
    if indices.rank != arr.rank:
        raise ShapeError(f"{indices} must have as many axes as {arr}")
    return broadcast(resized(arr, at, 1), indices)


@maps("compress")
def compress(condition: Value, a: TensorType, axis: Value = None, out: Value = None) -> TensorType:
    return resized(*along(a, axis), UNKNOWN)


@maps(methods="compress")
def compress_method(
    a: TensorType, condition: Value, axis: Value = None, out: Value = None
) -> Value:
    return compress(condition, a, axis)


@maps("extract", any_rank=True)
def extract(condition: Value, arr: TensorType) -> TensorType:
    return shaped(UNKNOWN)


@maps("sort")
@maps("argsort", methods="argsort", dtype=dtypes.INT64)
def sort(a: TensorType, axis: Value = -1, kind: Value = None, order: Value = None) -> TensorType:
    return along(a, axis)[0]


@maps("partition")
@maps("argpartition", methods="argpartition", dtype=dtypes.INT64)
def partition(a: TensorType, kth: Value, axis: Value = -1, *_: Value) -> TensorType:
    return along(a, axis)[0]


@maps("lexsort", dtype=dtypes.INT64, scalar=True)
def lexsort(keys: TensorType, axis: Value = -1) -> TensorType:
    require_rank(keys, 1)
    return resized(keys, 0)


@maps("nonzero", methods="nonzero", dtype=None)
def nonzero(a: TensorType) -> Value:
    require_rank(a, 1)
    return (shaped(UNKNOWN, dtype=dtypes.INT64),) * a.rank


@maps("argwhere", dtype=dtypes.INT64)
def argwhere(a: TensorType) -> TensorType:
    return shaped(UNKNOWN, a.rank)


@maps("flatnonzero", dtype=dtypes.INT64)
def flatnonzero(a: Value) -> TensorType:
    return shaped(UNKNOWN)


@maps("unique", dtype=None)
def unique(
    ar: TensorType,
    return_index: Value = False,
    return_inverse: Value = False,
    return_counts: Value = False,
    axis: Value = None,
    *,
    equal_nan: Value = True,
    sorted: Value = True,
) -> Value:
    rows, at = along(ar, axis)
    inverse = ar.shape if axis is None else (rows.shape[at],)
    extras = [(return_index, (UNKNOWN,)), (return_inverse, inverse), (return_counts, (UNKNOWN,))]
    results = [shaped(*shape, dtype=dtypes.INT64) for wanted, shape in extras if flag(wanted)]
    values = resized(rows, at, UNKNOWN)
    return (values, *results) if results else values


@maps("unique_values", any_rank=True)
def unique_values(x: TensorType) -> TensorType:
    return shaped(UNKNOWN)


@maps("union1d", dtype=promoted_weakly, any_rank=True)
@maps("intersect1d setxor1d", dtype=promoted, any_rank=True)
@maps("setdiff1d", any_rank=True)
def set_operation(ar1: TensorType, ar2: TensorType, assume_unique: Value = False) -> TensorType:
    return shaped(UNKNOWN)


@maps("isin", dtype=dtypes.BOOL, any_rank=True)
def isin(
    element: TensorType, test_elements: Value, assume_unique: Value = False, invert: Value = False
) -> TensorType:
    return element


@maps("searchsorted", methods="searchsorted", dtype=dtypes.INT64, scalar=True)
def searchsorted(a: TensorType, v: TensorType, side: Value = None, sorter: Value = None) -> Value:
    require_rank(a, 1, 1)
    return v


@maps("digitize", dtype=dtypes.INT64, scalar=True)
def digitize(x: TensorType, bins: TensorType, right: Value = False) -> TensorType:
    require_rank(bins, 1, 1)
    return x


def _interpolated(x: TensorType, xp: TensorType, fp: TensorType) -> DType:
    return promoted(fp, as_array(0.0))


@maps("interp", dtype=_interpolated, scalar=True)
def interp(
    x: TensorType,
    xp: TensorType,
    fp: TensorType,
    left: Value = None,
    right: Value = None,
    period: Value = None,
) -> TensorType:
    require_rank(xp, 1, 1)
    require_rank(fp, 1, 1)
    same_dim(xp, 0, fp, 0)
    return x


@maps("unravel_index", dtype=None, scalar=True)
def unravel_index(indices: TensorType, shape: Value, order: Value = "C") -> Value:
    return (indices.with_dtype(dtypes.INT64),) * len(listed(shape))


@maps("triu_indices tril_indices", dtype=None)
def triangle_indices(n: Value, k: Value = 0, m: Value = None) -> Value:
    return (shaped(UNKNOWN, dtype=dtypes.INT64),) * 2


@maps("triu_indices_from tril_indices_from", dtype=None)
def triangle_indices_from(arr: TensorType, k: Value = 0) -> Value:
    require_rank(arr, 2, 2)
    return triangle_indices(arr.shape[0])


@maps("diag_indices", dtype=None)
def diag_indices(n: Value, ndim: Value = 2) -> Value:
    return (shaped(larger(signed(n), 0), dtype=dtypes.INT64),) * min(number(ndim), MAX_RANK)


@maps("ravel_multi_index", dtype=dtypes.INT64, scalar=True)
def ravel_multi_index(multi_index: Arrays, dims: Value) -> TensorType:
    if not multi_index.items:
        raise CannotTell
    return broadcast(*multi_index.items)


@maps("ix_", dtype=None)
def open_mesh(*args: TensorType) -> Value:
    if not all(each.dtype <= dtypes.INTEGER for each in args):
        raise CannotTell
    return meshgrid(*args, sparse=True, indexing="ij")


@maps("copyto", dtype=None)
def copyto(dst: TensorType, src: TensorType, casting: Value = None, where: Value = None) -> Value:
    store(src, dst)
    return OPAQUE


@maps("packbits", dtype=dtypes.UINT8)
def packbits(a: TensorType, /, axis: Value = None, bitorder: Value = None) -> TensorType:
    a, at = along(a, axis)
    return resized(a, at, ceil_divide(a.shape[at], 8))


@maps("unpackbits", dtype=dtypes.UINT8)
def unpackbits(a: TensorType, /, axis: Value = None, *, bitorder: Value = None) -> TensorType:
    a, at = along(a, axis)
    return resized(a, at, 8 * a.shape[at])
