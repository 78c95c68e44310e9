"""Built-in functions and those of `math`, on values that are partly known."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Final

from shapeful.algebra.facts import at_least, larger, smaller
from shapeful.algebra.size import UNKNOWN, Size, Variadic, ceil_divide, floor_divide, product, total
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many, Ratio, Value
from shapeful_mypy import python_values as python
from shapeful_mypy.python_values import is_sequence, is_size


def length(value: Value, *_: Value) -> Value:
    if isinstance(value, TensorType):
        return value.shape[0] if value.rank and value.variadic_at != 0 else UNKNOWN
    if isinstance(value, Many):
        return value.count
    counted = is_sequence(value) and not any(isinstance(item, Variadic) for item in value)
    return len(value) if counted and is_sequence(value) else UNKNOWN


def _of_sizes(combine: Callable[[list[Size]], Size]) -> Callable[..., Value]:
    def apply(*values: Value) -> Value:
        items = values[0] if len(values) == 1 and is_sequence(values[0]) else values
        sizes = [item for item in items if is_size(item)]
        return combine(sizes) if sizes and len(sizes) == len(items) else OPAQUE

    return apply


def _int(value: Value, *rest: Value) -> Value:
    if isinstance(value, TensorType) and value.value and len(value.value) == 1:
        value = value.value[0]
    if isinstance(value, float) and math.isfinite(value):
        return int(value)
    if isinstance(value, Ratio) and at_least(value.top, 0):
        return value.top // value.bottom
    return value + 0 if is_size(value) and not rest else OPAQUE


def _float(value: Value, *_: Value) -> Value:
    if isinstance(value, int) and value.bit_length() < 54:
        return float(value)
    return Ratio(value, 1) if is_size(value) and value is not UNKNOWN else OPAQUE


def _rounded(divide: Callable[[Size, Size], Size], value: Value, *_: Value) -> Value:
    if isinstance(value, Ratio):
        return divide(value.top, value.bottom)
    if isinstance(value, float) and math.isfinite(value):
        return divide(*value.as_integer_ratio())
    return OPAQUE


def _of_number(function: Callable[[int], float], value: Value, *rest: Value) -> Value:
    return function(value) if isinstance(value, int) and 0 < value < 2**53 and not rest else OPAQUE


def _range(*values: Value) -> Value:
    numbers = [each for each in values if isinstance(each, int) and abs(each) <= 64]
    if len(numbers) == len(values) <= 3 and numbers[2:] != [0]:
        return tuple(range(*numbers))
    start, stop, step = (0, *values, 1) if len(values) == 1 else (*values, 1)[:3]
    if is_size(start) and is_size(stop) and is_size(step) and at_least(step, 1):
        return Many(UNKNOWN, larger(ceil_divide(stop - start, step), 0))
    return OPAQUE


def _zip(*values: Value) -> Value:
    rows = [each for each in values if is_sequence(each) and Variadic not in map(type, each)]
    if len(rows) == len(values):
        return tuple(zip(*rows, strict=False))
    count = _of_sizes(partial(reduce, smaller))([length(each) for each in values])
    return Many(OPAQUE, count if is_size(count) else UNKNOWN)


def _enumerate(value: Value, start: Value = 0, *_: Value) -> Value:
    count = length(value)
    return _zip(_range(start, python.computed("+", start, count)), value)


def _listed(make: Callable[[list[Value]], Value], value: Value, *_: Value) -> Value:
    return make([*value]) if is_sequence(value) else value if isinstance(value, Many) else OPAQUE


FUNCTIONS: Final[dict[str, Callable[..., Value]]] = {
    "builtins.len": length,
    "builtins.int": _int,
    "builtins.range": _range,
    "builtins.min": _of_sizes(lambda sizes: reduce(smaller, sizes)),
    "builtins.max": _of_sizes(lambda sizes: reduce(larger, sizes)),
    "builtins.sum": _of_sizes(total),
    "math.prod": _of_sizes(product),
    "builtins.divmod": lambda a, b=OPAQUE, *_: tuple(python.computed(s, a, b) for s in ("//", "%")),
    "builtins.tuple": partial(_listed, tuple),
    "builtins.list": partial(_listed, list),
    "builtins.reversed": partial(_listed, lambda items: tuple(items[::-1])),
    "builtins.zip": _zip,
    "builtins.enumerate": _enumerate,
    "builtins.float": _float,
    "math.ceil": partial(_rounded, ceil_divide),
    "math.floor": partial(_rounded, floor_divide),
    "math.sqrt": partial(_of_number, math.sqrt),
    "math.isqrt": partial(_of_number, math.isqrt),
    "math.log2": partial(_of_number, math.log2),
    "builtins.slice": lambda *values: slice(*values[:3]),
    "numpy.dtype": lambda value, *_: value if isinstance(value, DTypeOf | str) else OPAQUE,
}
