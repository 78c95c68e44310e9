"""Arithmetic and comparisons on Python's numbers, any of which may be symbolic.

h // 2        a size
h / 4         a Ratio, so that `math.ceil` of it is `(h+3)//4`
h * scale     NaN: a float that is not known
h % 2 == 0    a Test, with the fact that each branch may use
"""

import math
import operator
from collections.abc import Callable
from typing import Final

from shapeful.algebra.facts import at_least, current_facts
from shapeful.algebra.parser import ARITHMETIC
from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.analysis.plain import Ratio
from shapeful.analysis.values import BOOL, Either, Fact, Test, Unknown, Value

NUMBERS: Final = frozenset((bool, int, float, complex, Expr, Ratio))
_EXACT: Final = frozenset((bool, int, float, complex))
_WHOLE: Final = frozenset((bool, int, Expr))
_SIGNS: Final = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "pow": "**"}
_MAX_BITS: Final = 4096
_MAX_DENOMINATOR: Final = 1024
"""A float with a larger one, such as 0.7, is rounded in products, so they are not worked out."""


def host_operator(name: str) -> Callable[..., Value]:
    found: Callable[..., Value] = getattr(operator, f"__{name}__")
    return found


def arithmetic(name: str, a: Value, b: Value) -> Value:
    """`a.__name__(b)`. Raises what Python would."""
    kinds = {type(a), type(b)}
    if kinds <= _EXACT:
        if kinds <= _WHOLE and _is_huge(name, a, b):
            return UNKNOWN
        return host_operator(name)(a, b)
    if complex in kinds:
        return complex(math.nan)
    if kinds <= _WHOLE and name != "truediv":
        return _of_sizes(name, a + 0, b + 0)
    return _of_ratios(name, as_ratio(a), as_ratio(b))


def _is_huge(name: str, a: int, b: int) -> bool:
    growth = {"pow": a.bit_length() * b, "lshift": b, "mul": a.bit_length() + b.bit_length()}
    return growth.get(name, 0) > _MAX_BITS


def _of_sizes(name: str, a: Size, b: Size) -> Value:
    if name == "pow" and not at_least(b, 0):
        return math.nan if isinstance(b, int) else Either((UNKNOWN, math.nan))
    if name in _SIGNS:
        return ARITHMETIC[_SIGNS[name]](a, b)
    if isinstance(b, int) and 0 <= b < 64 and name in ("lshift", "rshift"):
        return a * 2**b if name == "lshift" else a // 2**b
    if name == "and" and isinstance(b, int) and b > 0 and b & (b + 1) == 0:
        return a % (b + 1)
    return UNKNOWN


def as_ratio(number: Value) -> tuple[Size, Size] | None:
    if type(number) is Ratio:
        return number.top, number.bottom
    if type(number) is not float:
        return None if number is UNKNOWN else (number + 0, 1)
    if not math.isfinite(number):
        return None
    top, bottom = number.as_integer_ratio()
    return (top, bottom) if bottom <= _MAX_DENOMINATOR else None


def _of_ratios(name: str, a: tuple[Size, Size] | None, b: tuple[Size, Size] | None) -> float:
    """Only a chain in which nothing is rounded before the last step stays exact."""
    if a is None or b is None or not (_is_exact(a) and _is_exact(b)):
        return math.nan
    (p, q), (r, s) = a, b
    if name in ("truediv", "floordiv") and at_least(r, 1):
        return Ratio(p * s, q * r) if name == "truediv" else Ratio(p * s // (q * r), 1)
    tops = {"add": p * s + r * q, "sub": p * s - r * q, "mul": p * r}
    return Ratio(tops[name], q * s) if name in tops else math.nan


def _is_exact(ratio: tuple[Size, Size]) -> bool:
    return isinstance(bottom := ratio[1], int) and bottom & (bottom - 1) == 0


def negated(number: Value) -> Value:
    return Ratio(-number.top, number.bottom) if type(number) is Ratio else -number


def compare(name: str, a: Value, b: Value) -> bool | Unknown:
    """`name` is one of eq, ne, lt, le, gt and ge."""
    if type(a) in _EXACT and type(b) in _EXACT and a == a and b == b:
        return bool(host_operator(name)(a, b))
    left, right = (None if type(each) is complex else as_ratio(each) for each in (a, b))
    if left is None or right is None:
        return Unknown("lost" if a is UNKNOWN or b is UNKNOWN else "outside", None, BOOL)
    a, b = left[0] * right[1], right[0] * left[1]
    if name in ("eq", "ne"):
        same = _equal(a, b)
        return same if name == "eq" else negation(same)
    big, small = (a, b) if name in ("gt", "ge") else (b, a)
    small += name in ("gt", "lt")
    decided = at_least(big, small)
    return Test(((">=", big, small),), ((">=", small, big + 1),)) if decided is None else decided


def _equal(a: Size, b: Size) -> bool | Unknown:
    if a == b or current_facts().equal(a, b):
        return True
    if at_least(a, b) is False or at_least(b, a) is False:
        return False
    return Test((("==", a, b),), (("!=", a, b),))


def negation(truth: bool | Unknown) -> bool | Unknown:
    if isinstance(truth, bool):
        return not truth
    return Test(truth.no, truth.yes) if type(truth) is Test else truth


def conjunction(truths: list[bool | Unknown]) -> bool | Unknown:
    open_ones = [each for each in truths if isinstance(each, Unknown)]
    if any(each is False for each in truths) or not open_ones:
        return not any(each is False for each in truths)
    tests = [each for each in open_ones if type(each) is Test]
    if len(open_ones) == 1 or len(tests) < len(open_ones):
        return next((each for each in open_ones if type(each) is not Test), open_ones[0])
    return Test(tuple(fact for each in tests for fact in each.yes))


def disjunction(truths: list[bool | Unknown]) -> bool | Unknown:
    return negation(conjunction([negation(each) for each in truths]))


def assume(fact: Fact) -> None:
    facts, (relation, a, b) = current_facts(), fact
    if relation == "==":
        facts.assume_equal(a, b)
    elif relation == ">=":
        facts.assume_at_least(a, b)
    else:
        for big, small in ((a, b), (b, a)):
            if at_least(big, small):
                # Of two values, as those of `n % 2`, the other one is left.
                close = at_least(small + 1, big)
                (facts.assume_equal if close else facts.assume_at_least)(big, small + 1)
                return
