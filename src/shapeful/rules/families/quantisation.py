"""Linear quantisation, integer matrix products and bit packing."""

from contextlib import suppress
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, equal
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, Size, ceil_divide, product
from shapeful.algebra.types import TensorType, tensor_of
from shapeful.errors import DTypeError, ShapeError
from shapeful.rules.guards import (
    axis_index,
    dtype_numbered,
    require_at_least,
    require_choice,
    require_divisible,
    require_rank,
    require_shape,
    require_size,
    require_sizes,
    same_dim,
    scalar,
    size_from,
    with_size,
)
from shapeful.rules.operator import shape_by
from shapeful.rules.registry import Known, Rank1, rule

_BLOCKS: Final = {
    "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34),
    "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144),
    "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292), "iq2_xxs": (256, 66),
    "iq2_xs": (256, 74), "iq3_xxs": (256, 98), "iq1_s": (256, 50), "iq4_nl": (32, 18),
    "iq3_s": (256, 110), "iq2_s": (256, 82), "iq4_xs": (256, 136), "iq1_m": (256, 56),
    "tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36),
    "q1_0": (128, 18), "q2_0": (64, 18),
}  # fmt: skip
"""The elements and the bytes in a block of each GGUF format."""


def may_be_single(x: TensorType) -> bool:
    """Whether a scale or zero point may be one number for the whole tensor."""
    return x.rank == 0 or (x.rank == 1 and equal(x.shape[0], 1) is not False)


def require_single(*parameters: TensorType | None) -> None:
    for each in parameters:
        if each is not None:
            scalar(each)


def _require_alike(scale: TensorType, zero_point: TensorType | None) -> None:
    if zero_point is not None and not (may_be_single(scale) and may_be_single(zero_point)):
        require_shape(zero_point, scale.shape, f"to match {scale}")


def _check_granularity(
    x: TensorType, scale: TensorType, zero_point: TensorType | None, axis: Size, block_size: Size
) -> None:
    _require_alike(scale, zero_point)
    require_at_least("block_size", block_size, 0)
    with suppress(CannotTell):
        if block_size == 0 and not may_be_single(scale):
            if scale.rank != 1:
                raise ShapeError(f"{scale} must have at most 1 axis, unless block_size is given")
            same_dim(x, axis_index(x, axis), scale, 0, "Set axis to the one that is scaled")
        elif at_least(block_size, 1):
            at = axis_index(x, axis)
            blocks = with_size(x, at, ceil_divide(x.shape[at], block_size))
            require_shape(scale, blocks.shape, f"for blocks of {block_size} on axis {at} of {x}")


@rule("QuantizeLinear")
@rule("QuantizeLinear", domain="com.microsoft")
def quantize_linear(
    x: TensorType,
    y_scale: TensorType,
    y_zero_point: TensorType | None,
    *,
    axis: Size = 1,
    block_size: Size = 0,
    output_dtype: Size = 0,
) -> TensorType:
    _check_granularity(x, y_scale, y_zero_point, axis, block_size)
    if output_dtype == 0:
        return x.with_dtype(dtypes.UINT8)
    dtype = dtype_numbered(output_dtype)
    if y_zero_point is not None and not dtype & y_zero_point.dtype:
        raise DTypeError(
            f"{y_zero_point} is {dtypes.describe(y_zero_point.dtype)}, but output_dtype is "
            f"{dtypes.describe(dtype)}"
        )
    return x.with_dtype(dtype)


@rule("DequantizeLinear")
@rule("DequantizeLinear", domain="com.microsoft")
def dequantize_linear(
    x: TensorType,
    x_scale: TensorType,
    x_zero_point: TensorType | None,
    *,
    axis: Size = 1,
    block_size: Size = 0,
    output_dtype: Size = 0,
) -> TensorType:
    _check_granularity(x, x_scale, x_zero_point, axis, block_size)
    return x.with_dtype(x_scale.dtype if output_dtype == 0 else dtype_numbered(output_dtype))


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: TensorType) -> list[TensorType]:
    return [x, tensor_of(()), tensor_of(())]


