"""Reductions and statistics, sorting and searching."""

from collections.abc import Mapping, Sequence
from functools import partial

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, CannotTell
from shapeful.algebra.types import TensorType, size_text
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import flag, is_sequence, resized, shaped, size
from shapeful.libraries.numpy import reductions as numpy
from shapeful.libraries.table import Handler
from shapeful.libraries.torch.pointwise import together
from shapeful.libraries.torch.promotion import (
    castable,
    floated,
    inexact,
    joined,
    real_part,
    summed,
    then,
)
from shapeful.libraries.torch.table import TABLE, maps, one_dim, op, some_dims

magnitude = castable(then(real_part, first=inexact))


def reduced(x: TensorType, dim: Value, keepdim: Value) -> TensorType:
    """No `dim`, and an empty one, stand for all the axes."""
    every = dim is None or (is_sequence(dim) and not dim)
    return numpy.reduced(x, some_dims(x, None if every else dim), keepdim)


def with_indices(values: TensorType) -> Value:
    return values, values.with_dtype(dtypes.INT64)


def _truth(x: TensorType) -> DType:
    return x.dtype if x.dtype == dtypes.UINT8 else dtypes.BOOL


@op("sum nansum prod", dtype=castable(then(summed)))
@op("mean nanmean", dtype=inexact)
@op("amax amin")
@op("argmax argmin count_nonzero", dtype=dtypes.INT64)
@op("logsumexp special.logsumexp", dtype=castable(then(floated)))
def total(
    input: TensorType, dim: Value = None, keepdim: Value = False, *, dtype: Value = None
) -> TensorType:
    return reduced(input, dim, keepdim)


@op("all any", dtype=_truth)
def truth(input: TensorType, dim: Value = None, keepdim: Value = False) -> TensorType:
    return numpy.reduced(input, some_dims(input, dim), keepdim)


@op("std var", dtype=then(real_part, first=inexact))
def deviation(
    input: TensorType,
    dim: Value = None,
    unbiased: Value = True,
    keepdim: Value = False,
    *,
    correction: Value = 1,
) -> TensorType:
    # `x.var(False)` gives `unbiased`.
    return reduced(input, None if isinstance(dim, bool) else dim, keepdim)


@op("std_mean var_mean", dtype=None)
def deviation_and_mean(input: TensorType, *args: Value, **kwargs: Value) -> Value:
    found = TABLE["var"]([input, *args], kwargs)
    return (found, found.with_dtype(input.dtype)) if isinstance(found, TensorType) else OPAQUE


@op("max min median nanmedian", dtype=None, fields="values indices")
def extreme(input: TensorType, dim: Value = None, keepdim: Value = False) -> Value:
    if dim is None:
        return shaped(dtype=input.dtype)
    return with_indices(reduced(input, dim, keepdim))


