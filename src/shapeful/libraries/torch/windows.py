"""Convolutions, pools, resizing and padding: the calls that have spatial axes.

Most take an example with no batch axis too, where ONNX's operators need one.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from math import floor, isfinite
from typing import Final

from shapeful.algebra.facts import at_least, current_facts
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Size, product
from shapeful.algebra.types import TensorType, size_text
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    apply,
    constant,
    flag,
    is_sequence,
    is_size,
    kept,
    listed,
    new_shape,
    reshaped,
    resized,
    shaped,
    signed,
    size,
)
from shapeful.libraries.torch.promotion import castable, multiplied, weighted
from shapeful.libraries.torch.reductions import with_indices
from shapeful.libraries.torch.table import each_axis, maps, op
from shapeful.rules.guards import require_divisible, require_rank


def _sizes(value: Value, count: int) -> tuple[Size, ...]:
    return tuple(map(size, each_axis(value, count)))


def _starts_open(operands: Sequence[TensorType]) -> bool:
    """Whether only the input lacks a rank, and its unknown axes come first."""
    return operands[0].variadic_at == 0 and all(each.variadic_at is None for each in operands[1:])


def _batched(x: TensorType, count: int, rule: Callable[[TensorType], TensorType]) -> TensorType:
    if (at := x.variadic_at) is not None:
        # The last axes are the channels and the spatial ones, whether or not a batch comes first.
        last = (*[UNKNOWN] * (count + 1), *x.shape[at + 1 :])[-count - 1 :]
        batch = x.shape[: -count - 1] if x.rank - at > count + 1 else (ANY_AXES,)
        return reshaped(x, (*batch, *rule(reshaped(x, (1, *last))).shape[1:]))
    require_rank(x, count + 1, count + 2)
    if x.rank == count + 2:
        return rule(x)
    return resized(rule(reshaped(x, (1, *x.shape))), 0)


def _named(pattern: str, count: int) -> str:
    """Both `torch.conv2d` and `nn.functional.conv2d`, of `conv{}d`."""
    return " ".join(
        f"{name} nn.functional.{name}" for name in pattern.replace("{}", str(count)).split()
    )


def _add_convolutions(count: int) -> None:
    @maps(_named("conv{}d", count), dtype=weighted, any_rank=_starts_open)
    def convolution(
        input: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        stride: Value = 1,
        padding: Value = 0,
        dilation: Value = 1,
        groups: Value = 1,
    ) -> TensorType:
        require_rank(weight, count + 2, count + 2)
        attributes: dict[str, object] = {"auto_pad": "SAME_UPPER" if padding == "same" else "VALID"}
        if not isinstance(padding, str):
            attributes = {"pads": _sizes(padding, count) * 2}
        attributes |= {"strides": _sizes(stride, count), "dilations": _sizes(dilation, count)}
        return _batched(
            input, count, lambda x: apply("Conv", x, weight, bias, group=size(groups), **attributes)
        )

    @maps(_named("conv_transpose{}d", count), dtype=weighted, any_rank=_starts_open)
    def transposed(
        input: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        stride: Value = 1,
        padding: Value = 0,
        output_padding: Value = 0,
        groups: Value = 1,
        dilation: Value = 1,
    ) -> TensorType:
        require_rank(weight, count + 2, count + 2)
        rule = partial(
            apply,
            "ConvTranspose",
            strides=_sizes(stride, count),
            pads=_sizes(padding, count) * 2,
            dilations=_sizes(dilation, count),
            output_padding=_sizes(output_padding, count),
            group=size(groups),
        )
        return _batched(input, count, lambda x: rule(x, weight, bias))


def _pooled(
    x: TensorType,
    count: int,
    kernel_size: Value,
    stride: Value,
    padding: Value = 0,
    dilation: Value = 1,
    ceil_mode: Value = False,
) -> TensorType:
    by_kernel = stride is None or (is_sequence(stride) and not stride)
    rule = partial(
        apply,
        "MaxPool",
        kernel_shape=_sizes(kernel_size, count),
        strides=_sizes(kernel_size if by_kernel else stride, count),
        pads=_sizes(padding, count) * 2,
        dilations=_sizes(dilation, count),
        ceil_mode=int(ceil_mode) if isinstance(ceil_mode, int) else UNKNOWN,
    )
    return _batched(x, count, rule).with_dtype(x.dtype)


def _adapted(x: TensorType, count: int, output_size: Value) -> TensorType:
    require_rank(x, count + 1)
    wanted = each_axis(output_size, count) if output_size is not None else [None] * count
    if len(wanted) != count:
        raise ShapeError(f"output_size {output_size} must have {count} values")
    pairs = zip(x.shape[-count:], wanted, strict=True)
    return reshaped(
        x, (*x.shape[:-count], *(old if new is None else size(new) for old, new in pairs))
    )


def _add_pools(count: int) -> None:
    @maps(_named("max_pool{}d", count), dtype=None, any_rank=_starts_open)
    def max_pool(
        input: TensorType,
        kernel_size: Value,
        stride: Value = None,
        padding: Value = 0,
        dilation: Value = 1,
        ceil_mode: Value = False,
        return_indices: Value = False,
    ) -> Value:
        result = _pooled(input, count, kernel_size, stride, padding, dilation, ceil_mode)
        return with_indices(result) if flag(return_indices) else result

    @maps(_named("avg_pool{}d", count), any_rank=_starts_open)
    def avg_pool(
        input: TensorType,
        kernel_size: Value,
        stride: Value = None,
        padding: Value = 0,
        ceil_mode: Value = False,
        count_include_pad: Value = True,
        divisor_override: Value = None,
    ) -> TensorType:
        return _pooled(input, count, kernel_size, stride, padding, 1, ceil_mode)

    @maps(_named("lp_pool{}d", count))
    def lp_pool(
        input: TensorType,
        norm_type: Value,
        kernel_size: Value,
        stride: Value = None,
        ceil_mode: Value = False,
    ) -> TensorType:
        return _pooled(input, count, kernel_size, stride, 0, 1, ceil_mode)

    @maps(_named("adaptive_avg_pool{}d", count))
    def adaptive_avg_pool(input: TensorType, output_size: Value) -> TensorType:
        return _adapted(input, count, output_size)

    @maps(f"nn.functional.adaptive_max_pool{count}d", dtype=None)
    def adaptive_max_pool(
        input: TensorType, output_size: Value, return_indices: Value = False
    ) -> Value:
        result = _adapted(input, count, output_size)
        return with_indices(result) if flag(return_indices) else result

    @maps(f"nn.functional.fractional_max_pool{count}d", dtype=None)
    def fractional_max_pool(
        input: TensorType,
        kernel_size: Value,
        output_size: Value = None,
        output_ratio: Value = None,
        return_indices: Value = False,
        _random_samples: Value = None,
    ) -> Value:
        if output_size is None:
            require_rank(input, count + 1)
            output_size = _scaled(input.shape[-count:], output_ratio)
        return adaptive_max_pool(input, output_size, return_indices)

    @maps(f"nn.functional.max_unpool{count}d")
    def max_unpool(
        input: TensorType,
        indices: TensorType,
        kernel_size: Value,
        stride: Value = None,
        padding: Value = 0,
        output_size: Value = None,
    ) -> TensorType:
        if output_size is not None:
            return _adapted(input, count, listed(output_size)[-count:])
        rule = partial(
            apply,
            "MaxUnpool",
            kernel_shape=_sizes(kernel_size, count),
            strides=_sizes(kernel_size if stride is None else stride, count),
            pads=_sizes(padding, count) * 2,
        )
        extra = (1,) * (count + 2 - input.rank)
        return _batched(input, count, lambda x: rule(x, reshaped(indices, extra + indices.shape)))


for _count in (1, 2, 3):
    _add_convolutions(_count)
    _add_pools(_count)


def _times(length: Size, factor: Value) -> Size:
    if is_size(factor):
        return length * factor
    if not isinstance(factor, float) or not isfinite(factor):
        return UNKNOWN
    if isinstance(length, int):
        return floor(length * factor)
    # Only with a small power of two below is the product of floats exact.
    ratio = Fraction(factor)
    return length * ratio.numerator // ratio.denominator if ratio.denominator <= 1024 else UNKNOWN


def _scaled(lengths: Sequence[Size], factor: Value) -> list[Size]:
    factors = factor if is_sequence(factor) else [factor] * len(lengths)
    if len(factors) != len(lengths):
        raise ShapeError(f"scale_factor {factor} must have {len(lengths)} values")
    return [current_facts().simplify(_times(*pair)) for pair in zip(lengths, factors, strict=True)]


_MODE_RANKS: Final = {"linear": 3, "bilinear": 4, "bicubic": 4, "trilinear": 5}


@op(
    functional="interpolate upsample upsample_nearest upsample_bilinear",
    dtype=castable(kept),
)
def interpolate(
    input: TensorType,
    size: Value = None,
    scale_factor: Value = None,
    mode: Value = "nearest",
    *_: Value,
    **options: Value,
) -> TensorType:
    rank = _MODE_RANKS.get(mode) if isinstance(mode, str) else None
    require_rank(input, rank or 3, rank or 5)
    count = input.rank - 2
    if size is None or (size is OPAQUE and scale_factor not in (None, OPAQUE)):
        return shaped(*input.shape[:2], *_scaled(input.shape[2:], scale_factor))
    if is_sequence(size) and len(listed(size)) != count:
        raise ShapeError(f"size {tuple(size)} must have one value for each spatial axis of {input}")
    return shaped(*input.shape[:2], *new_shape(each_axis(size, count), "size"))


@op(functional="pad")
def pad(input: TensorType, pad: Value, mode: Value = "constant", value: Value = None) -> Value:
    """`pad` holds what goes before and after the last axis, then the axis before it, and so on."""
    if not is_sequence(pad):
        return shaped(*[UNKNOWN] * input.rank)
    amounts = [signed(each) for each in listed(pad)]
    if len(amounts) % 2 or len(amounts) > 2 * input.rank:
        raise ShapeError(f"pad {tuple(pad)} must hold a pair for each of the last axes of {input}")
    if mode == "reflect":
        for at, amount in enumerate(amounts):
            if at_least(amount, input.shape[-1 - at // 2]):
                raise ShapeError(
                    f"a reflection of {size_text(amount)} needs more than {input} has on axis "
                    f"{-1 - at // 2}"
                )
    amounts += [0] * (2 * input.rank - len(amounts))
    widths = constant("pad", [*amounts[::2][::-1], *amounts[1::2][::-1]])
    return apply("Pad", input, widths._replace(name=f"pad {tuple(pad)}")) if amounts else input


@op(functional="unfold")
def unfold(
    input: TensorType,
    kernel_size: Value,
    dilation: Value = 1,
    padding: Value = 0,
    stride: Value = 1,
) -> TensorType:
    *batch, channels, rows, columns = _pooled(
        input, 2, kernel_size, stride, padding, dilation
    ).shape
    return shaped(*batch, channels * product(_sizes(kernel_size, 2)), rows * columns)


@op(functional="fold")
def fold(
    input: TensorType,
    output_size: Value,
    kernel_size: Value,
    dilation: Value = 1,
    padding: Value = 0,
    stride: Value = 1,
) -> TensorType:
    image = constant("output_size", _sizes(output_size, 2))
    block = constant("kernel_size", _sizes(kernel_size, 2))
    steps = {"strides": _sizes(stride, 2), "dilations": _sizes(dilation, 2)}
    pads = _sizes(padding, 2) * 2
    return _batched(input, 1, lambda x: apply("Col2Im", x, image, block, pads=pads, **steps))


def _shuffled(operator: str, x: TensorType, factor: Value) -> TensorType:
    require_rank(x, 3)
    image = apply(operator, reshaped(x, (1, *x.shape[-3:])), blocksize=size(factor))
    return shaped(*x.shape[:-3], *image.shape[1:])


@op("pixel_shuffle", functional="pixel_shuffle")
def pixel_shuffle(input: TensorType, upscale_factor: Value) -> TensorType:
    return _shuffled("DepthToSpace", input, upscale_factor)


@op("pixel_unshuffle", functional="pixel_unshuffle")
def pixel_unshuffle(input: TensorType, downscale_factor: Value) -> TensorType:
    return _shuffled("SpaceToDepth", input, downscale_factor)


@op("channel_shuffle", functional="channel_shuffle native_channel_shuffle")
def channel_shuffle(input: TensorType, groups: Value) -> TensorType:
    require_rank(input, 3)
    require_divisible(input.shape[1], size(groups), f"axis 1 of {input}")
    return input


@op(functional="grid_sample", dtype=multiplied)
def grid_sample(input: TensorType, grid: TensorType, *_: Value, **options: Value) -> TensorType:
    require_rank(input, 4, 5)
    return apply("GridSample", input, grid)


@op(functional="affine_grid")
def affine_grid(theta: TensorType, size: Value, align_corners: Value = None) -> TensorType:
    return apply("AffineGrid", theta, constant("size", new_shape(listed(size), "size")))
