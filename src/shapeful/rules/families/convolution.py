"""Convolutions."""

from collections.abc import Sequence
from functools import partial

from shapeful.algebra.facts import at_least, larger, unify
from shapeful.algebra.size import UNKNOWN, Expr, Size, product
from shapeful.algebra.types import TensorType, size_text
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    Choice,
    require_at_least,
    require_choice,
    require_divisible,
    require_rank,
    require_shape,
    require_size,
    scalar,
)
from shapeful.rules.registry import Rank1, Rank3, rule
from shapeful.rules.windows import SAME, Image, Sizes, image, layout_hint, per_axis, slid, windows


@rule("Conv", "ConvInteger", "QLinearConv", "DeformConv")
@rule("FusedConv", "QLinearConv", domain="com.microsoft")
def convolution(
    X: TensorType,
    W: TensorType,
    B: Rank1 | None,
    Z: TensorType | None,
    offset: TensorType | None,
    mask: TensorType | None,
    x_scale: TensorType | None,
    x_zero_point: TensorType | None,
    w_scale: TensorType | None,
    w_zero_point: TensorType | None,
    y_scale: TensorType | None,
    y_zero_point: TensorType | None,
    *,
    kernel_shape: Sizes,
    strides: Sizes,
    pads: Sizes,
    dilations: Sizes,
    group: Size,
    offset_group: Size,
    auto_pad: Choice = "NOTSET",
    channels_last: int = 0,
    filters_last: int = 0,
) -> TensorType:
    """Each operator passes the inputs that it has, by name."""
    source = _source(X, W, group, channels_last)
    filters, depth, *kernel = W.shape
    if filters_last:
        *kernel, depth = W.shape[1:]
    _require_channels(X, source, W, depth * group, group, channels_last)
    if group != 1:
        require_divisible(filters, group, f"with group={size_text(group)}, axis 0 of {W}")
    if B is not None and B.shape[0] != filters:
        filters = require_size(B, 0, filters, f"to match the filters of {W}")
    for each in (x_scale, x_zero_point, y_scale, y_zero_point):
        if each is not None:
            scalar(each)
    for each in (w_scale, w_zero_point):
        if each is not None:
            require_rank(each, 0, 1)
            if each.rank and each.shape[0] != 1:
                require_size(each, 0, filters, f"to match the filters of {W}")
    kernel = _kernel(X, W, kernel, kernel_shape)
    moves = windows(X, len(kernel), kernel, strides, pads, dilations, auto_pad)
    result = slid(X, source, moves, auto_pad, first_axis=1 if channels_last else 2).mixed(filters)
    if offset is not None:
        require_at_least("offset_group", offset_group, 1)
        require_divisible(source.channels.size, offset_group, f"for offset_group, axis 1 of {X}")
        taps = offset_group * product(kernel)
        for each, channels in ((offset, taps * len(kernel)), (mask, taps)):
            if each is not None:
                require_shape(each, result.mixed(channels).arranged(X).shape, f"for {X} and {W}")
    y = result.arranged(X, channels_last)
    if Z is not None:
        require_shape(Z, y.shape, "to be added to the result")
    return y


rule("NhwcConv", domain="com.microsoft")(partial(convolution, channels_last=1, filters_last=1))


