"""Operators that sample an image on a grid, or work on boxes in it."""

from typing import Final

from shapeful.algebra.facts import unify
from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    Choice,
    ints,
    require_at_least,
    require_choice,
    require_flag,
    require_rank,
    require_shape,
    require_size,
    same_dim,
    scalar,
)
from shapeful.rules.registry import Ints, Rank1, Rank2, Rank3, Rank4, rule
from shapeful.rules.windows import Image, Sizes, image, per_axis

_CHANNELS: Final = {"RGB": 3, "BGR": 3, "Grayscale": 1}


@rule("GridSample")
@rule("GridSample", domain="com.microsoft")
def grid_sample(
    X: TensorType, grid: TensorType, *, mode: Choice, padding_mode: Choice, version: int
) -> TensorType:
    if version < 20:
        require_rank(X, 4, 4)
        require_choice("mode", mode, ("bilinear", "nearest", "bicubic"))
    else:
        require_choice("mode", mode, ("linear", "nearest", "cubic"))
    require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    source = image(X)
    require_rank(grid, X.rank, X.rank)
    require_size(grid, X.rank - 1, X.rank - 2, f"for a coordinate on each spatial axis of {X}")
    pairs = zip(grid.dims[1:-1], source.spatial, strict=True)
    spatial = tuple(Dim(new.size, new.label or old.label) for new, old in pairs)
    return Image(same_dim(X, 0, grid, 0), source.channels, spatial).arranged(X)


@rule("AffineGrid")
def affine_grid(theta: Rank3, size: Ints) -> TensorType:
    if size.shape[0] not in (4, 5) and isinstance(size.shape[0], int):
        raise ShapeError(f"{size} must be (N, C, H, W) or (N, C, D, H, W)")
    count = require_size(theta, 1, size.shape[0] - 2, f"for the spatial axes in {size}")
    batch, _, *spatial = ints(size._replace(shape=(count + 2,)))
    require_shape(theta, (batch, count, count + 1), f"to match {size}")
    for each in spatial:
        require_at_least("each of size", each, 0)
    batch = require_size(theta, 0, batch, f"to match {size}")
    return tensor_of([Dim(batch, theta.dims[0].label), *spatial, count])


@rule("RoiAlign")
def roi_align(
    X: Rank4,
    rois: Rank2,
    batch_indices: Rank1,
    *,
    output_height: Size,
    output_width: Size,
    sampling_ratio: Size,
    mode: Choice,
    coordinate_transformation_mode: Choice = "half_pixel",
) -> TensorType:
    require_choice("mode", mode, ("avg", "max"))
    require_choice(
        "coordinate_transformation_mode",
        coordinate_transformation_mode,
        ("half_pixel", "output_half_pixel"),
    )
    require_at_least("output_height", output_height, 1)
    require_at_least("output_width", output_width, 1)
    require_at_least("sampling_ratio", sampling_ratio, 0)
    require_size(rois, 1, 4, "for x1, y1, x2, y2")
    regions = same_dim(rois, 0, batch_indices, 0)
    return image(X).sized((output_height, output_width))._replace(batch=regions).arranged(X)


@rule("MaxRoiPool")
def max_roi_pool(X: Rank4, rois: Rank2, *, pooled_shape: Sizes) -> TensorType:
    require_size(rois, 1, 5, "for the index in the batch, x1, y1, x2, y2")
    if pooled_shape == ():
        raise ShapeError("pooled_shape is empty")
    sizes = per_axis(X, "pooled_shape", pooled_shape, 2, 1)
    return image(X).sized(sizes)._replace(batch=rois.dims[0]).arranged(X)


@rule("NonMaxSuppression")
def non_max_suppression(
    boxes: Rank3, scores: Rank3, *limits: TensorType | None, center_point_box: Size
) -> TensorType:
    require_flag("center_point_box", center_point_box)
    require_size(boxes, 2, 4, "for the coordinates of a box")
    same_dim(boxes, 0, scores, 0)
    swapped = unify(boxes.shape[1], scores.shape[2]) is None and boxes.shape[1] == scores.shape[1]
    hint = f"Classes come before the {size_text(boxes.shape[1])} boxes: use perm=(0, 2, 1)"
    same_dim(boxes, 1, scores, 2, hint if swapped else "")
    for each in limits:
        if each is not None:
            scalar(each)
    return tensor_of((UNKNOWN, 3))


@rule("ImageDecoder")
def image_decoder(encoded_stream: Rank1, *, pixel_format: Choice) -> TensorType:
    require_choice("pixel_format", pixel_format, tuple(_CHANNELS))
    channels = UNKNOWN if isinstance(pixel_format, Expr) else _CHANNELS[pixel_format]
    return tensor_of((UNKNOWN, UNKNOWN, channels))
