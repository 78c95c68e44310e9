"""onnxruntime's fused and quantised operators, as its optimiser and quantiser write them."""

from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, equal, unify
from shapeful.algebra.size import UNKNOWN, CannotTell, Size, ceil_divide, product
from shapeful.algebra.types import TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules import registry
from shapeful.rules.families.quantisation import may_be_single, require_per_line, require_single
from shapeful.rules.guards import (
    axis_index,
    broadcast,
    broadcast_to,
    dtype_numbered,
    require_at_least,
    require_divisible,
    require_rank,
    require_shape,
    require_size,
    same_dim,
    scalar,
    with_size,
)
from shapeful.rules.operator import shape_by
from shapeful.rules.registry import Known, Rank1, Rank2, Rank3

rule: Final = partial(registry.rule, domain="com.microsoft")


@rule("Gelu", "QuickGelu", "ScaledSiLU")
def same_shape(X: TensorType) -> TensorType:
    return X


@rule("FastGelu", "BiasGelu")
def biased_activation(X: TensorType, bias: Rank1 | None) -> TensorType:
    require_rank(X, 1)
    return X if bias is None else X.with_dims([*X.dims[:-1], same_dim(X, -1, bias, 0)])


def _halved(X: TensorType) -> TensorType:
    require_rank(X, 1)
    return with_size(X, -1, require_divisible(X.shape[-1], 2, f"axis -1 of {X}"))


@rule("BiasSplitGelu")
def bias_split_gelu(X: Rank3, bias: Rank1) -> TensorType:
    return _halved(biased_activation(X, bias)._replace(name=X.name))


@rule("SwiGLU")
def swi_glu(gate: TensorType, up: TensorType | None) -> TensorType:
    if up is None:
        return _halved(gate)
    require_shape(up, gate.shape, f"to match {gate}")
    return gate


@rule("BiasAdd")
def bias_add(X: Rank3, bias: Rank1, skip: Rank3) -> TensorType:
    return biased_activation(swi_glu(X, skip), bias)


@rule("BiasSoftmax")
def bias_softmax(data: TensorType, *, axis: int) -> TensorType:
    axis_index(data, axis)
    return data


@rule("BiasDropout")
def bias_dropout(data: TensorType) -> list[TensorType]:
    return [data, data]


def _transposed(x: TensorType, matrix: int, batch: int) -> TensorType:
    dims = list(x.dims)
    if batch:
        dims.insert(-1, dims.pop(0))
    if matrix and x.rank > 1:
        dims[-2:] = dims[-1], dims[-2]
    return x.with_dims(dims)._replace(
        name=x.name and x.name + " transposed" * bool(matrix or batch)
    )


