"""NumPy's methods on a Tensor, and `stack` and `concat`, in terms of ONNX's operators.

    x.mean(axis="Time")  # op.ReduceMean(x, (1,), keepdims=0), if axis 1 has that label

Eager calls and traces run these functions, and the static analysis interprets them to get their
shapes. So they are plain Python over `op`, `x.shape`, `x.ndim`, `x.axes` and `x.dtype`, and never
branch on a size that is symbolic. Results have the dtypes that NumPy gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from shapeful import op
from shapeful.errors import DenotationError, ShapeError

if TYPE_CHECKING:
    from shapeful.ndarrays import DTypeLike
    from shapeful.runtime.tensor import Tensor, TensorLike

Axis: TypeAlias = int | str
"""An axis's position, or its label."""
Axes: TypeAlias = Axis | Sequence[Axis] | None
"""None stands for all of them."""

_UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
_WHOLE = ("bool", "int8", "int16", "int32", "int64", *_UNSIGNED)
_NOT_COMPARED = ("bool", "int16", "uint16", "uint32")
"""onnxruntime finds no largest element in these, so they go through int64."""


def _position(x: Tensor, axis: Axis) -> int:
    if not isinstance(axis, str):
        return axis
    if x.axes.count(axis) != 1:
        raise DenotationError(
            f"exactly one axis must have the label {axis!r}, but they are {x.axes}"
        )
    return x.axes.index(axis)


def _positions(x: Tensor, axis: Axes) -> tuple[int, ...] | None:
    if axis is None:
        return None
    if isinstance(axis, (tuple, list)):
        return tuple([_position(x, each) for each in axis])
    return (_position(x, axis),)  # type: ignore[arg-type]


def _is_empty(axes: tuple[int, ...] | None) -> bool:
    """To NumPy no axes are no axes. To ONNX they are all, unless it is told otherwise."""
    return axes is not None and len(axes) == 0


