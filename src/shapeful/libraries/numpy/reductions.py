"""Reductions, running totals and differences, and statistics."""

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import larger
from shapeful.algebra.size import UNKNOWN, CannotTell, Size, product
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.libraries.arguments import (
    apply,
    constant,
    flag,
    one_axis,
    reshaped,
    resized,
    shaped,
    signed,
    some_axes,
)
from shapeful.libraries.numpy.arguments import as_array
from shapeful.libraries.numpy.promotion import floated, promoted, promoting, real_part, widened
from shapeful.libraries.numpy.table import maps
from shapeful.rules.guards import require_rank

magnitude = promoting(lambda name: real_part(floated(name)))


def reduced(a: TensorType, axis: Value, keepdims: Value) -> TensorType:
    # NumPy lets most calls name the first or last axis of an array that has none.
    axes = some_axes(a, None if not a.rank and axis in (0, -1) else axis)
    if not axes:
        return a
    return apply("ReduceSum", a, constant("axis", axes), keepdims=int(flag(keepdims)))


def flat(a: TensorType) -> TensorType:
    return reshaped(a, [product(a.shape)])


def along(a: TensorType, axis: Value) -> tuple[TensorType, int]:
    """The array and the axis, for calls that flatten it when `axis` is None."""
    if axis is None or not a.rank:
        a = flat(a)
    return a, 0 if axis is None else one_axis(a, axis)


@maps("sum prod nansum nanprod", methods="sum prod", dtype=promoting(widened), scalar=True)
@maps("mean nanmean", methods="mean", dtype=promoting(floated), scalar=True)
def total(
    a: TensorType,
    axis: Value = None,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = None,
    where: Value = None,
) -> TensorType:
    return reduced(a, axis, keepdims)


@maps("max min amax amin nanmax nanmin ptp", methods="max min", scalar=True)
@maps("all any", methods="all any", dtype=dtypes.BOOL, scalar=True)
@maps("argmax argmin nanargmax nanargmin", methods="argmax argmin", dtype=dtypes.INT64, scalar=True)
def extreme(
    a: TensorType,
    axis: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = None,
    where: Value = None,
) -> TensorType:
    return reduced(a, axis, keepdims)


@maps("std var nanstd nanvar", methods="std var", dtype=magnitude, scalar=True)
def spread(
    a: TensorType,
    axis: Value = None,
    dtype: Value = None,
    out: Value = None,
    ddof: Value = 0,
    keepdims: Value = False,
    *,
    where: Value = None,
    correction: Value = None,
) -> TensorType:
    return reduced(a, axis, keepdims)


@maps("count_nonzero", dtype=dtypes.INT64, scalar=True)
def count_nonzero(a: TensorType, axis: Value = None, *, keepdims: Value = False) -> TensorType:
    return reduced(a, axis, keepdims)


@maps("median nanmedian", dtype=promoting(floated), scalar=True)
def median(
    a: TensorType,
    axis: Value = None,
    out: Value = None,
    overwrite_input: Value = False,
    keepdims: Value = False,
) -> TensorType:
    return reduced(a, axis, keepdims)


def _interpolated(a: TensorType, q: TensorType) -> DType:
    if not a.dtype <= dtypes.FLOAT:
        # Some methods, and a quantile given as an int, pick an element and keep its dtype.
        return a.dtype | promoting(floated)(a, q)
    # What a Python float does here has changed within NumPy 2.
    return a.dtype if q.literal else a.dtype | promoting(floated)(a, q)


@maps("percentile quantile nanpercentile nanquantile", dtype=_interpolated, scalar=True)
def quantile(
    a: TensorType,
    q: TensorType,
    axis: Value = None,
    out: Value = None,
    overwrite_input: Value = False,
    method: Value = "linear",
    keepdims: Value = False,
    *,
    weights: Value = None,
) -> TensorType:
    if q.rank > 1:
        raise CannotTell
    return shaped(*q.shape, *reduced(a, axis, keepdims).shape)


def _averaged(a: TensorType, *weights: TensorType) -> DType:
    return promoted(a.with_dtype(promoting(floated)(a)), *weights)


@maps("average", dtype=None, scalar=True)
def average(
    a: TensorType,
    axis: Value = None,
    weights: TensorType | None = None,
    returned: Value = False,
    *,
    keepdims: Value = False,
) -> Value:
    dtype = _averaged(a) if weights is None else _averaged(a, weights)
    return OPAQUE if flag(returned) else reduced(a, axis, keepdims).with_dtype(dtype)


@maps("cumsum cumprod nancumsum nancumprod", methods="cumsum cumprod", dtype=promoting(widened))
def running(a: TensorType, axis: Value = None, dtype: Value = None, out: Value = None) -> Value:
    return along(a, axis)[0]


@maps("cumulative_sum cumulative_prod", dtype=promoting(widened))
def cumulative(
    x: TensorType,
    /,
    *,
    axis: Value = None,
    dtype: Value = None,
    out: Value = None,
    include_initial: Value = False,
) -> TensorType:
    x, at = along(x, axis)
    return resized(x, at, x.shape[at] + flag(include_initial))


@maps("diff", dtype=promoted)
def diff(
    a: TensorType,
    n: Value = 1,
    axis: Value = -1,
    prepend: TensorType | None = None,
    append: TensorType | None = None,
) -> Value:
    if n == 0:
        return a if prepend is None and append is None else OPAQUE
    require_rank(a, 1)
    at = one_axis(a, axis)
    length: Size = a.shape[at]
    for extra in (prepend, append):
        if extra is not None:
            length += extra.shape[one_axis(extra, at)] if extra.rank else 1
    return resized(a, at, larger(length - signed(n), 0))


@maps("gradient", dtype=None)
def gradient(f: TensorType, *varargs: Value, axis: Value = None, edge_order: Value = 1) -> Value:
    count = len(some_axes(f, axis))
    slope = f.with_dtype(promoting(floated)(f))
    return slope if count == 1 else (slope,) * count


@maps("bincount", dtype=None)
def bincount(x: Value, /, weights: Value = None, minlength: Value = 0) -> TensorType:
    return shaped(UNKNOWN, dtype=dtypes.INT64 if weights is None else dtypes.ANY)


@maps("histogram", dtype=None)
def histogram(
    a: Value, bins: Value = 10, range: Value = None, density: Value = None, weights: Value = None
) -> Value:
    edges = as_array(bins)
    count = signed(bins)
    if edges.rank == 1 and edges.variadic_at is None:
        count = larger(edges.shape[0] - 1, 0)
    counted = weights is None and density in (None, False)
    return shaped(count, dtype=dtypes.INT64 if counted else dtypes.ANY), shaped(
        count + 1 if count != 0 else UNKNOWN
    )
