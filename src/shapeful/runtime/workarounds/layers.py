"""Workarounds for the layers of neural networks: convolutions, pools, Resize and recurrences."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Any, Final

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, Size, product
from shapeful.errors import EngineError
from shapeful.ndarrays import onnx_number
from shapeful.rules.engine_differences import engine_may_differ, written_windows
from shapeful.rules.families.resampling import scaled
from shapeful.rules.windows import SAME, Window
from shapeful.runtime import eager
from shapeful.runtime.arguments import calls
from shapeful.runtime.workarounds import Route, reroute

_NO_PADS: Final = {"auto_pad": None, "pads": None}


def _again(call: calls.Call, outputs: int | None = None, **changes: Any) -> Route:
    """The same operator with other attributes. None leaves one out."""
    attributes = {
        name: value for name, value in {**call.attributes, **changes}.items() if value is not None
    }
    name, count = call.operator.schema.name, outputs or len(call.results)
    return partial(eager.call_op, name, opset=call.opset, outputs=count, **attributes)


def _windows(call: calls.Call, kernel: Sequence[Size]) -> list[Window]:
    """The call's windows, with the pads that auto_pad stands for."""
    moves = written_windows(kernel, call.attributes)
    if (auto_pad := call.attribute("auto_pad")) not in SAME:
        return moves
    lengths = call.inputs[0].shape[2:]
    return [each.padded_to_same(size, auto_pad) for each, size in zip(moves, lengths, strict=True)]


def _pads(moves: Sequence[Window]) -> tuple[Size, ...]:
    return (*(each.before for each in moves), *(each.after for each in moves))


def _padded(x: Any, moves: Sequence[Window], value: object = None) -> Any:
    """Unlike an attribute, Pad's input may be symbolic, negative or larger than a kernel."""
    pads = _pads(moves)
    return eager.call_op("Pad", x, (0, 0, *pads[: len(moves)], 0, 0, *pads[len(moves) :]), value)


@reroute("Conv", "ConvInteger", "QLinearConv", "ConvTranspose")
def zero_pads_beside_auto_pad(call: calls.Call) -> Route | None:
    if call.attribute("auto_pad") in ("NOTSET", "") or call.attribute("pads") is None:
        return None
    return _again(call, pads=None)


@reroute("Conv", "ConvInteger", "QLinearConv")
def same_convolution(call: calls.Call) -> Route | None:
    """onnxruntime refuses SAME with dilations, and crops where windows leave gaps."""
    if call.attribute("auto_pad") not in SAME:
        return None
    weights = call.inputs[3 if call.operator.schema.name == "QLinearConv" else 1]
    moves = _windows(call, weights.shape[2:])
    if all(each.dilation == 1 and at_least(each.span + 1, each.stride) for each in moves):
        return None
    if all(isinstance(pad, int) for pad in _pads(moves)):
        return _again(call, auto_pad=None, pads=_pads(moves))
    quantised = call.input("x_zero_point") is not None
    return lambda x, *rest: _again(call, **_NO_PADS)(
        _padded(x, moves, rest[1] if quantised else None), *rest
    )


@reroute("ConvTranspose")
def transposed_with_gaps(call: calls.Call) -> Route | None:
    """onnxruntime gives no elements beyond the last window's stride, nor any before the first."""
    if call.attribute("output_shape"):
        return None
    moves = written_windows(call.inputs[1].shape[2:], call.attributes)
    extras = call.attribute("output_padding") or (0,) * len(moves)
    if not engine_may_differ("ConvTranspose", call.inputs, call.attributes) and all(
        at_least(each.stride - 1, extra) for each, extra in zip(moves, extras, strict=True)
    ):
        return None
    growth = []
    for each, extra in zip(moves, extras, strict=True):
        before, after = each.before, each.after
        if (auto_pad := call.attribute("auto_pad")) in SAME:
            both = each.span + extra - each.stride
            before = both // 2 if auto_pad == "SAME_UPPER" else both - both // 2
            after = both - before
        growth.append(each._replace(before=-before, after=extra - after))

    def route(x: Any, weights: Any, bias: Any = None) -> Any:
        y = _padded(_again(call, **_NO_PADS, output_padding=None)(x, weights), growth)
        if bias is None:
            return y
        return eager.call_op("Add", y, eager.call_op("Reshape", bias, (-1, *[1] * len(moves))))

    return route


