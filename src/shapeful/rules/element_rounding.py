"""Elements as a tensor of a given dtype stores them, worked out without NumPy."""

from math import inf, isfinite
from struct import pack, unpack
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.algebra.types import Element

_FORMATS: Final = {"float16": "<e", "float32": "<f", "float64": "<d"}
_HOLD_SIZES: Final = ("int32", "int64", "float32", "float64")
"""A symbol is taken to be small enough for these to hold exactly."""


class Ratio(str):
    """A float that is a size over a number, as in `int(h * 0.5)`. It is its own text.

    Only rounding it gives a size again: to everything else it is not a number at all.
    """

    top: Expr
    bottom: int


def ratio(top: Size, bottom: Size) -> Element:
    """For a division that is not known to be exact."""
    if isinstance(top, int) or top.vague or not isinstance(bottom, int) or bottom < 1:
        return UNKNOWN
    found = Ratio(f"({top})/{bottom}")
    found.top, found.bottom = top, bottom
    return found


def rounded(number: float, dtype: str) -> float:
    """The nearest bfloat16, float16, float32 or float64."""
    if dtype == "bfloat16":
        (bits,) = unpack("<I", pack("<f", rounded(number, "float32")))
        upper_half = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
        return float(unpack("<f", pack("<I", upper_half))[0])
    try:
        nearest: float = unpack(_FORMATS[dtype], pack(_FORMATS[dtype], float(number)))[0]
    except OverflowError:
        return inf if number > 0 else -inf
    return nearest


def stored(element: Element, dtype: str) -> Element:
    """The element after a cast, or `UNKNOWN` where engines may differ on it."""
    if isinstance(element, Ratio):
        if dtype in ("int32", "int64") and at_least(element.top, 0):
            return element.top // element.bottom
        return element if dtype in ("float32", "float64") else UNKNOWN
    if isinstance(element, str) or dtype == "string":
        return element if isinstance(element, str) and dtype == "string" else UNKNOWN
    if isinstance(element, Expr):
        if dtype == "bool":
            return True if at_least(element, 1) else UNKNOWN
        return element if dtype in _HOLD_SIZES else UNKNOWN
    if dtype == "bool":
        return bool(element)
    if dtype in _FORMATS or dtype == "bfloat16":
        return rounded(element, dtype)
    finite = isinstance(element, int) or isfinite(element)
    if dtype in dtypes.INTEGER and finite and dtype in dtypes.holding(int(element)):
        return int(element)
    return UNKNOWN


def whole(element: Element) -> int | Expr:
    """The element as a size, if it is a whole number."""
    if isinstance(element, float):
        return int(element) if element.is_integer() else UNKNOWN
    return UNKNOWN if isinstance(element, str) else element
