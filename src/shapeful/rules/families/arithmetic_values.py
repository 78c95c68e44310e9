"""The contents of small tensors, through arithmetic, comparisons and reductions."""

from collections.abc import Callable
from functools import partial, reduce
from math import ceil, floor, isfinite, prod, sqrt
from typing import Final, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, current_facts, equal, larger, smaller
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, Size, ceil_divide, product
from shapeful.algebra.types import Element, TensorType
from shapeful.rules.element_positions import numbers, offsets, stretched_to, taken
from shapeful.rules.element_rounding import Ratio, ratio, whole
from shapeful.rules.families.moved_values import (
    Attributes,
    Operands,
    operand,
    operands,
    small_input,
    stored_in,
)
from shapeful.rules.registry import fold

_OnSizes: TypeAlias = Callable[..., Size | None]
_OnFloats: TypeAlias = Callable[..., float]

_MAX_FACTOR: Final = 256
"""A size times a fraction of two numbers up to this is exact in float32."""

_EXACT_BITS: Final = 24
"""Engines raise to powers in floats, which hold this many bits exactly."""


def _magnitude(a: Size) -> Size:
    return a if at_least(a, 0) else -a if at_least(0, a) else UNKNOWN


def _times(a: Size, b: Size) -> Size:
    # Not even for 0 is the product known, as the other factor may be infinite.
    return UNKNOWN if UNKNOWN in (a, b) else current_facts().simplify(a * b)


