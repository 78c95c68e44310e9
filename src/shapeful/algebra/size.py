"""Sizes in canonical form.

A size is a plain `int` or an `Expr`: a polynomial over atoms, where an atom is a symbol, a floor
division, a minimum, a maximum or a power. Python's arithmetic works on both, so a rule is written
once for numbers and symbols. `==` compares the form; ask `facts.equal` about the value.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import gcd, lcm, prod
from typing import Final, Literal, Self, TypeAlias

from shapeful.algebra.periodic import shortest_floors

MAX_TEXT: Final = 2000
"""A size that takes more characters than this to write becomes unknown."""
MAX_NUMBER: Final = 2**64
_MAX_PRODUCT_TERMS: Final = 1024
_MAX_PERIOD: Final = 512

SIGNED: Final = "?~"
"""How the name of a symbol starts if it may even be negative, as an int parameter may."""

Kind: TypeAlias = Literal["symbol", "//", "min", "max", "**", "#"]


class CannotTell(Exception):
    """The answer depends on something that is not known. It is never the user's mistake."""


class Atom(str):
    """A factor that arithmetic cannot open. It is its own text, so it sorts and hashes fast."""

    kind: Kind
    args: tuple[Size, ...]
    symbols: frozenset[str]
    vague: bool
    period: int
    """If the atom is linear in one symbol but for rounding, the rounding's period; else 0."""

    def __new__(cls, text: str, kind: Kind = "symbol", args: tuple[Size, ...] = ()) -> Self:
        atom = super().__new__(cls, text)
        atom.kind, atom.args = kind, args
        if kind == "symbol":
            atom.symbols, atom.vague, atom.period = frozenset((text,)), text[0] == "?", 1
            return atom
        atom.symbols = frozenset().union(*map(symbols_of, args))
        atom.vague = kind != "//" or any(map(is_vague, args))
        atom.period = 0
        if kind == "//" and len(atom.symbols) == 1:
            top, bottom = args
            if isinstance(bottom, int):
                inner = (m[0].period if len(m) == 1 else 0 for m in terms_of(top) if m)
                atom.period = bottom * lcm(*inner)
        return atom


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = Mapping[Monomial, int]


class Expr:
    """A size that is not a number. Build one with `symbol` and arithmetic."""

    __slots__ = ("symbols", "terms", "text", "vague")

    def __init__(self, terms: Terms, text: str) -> None:
        self.terms: Final = terms
        self.text: Final = text
        atoms = [atom for monomial in terms for atom in monomial]
        self.symbols: Final[frozenset[str]] = frozenset().union(*(a.symbols for a in atoms))
        self.vague: Final[bool] = not atoms or any(atom.vague for atom in atoms)

    def __repr__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __bool__(self) -> bool:
        raise CannotTell(self.text)

    def __reduce__(self) -> str | tuple[object, ...]:
        return "UNKNOWN" if self is UNKNOWN else (type(self), (self.terms, self.text))

    def __add__(self, other: Size) -> Size:
        return _add(self, other, 1)

    __radd__ = __add__

    def __sub__(self, other: Size) -> Size:
        return _add(self, other, -1)

    def __rsub__(self, other: Size) -> Size:
        return _add(other, self, -1)

    def __neg__(self) -> Size:
        return _add(0, self, -1)

    def __mul__(self, other: Size) -> Size:
        return _multiply(self, other)

    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floor_divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - other * floor_divide(self, other)

    def __rmod__(self, other: Size) -> Size:
        return other - self * floor_divide(other, self)


class Variadic(Expr):
    """Any number of axes: `*name` or `...`. It stands in a shape, but rules never see one."""

    __slots__ = ()


Size: TypeAlias = int | Expr

UNKNOWN: Final = Expr({}, "_")
"""A size about which nothing is known. Arithmetic on it gives itself."""
ANY_AXES: Final = Variadic({}, "...")


@lru_cache(maxsize=4096)
def symbol(name: str) -> Expr:
    """A named size, at least 1. One whose name starts with `?` is vague, and may be 0."""
    return Expr({(Atom(name),): 1}, name)


