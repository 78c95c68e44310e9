"""The ints, floats and bools of a traced function that depend on its symbolic sizes.

t = x.shape[1]   # A `Whole`, and so is `t // 2`.
t ** -0.5        # A `Real`, which the graph computes.
t > 512          # A `Condition`. Python may ask for its truth only in a check.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Final, NoReturn

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.comparison import RELATIONS, Comparison
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, Expr, Size, extreme, product
from shapeful.runtime import creation, eager
from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.guards import Requirement
from shapeful.tracing.scope import TraceState
from shapeful.tracing.source_lines import NO_VALUE, place, refuse, users_frame

ARITHMETIC: Final = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_EXACT: Final = ("add", "sub", "mul", "floordiv", "mod")
_MAX_EXPONENT: Final = 16


def with_operators(
    kind: type, names: tuple[str, ...], apply: Callable[[str, Any, Any], Any]
) -> None:
    """Give a class these binary operators both ways round, and the comparisons."""
    for name in names:
        setattr(kind, f"__{name}__", lambda a, b, name=name: apply(name, a, b))
        setattr(kind, f"__r{name}__", lambda a, b, name=name: apply(name, b, a))
    for function in RELATIONS.values():
        name = function.__name__
        setattr(kind, f"__{name}__", lambda a, b, name=name: apply(name, a, b))


class Number(StandIn):
    """Like Python's numbers, it takes the dtype of the tensor that it meets."""

    __slots__ = ("trace",)
    trace: TraceState

    def tensor(self, dtype: Any) -> Tensor:
        return creation.tensor(self.plain(), dtype)

    def _no_number(self, way_out: str) -> NoReturn:
        refuse(f"{self!r} {NO_VALUE}, but Python needs a number here. {way_out}")

    def __index__(self) -> int:
        self._no_number(
            "Use op.Range for its positions, op.Loop to repeat, sf.zeros or sf.full for a new "
            "tensor, and // or math.floor to round. Or fix the size in the annotation, or with "
            "functools.partial"
        )

    def __float__(self) -> float:
        self._no_number("Arithmetic works on it: write d ** 0.5 or np.sqrt(d) for math.sqrt(d)")

    def __hash__(self) -> int:
        refuse(f"{self!r} {NO_VALUE}, so it cannot be a key of a dict, a set or a cache")

    def __bool__(self) -> bool:
        return bool(_apply("ne", self, 0))

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __neg__(self) -> Any:
        return _apply("mul", -1, self)

    def __pos__(self) -> Any:
        return self

    def __divmod__(self, other: object) -> tuple[Any, Any]:
        return _apply("floordiv", self, other), _apply("mod", self, other)

    def __rdivmod__(self, other: object) -> tuple[Any, Any]:
        return _apply("floordiv", other, self), _apply("mod", other, self)

    def __deepcopy__(self, memo: object = None) -> Any:
        return self

    __copy__ = __deepcopy__

    def __array_ufunc__(self, *arguments: Any, **options: Any) -> Any:
        return self.trace.apply_ufunc(*arguments, **options)


class Whole(Number):
    """A symbolic size, or an int that follows from some."""

    __slots__ = ("size",)
    __class__ = int  # type: ignore[assignment]

    def __init__(self, trace: TraceState, size: Expr) -> None:
        self.trace, self.size = trace, size

    def plain(self, dtype: object = None) -> Size:
        return self.trace.scope.facts.number_or_same(self.size)

    def __index__(self) -> int:
        return size if isinstance(size := self.plain(), int) else super().__index__()

    def __float__(self) -> float:
        return float(size) if isinstance(size := self.plain(), int) else super().__float__()

    def __abs__(self) -> Any:
        return as_number(self.trace, extreme("max", self.size, -self.size))

    def __round__(self, digits: None = None) -> Whole:
        return self

    __floor__ = __ceil__ = __trunc__ = __round__

    def __repr__(self) -> str:
        return str(self.size)


