"""Questions about sizes, answered True, False or None for "cannot tell".

The answers depend on the facts in force, such as those that a function's asserts establish.

>>> h = symbol("h")
>>> equal(2 * (h // 2), h)
False
>>> with Facts().in_force() as facts:
...     facts.assume_equal(h % 2, 0)
...     equal(2 * (h // 2), h)
True
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import gcd
from random import Random
from typing import NamedTuple, Self

from shapeful.algebra.bounds import nonnegative
from shapeful.algebra.size import (
    UNKNOWN,
    Atom,
    Expr,
    Size,
    atoms_of,
    divisions_in,
    extreme,
    floor_divide,
    from_atom,
    from_terms,
    lone_atom,
    product,
    substitute,
    symbol,
    symbols_of,
    terms_of,
    total,
)


class _Quotient(NamedTuple):
    """A made-up symbol for a division that is known to be exact."""

    name: str
    top: Size
    bottom: Size


class Facts:
    """What is known about the symbols, beyond each being at least 1.

    An equation is kept as a substitution: `h % 2 == 0` becomes `h = 2*q`. Every field is replaced
    and never changed, so `copy` is cheap.
    """

    def __init__(self) -> None:
        self._values: dict[str, Size] = {}
        self._quotients: tuple[_Quotient, ...] = ()
        self._nonnegative: tuple[Size, ...] = ()
        self._zero: tuple[Size, ...] = ()
        self.settable: frozenset[str] = frozenset()
        """Names that become the number that they meet, as a layer's `features` does."""
        self.maybe_one: frozenset[str] = frozenset()
        """Names that are either 1 or the size that they are broadcast to."""

    def copy(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other

    @property
    def has_equations(self) -> bool:
        """Whether `simplify` can change anything."""
        return bool(self._values)

    def key(self) -> object:
        """Equal for facts that give the same answers."""
        return (
            tuple(self._values.items()),
            self._nonnegative,
            self._zero,
            self.settable,
            self.maybe_one,
        )

    @contextmanager
    def in_force(self) -> Iterator[Self]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def reconcile(self, a: Size, b: Size) -> bool:
        """Whether to accept two sizes that must be equal. Graph checking overrides."""
        if self.settable and int in (type(a), type(b)):
            names = symbols_of(self._expand(a - b))
            if names and names <= self.settable:
                self.assume_equal(a, b)
                return True
        return self.equal(a, b) is not False

    def may_stretch(self, size: Size, target: Size) -> bool:
        """Whether to allow for `size` being 1 where it is broadcast. Graph checking overrides."""
        return str(size) in self.maybe_one

    def after_either(self, a: "Facts", b: "Facts") -> Self:
        """These facts, after branches that learnt `a` and `b`, as `n == 1` and `n == m`."""
        joined = self.copy()
        if self._values != a._values and self._values != b._values:
            ones = [{name for name, size in each._values.items() if size == 1} for each in (a, b)]
            joined.maybe_one = self.maybe_one | (ones[0] ^ ones[1])
        return joined

    def assume_equal(self, a: Size, b: Size) -> None:
        zero = self._expand(a - b)
        if not isinstance(zero, Expr) or zero is UNKNOWN:
            return
        common = gcd(*zero.terms.values())
        zero = from_terms({monomial: f // common for monomial, f in zero.terms.items()})
        if not (self._learn_remainder(zero) or self._learn_symbol(zero)):
            self._zero += (zero,)

    def assume_at_least(self, a: Size, b: Size) -> None:
        difference = self._expand(a - b)
        if isinstance(difference, Expr) and difference is not UNKNOWN:
            self._nonnegative += (difference,)

    def assume_exact(self, sizes: Iterable[Size], a: Size, b: Size) -> bool:
        """If `a == b` whenever the divisions in `sizes` are exact, take it that they are."""
        trial = self.copy()
        for top, bottom in (division for size in sizes for division in divisions_in(size)):
            before = trial.copy()
            trial.assume_equal(top % bottom, 0)
            if trial.equal(a, b):
                # Alone it may do, and then the other divisions need not be exact.
                alone = self.copy()
                alone.assume_equal(top % bottom, 0)
                vars(self).update(vars(alone if alone.equal(a, b) else trial))
                return True
            if not (symbols_of(top) & symbols_of(a - b)):
                trial = before
        return False

    def equal(self, a: Size, b: Size) -> bool | None:
        difference = self._expand(a - b)
        if isinstance(difference, int):
            return difference == 0
        if difference in self._zero or -difference in self._zero:
            return True
        if difference.vague:
            return None
        return False if self._sometimes_nonzero(difference) else None

    def at_least(self, a: Size, b: Size) -> bool | None:
        difference = self._expand(a - b)
        if nonnegative(difference, self._nonnegative):
            return True
        return False if nonnegative(-difference - 1, self._nonnegative) else None

    def simplify(self, size: Size) -> Size:
        """The size, or a shorter one that the facts make equal to it."""
        if not self._values or isinstance(size, int):
            return size
        other = self._expand(size)
        for quotient in reversed(self._quotients):
            other = _contract(other, quotient)
        shorter = other is not UNKNOWN and len(str(other)) < len(size.text)
        return other if shorter and not any("'" in name for name in symbols_of(other)) else size

    def resolved(self, size: Size) -> Size:
        """What the equations make of a size with vague names, if users can be told it."""
        other = self._expand(size)
        for quotient in reversed(self._quotients):
            other = _contract(other, quotient)
        return size if other is UNKNOWN or any("'" in name for name in symbols_of(other)) else other

    def _expand(self, size: Size) -> Size:
        return substitute(size, self._values) if self._values else size

    def _learn_remainder(self, zero: Size) -> bool:
        for atom in atoms_of(zero):
            if atom.kind != "//":
                continue
            top, bottom = atom.args
            for remainder in (top % bottom - zero, top % bottom + zero):
                if isinstance(remainder, int) and self._learn_multiple(top - remainder, bottom):
                    return True
        return False

    def _learn_multiple(self, top: Size, bottom: Size) -> bool:
        if isinstance(bottom, int) and len(terms_of(top)) == 1 + (() in terms_of(top)):
            # Shift by whole multiples, so that the least quotient is 1 like any other symbol.
            top -= terms_of(top).get((), 0) // bottom * bottom
        if not self.at_least(top, 1):
            return False
        name = f"q'{len(self._quotients)}"
        if not self._learn_symbol(top - bottom * symbol(name), among=symbols_of(top)):
            return False
        self._quotients += (_Quotient(name, top, bottom),)
        return True

    def _learn_symbol(self, zero: Size, among: frozenset[str] | None = None) -> bool:
        # Made-up and vague names go first, so that the names which users wrote stay.
        names = sorted(symbols_of(zero) if among is None else among, reverse=True)
        for name in sorted(
            names, key=lambda name: (name[0] != "?", name.isidentifier(), "{" in name)
        ):
            factor = terms_of(zero).get((Atom(name),), 0)
            value = symbol(name) - factor * zero
            if abs(factor) == 1 and name not in symbols_of(value) and value is not UNKNOWN:
                found = {name: value}
                self._values = {n: substitute(v, found) for n, v in self._values.items()} | found
                self._nonnegative = tuple(substitute(size, found) for size in self._nonnegative)
                self._zero = tuple(substitute(size, found) for size in self._zero)
                if name[0] != "?" and not self.at_least(value, 1):
                    self.assume_at_least(value, 1)
                return True
        return False

    def _sometimes_nonzero(self, size: Expr) -> bool:
        """The canonical form misses some identities, so a fault needs an example."""
        bounds = [other for other in self._nonnegative if symbols_of(other) & size.symbols]
        zeros = [other for other in self._zero if symbols_of(other) & size.symbols]
        if not bounds and not zeros and all(atom.kind == "symbol" for atom in atoms_of(size)):
            return True
        names = sorted(size.symbols.union(*map(symbols_of, bounds + zeros)))
        random = Random(0)
        for _ in range(200 if bounds or zeros else 40):
            point = {
                name: random.choice((1, 1, 1, 1, 1, 26880)) * random.randint(1, limit)
                for name in names
                for limit in [random.choice((4, 40, 2000))]
            }
            if (
                isinstance(value := substitute(size, point), int)
                and value != 0
                and all(substitute(zero, point) == 0 for zero in zeros)
                and all(nonnegative(substitute(bound, point), ()) for bound in bounds)
            ):
                return True
        return False


def _contract(size: Size, quotient: _Quotient) -> Size:
    """Write the size without the made-up symbol: with `h = 4*q`, `2*q` is `h//2`."""
    name, top, bottom = quotient
    if name not in symbols_of(size):
        return size
    terms = []
    for monomial, factor in terms_of(size).items():
        rest = list(monomial)
        term: Size = factor
        if name in rest:
            rest.remove(Atom(name))
            if isinstance(bottom, int):
                common = gcd(factor, bottom)
                term = factor // common * (top // (bottom // common))
            elif (atom := lone_atom(bottom)) is not None and atom in rest:
                rest.remove(atom)
                term = factor * top
            else:
                term = factor * floor_divide(top, bottom)
        terms.append(product([term, *map(from_atom, rest)]))
    return substitute(total(terms), {name: floor_divide(top, bottom)})


_current: ContextVar[Facts | None] = ContextVar("facts", default=None)


def current_facts() -> Facts:
    """The facts in force. With none, what a rule learns is forgotten."""
    return _current.get() or Facts()


def equal(a: Size, b: Size) -> bool | None:
    """False also for two different names: code must hold for every value of its symbols."""
    if isinstance(a, int) and isinstance(b, int):
        return a == b
    if a == b:
        return None if a is UNKNOWN else True
    return current_facts().equal(a, b)


def at_least(a: Size, b: Size) -> bool | None:
    """True if `a >= b` always, False if never."""
    if isinstance(a, int) and isinstance(b, int):
        return a >= b
    return current_facts().at_least(a, b)


def unify(a: Size, b: Size) -> Size | None:
    """The better known of two sizes that must be equal, or None if they are not."""
    if a == b:
        return a
    if (isinstance(a, int) and isinstance(b, int)) or not current_facts().reconcile(a, b):
        return None
    return min(a, b, key=_vagueness)


def _vagueness(size: Size) -> int:
    return 0 if isinstance(size, int) else 1 + size.vague + (size is UNKNOWN)


def smaller(a: Size, b: Size) -> Size:
    return b if at_least(a, b) else a if at_least(b, a) else extreme("min", a, b)


def larger(a: Size, b: Size) -> Size:
    return a if at_least(a, b) else b if at_least(b, a) else extreme("max", a, b)
