"""The values of NumPy's scalars, so that sizes which NumPy computes stay known.

    int(np.ceil(h / 32) * 32)     # 32*((h+31)//32)
    np.prod(x.shape[1:])          # 3*h*w

Only int64 and float64 behave as Python's numbers do. An array's elements are not followed, since
any view of it may change them.
"""

from collections.abc import Sequence
from contextlib import suppress
from math import isfinite, sqrt
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, CannotTell
from shapeful.analysis import numbers
from shapeful.analysis.plain import Ratio
from shapeful.analysis.run import Run
from shapeful.analysis.values import Array, Test, Value, is_size
from shapeful.libraries import bridge
from shapeful.libraries.numpy.registry import SCALAR

_OPERATORS: Final = ("add", "sub", "mul", "truediv", "floordiv", "mod")
_COMPARISONS: Final = {f"ndarray.__{name}__": name for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_OF_NUMBERS: Final = {
    "ceil": "math.ceil", "floor": "math.floor", "trunc": "math.trunc", "rint": "builtins.round",
    "round": "builtins.round", "around": "builtins.round", "abs": "builtins.abs",
    "ndarray.astype": "builtins.int", "int64": "builtins.int", "float64": "builtins.float",
}  # fmt: skip
_OF_PAIRS: Final = {"minimum": "builtins.min", "maximum": "builtins.max"}
_OF_SEQUENCES: Final = {
    "prod": "math.prod", "sum": "builtins.sum", "min": "builtins.min", "max": "builtins.max",
}  # fmt: skip


def _number(value: Value) -> Value:
    """The Python number that a value equals."""
    if type(value) is Array and value.cls is SCALAR and value.type.value:
        value = value.type.value[0]
    is_known = isfinite(value) if type(value) is float else type(value) is Ratio or is_size(value)
    if value is UNKNOWN or not is_known:
        raise CannotTell
    return value


def _in_python(run: Run, name: str, args: Sequence[Value], *, is_whole: bool) -> Value:
    operator = name.removeprefix("ndarray.__").removesuffix("__")
    if name.startswith("ndarray.__") and len(args) == 2:
        a, b = map(_number, args[::-1] if operator[0] == "r" else args)
        # NumPy divides by zero where Python raises.
        if (operator := operator.lstrip("ri")) in _OPERATORS and b != 0:
            return numbers.arithmetic(operator, a, b)
    elif name in _OF_NUMBERS and len(args) == 1 + (name == "ndarray.astype" and is_whole):
        return run.call(run.named(_OF_NUMBERS[name]), [_number(args[0])], {})
    elif name == "sqrt" and type(x := _number(args[0])) in (int, float) and 0 <= x < 2**53:
        return sqrt(x)
    elif name in _OF_PAIRS and len(args) == 2:
        return run.call(run.named(_OF_PAIRS[name]), list(map(_number, args)), {})
    elif name in _OF_SEQUENCES and len(args) == 1:
        items = bridge.plain(run, args[0])
        if type(items) in (tuple, list) and items and all(map(is_size, items)):
            return run.call(run.named(_OF_SEQUENCES[name]), [tuple(items)], {})
    raise CannotTell


def _compared(name: str, args: Sequence[Value], result: Array) -> Array:
    with suppress(CannotTell):
        if isinstance(found := numbers.compare(name, *map(_number, args)), bool):
            return Array(SCALAR, result.type._replace(value=(found,)))
    return result


def truth(run: Run, x: Array) -> Value:
    return x.type.value[0] if x.type.value and x.type.dtype == dtypes.BOOL else Test()


def with_value(run: Run, name: str, args: Sequence[Value], result: Value) -> Value:
    """The result of the table's entry `name`, with its value if that can be worked out."""
    if type(result) is not Array or result.cls is not SCALAR:
        return result
    if name in _COMPARISONS:
        return _compared(_COMPARISONS[name], args, result)
    is_whole = result.type.dtype == dtypes.INT64
    if not is_whole and result.type.dtype != dtypes.FLOAT64:
        return result
    try:
        value = _number(_in_python(run, name, args, is_whole=is_whole))
    except CannotTell:
        return result
    if is_whole != is_size(value):
        if is_whole:
            return result
        value = float(value) if type(value) is int else Ratio(value, 1)
    overflows = type(value) is int and abs(value) >= 2**63
    return result if overflows else Array(SCALAR, result.type._replace(value=(value,)))
