"""Operators that ONNX has withdrawn. Old Core ML exports have them, and onnxruntime runs them."""

from shapeful.algebra.size import UNKNOWN, Expr
from shapeful.algebra.types import TensorType
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    require_at_least,
    require_size,
    require_sizes,
    resized,
)
from shapeful.rules.operator import shape_by
from shapeful.rules.registry import Ints, Rank4, rule
from shapeful.rules.windows import Sizes


@rule("Affine", "ParametricSoftplus", "Scale", "ScaledTanh")
def same_shape(X: TensorType) -> TensorType:
    return X


@rule("ImageScaler")
def image_scaler(input: Rank4, *, bias: tuple[float, ...] | None) -> TensorType:
    if bias is None:
        raise ShapeError("attribute bias is missing")
    if not bias:
        return input
    return resized(input, {1: require_size(input, 1, len(bias), "to match bias")})


@rule("Crop")
def crop(input: Rank4, *, border: Sizes, scale: Sizes) -> TensorType:
    """`border` is (left, top, right, bottom). A `scale` is the height and width to keep."""
    if isinstance(border, Expr) or isinstance(scale, Expr):
        return resized(input, {2: UNKNOWN, 3: UNKNOWN})
    if not border or len(border) != 4:
        raise ShapeError("border must be four sizes: left, top, right and bottom")
    if scale and len(scale) != 2:
        raise ShapeError(f"scale {tuple(scale)} must be a height and a width")
    require_sizes(border, "border")
    left, top, right, bottom = border
    sizes = {}
    for axis, before, after in ((2, top, bottom), (3, left, right)):
        size, what = input.shape[axis], f"for border {tuple(border)}, axis {axis} of {input}"
        require_at_least(what, size, before + (scale[axis - 2] if scale else after))
        sizes[axis] = scale[axis - 2] if scale else size - before - after
    return resized(input, sizes)


@rule("DynamicSlice")
def dynamic_slice(data: TensorType, starts: Ints, ends: Ints, axes: Ints | None) -> TensorType:
    return shape_by("Slice", data, starts, ends, axes)