class Real(Number):
    """A float, which the graph works out in float64 as Python does."""

    __slots__ = ("_ratio", "_value")
    __class__ = float  # type: ignore[assignment]

    def __init__(
        self, trace: TraceState, value: Tensor, ratio: tuple[Size, Size] | None = None
    ) -> None:
        self.trace, self._value, self._ratio = trace, value, ratio

    def plain(self, dtype: DType | None = None) -> Tensor:
        return self.tensor(min(dtype or dtypes.FLOAT32))

    def tensor(self, dtype: Any) -> Tensor:
        return creation.tensor(self._value, dtype)

    def _rounded(self, name: str) -> Any:
        return size_held_by(self.trace, eager.apply(name, (self._value,)).astype(np.int64))

    def __floor__(self) -> Any:
        if self._ratio is None:
            return self._rounded("Floor")
        return as_number(self.trace, self._ratio[0] // self._ratio[1])

    def __ceil__(self) -> Any:
        if self._ratio is None:
            return self._rounded("Ceil")
        return as_number(self.trace, -(-self._ratio[0] // self._ratio[1]))

    def __trunc__(self) -> Any:
        return self._rounded("Identity")

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            self._no_number("Round it to a whole number, or not at all")
        return self._rounded("Round")

    def __abs__(self) -> Real:
        return Real(self.trace, abs(self._value))

    def __repr__(self) -> str:
        return "a float that is computed from the arguments"


class Condition(Number):
    """A bool: a comparison of sizes, or else a value in the graph."""

    __slots__ = ("made_at", "test")
    __class__ = bool  # type: ignore[assignment]

    def __init__(self, trace: TraceState, test: Comparison | Tensor) -> None:
        frame = users_frame()
        self.trace, self.test, self.made_at = trace, test, (frame.f_code, frame.f_lasti)

    def plain(self, dtype: object = None) -> Tensor:
        if isinstance(self.test, Tensor):
            return self.test
        left, relation, right = self.test
        found: Tensor = RELATIONS[relation](creation.tensor(left), creation.tensor(right))
        return found

    def __bool__(self) -> bool:
        answer = self.trace.decide(self.test, self.made_at)
        # Python may ask about the same object again on its way out of the statement.
        self.test = Comparison(int(answer), "==", 1)
        return answer

    def __repr__(self) -> str:
        return "this condition" if isinstance(self.test, Tensor) else str(self.test)


def as_number(trace: TraceState, size: Size) -> Any:
    """The size as the function sees it."""
    if size is UNKNOWN:
        refuse("this size is too long an expression to follow")
    size = trace.scope.facts.number_or_same(size)
    return size if isinstance(size, int) else Whole(trace, size)


def size_held_by(trace: TraceState, scalar: Tensor) -> Any:
    """An int64 scalar as a size."""
    size = trace.scope.new_symbol((trace.name_of(scalar), None))
    trace.require(Requirement((Comparison(size, ">=", 0),), place()))
    return as_number(trace, size)


def as_tensor(number: Any, dtype: Any) -> Tensor:
    return number.tensor(dtype) if isinstance(number, Number) else creation.tensor(number, dtype)


def size_of(number: Any) -> Size:
    """For any int or bool, symbolic or not."""
    if isinstance(number, Condition):
        number = size_held_by(number.trace, number.tensor(np.int64))
    return number.size if isinstance(number, Whole) else int(number)


def _apply(name: str, a: Any, b: Any) -> Any:
    if not all(isinstance(each, int | float | np.integer) for each in (a, b)):
        return NotImplemented
    trace = next(each.trace for each in (a, b) if isinstance(each, Number))
    function = getattr(operator, f"__{name}__")
    relation = next((text for text, each in RELATIONS.items() if each is function), None)
    if name in ("and", "or", "xor"):
        if not (isinstance(a, bool) and isinstance(b, bool)):
            return NotImplemented
        return Condition(trace, function(as_tensor(a, bool), as_tensor(b, bool)))
    ratio = None
    if not (isinstance(a, float) or isinstance(b, float)):
        left, right = size_of(a), size_of(b)
        if relation:
            test = Comparison(left, relation, right)
            return Condition(trace, test) if test.verdict() is None else test.verdict()
        if name in ("truediv", "floordiv", "mod"):
            trace.insist(Comparison(right, "!=", 0), ZeroDivisionError)
        if name in _EXACT:
            return as_number(trace, function(left, right))
        if name == "pow" and isinstance(right, int) and 0 <= right <= _MAX_EXPONENT:
            return as_number(trace, product([left] * right))
        if name == "pow" and isinstance(right, Expr):
            trace.insist(Comparison(right, ">=", 0))
            fits = Condition(
                trace, abs(as_tensor(a, np.float64) ** as_tensor(b, np.float64)) < 2.0**63
            )
            trace.insist(Comparison(size_of(fits), "==", 1))
            return size_held_by(trace, as_tensor(a, np.int64) ** as_tensor(b, np.int64))
        ratio = (left, right) if name == "truediv" else None
    value = function(as_tensor(a, np.float64), as_tensor(b, np.float64))
    return Condition(trace, value) if relation else Real(trace, value, ratio)


with_operators(Number, (*ARITHMETIC, "and", "or", "xor"), _apply)
