"""Python's own operations on numbers and sequences, for values that are partly known."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Final, TypeGuard

from shapeful.algebra.facts import at_least, larger
from shapeful.algebra.parser import ARITHMETIC
from shapeful.algebra.size import UNKNOWN, Expr, Size, Variadic, total
from shapeful.algebra.types import TensorType, join
from shapeful.analysis.plain import OPAQUE, Many, Ratio, Value

_MAX_ITEMS: Final = 1024
_ON_FLOATS: Final[dict[str, Callable[[float, float], float]]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "**": math.pow,
}  # fmt: skip


def is_sequence(value: object) -> TypeGuard[Sequence[Value]]:
    """A tuple or list of known length, though a `*batch` from a shape may stand in it."""
    return type(value) is tuple or type(value) is list


def is_size(value: object) -> TypeGuard[Size]:
    return isinstance(value, int) or type(value) is Expr


def joined(values: Sequence[Value]) -> Value:
    """What is true of each of the values."""
    if not values:
        return OPAQUE
    first = values[0]
    if all(type(each) is type(first) and each == first for each in values):
        return first
    tensors = [each for each in values if isinstance(each, TensorType)]
    if len(tensors) == len(values):
        return join(tensors)
    if all(isinstance(each, Expr) or type(each) is int for each in values):
        return UNKNOWN
    if all(isinstance(each, float) for each in values):
        return math.nan
    rows = [each for each in values if is_sequence(each)]
    if len(rows) == len(values) and len(set(map(len, rows))) == 1 and not any(map(_star, rows)):
        return tuple(map(joined, zip(*rows, strict=True)))
    if all(is_sequence(each) or isinstance(each, Many) for each in values):
        return Many(joined([item for each in values for item in _items(each)]))
    return OPAQUE


def concatenated(parts: Sequence[Value]) -> Value:
    items = [item for part in parts for item in _items(part)]
    if all(map(is_sequence, parts)) and sum(isinstance(item, Variadic) for item in items) <= 1:
        return tuple(items)
    counts = [part.count - 1 if isinstance(part, Many) else 0 for part in parts]
    counted = Variadic not in map(type, items) and all(
        is_sequence(part) or isinstance(part, Many) for part in parts
    )
    item = joined([UNKNOWN if isinstance(item, Variadic) else item for item in items])
    return Many(item, total([len(items), *counts]) if counted else UNKNOWN)


def _exact_ratio(value: Value) -> tuple[Size, Size] | None:
    """Only where the float has not been rounded, and multiplying it will not round it."""
    pair: tuple[Size, Size] | None = None
    if isinstance(value, Ratio):
        pair = value.top, value.bottom
    elif isinstance(value, float) and abs(value) < 1024:
        pair = value.as_integer_ratio()
    elif is_size(value) and value is not UNKNOWN:
        pair = value, 1
    return pair if pair and isinstance(pair[1], int) and 1024 % pair[1] == 0 else None


def computed(sign: str, left: Value, right: Value) -> Value:
    if is_size(left) and is_size(right):
        if sign == "<<" and isinstance(right, int):
            return left * ARITHMETIC["**"](2, right)
        if sign == ">>" and isinstance(right, int):
            return ARITHMETIC["//"](left, ARITHMETIC["**"](2, right))
        if sign == "&" and isinstance(right, int) and right > 0 and not right & (right + 1):
            return ARITHMETIC["%"](left, right + 1)
        if sign == "**" and not (isinstance(right, int) and right >= 0):
            return OPAQUE
        if sign in ARITHMETIC:
            return ARITHMETIC[sign](left, right)
    if sign in ("*", "/") and not {type(left), type(right)}.isdisjoint((Expr, Ratio)):
        a, b = _exact_ratio(left), _exact_ratio(right)
        if a and b and (sign == "*" or at_least(b[0], 1)):
            top, bottom = b if sign == "*" else b[::-1]
            return Ratio(a[0] * top, a[1] * bottom)
    if isinstance(left, int | float) and isinstance(right, int | float) and sign in _ON_FLOATS:
        try:
            return _ON_FLOATS[sign](left, right)
        except (ArithmeticError, ValueError):
            return OPAQUE
    if sign == "*" and is_sequence(right):
        left, right = right, left
    if is_sequence(left):
        found: Value = OPAQUE
        if sign == "+" and (is_sequence(right) or isinstance(right, Many)):
            found = concatenated([left, right])
        elif sign == "*" and isinstance(right, int) and len(left) * right <= _MAX_ITEMS:
            found = concatenated([left] * right)
        elif sign == "*" and type(right) is Expr and not _star(left):
            found = Many(joined(left), larger(right, 0) * len(left))
        return list(found) if isinstance(left, list) and is_sequence(found) else found
    return OPAQUE


def subscripted(sequence: Value, index: Value) -> Value:
    if not is_sequence(sequence):
        return OPAQUE
    count, star = len(sequence), _star(sequence)
    # With `*batch` in it, count from the front only up to that, and likewise from the back.
    front, back = (count, count) if star is None else (star[0], count - star[0] - 1)
    if isinstance(index, int):
        return sequence[index] if -back <= index < front else OPAQUE
    if isinstance(index, slice):
        bounds = [each for each in (index.start, index.stop, index.step) if each is not None]
        if all(isinstance(each, int) for each in bounds) and index.step != 0:
            if star is None:
                return sequence[index]
            if index.step is None and all(-back <= each <= front for each in bounds):
                from_back = index.start is not None and index.start < 0
                if not (from_back and index.stop is not None and index.stop >= 0):
                    return sequence[index]
    return OPAQUE


def unpacked(sequence: Value, at: int, of: int, star: int | None) -> Value:
    """What the target at that place gets in `a, *b, c = sequence`."""
    if star is None or at < star:
        return subscripted(sequence, at) if star is not None else _either_end(sequence, at, of)
    if at > star:
        return subscripted(sequence, at - of)
    found = subscripted(sequence, slice(at, at - of + 1 or None))
    return list(found) if is_sequence(found) else found


def _either_end(sequence: Value, at: int, of: int) -> Value:
    if is_sequence(sequence) and not _star(sequence) and len(sequence) != of:
        return OPAQUE
    found = subscripted(sequence, at)
    return subscripted(sequence, at - of) if found is OPAQUE else found


def _star(sequence: Sequence[Value]) -> tuple[int] | None:
    return next(((at,) for at, item in enumerate(sequence) if isinstance(item, Variadic)), None)


def _items(value: Value) -> Sequence[Value]:
    if is_sequence(value):
        return value
    return [value.item if isinstance(value, Many) else OPAQUE]
