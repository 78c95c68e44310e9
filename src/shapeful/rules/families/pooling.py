"""Pools, and the operators that undo a sliding window."""

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, unify
from shapeful.algebra.size import Size, product
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    Choice,
    ints,
    require_at_least,
    require_divisible,
    require_flag,
    require_shape,
    require_size,
    scalar,
)
from shapeful.rules.registry import Ints, Rank3, rule
from shapeful.rules.windows import Image, Sizes, image, per_axis, slid, windows


@rule("MaxPool", "AveragePool", "LpPool")
@rule("QLinearAveragePool", domain="com.microsoft")
def PoolShape(
    X: TensorType,
    *quantisation: TensorType | None,
    kernel_shape: Sizes,
    strides: Sizes = None,
    pads: Sizes = None,
    dilations: Sizes = None,
    ceil_mode: Size = 0,
    auto_pad: Choice = "NOTSET",
    channels_last: int = 0,
    p: Size | float = 2,
) -> tuple[TensorType, TensorType]:
    """The pooled tensor, and MaxPool's indices."""
    source = _source(X, quantisation, channels_last, p)
    require_flag("ceil_mode", ceil_mode)
    if kernel_shape == ():
        raise ShapeError("kernel_shape is empty")
    moves = windows(X, len(source.spatial), kernel_shape, strides, pads, dilations, auto_pad)
    pooled = slid(X, source, moves, auto_pad, ceil_mode, 1 if channels_last else 2)
    y = pooled.arranged(X, channels_last)
    return y, TensorType(dtypes.INT64, y.shape, y.labels)


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
@rule("QLinearGlobalAveragePool", domain="com.microsoft")
def global_pool(
    X: TensorType, *quantisation: TensorType | None, channels_last: int = 0, p: Size | float = 2
) -> TensorType:
    source = _source(X, quantisation, channels_last, p)
    return source.sized([1] * len(source.spatial)).arranged(X, channels_last)


def _source(
    X: TensorType, quantisation: tuple[TensorType | None, ...], channels_last: int, p: Size | float
) -> Image:
    source = image(X, channels_last)
    if 0 in X.shape[1:] and at_least(X.shape[0], 1):
        raise ShapeError(f"{X} is empty on axis {X.shape.index(0)}. Only the batch may be")
    for each in quantisation:
        if each is not None:
            scalar(each)
    if isinstance(p, int):
        require_at_least("p", p, 1)
    return source


@rule("MaxUnpool")
def max_unpool(
    X: TensorType,
    I: TensorType,
    output_shape: Ints | None,
    *,
    kernel_shape: Sizes,
    strides: Sizes,
    pads: Sizes,
) -> TensorType:
    source = image(X)
    require_shape(I, X.shape, f"to match {X}")
    moves = windows(X, len(source.spatial), kernel_shape, strides, pads, None)
    sizes = [
        (dim.size - 1) * window.stride + window.span - window.before - window.after
        for dim, window in zip(source.spatial, moves, strict=True)
    ]
    if output_shape is not None:
        require_size(output_shape, 0, X.rank, f"to size each axis of {X}")
        batch, channels, *sizes = ints(output_shape._replace(shape=(X.rank,)))
        require_size(X, 0, batch, f"to match {output_shape}")
        require_size(X, 1, channels, f"to match {output_shape}")
    for axis, size in enumerate(sizes, 2):
        require_at_least(f"the result's size on axis {axis}", size, 1)
    return source.sized(sizes).arranged(X)


@rule("Col2Im")
def col2im(
    input: Rank3,
    image_shape: Ints,
    block_shape: Ints,
    *,
    strides: Sizes,
    pads: Sizes,
    dilations: Sizes,
) -> TensorType:
    count = require_size(block_shape, 0, image_shape.shape[0], f"to match {image_shape}")
    sizes, block = (ints(each._replace(shape=(count,))) for each in (image_shape, block_shape))
    if at_least(count, 1) is False:
        raise ShapeError(f"{image_shape} is empty")
    channels = require_divisible(
        input.shape[1], product(block), f"with {block_shape}, axis 1 of {input}"
    )
    canvas = Image(input.dims[0], input.dims[1], tuple(map(Dim, sizes))).mixed(channels)
    result = canvas.arranged(input)
    shown = tensor_of(result.shape).called("the image")
    per_axis(shown, "image_shape", sizes, len(sizes), 1)
    moves = windows(shown, len(sizes), block, strides, pads, dilations)
    blocks = product([dim.size for dim in slid(shown, canvas, moves).spatial])
    if unify(input.shape[2], blocks) is None:
        raise ShapeError(
            f"{input} has {size_text(input.shape[2])} blocks on axis 2, but {shown} takes "
            f"{size_text(blocks)}"
        )
    return result