def variadic(name: str) -> Variadic:
    return Variadic({}, "*" + name)


def rank_of(axes: Size) -> Size:
    """How many axes a `*batch` has."""
    return UNKNOWN if axes == ANY_AXES else symbol(f"?#{axes}")


def is_vague(size: Size) -> bool:
    """Whether the size fits anything: it is unknown, or holds a `?` name, `#`, `**`, min or max."""
    return isinstance(size, Expr) and size.vague


def symbols_of(size: Size) -> frozenset[str]:
    return size.symbols if isinstance(size, Expr) else frozenset()


def terms_of(size: Size) -> Terms:
    if isinstance(size, Expr):
        return size.terms
    return {(): size} if size else {}


def atoms_of(size: Size) -> Iterator[Atom]:
    """The outermost atoms."""
    return (atom for monomial in terms_of(size) for atom in monomial)


def divisions_in(size: Size) -> Iterator[tuple[Size, ...]]:
    """The top and bottom of each floor division, the inner ones first."""
    for atom in atoms_of(size):
        if atom.kind == "//":
            for side in atom.args:
                yield from divisions_in(side)
            yield atom.args


def lone_atom(size: Size) -> Atom | None:
    """The atom, if the size is nothing else."""
    atom = next(atoms_of(size), None)
    return atom if atom is not None and terms_of(size) == {(atom,): 1} else None


def from_atom(atom: Atom) -> Size:
    return from_terms({(atom,): 1})


def product(sizes: tuple[Size, ...] | list[Size]) -> Size:
    return prod(sizes)


def total(sizes: tuple[Size, ...] | list[Size]) -> Size:
    return sum(sizes, 0)


def ceil_divide(top: Size, bottom: Size) -> Size:
    """For a positive divisor."""
    return (top + bottom - 1) // bottom


def extreme(kind: Literal["min", "max"], a: Size, b: Size) -> Size:
    """`min` or `max` as written; `facts.smaller` and `facts.larger` decide it where they can."""
    difference = a - b
    if isinstance(difference, int):
        return a if (difference < 0) == (kind == "min") else b
    if difference is UNKNOWN:
        return UNKNOWN
    args = tuple(sorted((a, b), key=lambda size: (isinstance(size, int), str(size))))
    return from_atom(Atom(f"{kind}({args[0]},{args[1]})", kind, args))


def power(base: Size, exponent: Size) -> Size:
    """`base ** exponent`. One with a symbolic exponent waits, vague, for numbers to be put in."""
    if base is UNKNOWN or exponent is UNKNOWN:
        return UNKNOWN
    if isinstance(exponent, Expr):
        left = f"({base})" if "**" in str(base) else _operand(base)
        return from_atom(Atom(f"{left}**{_operand(exponent)}", "**", (base, exponent)))
    if not 0 <= exponent <= 64 or len(str(base)) * exponent > MAX_TEXT:
        return UNKNOWN
    result = product([base] * exponent)
    return UNKNOWN if isinstance(result, int) and abs(result) > MAX_NUMBER else result


def or_one(size: Size) -> Size:
    """`#size`: an axis that is either this size or 1."""
    if size == 1 or size is UNKNOWN:
        return size
    return from_atom(Atom(f"#{size}", "#", (size,)))


def stretched(size: Size) -> Size:
    """`n` for `#n`; any other size as it is."""
    atom = lone_atom(size)
    return atom.args[0] if atom is not None and atom.kind == "#" else size


def substitute(size: Size, values: Mapping[str, Size]) -> Size:
    """Replace symbols, all at once."""
    if isinstance(size, int) or not any(name in values for name in size.symbols):
        return size
    if size.text in values:
        return values[size.text]
    return total(
        [
            product([factor, *(_substitute_atom(atom, values) for atom in monomial)])
            for monomial, factor in size.terms.items()
        ]
    )


