"""The arithmetic that a rule does on its way to a result, written down as a function.

The rule runs once on numbers that note each operation and each comparison. Other numbers for which
all the comparisons come out alike take the same way through it, so for them the notes are the rule,
at a tenth of its cost.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Final, NoReturn, TypeAlias

Rows: TypeAlias = Sequence[Sequence[Any]]
"""Rows of numbers, such as shapes."""
Shortcut: TypeAlias = Callable[[Rows], Rows | None]
"""It gives None for numbers that would take another way."""

_ARITHMETIC: Final = {
    "add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "truediv": "/", "pow": "**",
}  # fmt: skip
_COMPARISONS: Final = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_MAX_NUMBERS: Final = 256
_MAX_RUNS: Final = 12


def write(function: Callable[[Rows], Rows | None], rows: Rows, typed: int) -> Shortcut | None:
    """A stand-in for a pure function, near these rows. None if there is none to be had.

    The first `typed` rows always hold ints. A number's text may be used for messages alone.
    """
    if sum(map(len, rows)) > _MAX_NUMBERS:
        return None
    fixed: set[str] = set()
    for _ in range(_MAX_RUNS):
        notes = _Notes()
        try:
            found = function([notes.row(at, row, fixed, at < typed) for at, row in enumerate(rows)])
            return None if found is None else notes.compiled(found)
        except _Needed as needed:
            fixed |= needed.names
        except (TypeError, AttributeError):  # An operation that a `_Number` lacks.
            break
    return None


class _Needed(Exception):
    """A number is used where it cannot be followed, so the shortcut holds only for its value."""

    def __init__(self, *numbers: object) -> None:
        self.names = frozenset[str]().union(*(n.origins for n in numbers if type(n) is _Number))


class _Notes:
    """Lines of Python. They hold only operators and the names that are made here."""

    def __init__(self) -> None:
        self._lines: dict[str, None] = {}
        self._names: dict[str, str] = {}
        self._constants: dict[str, object] = {}

    def row(self, at: int, row: Sequence[Any], fixed: set[str], typed: bool) -> tuple[Any, ...]:
        names = [f"n{at}_{place}" for place in range(len(row))]
        self._lines[f"[{', '.join(names)}] = rows[{at}]"] = None
        numbers = []
        for name, value in zip(names, row, strict=True):
            if not typed:
                self.require(f"type({name}) is {type(value).__name__}", True)
            if name in fixed:
                self.require(f"{name} == {self.name(value)}", True)
            numbers.append(value if name in fixed else _Number(self, name, value, {name}))
        return tuple(numbers)

    def name(self, number: Any) -> str:
        if type(number) is _Number:
            return number.name
        if type(number) is int:
            return f"({number})"
        self._constants[name := f"c{len(self._constants)}"] = number
        return name

    def require(self, test: str, outcome: bool) -> bool:
        self._lines[f"if {'not ' * outcome}({test}): return None"] = None
        return outcome

    def result(self, source: str, value: object, *operands: object) -> _Number:
        name = self._names.setdefault(source, f"t{len(self._names)}")
        self._lines[f"{name} = {source}"] = None
        return _Number(self, name, value, _Needed(*operands).names)

    def compiled(self, found: Rows) -> Shortcut:
        rows = ", ".join(f"({''.join(f'{self.name(n)}, ' for n in row)})" for row in found)
        body = "".join(f"  {line}\n" for line in (*self._lines, f"return [{rows}]"))
        table: dict[str, Any] = dict(self._constants)
        # A row of another length is a ValueError.
        exec(f"def f(rows):\n try:\n{body} except (ValueError, ArithmeticError): pass", table)
        shortcut: Shortcut = table.pop("f")
        return shortcut


class _Number:
    """It passes `isinstance` for an int or a float but is neither, so no use of it goes unseen."""

    __slots__ = ("name", "notes", "origins", "value")

    def __init__(self, notes: _Notes, name: str, value: Any, origins: Any) -> None:
        self.notes, self.name, self.value, self.origins = notes, name, value, origins

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __bool__(self) -> bool:
        return self.notes.require(self.name, bool(self.value))

    def __neg__(self) -> _Number:
        return self.notes.result(f"-{self.name}", -self.value, self)

    def __abs__(self) -> _Number:
        return self.notes.result(f"abs({self.name})", abs(self.value), self)

    def __repr__(self) -> str:
        return repr(self.value)

    def _needed(self, *_: object) -> NoReturn:
        raise _Needed(self)

    __hash__ = __index__ = __int__ = __float__ = __round__ = _needed


def _operation(name: str, sign: str, reflected: bool = False) -> Callable[[_Number, Any], object]:
    function = getattr(operator, name)

    def method(self: _Number, other: Any) -> object:
        if not isinstance(other, int | float):
            if name in ("eq", "ne"):
                return name == "ne"
            raise _Needed(self)
        pair = (other, self) if reflected else (self, other)
        source = f" {sign} ".join(map(self.notes.name, pair))
        try:
            value = function(*(each.value if type(each) is _Number else each for each in pair))
        except ArithmeticError:
            raise _Needed(*pair) from None
        if name in _COMPARISONS:
            return self.notes.require(source, value)
        return self.notes.result(source, value, *pair)

    return method


for _name, _sign in (_ARITHMETIC | _COMPARISONS).items():
    setattr(_Number, f"__{_name}__", _operation(_name, _sign))
for _name, _sign in _ARITHMETIC.items():
    setattr(_Number, f"__r{_name}__", _operation(_name, _sign, reflected=True))