def _exact_quotient(a: Size, b: Size) -> Size:
    exact = b != 0 and equal(a % b, 0)
    return current_facts().simplify(a // b) if exact else UNKNOWN


def _truncated_quotient(a: Size, b: Size) -> Size:
    top, bottom = _magnitude(a), _magnitude(b)
    if top is UNKNOWN or bottom is UNKNOWN or b == 0:
        return _exact_quotient(a, b)
    return top // bottom * (1 if (top == a) == (bottom == b) else -1)


def _remainder(a: Size, b: Size) -> Size:
    return UNKNOWN if b == 0 else current_facts().simplify(a % b)


def _truncated_remainder(a: Size, b: Size) -> Size:
    return UNKNOWN if b == 0 else a - b * _truncated_quotient(a, b)


def _power(a: Size, b: Size) -> Size:
    power = product([a] * b) if isinstance(b, int) and 0 <= b <= _EXACT_BITS else UNKNOWN
    return UNKNOWN if isinstance(power, int) and power.bit_length() > _EXACT_BITS else power


def _same(a: Size, b: Size) -> bool | None:
    # `equal` also says False of sizes that only may differ.
    if equal(a, b):
        return True
    return False if at_least(a, b + 1) or at_least(b, a + 1) else None


def _truth(decisive: int, a: Size, b: Size) -> bool | None:
    """`and` is decided by one 0, and `or` by one 1."""
    if decisive in (a, b):
        return bool(decisive)
    return not decisive if isinstance(a, int) and isinstance(b, int) else None


# For each operator, what it does to whole numbers and symbols, and what to finite floats.
_FUNCTIONS: Final[dict[str, tuple[_OnSizes, _OnFloats | None]]] = {
    "Add": (lambda a, b: a + b, lambda a, b: a + b),
    "Sub": (lambda a, b: a - b, lambda a, b: a - b),
    "Mul": (_times, lambda a, b: a * b),
    "Div": (_truncated_quotient, lambda a, b: a / b),
    "Mod": (_remainder, None),
    "Pow": (_power, None),
    "Min": (smaller, min),
    "Max": (larger, max),
    "Neg": (lambda a: -a, lambda a: -a),
    "Abs": (_magnitude, abs),
    "Floor": (lambda a: a, floor),
    "Ceil": (lambda a: a, ceil),
    "Sqrt": (lambda a: None, sqrt),
    "Equal": (_same, lambda a, b: a == b),
    "Greater": (lambda a, b: at_least(a, b + 1), lambda a, b: a > b),
    "GreaterOrEqual": (at_least, lambda a, b: a >= b),
    "Less": (lambda a, b: at_least(b, a + 1), lambda a, b: a < b),
    "LessOrEqual": (lambda a, b: at_least(b, a), lambda a, b: a <= b),
    "Not": (lambda a: 1 - a, None),
    "And": (partial(_truth, 0), None),
    "Or": (partial(_truth, 1), None),
    "Xor": (lambda a, b: _remainder(a + b, 2), None),
}


def _apply(on_sizes: _OnSizes, on_floats: _OnFloats | None, *items: Element) -> Element:
    floats = [item for item in items if isinstance(item, float) and isfinite(item)]
    if on_floats is not None and len(floats) == len(items):
        try:
            return on_floats(*floats)
        except (ValueError, ZeroDivisionError):
            return UNKNOWN
    found = on_sizes(*map(whole, items))
    return UNKNOWN if found is None else found


def _with_fraction(name: str, *items: Element) -> Element:
    """The steps by which exporters scale a size in floats and round it."""
    match name, *items:
        case "Floor", Ratio() as x:
            return x.top // x.bottom
        case "Ceil", Ratio() as x:
            return ceil_divide(x.top, x.bottom)
        case "Div", Expr() as size, float(divisor):
            return ratio(size, whole(divisor))
        case ("Mul", Expr() as size, float(scale)) | ("Mul", float(scale), Expr() as size):
            if isfinite(scale) and max(map(abs, parts := scale.as_integer_ratio())) <= _MAX_FACTOR:
                return ratio(size * parts[0], parts[1])
    return UNKNOWN


def _elementwise(
    name: str, result: TensorType, inputs: Operands, attributes: Attributes
) -> list[Element]:
    tensors = operands(inputs)
    on_sizes, on_floats = _FUNCTIONS[name]
    if name == "Div" and not result.dtype <= dtypes.INTEGER:
        on_sizes = _exact_quotient
    if name == "Mod" and attributes.get("fmod"):
        on_sizes = _truncated_remainder
    function = partial(_apply, on_sizes, on_floats)
    rows = list(zip(*(stretched_to(x, result) for x in tensors), strict=True))
    found = [reduce(function, row) if name in ("Min", "Max") else function(*row) for row in rows]
    for at, row in enumerate(rows):
        if found[at] is UNKNOWN:
            found[at] = _with_fraction(name, *row)
    return stored_in(result, found)


for _name in _FUNCTIONS:
    fold(_name)(partial(_elementwise, _name))


@fold("Where")
def chosen(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    return [
        (a if condition else b) if isinstance(condition, int) else a if a == b else UNKNOWN
        for condition, a, b in zip(
            *(stretched_to(x, result) for x in operands(inputs)), strict=True
        )
    ]


def _reduction(
    name: str, result: TensorType, inputs: Operands, attributes: Attributes
) -> list[Element]:
    x = operand(inputs)
    # Engines add floats in different orders.
    if not x.dtype <= dtypes.INTEGER:
        raise CannotTell
    every = () if attributes.get("noop_with_empty_axes") else range(x.rank)
    axes = {axis % x.rank for axis in small_input(inputs, 1, attributes, "axes") or every}
    kept = [offsets(x, axis) for axis in range(x.rank) if axis not in axes]
    items = taken(x, [*kept, *(offsets(x, axis) for axis in axes)])
    length = prod(numbers(x.shape[axis] for axis in axes))
    function = partial(_apply, *_FUNCTIONS[name])
    if not length:
        raise CannotTell
    rows = [items[start : start + length] for start in range(0, len(items), length)]
    return stored_in(result, [reduce(function, row) for row in rows])


for _reducer, _name in {"Sum": "Add", "Prod": "Mul", "Min": "Min", "Max": "Max"}.items():
    fold("Reduce" + _reducer)(partial(_reduction, _name))