def _or_pairwise(
    reduction: Handler, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    """`torch.max(a, b)` is `torch.maximum(a, b)`."""
    if "other" in kwargs or (len(args) == 2 and isinstance(args[1], TensorType)):
        return TABLE[name](args, kwargs)
    return reduction(args, kwargs)


for _name in ("max", "min"):
    TABLE[_name] = TABLE[f"Tensor.{_name}"] = partial(_or_pairwise, TABLE[_name], f"{_name}imum")


@op("aminmax", dtype=None, fields="min max")
def both_extremes(input: TensorType, *, dim: Value = None, keepdim: Value = False) -> Value:
    return (reduced(input, dim, keepdim),) * 2


@op("mode", dtype=None, fields="values indices")
def mode(input: TensorType, dim: Value = -1, keepdim: Value = False) -> Value:
    return extreme(input, dim, keepdim)


@op("kthvalue", dtype=None, fields="values indices")
def kthvalue(input: TensorType, k: Value, dim: Value = -1, keepdim: Value = False) -> Value:
    return extreme(input, dim, keepdim)


@op("quantile nanquantile")
def quantile(
    input: TensorType,
    q: TensorType,
    dim: Value = None,
    keepdim: Value = False,
    *,
    interpolation: Value = None,
) -> TensorType:
    return shaped(*q.shape, *reduced(input, dim, keepdim).shape)


@op("norm", dtype=magnitude)
def norm(
    input: TensorType,
    p: Value = 2,
    dim: Value = None,
    keepdim: Value = False,
    *,
    dtype: Value = None,
) -> TensorType:
    return reduced(input, dim, keepdim)


@op("linalg.norm linalg.vector_norm", dtype=magnitude)
def vector_norm(
    x: TensorType, ord: Value = 2, dim: Value = None, keepdim: Value = False, *, dtype: Value = None
) -> TensorType:
    return reduced(x, dim, keepdim)


@op("linalg.matrix_norm", dtype=magnitude)
def matrix_norm(
    A: TensorType, ord: Value = "fro", dim: Value = (-2, -1), keepdim: Value = False
) -> TensorType:
    return reduced(A, dim, keepdim)


@op("dist", dtype=castable(then(real_part)))
def dist(input: TensorType, other: TensorType, p: Value = 2) -> TensorType:
    together(input, other)
    return shaped()


@op("diff", dtype=joined)
def diff(
    input: TensorType,
    n: Value = 1,
    dim: Value = -1,
    prepend: TensorType | None = None,
    append: TensorType | None = None,
) -> Value:
    return numpy.diff(input, n, dim, prepend, append)


@op("trapezoid trapz", dtype=then(floated))
def trapezoid(
    y: TensorType, x: TensorType | None = None, *, dx: Value = 1, dim: Value = -1
) -> Value:
    if x is not None and x.rank > 1:
        raise CannotTell
    return reduced(y, dim, False)


@op("cumulative_trapezoid", dtype=then(floated))
def cumulative_trapezoid(
    y: TensorType, x: TensorType | None = None, *, dx: Value = 1, dim: Value = -1
) -> Value:
    trapezoid(y, x, dim=dim)
    return numpy.diff(y, 1, dim)


@op("sort cummax cummin", dtype=None, fields="values indices")
def sort(
    input: TensorType, dim: Value = -1, descending: Value = False, *, stable: Value = False
) -> Value:
    if isinstance(dim, int):
        one_dim(input, dim)
    return with_indices(input)


@op("argsort", dtype=dtypes.INT64)
def argsort(
    input: TensorType, dim: Value = -1, descending: Value = False, *, stable: Value = False
) -> TensorType:
    sort(input, dim)
    return input


@op("topk", dtype=None, fields="values indices")
def topk(
    input: TensorType, k: Value, dim: Value = -1, largest: Value = True, sorted: Value = True
) -> Value:
    at = one_dim(input, -1 if dim is None else dim)
    if not input.rank:
        return with_indices(input)
    if at_least(input.shape[at], size(k)) is False:
        has = size_text(input.shape[at])
        raise ShapeError(f"k is {size_text(size(k))}, but {input} has only {has} on axis {at}")
    return with_indices(resized(input, at, size(k)))


@op("unique", dtype=None)
def unique(
    input: TensorType,
    sorted: Value = True,
    return_inverse: Value = False,
    return_counts: Value = False,
    dim: Value = None,
) -> Value:
    rows, at = numpy.along(input, dim)
    inverse = input.shape if dim is None else (rows.shape[at],)
    extras = [(return_inverse, inverse), (return_counts, (UNKNOWN,))]
    results = [shaped(*shape, dtype=dtypes.INT64) for wanted, shape in extras if flag(wanted)]
    values = resized(rows, at, UNKNOWN)
    return (values, *results) if results else values


@op("unique_consecutive", dtype=None)
def unique_consecutive(
    input: TensorType,
    return_inverse: Value = False,
    return_counts: Value = False,
    dim: Value = None,
) -> Value:
    return unique(input, True, return_inverse, return_counts, dim)


@maps("bucketize", dtype=None, any_rank=True)
def bucketize(
    input: TensorType, boundaries: Value, *, out_int32: Value = False, **options: Value
) -> Value:
    return input.with_dtype(dtypes.INT32 if flag(out_int32) else dtypes.INT64)


@maps("searchsorted", dtype=None, any_rank=True)
def searchsorted(
    sorted_sequence: Value, input: TensorType, *, out_int32: Value = False, **options: Value
) -> Value:
    return bucketize(input, sorted_sequence, out_int32=out_int32)


@maps("isin", dtype=dtypes.BOOL, any_rank=True)
def isin(elements: TensorType, test_elements: Value, **options: Value) -> TensorType:
    return elements


@op("bincount", dtype=None)
def bincount(input: Value, weights: Value = None, minlength: Value = 0) -> TensorType:
    return numpy.bincount(input, weights)


@op("histc", any_rank=True)
def histc(input: TensorType, bins: Value = 100, min: Value = 0, max: Value = 0) -> TensorType:
    return shaped(size(bins))