def _to_add(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    """The terms of a sum or a product. int64 gives the right bits for every integer dtype."""
    if dtype is not None:
        x = op.Cast(x, to=dtype)
    if x.dtype.name in _WHOLE and x.dtype.name != "int64":
        return op.Cast(x, to="int64")
    return x


def _as_total(total: Tensor, x: Tensor, dtype: DTypeLike | None) -> Tensor:
    if dtype is not None:
        return op.Cast(total, to=dtype)
    return op.Cast(total, to="uint64") if x.dtype.name in _UNSIGNED else total


def sum(
    x: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The sum. That of bools or integers is int64, or uint64 if they are unsigned."""
    axes = _positions(x, axis)
    terms = _to_add(x, dtype)
    total = op.ReduceSum(terms, axes, keepdims=keepdims, noop_with_empty_axes=_is_empty(axes))
    return _as_total(total, x, dtype)


def prod(
    x: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The product, with the dtype that a sum has."""
    axes = _positions(x, axis)
    terms = _to_add(x, dtype)
    total = op.ReduceProd(terms, axes, keepdims=keepdims, noop_with_empty_axes=_is_empty(axes))
    return _as_total(total, x, dtype)


def cumsum(x: Tensor, axis: Axis | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis, or else of the flattened tensor."""
    if axis is None:
        return cumsum(flatten(x), 0, dtype)
    return _as_total(op.CumSum(_to_add(x, dtype), _position(x, axis)), x, dtype)


def _to_average(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    if dtype is not None:
        return op.Cast(x, to=dtype)
    return op.Cast(x, to="float64") if x.dtype.name in _WHOLE else x


def _count(x: Tensor, axes: tuple[int, ...] | None) -> int:
    count = 1
    for each in range(x.ndim) if axes is None else axes:
        count = count * x.shape[each]
    return count


def mean(
    x: Tensor, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The mean. That of bools or integers is float64."""
    axes = _positions(x, axis)
    terms = _to_average(x, dtype)
    found = op.ReduceMean(terms, axes, keepdims=keepdims, noop_with_empty_axes=_is_empty(axes))
    count = _count(x, axes)
    if type(count) is int and count > 0:
        return found
    # The engine takes the mean of nothing to be 0, and this makes it NaN.
    return op.Div(found, op.CastLike(op.Min(count, 1), found))


def var(
    x: Tensor,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance: the squared deviations from the mean, over their number less `ddof`."""
    axes = _positions(x, axis)
    x = _to_average(x, dtype)
    deviations = op.Sub(x, mean(x, axes, keepdims=True))
    variance = mean(op.Mul(deviations, deviations), axes, keepdims=keepdims)
    if ddof == 0:
        return variance
    number = op.Cast(_count(x, axes), to="float64" if x.dtype.name == "float64" else "float32")
    correction = op.Div(number, op.Max(op.Sub(number, ddof), 0))
    return op.Mul(variance, op.CastLike(correction, variance))


def std(
    x: Tensor,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    """The standard deviation, which is the square root of `var`."""
    return op.Sqrt(var(x, axis, dtype, ddof=ddof, keepdims=keepdims))


def _extreme(x: Tensor, axis: Axes, keepdims: bool, largest: bool) -> Tensor:
    if x.dtype.name in _NOT_COMPARED:
        return op.CastLike(_extreme(op.Cast(x, to="int64"), axis, keepdims, largest), x)
    axes = _positions(x, axis)
    reduce = op.ReduceMax if largest else op.ReduceMin
    found = reduce(x, axes, keepdims=keepdims, noop_with_empty_axes=_is_empty(axes))
    if x.dtype.name in _WHOLE:
        return found
    # Whether the engine notices a NaN depends on where it stands.
    return op.Where(any(op.IsNaN(x), axes, keepdims=keepdims), float("nan"), found)


def max(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element, or NaN if there is one."""
    return _extreme(x, axis, keepdims, True)


def min(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one."""
    return _extreme(x, axis, keepdims, False)


def _place_of_extreme(x: Tensor, axis: Axis | None, keepdims: bool, largest: bool) -> Tensor:
    if axis is None:
        place = _place_of_extreme(flatten(x), 0, False, largest)
        return op.Reshape(place, (1,) * x.ndim) if keepdims else place
    along = _position(x, axis)
    if x.dtype.name in _NOT_COMPARED:
        x = op.Cast(x, to="int64")
    find = op.ArgMax if largest else op.ArgMin
    place = find(x, axis=along, keepdims=keepdims)
    if x.dtype.name in _WHOLE:
        return place
    nans = op.Cast(op.IsNaN(x), to="int32")
    has_nan = op.Greater(op.ReduceMax(nans, (along,), keepdims=keepdims), 0)
    return op.Where(has_nan, op.ArgMax(nans, axis=along, keepdims=keepdims), place)


def argmax(x: Tensor, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """Where the first largest element or NaN is, along an axis or in the flattened tensor."""
    return _place_of_extreme(x, axis, keepdims, True)


def argmin(x: Tensor, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """Where the first smallest element or NaN is, along an axis or in the flattened tensor."""
    return _place_of_extreme(x, axis, keepdims, False)


def _ones_and_zeros(x: Tensor) -> Tensor:
    return op.Cast(x if x.dtype.name == "bool" else op.Cast(x, to="bool"), to="int32")


def any(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is other than 0."""
    return op.Greater(max(_ones_and_zeros(x), axis, keepdims=keepdims), 0)


def all(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is other than 0."""
    return op.Greater(min(_ones_and_zeros(x), axis, keepdims=keepdims), 0)


def _is_number(bound: TensorLike | None) -> bool:
    return bound is None or isinstance(bound, (int, float))


def clip(x: Tensor, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """The elements, kept between two bounds, which may be tensors that broadcast."""
    if _is_number(min) and _is_number(max):
        return op.Clip(x, min, max)
    if min is not None:
        x = op.Max(x, min)
    return x if max is None else op.Min(x, max)


def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    """Without these axes of size 1, or else without all such axes."""
    axes = _positions(x, axis)
    return op.Identity(x) if _is_empty(axes) else op.Squeeze(x, axes)


def swapaxes(x: Tensor, axis1: Axis, axis2: Axis) -> Tensor:
    """With two axes in each other's places."""
    first, second = _position(x, axis1), _position(x, axis2)
    for each in (first, second):
        if not -x.ndim <= each < x.ndim:
            raise ShapeError(f"swapaxes: there is no axis {each} among {x.ndim}")
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return op.Transpose(x, perm=order)


def flatten(x: Tensor) -> Tensor:
    """All the elements on one axis. `op.Flatten` gives two."""
    return op.Reshape(x, (-1,))


def concat(tensors: Sequence[Tensor], axis: Axis | None = 0) -> Tensor:
    """The tensors joined along one of their axes, or with None, flattened and joined.

    >>> concat([shapeful.ones((2, 3)), shapeful.ones((4, 3))]).shape
    (6, 3)
    """
    if len(tensors) == 0:
        raise ShapeError("there are no tensors to join")
    if axis is None:
        return op.Concat(*[flatten(each) for each in tensors], axis=0)
    return op.Concat(*tensors, axis=_position(tensors[0], axis))


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis.

    >>> stack([shapeful.ones(3), shapeful.ones(3)], axis=-1).shape
    (3, 2)
    """
    return concat([op.Unsqueeze(each, (axis,)) for each in tensors], axis)
