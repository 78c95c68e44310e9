"""Workarounds that only earlier releases of onnxruntime need."""

from typing import Any

import numpy as np

from shapeful.algebra import dtypes
from shapeful.errors import EngineError
from shapeful.ndarrays import Array, to_numpy_dtype
from shapeful.rules.element_positions import numbers
from shapeful.runtime import eager
from shapeful.runtime.arguments import calls
from shapeful.runtime.execution.engine_versions import NEWEST, accepted_versions
from shapeful.runtime.workarounds import Route, reroute, watch


def _engine_is_older() -> bool:
    return eager.current_engine() == "onnxruntime" and accepted_versions("onnxruntime") != NEWEST


@reroute("Mod")
def floored_remainder_of_floats(call: calls.Call) -> Route | None:
    """Before opset 28, floats have only C's remainder, which takes the sign of the dividend."""
    dtype = call.results[0].dtype
    if call.attribute("fmod") or not dtype <= dtypes.FLOAT or call.opset < 28:
        return None
    if not _engine_is_older():
        return None

    def route(a: Any, b: Any) -> Any:
        rest = eager.call_op("Mod", a, b, fmod=1)
        positive = eager.call_op("Greater", eager.call_op("CastLike", b, rest), 0)
        below, above = (eager.call_op(name, rest, 0) for name in ("Less", "Greater"))
        opposed = (below & positive) | (above & ~positive)
        return eager.call_op("Where", opposed, eager.call_op("Add", rest, b), rest)

    return route


@watch("Div", "Mod")
def unguarded_integer_division(call: calls.Call) -> Route | None:
    """These divisions would kill the process."""
    name = call.operator.schema.name
    if not call.results[0].dtype <= dtypes.INTEGER or not _engine_is_older():
        return None

    def check(a: Array, b: Array) -> None:
        if not b.all():
            raise EngineError(f"{name}: integer division by zero")
        signed = name == "Mod" and a.dtype.kind == "i"
        if signed and ((b == -1) & (a == np.iinfo(a.dtype).min)).any():
            raise EngineError(f"Mod: the least {a.dtype} % -1 needs a newer onnxruntime")

    return check


@reroute("ConvInteger")
def skipped_zero_point(call: calls.Call) -> Route | None:
    """Leaving out the first zero point and giving the second would kill the process."""
    if call.input("x_zero_point") is not None or call.input("w_zero_point") is None:
        return None
    zero = np.zeros((), to_numpy_dtype(call.inputs[0].dtype))
    return lambda x, w, _, w_zero: eager.call_op(
        "ConvInteger", x, w, zero, w_zero, **call.attributes
    )


@reroute("Pad")
def crop_before_padding(call: calls.Call) -> Route | None:
    """Where negative pads leave nothing of an axis, the result would be uninitialised memory."""
    given = call.input("pads")
    pads = numbers(given.value if given and given.value else ())
    if not min(pads, default=0) < 0 < max(pads) or call.attribute("mode") != "constant":
        return None
    if not _engine_is_older():
        return None
    crop, grow = (tuple(extreme(pad, 0) for pad in pads) for extreme in (min, max))
    return lambda x, _, *rest: eager.call_op(
        "Pad", eager.call_op("Pad", x, crop, *rest), grow, *rest
    )
