"""Integer operators that onnxruntime gets wrong, most because it computes them through floats.

    op.ReduceSum(sf.tensor([2**60, 1]))  # The engine alone gives 2**60.

The routes here use only operators that it computes in integers. Like Add and Mul, they wrap round
if a result does not fit its dtype.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import ceil, floor
from typing import Any, Final

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.size import symbols_of
from shapeful.algebra.types import TensorType
from shapeful.errors import EngineError
from shapeful.ndarrays import Array, to_numpy_dtype
from shapeful.rules.families.linear_algebra import parse_equation
from shapeful.runtime import creation
from shapeful.runtime.arguments.calls import Call
from shapeful.runtime.eager import TRACER, call_op, current_engine
from shapeful.runtime.workarounds import Route, reroute, reroute_by_dtype, watch

_WIDE: Final = dtypes.INT32 | dtypes.INT64
_END: Final = 2**63 - 1
_EXPONENT_BITS: Final = 6
"""Only 0, 1 and -1 have a power of 64 or more that fits a dtype."""


def _sum(x: Any, axes: Sequence[int]) -> Any:
    for axis in axes:
        # The zero in front is the sum of an empty axis.
        running = call_op("CumSum", call_op("Pad", x, (1, 0), None, (axis,)), axis)
        x = call_op("Slice", running, (-1,), (_END,), (axis,))
    return x


def _product(x: Any, axes: Sequence[int]) -> Any:
    for axis in axes:
        found = x._type.type
        length = found.shape[axis] if found.variadic_at is None else None
        x = _halved(x, axis, length) if isinstance(length, int) else _looped(x, axis)
    return x


def _with_a_one(x: Any, axis: int) -> Any:
    return call_op("Pad", x, (0, 1), 1, (axis,))


def _halved(x: Any, axis: int, length: int) -> Any:
    while length != 1:
        if length % 2 or not length:
            x, length = _with_a_one(x, axis), length + 1
        else:
            x, length = operator.mul(*call_op("Split", x, axis=axis, num_outputs=2)), length // 2
    return x


def _looped(x: Any, axis: int) -> Any:
    """For a length that only a run can tell. CumProd would need opset 26."""
    length = call_op("Gather", call_op("Shape", x), axis)
    x = _with_a_one(x, axis)

    def multiply(turn: Any, going: Any, so_far: Any) -> Any:
        return going, so_far * call_op("Gather", x, turn.reshape(1), axis=axis)

    return call_op("Loop", length, True, call_op("Gather", x, (-1,), axis=axis), body=multiply)


def _mean(x: Any, axes: Sequence[int]) -> Any:
    """Rounded towards zero. The elements are divided first, since their sum may not fit."""
    count = call_op("Max", _sum(x * 0 + 1, axes), 1)
    shares = x / count
    whole, rest = _sum(shares, axes), _sum(x - shares * count, axes)
    whole, rest = whole + rest / count, call_op("Sign", rest - rest / count * count)
    return call_op("Where", call_op("Sign", whole) * rest < 0, whole + rest, whole)


_REDUCTIONS: Final[dict[str, Callable[[Any, Sequence[int]], Any]]] = {
    "ReduceSum": _sum,
    "ReduceProd": _product,
    "ReduceMean": _mean,
    "ReduceL1": lambda x, axes: _sum(abs(x), axes),
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
}


_UFUNCS: Final[dict[str, np.ufunc]] = {"ReduceSum": np.add, "ReduceProd": np.multiply}


def _is_eager() -> bool:
    """If so, NumPy gives the same digits as a route, thirty times as fast."""
    return TRACER.get() is None and current_engine() == "onnxruntime"


def _holds_sizes(x: TensorType) -> bool:
    """Whether it is part of a traced shape. Its sum and product fit a float, and stay sizes."""
    items: Sequence[Any] = x.value or ()
    names = [name for item in items for name in symbols_of(item)]
    small = all(abs(item) < 2**31 for item in items if isinstance(item, int))
    return bool(names) and small and all(name[0] != "{" for name in names)


@reroute_by_dtype(*_REDUCTIONS)
def exact_reduction(call: Call) -> Route | None:
    name, data, listed = call.operator.schema.name, call.inputs[0], call.input("axes")
    if not data.dtype <= (dtypes.INT64 if name == "ReduceMean" else _WIDE) or _holds_sizes(data):
        return None
    axes: Any = (call.attribute("axes") or ()) if listed is None else listed.value
    if axes is None or not all(isinstance(axis, int) for axis in axes):
        raise EngineError(
            f"{name}: onnxruntime would round {dtypes.describe(data.dtype)} through floats, and "
            "the exact way needs axes that are constants"
        )
    along, keep = _REDUCTIONS[name], call.attribute("keepdims")

    def route(x: Any, _: object = None) -> Any:
        x = creation.tensor(x, to_numpy_dtype(data.dtype))
        if name in _UFUNCS and _is_eager():
            every = () if call.attribute("noop_with_empty_axes") else None
            found = _UFUNCS[name].reduce(x._data, tuple(axes) or every, x.dtype, keepdims=keep)
            return creation.tensor(np.asarray(found))
        if axes:
            return along(x, axes) if keep else call_op("Squeeze", along(x, axes), axes)
        if call.attribute("noop_with_empty_axes"):
            return +along(x, ())
        total = along(call_op("Reshape", x, (-1,)), (0,))
        if keep and data.variadic_at is not None:
            return call_op("Reshape", total, call_op("Shape", x) * 0 + 1)
        return total.reshape((1,) * data.rank if keep else ())

    return route


@reroute("Einsum")
def exact_sum_within_an_operand(call: Call) -> Route | None:
    """A letter that is summed goes through MatMul, which is exact, only if two operands have it."""
    if not call.results[0].dtype <= _WIDE:
        return None
    terms, output = parse_equation(call.attribute("equation"))
    summed = sorted(set("".join(terms)) - {*output, "."})
    shared = all(sum(letter in term for term in terms) > 1 for letter in summed)
    if not summed or (shared and not any(1 in each.shape for each in call.inputs)):
        return None
    output = output if "." in "".join(terms) else output.replace(".", "")
    equation = f"{','.join(terms)}->{''.join(summed)}{output}".replace(".", "...")
    return lambda *operands: call_op(
        "ReduceSum",
        call_op("Einsum", *operands, equation=equation),
        tuple(range(len(summed))),
        keepdims=0,
    )


@reroute_by_dtype("Pow")
def exact_power(call: Call) -> Route | None:
    base, exponent = call.inputs
    if not base.dtype <= _WIDE:
        return None
    (fixed,) = exponent.value if exponent.value and not exponent.rank else (None,)
    if isinstance(fixed, float) and not fixed.is_integer():
        return None
    dtype = to_numpy_dtype(base.dtype)

    def route(x: Any, y: Any) -> Any:
        x = creation.tensor(x, dtype)
        if isinstance(fixed, int | float) and fixed >= 1:
            return _fixed_power(x, int(fixed))
        y = creation.tensor(y, to_numpy_dtype(exponent.dtype))
        if exponent.dtype <= dtypes.INTEGER:
            if _is_eager() and not (y._data >> _EXPONENT_BITS).any():
                return creation.tensor(np.asarray(x._data ** y._data.astype(dtype)))
            return _power(x, y.astype(np.int64))
        y = y.astype(np.float64)
        root = call_op("Pow", x.astype(np.float64), y).astype(dtype)
        return call_op("Where", y == call_op("Floor", y), _power(x, y.astype(np.int64)), root)

    return route


def _fixed_power(x: Any, exponent: int) -> Any:
    factors = [x] * (exponent & 1)
    while exponent := exponent >> 1:
        x = x * x
        factors += [x] * (exponent & 1)
    return reduce(operator.mul, factors) if len(factors) > 1 else +factors[0]


def _power(x: Any, exponent: Any) -> Any:
    """By repeated squaring. A negative power is rounded towards zero, as a quotient is."""
    limit = 1 << _EXPONENT_BITS
    result = ((exponent >= 0) | (x == 1) | (x == -1)).astype(x.dtype)
    rest = call_op(
        "Where", (exponent < 0) | (exponent >= limit), exponent % 2 + limit - 2, exponent
    )
    for _ in range(_EXPONENT_BITS):
        result = call_op("Where", rest % 2 == 1, result * x, result)
        rest = rest / 2
        x = call_op("Where", rest > 0, x, 1)  # OpenVINO refuses large squares, even unused ones.
        x = x * x
    return result


@reroute_by_dtype("Mod")
def exact_truncated_remainder(call: Call) -> Route | None:
    """Before onnxruntime's latest releases, `fmod=1` goes through float64."""
    dtype = call.results[0].dtype
    if not call.attribute("fmod") or not dtype <= {"int64", "uint64"}:
        return None

    def route(*operands: Any) -> Any:
        a, b = (creation.tensor(each, to_numpy_dtype(dtype)) for each in operands)
        rest = a % b
        if dtype <= dtypes.UINT:
            return rest
        return call_op("Where", (rest != 0) & ((a < 0) ^ (b < 0)), rest - b, rest)

    return route


