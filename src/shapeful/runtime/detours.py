"""Calls that must not reach the engine as they are.

A *detour* gives the specification's result by way of other calls, where onnxruntime's would differ:

    @detour("Slice")
    def slice_to_nothing(call: Call) -> Route | None:
        if the call is an ordinary one:
            return None
        return lambda data, *rest: eager.call_op("Slice", data, ...)

It decides from the `Call` alone, whose sizes may be symbolic, and the decision is cached. It may
also raise `EngineError` to refuse. The route gets the call's inputs (Tensors, literals and None)
and returns what `call_op` would. Its results take the rule's labels, and must have its shapes.

A *watch* sees the arrays before every run, and raises on values that would kill the process.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from math import ceil
from typing import Any, Final, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.size import CannotTell
from shapeful.errors import EngineError
from shapeful.rules.families.linear_algebra import parse_equation
from shapeful.runtime import calls, eager, one_node
from shapeful.runtime.arrays import NUMPY_OWN, Array, onnx_number

Route: TypeAlias = Callable[..., Any]
Detour: TypeAlias = Callable[["calls.Call"], Route | None]

DETOURS: Final[dict[str, list[Detour]]] = {}
WATCHES: Final[dict[str, list[Detour]]] = {}


def _registrar(table: dict[str, list[Detour]]) -> Callable[..., Callable[[Detour], Detour]]:
    def for_operators(*names: str) -> Callable[[Detour], Detour]:
        def register(function: Detour) -> Detour:
            for name in names:
                table.setdefault(name, []).append(function)
            return function

        return register

    return for_operators


detour: Final = _registrar(DETOURS)
watch: Final = _registrar(WATCHES)


def _first(table: dict[str, list[Detour]], call: calls.Call) -> Route | None:
    schema = call.operator.schema
    for function in () if schema.domain else table.get(schema.name, ()):
        try:
            if (route := function(call)) is not None:
                return route
        except CannotTell:
            continue
    return None


def route_for(call: calls.Call) -> Route | None:
    return _first(DETOURS, call)


def watch_for(call: calls.Call) -> Route | None:
    return _first(WATCHES, call)


@detour("Slice")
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


@detour("Range")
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


@detour("GRU", "LSTM")
def empty_recurrence(call: calls.Call) -> None:
    name, x = call.operator.schema.name, call.inputs[0]
    fatal = x.shape if name == "GRU" else (x.shape[0 if call.attribute("layout") else 1],)
    if 0 in fatal:
        raise EngineError(f"{name}: X {x} is empty, on which onnxruntime would kill the process")


@detour("Einsum")
def implicit_output_in_capitals(call: calls.Call) -> Route | None:
    """onnxruntime works out an implicit output only if its letters are in lower case."""
    equation = call.attribute("equation")
    output = parse_equation(equation)[1].replace(".", "..." * ("..." in equation))
    if "->" in equation or output == output.lower():
        return None
    return partial(eager.call_op, "Einsum", equation=f"{equation}->{output}")


@detour("STFT")
def one_frame_of_the_whole_signal(call: calls.Call) -> Route | None:
    """onnxruntime has no default for the length of a frame."""
    if call.input("window") is not None or call.input("frame_length") is not None:
        return None

    def route(signal: Any, step: Any, *_: None) -> Any:
        length = eager.call_op("Gather", eager.call_op("Shape", signal), 1)
        length = eager.call_op("Cast", length, to=onnx_number(call.inputs[1].dtype))
        return eager.call_op("STFT", signal, step, None, length, **call.attributes)

    return route


@detour("StringNormalizer")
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


@detour("Cast", "CastLike")
def strings_to_narrow_numbers(call: calls.Call) -> Route | None:
    """onnxruntime takes no strings in a run that gives a dtype which NumPy lacks."""
    dtype = call.results[0].dtype
    if call.inputs[0].dtype != dtypes.STRING or dtype <= NUMPY_OWN | dtypes.STRING:
        return None
    wide = {"to": onnx_number(dtypes.FLOAT64)}
    narrow = {**call.attributes, "to": onnx_number(dtype)}
    return lambda x, *_: eager.apply("Cast", (eager.apply("Cast", (x,), wide),), narrow)


@watch("Div")
def overflowing_division(call: calls.Call) -> Route | None:
    divisor = call.inputs[1]
    if not divisor.dtype <= dtypes.INT32 | dtypes.INT64 or -1 not in (divisor.value or (-1,)):
        return None

    def check(a: Array, b: Array) -> None:
        flips = b == -1
        if flips.any() and (flips & (a == (least := np.iinfo(a.dtype).min))).any():
            raise EngineError(
                f"Div: {least} / -1 does not fit {a.dtype}, on which onnxruntime would kill the "
                "process"
            )

    return check


# Last, since its rows register themselves here.
import_module("shapeful.runtime.layer_detours")
