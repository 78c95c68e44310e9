"""Operators that keep their input's shape, or broadcast their inputs."""

from shapeful.algebra import dtypes
from shapeful.algebra.size import Size
from shapeful.algebra.types import TensorType, ValueType, tensor_of
from shapeful.errors import DenotationError, DTypeError
from shapeful.rules.guards import (
    axis_index,
    broadcast,
    broadcast_to,
    dtype_numbered,
    require_rank,
    same_denotation,
    scalar,
    shared_dims,
)
from shapeful.rules.registry import AnyRank, rule


@rule("Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Erf")
@rule("Exp", "Expm1", "Log", "Log1p", "Not", "BitwiseNot", "CastLike")
@rule("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh")
@rule("Asinh", "Acosh", "Atanh", "Sigmoid", "HardSigmoid", "Softplus", "Softsign", "Shrink")
@rule("Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Celu", "Selu", "Gelu")
@rule("Swish", "HardSwish", "Mish")
def unchanged(x: AnyRank) -> TensorType:
    return x


@rule("Identity")
def identity(x: AnyRank | ValueType) -> ValueType:
    return x


@rule("IsNaN", "IsInf")
def mask_of(x: AnyRank) -> TensorType:
    """A mask has the axes of what it was made from, but denotes something else."""
    return TensorType(dtypes.BOOL, x.shape, x.labels)


@rule("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", "StringConcat")
@rule("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift")
def broadcasting(*inputs: TensorType) -> TensorType:
    return broadcast(*inputs)


@rule("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def comparison(A: TensorType, B: TensorType) -> TensorType:
    return mask_of(broadcast(A, B))


@rule("Min", "Max", "Sum", "Mean", until=7)
@rule("SwiGLU", "GeGLU")
def same_shapes(*inputs: TensorType) -> TensorType:
    return tensor_of(shared_dims(inputs), inputs[0].dtype, same_denotation(inputs))


@rule("Where")
def where(condition: TensorType, X: TensorType, Y: TensorType) -> TensorType:
    return broadcast(condition._replace(denotation=None), X, Y).with_dtype(X.dtype)


@rule("PRelu")
def prelu(X: TensorType, slope: TensorType) -> TensorType:
    broadcast_to(slope, X)
    return X


def _require_scalars(*inputs: TensorType | None) -> None:
    for each in inputs:
        if each is not None:
            scalar(each)


@rule("Clip")
def clip(x: TensorType, low: TensorType | None, high: TensorType | None) -> TensorType:
    _require_scalars(low, high)
    return x


@rule("Dropout")
def dropout(
    data: TensorType, ratio: TensorType | None, training_mode: TensorType | None
) -> list[TensorType]:
    _require_scalars(ratio, training_mode)
    return [data, mask_of(data)]


@rule("Cast")
def cast(x: AnyRank, *, to: Size) -> TensorType:
    return x.with_dtype(dtype_numbered(to))


def _bits(dtype: str) -> int:
    digits = "".join(filter(str.isdigit, dtype.partition("_")[0]))
    return int(digits or 8)


@rule("BitCast")
def bit_cast(x: AnyRank, *, to: Size) -> TensorType:
    target = dtype_numbered(to)
    if set(map(_bits, x.dtype)).isdisjoint(map(_bits, target)):
        raise DTypeError(
            f"{x} is {dtypes.describe(x.dtype)}, which has not as many bits as "
            f"{dtypes.describe(target)}. To convert the values, use op.Cast"
        )
    return x.with_dtype(target)


@rule("Softmax", "LogSoftmax", "Hardmax")
def softmax(x: TensorType, *, axis: int, version: int) -> TensorType:
    first = axis_index(x, axis)
    # Before opset 13 it runs along all the axes from `axis` on.
    along = x.labels[first : first + 1 if version >= 13 else None]
    if "Batch" in along and x.labels.count("Batch") == 1:
        raise DenotationError(
            f"axis {axis} runs along the only Batch axis of {x}, so it would mix the examples"
        )
    return x


@rule("CumSum", "CumProd")
def cumulative(x: TensorType, axis: TensorType) -> TensorType:
    require_rank(x, 1)
    if isinstance(along := scalar(axis), int):
        axis_index(x, along)
    return x


@rule("LogCumSumExp")
def log_cum_sum_exp(x: TensorType, *, axis: int) -> TensorType:
    axis_index(x, axis)
    return x


@rule("Trilu")
def trilu(x: TensorType, k: TensorType | None) -> TensorType:
    require_rank(x, 2)
    _require_scalars(k)
    return x