@reroute_by_dtype("Shrink")
def exact_shrinking(call: Call) -> Route | None:
    bias, threshold = (float(np.float32(call.attribute(name))) for name in ("bias", "lambd"))
    found = call.results[0].dtype
    if not found <= _WIDE | {"uint32", "uint64"}:
        return None
    dtype = to_numpy_dtype(found)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if not (abs(bias) < 2**31 - 1 and 0 <= threshold < most):
        raise EngineError(f"Shrink: onnxruntime would round {dtype} with this bias and lambd")

    def plus(x: Any, step: float) -> Any:
        """The sum, rounded towards zero."""
        low = x + floor(step) if step >= 0 else x - ceil(-step)
        return low if step.is_integer() else low + (low < 0).astype(dtype)

    def route(x: Any) -> Any:
        x = creation.tensor(x, dtype)
        above = plus(x, -bias) * (x > floor(threshold)).astype(dtype)
        return above + plus(x, bias) * (x < -floor(threshold)).astype(dtype) if least else above

    return route


_WEIGHTS: Final = {
    "MatMulInteger": (1, 3), "ConvInteger": (1, 3), "QLinearMatMul": (3, 5), "QLinearConv": (3, 5),
}  # fmt: skip
"""The places of the weights and of their zero point."""


@reroute_by_dtype(*_WEIGHTS)
def unsigned_weights(call: Call) -> Route | None:
    """On x86 without VNNI, pairs of products of uint8 and int8 are clipped to 16 bits."""
    name = call.operator.schema.name
    weights, zero = _WEIGHTS[name]
    if (call.inputs[0].dtype, call.inputs[weights].dtype) != ({"uint8"}, {"int8"}):
        return None

    def route(*given: Any) -> Any:
        inputs = [*given, *[None] * (zero + 1 - len(given))]
        for at in (weights, zero):
            signed = creation.tensor(0 if inputs[at] is None else inputs[at], np.int8)
            inputs[at] = (signed.astype(np.int32) + 128).astype(np.uint8)
        return call_op(name, *inputs, opset=call.opset, **call.attributes)

    return route


@watch("ReduceL2", "Resize", "Upsample")
def too_large_for_a_float(call: Call) -> Route | None:
    """These results are no whole numbers, so they need floats, which must hold the input."""
    name = call.operator.schema.name
    if not call.inputs[0].dtype <= _WIDE or call.attribute("mode") == "nearest":
        return None
    return partial(_require_digits, name, 53 if name == "ReduceL2" else 24)


def _require_digits(name: str, bits: int, x: Array, *_: object) -> None:
    if x.size and (largest := max(int(x.max()), -int(x.min()))) > 1 << bits:
        raise EngineError(
            f"{name}: onnxruntime computes {x.dtype} through floats, which cannot hold {largest}. "
            "Convert with .astype to accept the rounding"
        )


@watch("Div")
def overflowing_division(call: Call) -> Route | None:
    divisor = call.inputs[1]
    if not divisor.dtype <= _WIDE or -1 not in (divisor.value or (-1,)):
        return None

    def check(a: Array, b: Array) -> None:
        flips = b == -1
        if flips.any() and (flips & (a == (least := np.iinfo(a.dtype).min))).any():
            raise EngineError(
                f"Div: {least} / -1 does not fit {a.dtype}, on which onnxruntime would kill the "
                "process"
            )

    return check
