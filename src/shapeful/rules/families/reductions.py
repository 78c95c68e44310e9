"""Operators that reduce an axis, or pick some of its elements."""

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, CannotTell, Size, product
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    axis_index,
    ints,
    known_axes,
    listed,
    require_rank,
    require_size,
    require_sizes,
    resized,
)
from shapeful.rules.registry import Ints, Rank1, rule


def _reduced(data: TensorType, axes: list[int], keepdims: int) -> TensorType:
    if keepdims:
        return resized(data, dict.fromkeys(axes, 1))
    return data.with_dims(dim for axis, dim in enumerate(data.dims) if axis not in axes)


@rule("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2")
@rule("ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
def KeepOrReduceDims(
    data: TensorType, axes: Ints | None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> TensorType:
    """Each of `axes` becomes 1, or goes if not `keepdims`. No axes stand for all of them."""
    named = () if axes is None else listed(axes)
    if named == ():
        return data if noop_with_empty_axes else _reduced(data, [*range(data.rank)], keepdims)
    if (indices := known_axes(data, named)) is not None:
        return _reduced(data, indices, keepdims)
    if keepdims:
        return resized(data, {a: UNKNOWN for a, size in enumerate(data.shape) if size != 1})
    if named is None or len(named) > data.rank:
        raise CannotTell
    return data.with_dims([UNKNOWN] * (data.rank - len(named)))


@rule("ArgMax", "ArgMin")
def arg_extreme(data: TensorType, *, axis: int, keepdims: int) -> TensorType:
    along = axis_index(data, axis)
    if data.shape[along] == 0:
        raise ShapeError(f"{data} has no elements on axis {axis} to choose from")
    return tensor_of(_reduced(data, [along], keepdims).dims, dtypes.INT64)


@rule("TopK")
def top_k(X: TensorType, K: Ints, *, axis: int) -> list[TensorType]:
    along = axis_index(X, axis)
    require_size(K, 0, 1, "to be one number")
    count = ints(K)[0] if K.value else UNKNOWN
    require_sizes([count], K)
    if at_least(X.shape[along], count) is False:
        raise ShapeError(
            f"K is {size_text(count)}, but {X} has only {size_text(X.shape[along])} on axis {axis}"
        )
    values = resized(X, {along: count})
    return [values, tensor_of(values.dims, dtypes.INT64)]


@rule("Unique")
def unique(X: TensorType, *, axis: int | None) -> list[TensorType]:
    per_value = tensor_of([UNKNOWN], dtypes.INT64)
    values, along = _some_of(X, axis)
    return [values, per_value, tensor_of([along], dtypes.INT64), per_value]


@rule("Compress")
def compress(x: TensorType, condition: Rank1, *, axis: int | None) -> TensorType:
    require_rank(x, 1)
    return _some_of(x, axis)[0]


def _some_of(x: TensorType, axis: int | None) -> tuple[TensorType, Dim]:
    """A data-dependent choice along an axis, or from all the elements, and the axis chosen from."""
    if axis is None:
        return x.with_dims([UNKNOWN]), Dim(product(x.shape))
    along = axis_index(x, axis)
    return resized(x, {along: UNKNOWN}), x.dims[along]


@rule("NonZero")
def non_zero(X: TensorType) -> TensorType:
    # For a scalar the spec gives no rows, and onnxruntime one.
    rows: Size = X.rank or UNKNOWN
    return tensor_of([rows, UNKNOWN], dtypes.INT64)
