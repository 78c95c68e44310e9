"""Facts as a model file needs them: what is true of every run that succeeds.

Source code must work for all values of its symbols, so there two names never match. A graph may
well be fed equal sizes under two names, so here they do, and the need is written down.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from math import gcd
from typing import Final, NamedTuple, Self

from shapeful.algebra.facts import Facts
from shapeful.algebra.size import (
    UNKNOWN,
    Atom,
    Size,
    atoms_of,
    substitute,
    symbol,
    symbols_of,
    terms_of,
)
from shapeful.algebra.types import TensorType, ValueType, map_sizes

# Each fact slows every later comparison, and leaving one out only loses precision.
_MAX_EQUATIONS: Final = 256
_MAX_BOUNDS: Final = 12
_HUGE: Final = 26880**3


class Need(NamedTuple):
    """Two sizes that a node needs to be equal."""

    size: Size
    other: Size
    or_one: bool = False
    """`size` is broadcast, so it may be 1 instead."""


class GraphFacts(Facts):
    def __init__(self) -> None:
        super().__init__()
        self.needs: list[Need] = []
        """What the rule that is running has asked for."""

    def for_rule(self) -> Self:
        trial = self.copy()
        trial.needs, trial._nonnegative = [], self._nonnegative[-_MAX_BOUNDS:]
        return trial

    def has_room(self) -> bool:
        return len(self._values) + len(self._zero) < _MAX_EQUATIONS

    def equal(self, a: Size, b: Size) -> bool | None:
        """False only for sizes that differ in every run."""
        difference = self._expand(a - b)
        if isinstance(difference, int):
            return difference == 0
        if difference is UNKNOWN:
            return None
        if difference in self._zero or -difference in self._zero:
            return True
        step = gcd(*(factor for monomial, factor in difference.terms.items() if monomial))
        if difference.terms.get((), 0) % step or self.at_least(a, b + 1) or self.at_least(b, a + 1):
            return False
        return None

    def reconcile(self, a: Size, b: Size) -> bool:
        verdict = self.equal(a, b)
        if verdict is None:
            self.needs.append(Need(a, b))
        return verdict is not False

    def may_stretch(self, size: Size, target: Size) -> bool:
        if target == 1 or self.equal(size, 1) is False:
            return False
        verdict = self.equal(size, target)
        if not verdict:
            self.needs.append(Need(size, target, or_one=True))
        return not verdict

    def gap(self, need: Need) -> Size:
        """The simplest size that is 0 exactly when the two are equal."""
        gap = self.simplify(need.size - need.other)
        if isinstance(gap, int) or gap is UNKNOWN:
            return gap
        for atom in next(iter(gap.terms)):
            if atom.kind == "symbol" and not atom.vague and all(atom in m for m in terms_of(gap)):
                gap //= symbol(str(atom))
        return gap // gcd(*terms_of(gap).values())


def pins_sizes(gap: Size) -> bool:
    """Whether `gap == 0` holds only for some small values of its symbols, as `2*n-6` does."""
    names = symbols_of(gap)
    points = [dict.fromkeys(names, _HUGE + offset) for offset in (0, 1)]
    points += [points[0] | {name: _HUGE**4} for name in names]
    values = [value if isinstance(value := substitute(gap, p), int) else 0 for p in points]
    return min(values) > 2**16 or max(values) < -(2**16)


def solved(gap: Size, name: str) -> Size | None:
    """The symbol's value where `gap` is 0, if that takes no division."""
    factor = terms_of(gap).get((Atom(name),), 0)
    value = symbol(name) - factor * gap
    return value if abs(factor) == 1 and name not in symbols_of(value) else None


class DataSizes:
    """Sizes that depend on data get symbols of their own, so that they can cancel and be solved.

    There may be thousands, so their equations are kept here and not among the facts.
    """

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self._numbers = numbers or count()
        self._solved: dict[str, Size] = {}
        self._own: set[str] = set()

    def branch(self) -> DataSizes:
        """For a subgraph, which may run any number of times."""
        return DataSizes(self._numbers)

    def outside(self, value: ValueType) -> ValueType:
        """The value as it leaves its subgraph, whose symbols hold for only one run of it."""
        own = self._own
        return map_sizes(
            self.resolved(value),
            lambda s: s if own.isdisjoint(s.symbols) else UNKNOWN,
            only_vague=True,
        )

    def named(self, value: ValueType) -> ValueType:
        """With a new symbol for each unknown axis."""
        if not isinstance(value, TensorType) or value.variadic_at is not None:
            return value
        return value._replace(shape=tuple(self._new() if s is UNKNOWN else s for s in value.shape))

    def _new(self) -> Size:
        name = f"?{next(self._numbers)}"
        self._own.add(name)
        return symbol(name)

    def learn(self, gap: Size) -> None:
        gap = self._resolved(gap)
        names = [str(a) for a in atoms_of(gap) if a.kind == "symbol" and a.vague]
        for name in sorted(names, key=lambda name: (len(name), name), reverse=True):
            if (value := solved(gap, name)) is not None and value is not UNKNOWN:
                self._solved[name] = value
                return

    def resolved(self, value: ValueType) -> ValueType:
        return map_sizes(value, self._resolved, only_vague=True) if self._solved else value

    def _resolved(self, size: Size) -> Size:
        known = self._solved
        while names := [name for name in symbols_of(size) if name in known]:
            for name in names:
                known[name] = substitute(known[name], known)
            size = substitute(size, known)
        return size


def without_data_sizes(value: ValueType) -> ValueType:
    return map_sizes(value, lambda size: UNKNOWN if "?" in size.text else size)
