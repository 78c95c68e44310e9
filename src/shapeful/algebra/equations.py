"""Linear equations between sizes, for names that no single axis gives, as in `p+t` with `p+2*t`.

If `"p+t"` is given 7 and `"p+2*t"` is given 9, then `t` is 2 and `p` is 5.
"""

from collections.abc import Iterable, Mapping
from math import gcd
from typing import NamedTuple

from shapeful.algebra.size import UNKNOWN, Size, from_terms, substitute, symbols_of, terms_of


class Row(NamedTuple):
    """`free == value`. `free` is in an annotation's names, and `value` in the caller's."""

    free: Size
    value: Size

    def may_hold(self) -> bool:
        """False if plainly no sizes from 0 up make it true."""
        terms = terms_of(self.free)
        if not isinstance(self.value, int) or not terms:
            return True
        counted = all(atom.kind == "symbol" for monomial in terms for atom in monomial)
        # Terms that are all too large, or of the wrong sign, can only add up to 0.
        beyond = all(f * self.value < 0 or abs(f) > abs(self.value) for f in terms.values())
        alike = len({factor > 0 for factor in terms.values()}) == 1
        unreachable = counted and alike and beyond and self.value != 0
        return self.value % gcd(*terms.values()) == 0 and not unreachable


def row_for(wanted: Size, given: Size, known: Mapping[str, Size]) -> Row:
    """The equation `wanted == given`, with all that is known moved to the side of the value."""
    wanted = substitute(wanted, {n: size for n, size in known.items() if isinstance(size, int)})
    if wanted is UNKNOWN:
        return Row(0, UNKNOWN)
    terms = terms_of(wanted).items()
    bound = from_terms({m: f for m, f in terms if all(a.symbols <= known.keys() for a in m)})
    return Row(wanted - bound, given - substitute(bound, known))


def eliminated(row: Row, pivots: Iterable[Row]) -> tuple[Row, int]:
    """The row without the first term of any pivot, and what it had to be multiplied by."""
    scale = 1
    for pivot in pivots:
        lead, factor = next(iter(terms_of(pivot.free).items()))
        if share := terms_of(row.free).get(lead):
            common = gcd(factor, share) * (1 if factor > 0 else -1)
            up, down = factor // common, share // common
            row = Row(row.free * up - pivot.free * down, row.value * up - pivot.value * down)
            scale *= up
    return row, scale


def pivots_of(rows: Iterable[Row]) -> list[Row]:
    """Rows that say the same, each free of the first terms of those before it."""
    pivots: list[Row] = []
    for row in rows:
        row, _ = eliminated(row, pivots)
        if symbols_of(row.free):
            pivots.append(row)
    return pivots