def require_per_line(parameter: TensorType | None, matrix: TensorType, inner: int) -> None:
    """A scale or zero point is one number, or one for each row (`inner` -1) or column (-2)."""
    if parameter is None or may_be_single(parameter):
        return
    if matrix.rank < 2:
        scalar(parameter)
    why = f"for the {'rows' if inner == -1 else 'columns'} of {matrix}, or a single number"
    if (parameter.rank, matrix.rank) == (1, 2):
        require_shape(parameter, [matrix.shape[-3 - inner]], why)
    else:
        require_shape(parameter, with_size(matrix, inner, 1).shape, why)


@rule("MatMulInteger")
def mat_mul_integer(
    A: TensorType, B: TensorType, a_zero_point: TensorType | None, b_zero_point: TensorType | None
) -> TensorType:
    result = shape_by("MatMul", A, B)
    require_per_line(a_zero_point, A, -1)
    require_per_line(b_zero_point, B, -2)
    return result


@rule("QLinearMatMul")
def q_linear_mat_mul(
    a: TensorType,
    a_scale: TensorType,
    a_zero_point: TensorType,
    b: TensorType,
    b_scale: TensorType,
    b_zero_point: TensorType,
    y_scale: TensorType,
    y_zero_point: TensorType,
) -> TensorType:
    result = mat_mul_integer(a, b, a_scale, b_scale)
    require_per_line(y_scale, result, -1)
    for pair in ((a_scale, a_zero_point), (b_scale, b_zero_point), (y_scale, y_zero_point)):
        _require_alike(*pair)
    return result


def _words(
    codes: Size, storage: dtypes.DType, bits: Size | None, radix: Size | None, group: Size | None
) -> Size:
    """How many words of the storage dtype hold this many codes."""
    if bits is not None and radix is None and group is None:
        if at_least(bits, 1) is False or at_least(8, bits) is False:
            raise ShapeError(f"bits must be from 1 to 8, not {bits}")
        length = codes * bits
    elif bits is not None or radix is None or group is None:
        raise ShapeError("give either bits, or both radix and group_size")
    elif isinstance(radix, Expr) or isinstance(group, Expr):
        return UNKNOWN
    elif not (2 <= radix <= 256 and 1 <= group < 63 and radix**group < 2**63):
        raise ShapeError(
            f"radix {radix} must be from 2 to 256, and to the power of a positive group_size, "
            f"{group}, it must fit int64"
        )
    else:
        length = ceil_divide(codes, group) * (radix**group - 1).bit_length()
    return (
        ceil_divide(length, 8 if storage == dtypes.UINT8 else 32) if len(storage) == 1 else UNKNOWN
    )


@rule("Pack")
def pack(
    X: TensorType,
    *,
    axis: int,
    bits: Size | None,
    radix: Size | None,
    group_size: Size | None,
    output_type: Size,
) -> TensorType:
    require_rank(X, 1)
    at, storage = axis_index(X, axis), dtype_numbered(output_type)
    words = _words(X.shape[at], storage, bits, radix, group_size)
    return with_size(X, at, words).with_dtype(storage)


@rule("Unpack")
def unpack(
    X: TensorType,
    count: Known,
    *,
    axis: int,
    bits: Size | None,
    radix: Size | None,
    group_size: Size | None,
) -> TensorType:
    require_rank(X, 1)
    at, codes = axis_index(X, axis), size_from(count)
    require_size(X, at, _words(codes, X.dtype, bits, radix, group_size), f"to hold {count}")
    return with_size(X, at, codes)


@rule("DequantizePacked")
def dequantize_packed(
    x: Rank1, *, format: str | Expr, shape: tuple[Size, ...] | Expr, output_dtype: Size
) -> TensorType:
    if isinstance(shape, Expr):
        return TensorType(dtype_numbered(output_dtype))
    require_at_least("the length of shape", len(shape), 1)
    require_sizes(shape, f"shape {shape}")
    require_choice("format", format, [f"gguf:{name}" for name in _BLOCKS])
    if isinstance(format, str):
        elements, length = _BLOCKS[format.removeprefix("gguf:")]
        blocks = require_divisible(shape[-1], elements, f"the last size in shape {shape}")
        require_size(x, 0, product([*shape[:-1], blocks, length]), f"for shape {shape} in {format}")
    return tensor_of(shape, dtype_numbered(output_dtype))