@reroute("MaxPool", "AveragePool", "LpPool")
def pool_with_explicit_pads(call: calls.Call) -> Route | None:
    """onnxruntime's auto_pad overlooks dilations and gaps, and its pads stay below the kernel."""
    if "auto_pad" not in call.attributes and "pads" not in call.attributes:
        return None
    auto_pad = call.attribute("auto_pad")
    if auto_pad == "VALID" or (auto_pad in SAME and call.attribute("ceil_mode")):
        return _again(call, ceil_mode=None) if call.attribute("ceil_mode") else None
    moves = _windows(call, call.attribute("kernel_shape") or ())
    if auto_pad in SAME and all(w.span == w.kernel and at_least(w.span, w.stride) for w in moves):
        return None
    pairs = list(zip(_pads(moves), moves * 2, strict=True))
    if all(isinstance(pad, int) and at_least(each.kernel - 1, pad) for pad, each in pairs):
        return _again(call, auto_pad=None, pads=_pads(moves)) if auto_pad in SAME else None
    if any(at_least(pad, each.span) for pad, each in pairs):
        raise EngineError(
            f"{call.operator.schema.name}: pads {_pads(moves)} must be smaller than the window, "
            "or a window would hold nothing but padding"
        )
    return lambda x: _pool_padded(call, x, moves)


def _pool_padded(call: calls.Call, x: Any, moves: Sequence[Window]) -> Any:
    name, dtype = call.operator.schema.name, call.inputs[0].dtype
    shape = call.results[0].shape

    def pooled(data: Any, value: float | None = None) -> list[Any]:
        found = _again(call, **_NO_PADS)(_padded(data, moves, value))
        results = list(found) if isinstance(found, tuple) else [found]
        if not call.attribute("ceil_mode"):
            return results
        # Drop a last window that starts in what was padding.
        return [eager.call_op("Slice", each, (0,) * len(shape), shape) for each in results]

    if name == "MaxPool":
        # No integer is so low that it never ties with a real element.
        whole = dtype <= dtypes.INTEGER
        y, *indices = pooled(eager.call_op("Cast", x, to=np.float32) if whole else x, -inf)
        y = eager.call_op("Cast", y, to=onnx_number(dtype)) if whole else y
        return (y, _unpadded(call, indices[0], moves)) if indices else y
    (y,) = pooled(x)
    if name == "LpPool" or call.attribute("count_include_pad"):
        return y
    one = eager.call_op("Cast", 1, to=onnx_number(dtype))
    (share,) = pooled(eager.call_op("Expand", one, (1, 1, *call.inputs[0].shape[2:])))
    return eager.call_op("Div", y, share)


def _unpadded(call: calls.Call, indices: Any, moves: Sequence[Window]) -> Any:
    """Indices into the padded input, as indices into the input."""
    shape = call.inputs[0].shape
    order = -1 if call.attribute("storage_order") else 1
    places = eager.call_op("Range", 0, product(shape), 1)
    places = eager.call_op("Reshape", places, (*shape[:2], *shape[2:][::order]), allowzero=1)
    table = eager.call_op("Reshape", _padded(places, moves[::order]), (-1,))
    return eager.call_op("Gather", table, indices)


@reroute("Resize")
def axes_from_the_front(call: calls.Call) -> Route | None:
    """Keeping the aspect ratio, onnxruntime overlooks negative axes."""
    axes = call.attribute("axes") or ()
    if "keep_aspect_ratio_policy" not in call.attributes or all(axis >= 0 for axis in axes):
        return None
    return _again(call, axes=tuple(axis % call.inputs[0].rank for axis in axes))