@rule("FusedMatMul", "FusedMatMulActivation", "TransposeMatMul")
def fused_mat_mul(
    A: TensorType,
    B: TensorType,
    *,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> TensorType:
    if (transBatchA or transBatchB) and not A.rank == B.rank > 2:
        raise ShapeError(f"{A} and {B} need the same number of axes, at least 3, for transBatch")
    return shape_by(
        "MatMul", _transposed(A, transA, transBatchA), _transposed(B, transB, transBatchB)
    )


@rule("MatMulInteger16")
def mat_mul_integer16(A: TensorType, B: TensorType) -> TensorType:
    result = shape_by("MatMul", A, B)
    if A.dtype & dtypes.UINT and B.dtype & dtypes.UINT:
        return result.with_dtype(dtypes.UINT if A.dtype | B.dtype <= dtypes.UINT else dtypes.ANY)
    return result.with_dtype(dtypes.INT32)


@rule("FusedGemm")
def fused_gemm(A: Rank2, B: Rank2, C: TensorType | None, *, transA: int, transB: int) -> TensorType:
    return shape_by("Gemm", A, B, C, transA=transA, transB=transB)


@rule("GemmFloat8")
def gemm_float8(
    A: Rank2, B: Rank2, C: TensorType | None, *, transA: int, transB: int, dtype: Size
) -> TensorType:
    return fused_gemm(A, B, C, transA=transA, transB=transB).with_dtype(dtype_numbered(dtype))


@rule("GemmFastGelu")
def gemm_fast_gelu(X: TensorType, W: TensorType, bias: Rank1 | None) -> TensorType:
    return biased_activation(shape_by("MatMul", X, W), bias)


@rule("QGemm")
def q_gemm(
    A: Rank2,
    a_scale: TensorType,
    a_zero_point: TensorType,
    B: Rank2,
    b_scale: TensorType,
    b_zero_point: TensorType,
    C: TensorType | None,
    y_scale: TensorType | None,
    y_zero_point: TensorType | None,
    *,
    transA: int,
    transB: int,
) -> TensorType:
    result = fused_gemm(A, B, C, transA=transA, transB=transB)
    require_single(a_scale, a_zero_point, y_scale, y_zero_point)
    if not may_be_single(b_scale):
        require_shape(b_scale, result.shape[1:], f"for the columns of {B}, or a single number")
    require_shape(b_zero_point, b_scale.shape, f"to match {b_scale}")
    return result.with_dtype(dtypes.FLOAT32 if y_zero_point is None else y_zero_point.dtype)


def _require_count(x: TensorType | None, count: Size, why: str) -> None:
    """Exporters lay out packed weights and their scales in several ways."""
    if x is not None and unify(product(x.shape), count) is None:
        raise ShapeError(f"{x} must hold {size_text(count)} elements {why}")


@rule("MatMulIntegerToFloat")
def mat_mul_integer_to_float(
    A: TensorType,
    B: TensorType,
    a_scale: TensorType | None,
    b_scale: TensorType,
    a_zero_point: TensorType | None,
    b_zero_point: TensorType | None,
    bias: TensorType | None,
) -> TensorType:
    result = shape_by("MatMul", A, B)
    require_single(a_zero_point)
    require_per_line(b_zero_point, B, -2)
    for scale in (a_scale, b_scale):
        if scale is not None and not may_be_single(scale):
            broadcast_to(scale, result.called("the product"))
    _require_count(bias, B.shape[-1] if B.rank > 1 else 1, f"for the columns of {B}")
    return result


@rule("DynamicQuantizeMatMul")
def dynamic_quantize_mat_mul(
    A: TensorType,
    B: TensorType,
    b_scale: TensorType,
    b_zero_point: TensorType | None,
    bias: TensorType | None,
) -> TensorType:
    return mat_mul_integer_to_float(A, B, None, b_scale, None, b_zero_point, bias)


@rule("MatMulPacked")
def projected(A: TensorType, *, K: Size, N: Size) -> TensorType:
    """A product with packed weights, whose shape the attributes give."""
    require_rank(A, 1)
    require_size(A, -1, K, "to match K")
    return A.with_dims([*A.dims[:-1], N])


@rule("MatMulNBits")
def mat_mul_n_bits(
    A: TensorType,
    B: TensorType,
    scales: TensorType,
    zero_points: TensorType | None,
    g_idx: TensorType | None,
    bias: TensorType | None,
    *,
    K: Size,
    N: Size,
    bits: Size,
    block_size: Size,
    weight_prepacked: Size,
) -> TensorType:
    require_at_least("block_size", block_size, 1)
    blocks, why = ceil_divide(K, block_size), f"for K {K}, N {N} and block_size {block_size}"
    # An empty B stands for a projection that is left out.
    if weight_prepacked == 0 and at_least(product(B.shape), 1):
        _require_count(B, N * blocks * (block_size * bits // 8), why)
        _require_count(scales, N * blocks, why)
        if zero_points is not None and len(zero_points.dtype) == 1:
            packed = zero_points.dtype == dtypes.UINT8
            _require_count(zero_points, N * ceil_divide(blocks * (bits if packed else 8), 8), why)
    _require_count(bias, N, f"for N {N}")
    return projected(A, K=K, N=N)


@rule("MatMulBnb4")
def mat_mul_bnb4(A: TensorType, *, K: Size, N: Size, transB: int) -> TensorType:
    return projected(A, K=K, N=N) if transB else projected(A, K=N, N=K)


@rule("GatherBlockQuantized")
def gather_block_quantized(
    data: TensorType,
    indices: TensorType,
    scales: TensorType,
    *,
    bits: Size,
    block_size: Size,
    gather_axis: int,
    quantize_axis: int,
) -> TensorType:
    at = axis_index(data, quantize_axis)
    # uint8 packs several codes into each byte of the last axis.
    unpacked = equal(bits, 8) or not data.dtype & dtypes.UINT8
    codes = 1 if unpacked else 8 // bits if data.dtype == dtypes.UINT8 else UNKNOWN
    table = with_size(data, -1, data.shape[-1] * codes)._replace(name=data.name)
    require_rank(scales, data.rank, data.rank)
    # Only the scales of float data may be broadcast.
    if data.dtype <= dtypes.INTEGER:
        blocks = with_size(table, at, ceil_divide(table.shape[at], block_size))
        require_shape(scales, blocks.shape, f"for blocks of {block_size} on axis {at} of {data}")
    # An index out of range gives zeros, so the indices' values are not checked.
    return shape_by("Gather", table, indices._replace(value=None), axis=gather_axis)


@rule("GatherPacked")
def gather_packed(data: Rank2, indices: TensorType, *, K: Size, output_dtype: Size) -> TensorType:
    return tensor_of([*indices.dims, K], dtype_numbered(output_dtype))


@rule("QLinearSigmoid", "QLinearLeakyRelu")
def q_linear_activation(X: TensorType, *parameters: TensorType | None) -> TensorType:
    require_single(*parameters)
    return X


@rule("QLinearSoftmax")
def q_linear_softmax(X: TensorType, *parameters: TensorType | None, axis: int) -> TensorType:
    require_single(*parameters)
    return shape_by("Softmax", X, axis=axis)


@rule("QLinearAdd", "QLinearMul")
def q_linear_binary(
    A: TensorType,
    A_scale: TensorType,
    A_zero_point: TensorType | None,
    B: TensorType,
    *parameters: TensorType | None,
) -> TensorType:
    require_single(A_scale, A_zero_point, *parameters)
    return broadcast(A, B)


@rule("QLinearWhere")
def q_linear_where(condition: TensorType, *inputs: TensorType) -> TensorType:
    require_single(*inputs[1:3], *inputs[4:])
    return broadcast(inputs[0], inputs[3], condition)


@rule("QLinearConcat")
def q_linear_concat(
    Y_scale: TensorType, Y_zero_point: TensorType, *inputs: TensorType, axis: int
) -> TensorType:
    if len(inputs) % 3:
        raise ShapeError("each input must come with its scale and zero point")
    require_single(Y_scale, Y_zero_point, *inputs[1::3], *inputs[2::3])
    return shape_by("Concat", *inputs[::3], axis=axis)


@rule("QLinearReduceMean", "ReduceSumInteger")
def integer_reduction(data: TensorType, *, axes: tuple[int, ...], keepdims: int) -> TensorType:
    return tensor_of(shape_by("ReduceMean", data, opset=13, axes=axes, keepdims=keepdims).dims)


@rule("CDist")
def c_dist(A: Rank2, B: Rank2) -> TensorType:
    same_dim(A, 1, B, 1)
    return tensor_of([A.dims[0], B.dims[0]])


@rule("MurmurHash3")
def murmur_hash3(X: TensorType, *, positive: int) -> TensorType:
    return X.with_dtype(dtypes.BY_NAME["uint32" if positive else "int32"])


@rule("Tokenizer")
def tokenizer(X: TensorType) -> TensorType:
    require_rank(X, 1, 2)
    if 0 in X.shape:
        raise CannotTell
    return X.with_dims([*X.dims, UNKNOWN])


@rule("Unique")
def unique(x: Rank1) -> list[TensorType]:
    return [tensor_of([UNKNOWN]), x, tensor_of([UNKNOWN])]


@rule("ExpandDims")
def expand_dims(X: TensorType, axis: Known) -> TensorType:
    axes = TensorType(dtypes.INT64, (1,), value=(scalar(axis),))
    return shape_by("Unsqueeze", X, axes)


@rule("GatherND")
def gather_nd(data: TensorType, indices: TensorType) -> TensorType:
    return shape_by("GatherND", data, indices)


@rule("Trilu")
def trilu(X: TensorType, k: TensorType | None) -> TensorType:
    return shape_by("Trilu", X, k)


@rule("Range")
def range_(start: Known, limit: Known, delta: Known | None) -> TensorType:
    bounds = [scalar(start), scalar(limit), 1 if delta is None else scalar(delta)]
    return shape_by("Range", *(TensorType(start.dtype, (), value=(each,)) for each in bounds))