def _substitute_atom(atom: Atom, values: Mapping[str, Size]) -> Size:
    if atom.kind == "symbol":
        return values[atom] if atom in values else symbol(str(atom))
    args = [substitute(arg, values) for arg in atom.args]
    if atom.kind == "//":
        return floor_divide(*args)
    if atom.kind == "**":
        return power(*args)
    return or_one(*args) if atom.kind == "#" else extreme(atom.kind, *args)


def from_terms(terms: Terms) -> Size:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    for name in {next(iter(m[0].symbols)) for m in kept if len(m) == 1 and m[0].period > 1}:
        _merge_floors(kept, name)
    if not any(kept):
        return kept.get((), 0)
    kept = dict(sorted(kept.items(), key=lambda term: (not term[0], term[1] < 0, term[0])))
    text = _write(kept)
    return Expr(kept, text) if len(text) <= MAX_TEXT else UNKNOWN


@lru_cache(maxsize=8192)
def _add(a: Size, b: Size, sign: int) -> Size:
    if a is UNKNOWN or b is UNKNOWN:
        return UNKNOWN
    terms = dict(terms_of(a))
    for monomial, factor in terms_of(b).items():
        terms[monomial] = terms.get(monomial, 0) + sign * factor
    return from_terms(terms)


@lru_cache(maxsize=8192)
def _multiply(a: Size, b: Size) -> Size:
    if a == 0 or b == 0:
        return 0
    left, right = terms_of(a), terms_of(b)
    if not 0 < len(left) * len(right) <= _MAX_PRODUCT_TERMS:
        return UNKNOWN
    terms: dict[Monomial, int] = {}
    for first, first_factor in left.items():
        for second, second_factor in right.items():
            monomial = tuple(sorted(first + second))
            terms[monomial] = terms.get(monomial, 0) + first_factor * second_factor
    return from_terms(terms)


