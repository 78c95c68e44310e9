"""Operators that make a tensor from attributes, sizes or chance."""

from collections.abc import Sequence
from math import ceil, isfinite

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least, larger, unify
from shapeful.algebra.size import UNKNOWN, Expr, Size, ceil_divide, product
from shapeful.algebra.types import MAX_RANK, Element, TensorType, default_dtype, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.element_rounding import rounded, stored, whole
from shapeful.rules.guards import dtype_numbered, listed, require_at_least, require_sizes, scalar
from shapeful.rules.registry import AnyRank, Ints, Known, Rank2, rule


def _dtype_of(value: TensorType) -> DType:
    return default_dtype(value.dtype) if value.literal else value.dtype


def _of_shape(sizes: Sequence[Size] | Size | None, dtype: DType, source: object) -> TensorType:
    if not isinstance(sizes, Sequence):
        return TensorType(dtype)
    require_sizes(sizes, source)
    return TensorType(dtype, tuple(sizes))


@rule("Constant")
def constant(
    *,
    value: TensorType | None,
    sparse_value: TensorType | None,
    value_int: Size | None,
    value_float: float | Size | None,
    value_string: str | Size | None,
    value_ints: tuple[Size, ...] | Size | None,
    value_floats: tuple[float | Size, ...] | Size | None,
    value_strings: tuple[str | Size, ...] | Size | None,
) -> TensorType:
    given = [each.with_dtype(_dtype_of(each)) for each in (value, sparse_value) if each is not None]
    for dtype, one, many in (
        (dtypes.INT64, value_int, value_ints),
        (dtypes.FLOAT32, value_float, value_floats),
        (dtypes.STRING, value_string, value_strings),
    ):
        if one is not None:
            given.append(TensorType(dtype, ()))
        if many is not None:
            given.append(TensorType(dtype, (len(many) if isinstance(many, Sequence) else UNKNOWN,)))
    if len(given) != 1:
        raise ShapeError(f"takes exactly one of its value attributes, not {len(given)}")
    return given[0]


@rule("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: TensorType | Size | None) -> TensorType:
    dtype = dtypes.FLOAT32 if value is None else dtypes.ANY
    if isinstance(value, TensorType):
        dtype = _dtype_of(value)
        if unify(product(value.shape), 1) is None:
            raise ShapeError(f"{value.called('value')} must hold one element")
    return _of_shape(listed(shape), dtype, shape)


@rule("Shape")
def shape_of(data: AnyRank, *, start: Size = 0, end: Size | None = None) -> TensorType:
    if isinstance(start, Expr) or isinstance(end, Expr):
        return TensorType(dtypes.INT64, (UNKNOWN,))
    ranks = [data.rank] if data.variadic_at is None else range(data.rank - 1, MAX_RANK + 1)
    lengths = {len(range(rank)[start:end]) for rank in ranks}
    return TensorType(dtypes.INT64, (lengths.pop() if len(lengths) == 1 else UNKNOWN,))


@rule("Size")
def size_of() -> TensorType:
    return TensorType(dtypes.INT64, ())


def _whole_count(start: Size, limit: Size, delta: Size) -> Size:
    if at_least(delta, 1):
        return larger(ceil_divide(limit - start, delta), 0)
    return _whole_count(limit, start, -delta) if at_least(-delta, 1) else UNKNOWN


def _float_count(bounds: Sequence[Element], dtype: str) -> Size:
    start, limit, delta = (stored(bound, dtype) for bound in bounds)
    if not (isinstance(start, float) and isinstance(limit, float) and isinstance(delta, float)):
        return _whole_count(whole(start), whole(limit), whole(delta))
    if dtype != "float64":
        dtype = "float32"  # Narrower floats are counted in it too.
    steps = rounded(rounded(limit - start, dtype) / delta, dtype) if delta else 0.0
    if not isfinite(steps):
        raise ShapeError(f"there is no end to the steps of {delta} from {start} to {limit}")
    return max(ceil(steps), 0)


@rule("Range")
def range_of(start: Known, limit: Known, delta: Known) -> TensorType:
    bounds = scalar(start), scalar(limit), scalar(delta)
    if bounds[2] == 0:
        raise ShapeError("delta cannot be 0")
    dtype = start.dtype & limit.dtype & delta.dtype
    if dtype & dtypes.INTEGER:
        return TensorType(dtype, (_whole_count(*map(whole, bounds)),))
    counts = {_float_count(bounds, name) for name in dtype}
    return TensorType(dtype, (counts.pop() if len(counts) == 1 else UNKNOWN,))


@rule("RandomNormal", "RandomUniform")
def random(*, shape: tuple[Size, ...] | Size, dtype: Size) -> TensorType:
    return _of_shape(shape, dtype_numbered(dtype), "shape")


@rule("RandomNormalLike", "RandomUniformLike", "Bernoulli")
def like(x: AnyRank, *, dtype: Size | None) -> TensorType:
    return TensorType(x.dtype if dtype is None else dtype_numbered(dtype), x.shape, x.labels)


@rule("EyeLike")
def eye_like(x: Rank2, *, dtype: Size | None) -> TensorType:
    return like(x, dtype=dtype)


@rule("Multinomial")
def multinomial(x: Rank2, *, dtype: Size, sample_size: Size) -> TensorType:
    require_at_least("sample_size", sample_size, 1)
    if x.shape[1] == 0:
        raise ShapeError(f"{x} has no classes on axis 1 to draw from")
    return tensor_of([x.dims[0], sample_size], dtype_numbered(dtype))