@reroute("Resize", "Upsample")
def resize_rounded_down(call: calls.Call) -> Route | None:
    """Where float32 rounds a size up to a whole number, the next lower scale does not."""
    name, x = call.operator.schema.name, call.inputs[0]
    differs = engine_may_differ(name, call.inputs, call.attributes)
    sizes, scales = call.input("sizes"), call.input("scales")
    if differs and sizes is not None and sizes.value:
        raise EngineError(
            f"Resize: keeping the aspect ratio of {x} puts a size halfway between two numbers, "
            f"which onnxruntime rounds the wrong way. Ask for the sizes of {call.results[0]} "
            "without keep_aspect_ratio_policy"
        )
    factors = call.attribute("scales") or (scales and scales.value) or ()
    axes = call.attribute("axes") or tuple(range(x.rank))
    if not all(isinstance(factor, int | float) for factor in factors) or not (
        differs
        or any(scaled(x.shape[a], f) is UNKNOWN for a, f in zip(axes, factors, strict=False))
    ):
        return None
    given = np.array(factors, np.float32)
    lower = np.nextafter(given, np.float32(0))

    def route(data: Any, *rest: Any) -> Any:
        old = eager.call_op("Gather", eager.call_op("Shape", data), axes)

        def new(dtype: type[np.floating[Any]]) -> Any:
            grown = eager.call_op("Mul", eager.call_op("Cast", old, to=dtype), given.astype(dtype))
            return eager.call_op("Cast", grown, to=np.int64)

        rounded_up = eager.call_op("Greater", new(np.float32), new(np.float64))
        safe = eager.call_op("Where", rounded_up, lower, given)
        if name == "Upsample":
            return eager.call_op("Resize", data, safe, opset=10, mode=call.attribute("mode"))
        return _again(call)(data, *rest[:1] if len(rest) > 1 else (), safe, *rest[2:])

    return route


@reroute("RNN", "GRU", "LSTM")
def hidden_size_from_weights(call: calls.Call) -> Route | None:
    hidden = call.inputs[2].shape[2]
    if call.attribute("hidden_size") is not None or not isinstance(hidden, int):
        return None
    return _again(call, hidden_size=hidden)


@reroute("RNN", "GRU", "LSTM")
def time_first(call: calls.Call) -> Route | None:
    """onnxruntime has no layout=1."""
    if not call.attribute("layout"):
        return None

    def swapped(x: Any) -> Any:
        return None if x is None else eager.call_op("Transpose", x, perm=(1, 0, 2))

    def route(*inputs: Any) -> Any:
        turned = [swapped(each) if at in (0, 5, 6) else each for at, each in enumerate(inputs)]
        found = _again(call, layout=None)(*turned)
        steps, *states = found if isinstance(found, tuple) else (found,)
        steps = eager.call_op("Transpose", steps, perm=(2, 0, 1, 3))
        return (steps, *map(swapped, states)) if states else steps

    return route


@reroute("BatchNormalization")
def training_with_fewer_outputs(call: calls.Call) -> Route | None:
    count = len(call.results)
    if not call.attribute("training_mode") or count == 3:
        return None
    return lambda *inputs: _again(call, outputs=3)(*inputs)[0 if count == 1 else slice(count)]


@reroute("MeanVarianceNormalization")
def normalised_with_epsilon(call: calls.Call) -> Route | None:
    """onnxruntime leaves out the epsilon, and so gives NaN where the values are all equal."""
    dtype, epsilon = call.inputs[0].dtype, call.attribute("epsilon")
    if call.attribute("axes") is None:
        return None
    mean = partial(eager.call_op, "ReduceMean")

    def route(x: Any) -> Any:
        wide = dtype if dtype == dtypes.FLOAT64 else dtypes.FLOAT32
        x = eager.call_op("Cast", x, to=onnx_number(wide))
        centred = x - mean(x, call.attribute("axes"))
        spread = eager.call_op("Sqrt", mean(centred * centred, call.attribute("axes")))
        y = centred / (spread + (1e-9 if epsilon is None else epsilon))
        return eager.call_op("Cast", y, to=onnx_number(dtype))

    return route
