"""Facts as a model file needs them: what is true of every run that succeeds.

Source code must work for all values of its symbols, so there two names never match. A graph may
well be fed equal sizes under two names, so here they do, and the need is written down.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count
from math import gcd
from typing import Final, Literal, NamedTuple, Self

from shapeful.algebra.facts import Facts
from shapeful.algebra.size import (
    UNKNOWN,
    Atom,
    Size,
    atoms_of,
    from_atom,
    from_terms,
    is_vague,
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
_NO_END: Final = 10**9
"""Some exporters slice up to this, or more, for "to the end"."""


class Need(NamedTuple):
    """Two sizes that a node needs to be equal, or the first to be at least the second."""

    size: Size
    other: Size
    or_one: bool = False
    """`size` is broadcast, so it may be 1 instead."""
    relation: Literal["==", ">="] = "=="
    assumed: bool = False
    """The rule has gone on as if it held, so the facts have it already."""
    is_table: bool = False
    """`size` is the length of a table, and `other` the number of rows that are read."""

    @property
    def is_news(self) -> bool:
        """Whether it is an equation that holds from here on, and that the facts lack."""
        return self.relation == "==" and not (self.or_one or self.assumed)


class GraphFacts(Facts):
    def __init__(self) -> None:
        super().__init__()
        self.needs: tuple[Need, ...] = ()
        """What the rule that is running has asked for."""

    def for_rule(self) -> Self:
        trial = self.copy()
        trial.needs, trial._nonnegative = (), self._nonnegative[-_MAX_BOUNDS:]
        return trial

    def assume_equal(self, a: Size, b: Size) -> None:
        if not self.equal(a, b):
            self.needs += (Need(a, b, assumed=True),)
        super().assume_equal(a, b)

    def assume_exact(self, sizes: Iterable[Size], a: Size, b: Size) -> bool:
        before = self.needs
        if found := super().assume_exact(sizes, a, b):
            # Exact divisions are one way to make them equal, and only that they are is needed.
            self.needs = (*before, Need(a, b, assumed=True))
        return found

    def require_nonempty(self, size: Size) -> None:
        if not self.at_least(size, 1):
            self.needs += (Need(size, 1, relation=">="),)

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
        if verdict is None and not self._takes_rows_of_table(a, b):
            self.needs += (Need(a, b),)
        return verdict is not False

    def may_stretch(self, size: Size, target: Size) -> bool:
        if target == 1 or self._takes_rows_of_table(size, target) or self.equal(size, 1) is False:
            return False
        verdict = self.equal(size, target)
        if not verdict:
            self.needs += (Need(size, target, or_one=True),)
        return not verdict

    def _takes_rows_of_table(self, a: Size, b: Size) -> bool:
        """Where `table[p:p+t]` meets `t` rows, take the table to be long enough, and need that.

        Past its end the slice may have one row or none, which a broadcast would let through.
        """
        cut, rows = (a, b) if is_vague(a) else (b, a)
        if not is_vague(cut) or is_vague(rows) or "min(" not in str(cut):
            return False
        ends: list[Need] = []
        if not self.equal(self._uncut(cut, ends), rows) or not ends or not self.at_least(rows, 1):
            return False
        # A table runs short. `x[:1]` does too, but is meant to be broadcast.
        far = dict.fromkeys(symbols_of(cut) | symbols_of(rows), _HUGE)
        if substitute(cut, far) == 1 or not self.at_least(substitute(rows - cut, far), 1):
            return False
        for end in sorted(ends, key=lambda end: -len(str(end.other))):
            if not self.at_least(end.size, end.other):
                self.needs += (end,) * (not self.at_least(end.size, _NO_END))
                self.assume_at_least(end.size, end.other)
        super().assume_equal(cut, rows)
        return True

    def _uncut(self, size: Size, ends: list[Need]) -> Size:
        """The size if no `min` with a number takes effect. `ends` gets what that needs."""
        for atom in set(atoms_of(size)):
            if atom.kind in ("min", "max") and isinstance(limit := atom.args[1], int):
                inner = self._uncut(atom.args[0], ends)
                if atom.kind == "min":
                    ends.append(Need(limit, inner, relation=">=", assumed=True, is_table=True))
                elif not self.at_least(inner, limit):
                    return UNKNOWN
                size += terms_of(size).get((atom,), 0) * (inner - from_atom(atom))
        return size

    def gap(self, need: Need) -> Size:
        """The simplest size that is 0 exactly when the two are equal."""
        if need.relation != "==":
            return need.size - need.other
        a, b = _without_shared_factors(need.size, need.other)
        gap = a - b if need.assumed else self.simplify(a - b)
        if isinstance(gap, int) or gap is UNKNOWN:
            return gap
        for atom in next(iter(gap.terms)):
            if atom.kind == "symbol" and not atom.vague and all(atom in m for m in terms_of(gap)):
                gap //= symbol(str(atom))
        return gap // gcd(*terms_of(gap).values())


def _without_shared_factors(a: Size, b: Size) -> tuple[Size, Size]:
    """`(h//4)*(w//4) == w//4` says nothing of `w`."""
    for name in sorted(symbols_of(a) & symbols_of(b)):
        if len(symbols_of(a) | symbols_of(b)) == 1 or name not in symbols_of(a):
            continue
        by_cofactor: dict[tuple[Atom, ...], dict[tuple[Atom, ...], int]] = {}
        for term, number in terms_of(a).items():
            own = tuple(atom for atom in term if name in atom.symbols)
            by_cofactor.setdefault(tuple(x for x in term if x not in own), {})[own] = number
        terms = next(iter(by_cofactor.values()))
        factor = from_terms({own: n // gcd(*terms.values()) for own, n in terms.items()})
        rest = a // factor, b // factor
        # A factor that grows with its symbol is 0 only where a tensor is empty.
        if (
            not is_vague(factor)
            and pins_sizes(factor)
            and all(
                name not in symbols_of(part) and part * factor == whole
                for part, whole in zip(rest, (a, b), strict=True)
            )
        ):
            a, b = rest
    return a, b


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
