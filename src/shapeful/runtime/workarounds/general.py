"""Workarounds for operators that are neither layers nor integer arithmetic."""

from __future__ import annotations

from functools import cache, partial
from math import ceil
from typing import Any

import numpy as np

from shapeful.algebra import dtypes
from shapeful.errors import EngineError
from shapeful.ndarrays import NUMPY_OWN, onnx_number
from shapeful.rules.families.linear_algebra import parse_equation
from shapeful.runtime import eager
from shapeful.runtime.arguments import calls
from shapeful.runtime.execution import one_node
from shapeful.runtime.workarounds import Route, reroute


@reroute("Slice")
def backwards_to_the_far_end(call: calls.Call) -> Route | None:
    """Going backwards, onnxruntime reads the largest integer as "to the very start"."""
    ends, steps = call.input("ends"), call.input("steps")
    if ends is None or steps is None or ends.value is None or steps.value is None:
        return None
    # The specification clamps that end to the last element, which is what -1 means.
    clamped = tuple(
        -1 if end in (2**31 - 1, 2**63 - 1) and isinstance(step, int) and step < 0 else end
        for end, step in zip(ends.value, steps.value, strict=True)
    )
    if clamped == ends.value:
        return None
    return lambda data, starts, _, axes, steps: eager.apply(
        "Slice", (data, starts, clamped, axes, steps)
    )


@reroute("Range")
def counted_in_float32(call: calls.Call) -> Route | None:
    """onnxruntime counts the steps in float64, which may give one more or one fewer."""
    (count,), dtype = call.results[0].shape, call.results[0].dtype
    bounds = [each.value and each.value[0] for each in call.inputs]
    if dtype != dtypes.FLOAT32 or not all(isinstance(each, int | float) for each in bounds):
        return None
    start, limit, delta = (float(np.float32(each)) for each in bounds)
    if count == max(ceil((limit - start) / delta), 0):
        return None
    return lambda *_: eager.apply("Range", (0, count, 1)).astype(np.float32) * delta + start


@reroute("GRU", "LSTM")
def empty_recurrence(call: calls.Call) -> None:
    name, x = call.operator.schema.name, call.inputs[0]
    fatal = x.shape if name == "GRU" else (x.shape[0 if call.attribute("layout") else 1],)
    if 0 in fatal:
        raise EngineError(f"{name}: X {x} is empty, on which onnxruntime would kill the process")


@reroute("Einsum")
def implicit_output_in_capitals(call: calls.Call) -> Route | None:
    """onnxruntime works out an implicit output only if its letters are in lower case."""
    equation = call.attribute("equation")
    output = parse_equation(equation)[1].replace(".", "..." * ("..." in equation))
    if "->" in equation or output == output.lower():
        return None
    return partial(eager.call_op, "Einsum", equation=f"{equation}->{output}")


@reroute("STFT")
def one_frame_of_the_whole_signal(call: calls.Call) -> Route | None:
    """onnxruntime has no default for the length of a frame."""
    if call.input("window") is not None or call.input("frame_length") is not None:
        return None

    def route(signal: Any, step: Any, *_: None) -> Any:
        length = eager.call_op("Gather", eager.call_op("Shape", signal), 1)
        length = eager.call_op("Cast", length, to=onnx_number(call.inputs[1].dtype))
        return eager.call_op("STFT", signal, step, None, length, **call.attributes)

    return route


@reroute("StringNormalizer")
def locale_that_is_installed(call: calls.Call) -> Route | None:
    """The default is en_US or its like. onnxruntime insists on en_US, which small images lack."""
    if call.attribute("locale") or _has_english():
        return None
    attributes = {**call.attributes, "locale": "C.UTF-8"}
    return partial(eager.call_op, "StringNormalizer", **attributes)


@cache
def _has_english() -> bool:
    operator, opset = calls.resolve("StringNormalizer")
    probe = calls.check(operator, opset, [("a",)], {"case_change_action": "UPPER"}, None)
    return one_node.compiles(probe, "onnxruntime")


@reroute("Cast", "CastLike")
def strings_to_narrow_numbers(call: calls.Call) -> Route | None:
    """onnxruntime takes no strings in a run that gives a dtype which NumPy lacks."""
    dtype = call.results[0].dtype
    if call.inputs[0].dtype != dtypes.STRING or dtype <= NUMPY_OWN | dtypes.STRING:
        return None
    wide = {"to": onnx_number(dtypes.FLOAT64)}
    narrow = {**call.attributes, "to": onnx_number(dtype)}
    return lambda x, *_: eager.apply("Cast", (eager.apply("Cast", (x,), wide),), narrow)