@lru_cache(maxsize=8192)
def floor_divide(top: Size, bottom: Size) -> Size:
    """`top // bottom`, unknown where the divisor is 0."""
    if top is UNKNOWN or bottom is UNKNOWN or bottom == 0:
        return UNKNOWN
    if isinstance(bottom, Expr):
        return _divide_by_expr(top, bottom)
    if isinstance(top, int):
        return top // bottom
    if bottom < 0:
        return floor_divide(-top, -bottom)
    whole = from_terms({m: factor // bottom for m, factor in top.terms.items()})
    rest = {m: factor % bottom for m, factor in top.terms.items() if factor % bottom}
    if not any(rest):
        return whole
    common = gcd(bottom, *(factor for m, factor in rest.items() if m))
    rest, bottom = {m: factor // common for m, factor in rest.items()}, bottom // common
    for monomial, factor in rest.items():
        if factor == 1 and len(monomial) == 1 and monomial[0].kind == "//":
            inner_top, inner_bottom = monomial[0].args
            if isinstance(inner_bottom, int):
                others = from_terms({m: f for m, f in rest.items() if m != monomial})
                return whole + (inner_top + others * inner_bottom) // (inner_bottom * bottom)
    return whole + _floor(from_terms(rest), bottom)


def _divide_by_expr(top: Size, bottom: Expr) -> Size:
    # Long division, for as long as the leading terms divide. Any multiple may leave the floor.
    def rank(monomial: Monomial) -> tuple[int, Monomial]:
        return len(monomial), monomial[::-1]

    lead = max(bottom.terms, key=rank)
    whole: Size = 0
    for _ in range(2 * len(terms_of(top))):
        for monomial in sorted(terms_of(top), key=rank, reverse=True):
            times, left_over = divmod(terms_of(top)[monomial], bottom.terms[lead])
            if not left_over and (quotient := _without(monomial, lead)) is not None:
                step = from_terms({quotient: times})
                whole, top = whole + step, top - step * bottom
                break
        else:
            break
    if top == 0 or top is UNKNOWN:
        return whole + top
    both = [*terms_of(top).items(), *bottom.terms.items()]
    common = gcd(*(factor for _, factor in both))
    shared = next((a for a in lead if all(a in monomial for monomial, _ in both)), None)
    if common == 1 and shared is None:
        return whole + _floor(top, bottom)
    cancelled = () if shared is None else (shared,)
    top, smaller_bottom = (
        from_terms({_without(m, cancelled) or (): f // common for m, f in terms_of(side).items()})
        for side in (top, bottom)
    )
    return whole + floor_divide(top, smaller_bottom)


def _without(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def _floor(top: Size, bottom: Size) -> Size:
    if isinstance(top, int) and isinstance(bottom, int):
        return top // bottom
    return UNKNOWN if top is UNKNOWN else from_atom(_floor_atom(top, bottom))


def _floor_atom(top: Size, bottom: Size) -> Atom:
    return Atom(f"{_operand(top)}//{_operand(bottom)}", "//", (top, bottom))


def _merge_floors(terms: dict[Monomial, int], name: str) -> None:
    """Rewrite the terms that are linear in one symbol but for rounding in their one short form."""
    group: Terms = {
        m: f for m, f in terms.items() if len(m) == 1 and m[0].period and name in m[0].symbols
    }
    period = lcm(*(monomial[0].period for monomial in group))
    variable = symbol(name)
    if len(group) == 1 and isinstance(next(iter(group))[0].args[0] - variable, int):
        return
    if period > _MAX_PERIOD:
        return
    constant, slope, floors = shortest_floors(tuple(_table(group, period)))
    for monomial in group:
        del terms[monomial]
    merged: dict[Monomial, int] = {(): terms.pop((), 0) + constant, (Atom(name),): slope}
    for factor, scale, offset, bottom in floors:
        merged[(_floor_atom(scale * variable + offset, bottom),)] = factor
    terms.update((monomial, factor) for monomial, factor in merged.items() if factor)


def _table(terms: Terms, last: int) -> list[int]:
    """The terms, which are all periodic in one symbol, at each of its values up to `last`."""
    sums = [terms.get((), 0)] * (last + 1)
    for monomial, factor in terms.items():
        if monomial:
            column = _atom_table(monomial[0], last)
            sums = [before + factor * each for before, each in zip(sums, column, strict=True)]
    return sums


@lru_cache(maxsize=1024)
def _atom_table(atom: Atom, last: int) -> Sequence[int]:
    if atom.kind == "symbol":
        return range(last + 1)
    bottom = terms_of(atom.args[1])[()]
    return [top // bottom for top in _table(terms_of(atom.args[0]), last)]


def _operand(size: Size) -> str:
    atom = lone_atom(size)
    plain = size >= 0 if isinstance(size, int) else atom is not None and atom.kind != "//"
    return str(size) if plain else f"({size})"


def _write(terms: Terms) -> str:
    """The shortest familiar spelling, with no spaces, so that it can stand in a shape string."""
    constant = terms.get((), 0)
    for monomial, factor in terms.items():
        for atom in monomial:
            if atom.kind != "//":
                continue
            top, bottom = atom.args
            if constant and factor == 1 and len(terms) == 2 and len(monomial) == 1:
                if isinstance(bottom, int) and (constant < 0 or () in terms_of(top)):
                    return f"({top + constant * bottom})//{bottom}"
            elif factor < 0:
                multiple = {tuple(sorted((*m, atom))): -f for m, f in terms_of(bottom).items()}
                if terms == {**terms_of(top), **multiple}:
                    return f"{_operand(top)}%{_operand(bottom)}"
    ordered = list(terms.items())
    if constant > 0 > ordered[0][1]:
        ordered.insert(0, ordered.pop())
    text = ""
    for monomial, factor in ordered:
        bare = len(monomial) == 1 and (factor == 1 or (factor == -1 and bool(text)))
        parts = [f"({atom})" if atom.kind == "//" and not bare else atom for atom in monomial]
        if abs(factor) != 1 or not monomial:
            parts.insert(0, str(abs(factor)))
        text += ("-" if factor < 0 else "+" if text else "") + "*".join(parts)
    return text
