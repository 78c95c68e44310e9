"""The calls for which onnxruntime's shape is not the spec's.

Rules follow the spec. Eager calls and exports take a detour round these calls, but a model file
runs as it is, so the graph checker must not trust a rule there, in its result or in its refusal.

Resize by 0.7 is one: the spec makes 6 of a size of 10, and onnxruntime, in float32, makes 7.
"""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from operator import truediv
from typing import Any, Final, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, CannotTell, Size, is_vague
from shapeful.algebra.types import TensorType, ValueType
from shapeful.rules.families.resampling import are_numbers, as_float32, fitted, scaled
from shapeful.rules.windows import SAME, Window

_Tensors: TypeAlias = Mapping[int, TensorType]
_Attributes: TypeAlias = Mapping[str, Any]

_OPEN_ENDS: Final = (2**31 - 1, 2**63 - 1)


def engine_may_differ(
    name: str, inputs: Sequence[ValueType | None], attributes: Mapping[str, Any]
) -> bool:
    """Whether onnxruntime may run the call and give a shape that the rule does not.

    Symbolic sizes are taken to be large enough for their windows, as in any valid call.
    """
    differs = _DIFFERENCES.get(name)
    if differs is None:
        return False
    tensors = {at: each for at, each in enumerate(inputs) if isinstance(each, TensorType)}
    try:
        return 0 in tensors and differs(tensors, attributes)
    except CannotTell:
        return True


def written_windows(kernel: Sequence[Size], attributes: _Attributes) -> list[Window]:
    """The windows as the attributes give them, unchecked."""
    count = len(kernel)
    strides, dilations, pads = (
        attributes.get(name) or (default,) * 2 * count
        for name, default in (("strides", 1), ("dilations", 1), ("pads", 0))
    )
    return list(map(Window, kernel, strides, dilations, pads[:count], pads[count:]))


def _pool(tensors: _Tensors, attributes: _Attributes) -> bool:
    moves = written_windows(attributes.get("kernel_shape") or (), attributes)
    auto_pad, ceil_mode = attributes.get("auto_pad") or "NOTSET", attributes.get("ceil_mode") or 0
    if auto_pad != "NOTSET" and any(pad != 0 for pad in attributes.get("pads") or ()):
        return True
    if auto_pad in SAME:
        return any(window.span != window.kernel for window in moves)
    if auto_pad == "VALID" and ceil_mode and any(window.stride != 1 for window in moves):
        return True
    x = tensors[0]
    if x.variadic_at is not None or x.rank != len(moves) + 2:
        return False
    lengths = x.shape[1:-1] if attributes.get("channels_last") else x.shape[2:]
    return any(
        at_least(window.stride, 1)
        and at_least(window.positions(length, auto_pad, ceil_mode), 1) is False
        for window, length in zip(moves, lengths, strict=False)
    )


def _conv(tensors: _Tensors, attributes: _Attributes) -> bool:
    """onnxruntime takes negative pads for a crop."""
    return any(at_least(pad, 0) is False for pad in attributes.get("pads") or ())


def _conv_transpose(tensors: _Tensors, attributes: _Attributes) -> bool:
    weights = tensors.get(1, TensorType())
    if _conv(tensors, attributes):
        return True
    if output_shape := attributes.get("output_shape"):
        # onnxruntime lets it hold the batch and the channels too.
        return len(output_shape) == weights.rank > 2
    if attributes.get("auto_pad") not in SAME:
        return False
    if weights.variadic_at is not None:
        return True
    moves = written_windows(attributes.get("kernel_shape") or weights.shape[2:], attributes)
    extras = attributes.get("output_padding") or (0,) * len(moves)
    return not all(
        at_least(window.span + extra, window.stride)
        for window, extra in zip(moves, extras, strict=False)
    )


def _resize(tensors: _Tensors, attributes: _Attributes) -> bool:
    """onnxruntime multiplies in float32, which may round to the other side of a whole number."""
    x = tensors[0]
    if x.variadic_at is not None:
        return False
    axes = attributes.get("axes") or range(x.rank)
    old = [x.shape[axis] if -x.rank <= axis < x.rank else UNKNOWN for axis in axes]
    if 3 in tensors and (sizes := tensors[3].value):
        policy = attributes.get("keep_aspect_ratio_policy") or "stretch"
        if policy != "stretch" and any(axis < 0 for axis in axes):
            return True  # It leaves those axes as they are.
        if policy == "stretch" or not (are_numbers(old) and are_numbers(sizes)) or 0 in old:
            return False
        scale = as_float32((min if policy == "not_larger" else max)(map(truediv, sizes, old)))
        return fitted(old, sizes, policy) != [int(as_float32(scale * size) + 0.5) for size in old]
    scales = attributes.get("scales") or tensors.get(2, tensors.get(1, TensorType())).value or ()
    return any(
        as_float32(as_float32(size) * as_float32(scale)) // 1 != scaled(size, scale)
        for size, scale in zip(old, scales, strict=False)
        if isinstance(size, int) and isinstance(scale, int | float) and scale != 1
        if 0 < as_float32(scale) < inf
    )


def _slice(tensors: _Tensors, attributes: _Attributes) -> bool:
    """Going backwards, onnxruntime reads the largest integer as "to the very start"."""
    if 4 not in tensors or 2 not in tensors:
        return False
    ends, steps = tensors[2].value, tensors[4].value
    count = len(ends or steps or (UNKNOWN,))
    return any(
        not isinstance(end, float | str)
        and not isinstance(step, float | str)
        and (end in _OPEN_ENDS or is_vague(end))
        and not at_least(step, 0)
        for end, step in zip(ends or (UNKNOWN,) * count, steps or (UNKNOWN,) * count, strict=False)
    )


def _range(tensors: _Tensors, attributes: _Attributes) -> bool:
    """With fractions, the count depends on the precision in which it is worked out."""
    return bool(tensors[0].dtype & dtypes.FLOAT) and any(
        isinstance(number, float) and not number.is_integer()
        for tensor in tensors.values()
        for number in tensor.value or ()
    )


_DIFFERENCES: Final[dict[str, Callable[[_Tensors, _Attributes], bool]]] = {
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool", "QLinearAveragePool"), _pool),
    **dict.fromkeys(("Conv", "FusedConv", "ConvInteger", "QLinearConv"), _conv),
    "ConvTranspose": _conv_transpose,
    "Resize": _resize,
    "Upsample": _resize,
    "Slice": _slice,
    "Range": _range,
}
