"""Operators that sample an image at other places, or pick regions of it."""

from array import array
from collections.abc import Sequence
from math import isfinite
from operator import truediv
from typing import Final, TypeGuard

from shapeful.algebra.facts import at_least, unify
from shapeful.algebra.size import UNKNOWN, Expr, Size, product
from shapeful.algebra.types import Dim, Element, TensorType, size_text
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    Choice,
    axis_indices,
    elements,
    ints,
    require_at_least,
    require_choice,
    require_rank,
)
from shapeful.rules.registry import Ints, Known, Rank4, rule

MAX_DENOMINATOR: Final = 256
"""A symbolic size is scaled only by a ratio so small that float32 multiplies by it exactly."""

_MAPPINGS: Final = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_crop_and_resize", "tf_half_pixel_for_nn",
)  # fmt: skip
_NEAREST_MODES: Final = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def as_float32(number: float) -> float:
    return array("f", (number,))[0]


def scaled(size: Size, scale: Element) -> Size:
    """The floor of the size times the scale, which is a float32 and so not always as written."""
    if isinstance(scale, Expr | str):
        return size * scale if isinstance(scale, Expr) else UNKNOWN
    ratio = as_float32(float(scale))
    if not (ratio > 0 and isfinite(ratio)):
        raise ShapeError(f"each scale must be a number above 0, not {scale}")
    top, bottom = ratio.as_integer_ratio()
    return size * top // bottom if isinstance(size, int) or bottom <= MAX_DENOMINATOR else UNKNOWN


@rule("Resize")
def resize(
    X: TensorType,
    roi: TensorType | None,
    scales: Known | None,
    sizes: Ints | None,
    *,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: Choice = "stretch",
    mode: Choice = "nearest",
    coordinate_transformation_mode: Choice = "half_pixel",
    nearest_mode: Choice = "floor",
) -> TensorType:
    require_choice("mode", mode, ("nearest", "linear", "cubic"))
    if mode == "nearest":
        require_choice("nearest_mode", nearest_mode, _NEAREST_MODES)
    policy = keep_aspect_ratio_policy
    require_choice("keep_aspect_ratio_policy", policy, ("stretch", "not_larger", "not_smaller"))
    require_choice("coordinate_transformation_mode", coordinate_transformation_mode, _MAPPINGS)
    require_rank(X, 1)
    resized = axis_indices(X, axes) if axes else list(range(X.rank))
    where = f"of axes {tuple(axes)}" if axes else f"axis of {X}"
    old = [X.shape[axis] for axis in resized]
    if coordinate_transformation_mode == "tf_crop_and_resize" and roi and _is_given(roi):
        _with_length(roi, 2 * len(old), f"a start and an end for each {where}")
    has_scales, has_sizes = _is_given(scales), _is_given(sizes)
    if has_scales and has_sizes:
        raise ShapeError(f"give {scales} or {sizes}, not both")
    if has_scales is None and has_sizes is None:
        new: Sequence[Size] = [UNKNOWN] * len(old)
    elif sizes is not None and has_sizes is not False and not has_scales:
        new = _with_policy(
            old, ints(_with_length(sizes, len(old), f"one for each {where}")), policy
        )
    elif scales is not None and has_scales is not False:
        factors = elements(_with_length(scales, len(old), f"one for each {where}"))
        new = list(map(scaled, old, factors))
    else:
        raise ShapeError("needs scales or sizes")
    dims = list(X.dims)
    for axis, size in zip(resized, new, strict=True):
        if dims[axis].size == 0 and at_least(size, 1):
            raise ShapeError(f"{X} is empty on axis {axis}, so it cannot grow to {size_text(size)}")
        dims[axis] = Dim(size, dims[axis].label)
    return X.with_dims(dims)


def _is_given(tensor: TensorType | None) -> bool | None:
    """Old exporters pass an empty tensor for an input that they leave out."""
    return False if tensor is None else at_least(product(tensor.shape), 1)


def _with_length(tensor: TensorType, length: int, why: str) -> TensorType:
    require_rank(tensor, 1, 1)
    if unify(tensor.shape[0], length) is None:
        raise ShapeError(
            f"{tensor} has {size_text(tensor.shape[0])} values, but needs {length}: {why}"
        )
    return tensor._replace(shape=(length,))


def fitted(old: Sequence[int], sizes: Sequence[int], policy: str) -> list[int]:
    scale = (min if policy == "not_larger" else max)(map(truediv, sizes, old))
    return [int(scale * size + 0.5) for size in old]


def _with_policy(old: Sequence[Size], sizes: Sequence[Size], policy: Choice) -> Sequence[Size]:
    """The sizes, after `keep_aspect_ratio_policy`."""
    for size, before in zip(sizes, old, strict=True):
        require_at_least("each of sizes", size, 1 if at_least(before, 1) else 0)
    if policy == "stretch" or len(sizes) == 1:
        return sizes
    if are_numbers(old) and are_numbers(sizes) and 0 not in old and isinstance(policy, str):
        return fitted(old, sizes, policy)
    return [UNKNOWN] * len(old)


def are_numbers(sizes: Sequence[Element]) -> TypeGuard[Sequence[int]]:
    return all(isinstance(size, int) for size in sizes)


@rule("Upsample")
def upsample(X: TensorType, scales: Ints, *, mode: Choice) -> TensorType:
    for scale in scales.value or ():
        if isinstance(scale, int | float) and scale < 1:
            raise ShapeError(f"each scale must be at least 1, not {scale}. Resize can shrink")
    return resize(X, None, scales, None, mode=mode)


@rule("Upsample", until=6)
def upsample_1(X: Rank4, *, height_scale: float, width_scale: float) -> TensorType:
    scales = TensorType(shape=(4,), value=(1, 1, height_scale, width_scale))
    return upsample(X, scales, mode="nearest")
