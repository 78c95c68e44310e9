"""Subscripts, and the calls that read or write elements by their indices."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Variadic, product
from shapeful.algebra.types import TensorType, size_text
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    apply,
    flag,
    is_sequence,
    is_size,
    one_axis,
    reshaped,
    resized,
    shaped,
    signed,
    size,
)
from shapeful.libraries.numpy import selection as numpy
from shapeful.libraries.numpy.creation import with_rank
from shapeful.libraries.numpy.table import store
from shapeful.libraries.table import Handler
from shapeful.libraries.torch.pointwise import add_in_place, masking, together
from shapeful.libraries.torch.promotion import INDEX, require_dtype
from shapeful.libraries.torch.table import TABLE, entry, maps, one_dim, op
from shapeful.rules.guards import require_rank
from shapeful.rules.indexing import Index, indexed

_ALL: Final = slice(None)


def _subscript(item: Value) -> Index:
    if item is None or item is ... or isinstance(item, bool):
        return item
    if is_size(item):
        return signed(item)
    if isinstance(item, slice):
        if is_size(item.step) and at_least(-1, signed(item.step)):
            raise ShapeError("the step of a slice must be positive. To reverse an axis, use flip")
        parts = (item.start, item.stop, item.step)
        return slice(*(None if part is None else signed(part) for part in parts))
    index = TABLE.named(item, "the index")._replace(literal=False)
    if index.variadic_at is not None:
        raise CannotTell
    if is_sequence(item) and 0 in index.shape:
        return index._replace(dtype=dtypes.INT64)
    if index.dtype == dtypes.UINT8:
        return index._replace(dtype=dtypes.BOOL)
    if index.dtype >= dtypes.BOOL and index.dtype != dtypes.BOOL:
        raise CannotTell
    return UNKNOWN if not index.rank and index.dtype <= dtypes.INTEGER else index


def _selected(x: TensorType, key: Value) -> TensorType:
    """Unlike NumPy, torch applies the ints first, so they never part two index tensors."""
    items = key if is_sequence(key) and type(key) is tuple else [key]
    # A list of anything but numbers may be read as a tuple, as may a sequence of unknown length.
    nested = type(key) is list and not all(isinstance(each, int) or is_size(each) for each in key)
    if nested or isinstance(key, Many) or any(type(item) is Variadic for item in items):
        raise CannotTell
    index = [_subscript(item) for item in items]
    if sum(item is ... for item in index) > 1:
        raise CannotTell
    if not any(isinstance(item, TensorType | bool) for item in index):
        return indexed(x, index)
    if x.shape == (ANY_AXES,):
        raise CannotTell
    basic: list[Index] = []
    advanced: list[Index] = []
    for item in index:
        if isinstance(item, TensorType | bool):
            mask = isinstance(item, bool) or item.dtype == dtypes.BOOL
            basic += [_ALL] * (getattr(item, "rank", 0) if mask else 1)
            advanced.append(item)
        else:
            basic.append(item)
            advanced += [] if is_size(item) else [item if item is ... else _ALL]
    if sum(item is not None and item is not ... for item in basic) == x.rank:
        # Nor does a `...` that stands for no axes.
        if x.variadic_at is not None:
            raise CannotTell
        advanced = [item for item in advanced if item is not ...]
    return indexed(indexed(x, basic)._replace(name=x.name), advanced)


def _get_item(args: Sequence[Value], _: Mapping[str, Value]) -> Value:
    if len(args) != 2 or not isinstance(x := args[0], TensorType):
        return OPAQUE
    try:
        return TensorType(x.dtype, _selected(x.called("the tensor"), args[1]).shape)
    except CannotTell:
        return TensorType(x.dtype)


def _stored(selection: TensorType, value: TensorType) -> TensorType:
    store(value, selection)
    return selection


def _set_item(args: Sequence[Value], _: Mapping[str, Value]) -> Value:
    target, value = _get_item(args[:2], {}), args[-1]
    if not (isinstance(target, TensorType) and isinstance(value, TensorType)):
        return None
    if value.rank and (ANY_AXES,) not in (target.shape, value.shape):
        entry(_stored)([target, value], {})
    return None


TABLE["Tensor.__getitem__"] = _get_item
TABLE["Tensor.__setitem__"] = _set_item


def _indexing(input: TensorType, index: TensorType, *_: TensorType) -> DType:
    if 0 not in index.shape:
        require_dtype(index, INDEX)
    return input.dtype


@op("select")
def select(input: TensorType, dim: Value, index: Value) -> TensorType:
    return indexed(input, [*[_ALL] * one_axis(input, dim), signed(index)])


@op("narrow narrow_copy")
def narrow(input: TensorType, dim: Value, start: Value, length: Value) -> TensorType:
    at = one_axis(input, dim)
    begin = signed(start) if at_least(signed(start), 0) else 0
    if at_least(input.shape[at], begin + size(length)) is False:
        raise ShapeError(
            f"{input} has {size_text(input.shape[at])} on axis {at}, but start and length reach "
            f"{size_text(begin + size(length))}"
        )
    return resized(input, at, size(length))


@op("index_select", dtype=_indexing)
def index_select(input: TensorType, dim: Value, index: TensorType) -> TensorType:
    require_rank(index, 0, 1)
    at = one_dim(input, dim)
    return resized(input, at, product(index.shape)) if input.rank else input


@op("gather", dtype=_indexing)
def gather(input: TensorType, dim: Value, index: TensorType, *, sparse_grad: Value = 0) -> Value:
    if 0 not in index.shape and isinstance(dim, int):
        apply("GatherElements", with_rank(input, 1), with_rank(index, 1), axis=dim)
    return index


@op("scatter scatter_add scatter_reduce", dtype=_indexing)
def scatter(input: TensorType, dim: Value, index: TensorType, *_: Value, **source: Value) -> Value:
    gather(input, dim, index)
    return input


@op("index_add index_copy index_fill index_reduce index_put put", any_rank=True)
@op("select_scatter slice_scatter diagonal_scatter", any_rank=True)
def written(input: TensorType, *_: Value, **options: Value) -> TensorType:
    return input


add_in_place("scatter scatter_add scatter_reduce index_add index_copy index_fill index_reduce")
add_in_place("index_put put")


@op("take", dtype=_indexing, any_rank=True)
def take(input: TensorType, index: TensorType) -> TensorType:
    return index


@op("take_along_dim", dtype=_indexing)
def take_along_dim(input: TensorType, indices: TensorType, dim: Value = None) -> TensorType:
    if dim is None:
        return reshaped(indices, [product(indices.shape)])
    return numpy.take_along_axis(input, indices, dim)


@op("masked_select", dtype=masking)
def masked_select(input: TensorType, mask: TensorType) -> TensorType:
    together(input, mask)
    return shaped(UNKNOWN)


@op("nonzero argwhere", dtype=None)
def nonzero(input: TensorType, *, as_tuple: Value = False) -> Value:
    if flag(as_tuple):
        return (shaped(UNKNOWN, dtype=dtypes.INT64),) * max(input.rank, 1)
    return shaped(UNKNOWN, input.rank, dtype=dtypes.INT64)


def _where(choose: Handler, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if len(args) + len(kwargs) == 1:
        return TABLE["nonzero"]([*args, *kwargs.values()], {"as_tuple": True})
    return choose(args, kwargs)


TABLE["where"] = partial(_where, TABLE["where"])


@maps("nn.functional.one_hot", dtype=dtypes.INT64, any_rank=True)
def one_hot(tensor: TensorType, num_classes: Value = -1) -> TensorType:
    require_dtype(tensor, dtypes.INT64)
    return shaped(*tensor.shape, UNKNOWN if num_classes == -1 else signed(num_classes))