@rule("ConvTranspose")
def conv_transpose(
    X: TensorType,
    W: TensorType,
    B: Rank1 | None,
    *,
    kernel_shape: Sizes,
    strides: Sizes,
    pads: Sizes,
    dilations: Sizes,
    output_padding: Sizes,
    output_shape: Sizes,
    group: Size,
    auto_pad: Choice,
) -> TensorType:
    source = _source(X, W, group)
    _require_channels(X, source, W, W.shape[0])
    require_divisible(W.shape[0], group, f"with group={size_text(group)}, axis 0 of {W}")
    filters = W.shape[1] * group
    if B is not None:
        filters = require_size(B, 0, filters, f"to match the output channels of {W}")
    kernel = _kernel(X, W, W.shape[2:], kernel_shape)
    moves = windows(X, len(kernel), kernel, strides, pads, dilations, auto_pad)
    extras = per_axis(X, "output_padding", output_padding, len(kernel), 0)
    given = None
    if isinstance(output_shape, Expr) or output_shape:
        given = per_axis(X, "output_shape", output_shape, len(kernel), 1)
    sizes = []
    for at, ((length, _), window) in enumerate(zip(source.spatial, moves, strict=True)):
        if at_least(extras[at], larger(window.stride, window.dilation)):
            raise ShapeError(
                f"output_padding is {size_text(extras[at])} on axis {at + 2}, but must be less "
                f"than the stride, {size_text(window.stride)}, or the dilation"
            )
        require_at_least(f"axis {at + 2} of {X}", length, 1)
        full = (length - 1) * window.stride + window.span + extras[at]
        if given is not None:
            size = given[at]
            most = full + larger(window.stride - 1 - extras[at], 0)
            if at_least(most, size) is False:
                raise ShapeError(
                    f"{X} grows to at most {size_text(most)} on axis {at + 2}, but output_shape "
                    f"asks for {size_text(size)}"
                )
        elif auto_pad in SAME:
            size = length * window.stride
        else:
            size = UNKNOWN if isinstance(auto_pad, Expr) else full - window.before - window.after
        if at_least(size, 1) is False:
            raise ShapeError(
                f"{X} grows to {size_text(full)} on axis {at + 2}, but the pads take away "
                f"{size_text(window.before + window.after)}"
            )
        sizes.append(size)
    return source.sized(sizes).mixed(filters).arranged(X)


@rule("CausalConvWithState")
def causal_conv(
    input: Rank3,
    weight: Rank3,
    bias: Rank1 | None,
    past_state: Rank3 | None,
    *,
    activation: Choice,
    dilation: Size = 1,
) -> tuple[TensorType, TensorType]:
    require_choice("activation", activation, ("none", "silu", "swish"))
    require_at_least("dilation", dilation, 1)
    require_at_least(f"axis 2 of {weight}", weight.shape[2], 1)
    source = image(input)
    _require_channels(input, source, weight, weight.shape[0])
    require_size(weight, 1, 1, "since each channel has its own kernel")
    if bias is not None:
        require_size(bias, 0, weight.shape[0], f"to match the channels of {weight}")
    state = source.sized([(weight.shape[2] - 1) * dilation]).arranged(input)
    if past_state is not None:
        require_shape(past_state, state.shape, f"for {input} and {weight}")
    return input, state


def _source(X: TensorType, W: TensorType, group: Size, channels_last: int = 0) -> Image:
    require_at_least("group", group, 1)
    require_rank(W, 3)
    if X.rank != W.rank:
        hint = ". If it is one example, add a batch axis with [None]" * (X.rank == W.rank - 1)
        raise ShapeError(f"{X} must have {W.rank} axes, like {W}{hint}")
    return image(X, channels_last)


def _require_channels(
    X: TensorType,
    source: Image,
    W: TensorType,
    takes: Size,
    group: Size = 1,
    channels_last: int = 0,
) -> None:
    has = source.channels.size
    if unify(has, takes) is None:
        raise ShapeError(
            f"{X} has {size_text(has)} {'channel' if has == 1 else 'channels'}, but {W} takes "
            + size_text(takes)
            + (f" with group={size_text(group)}" if group != 1 else "")
            + ("" if channels_last else layout_hint(X, takes))
        )


def _kernel(X: TensorType, W: TensorType, sizes: Sequence[Size], given: Sizes) -> list[Size]:
    """The kernel's shape, from the weights and the attribute that may repeat it."""
    if isinstance(given, Expr) or not given:
        return list(sizes)
    per_axis(X, "kernel_shape", given, len(sizes), 1)
    kernel = [size for pair in zip(sizes, given, strict=True) if (size := unify(*pair)) is not None]
    if len(kernel) != len(sizes):
        raise ShapeError(f"kernel_shape {tuple(given)} differs from the kernel of {W}")
    return kernel
