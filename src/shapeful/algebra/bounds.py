"""Proofs that a size is never negative. A failed proof says nothing."""

from functools import lru_cache
from math import prod

from shapeful.algebra.size import SIGNED, UNKNOWN, Atom, Size, from_atom, product, terms_of, total

_DEPTH = 8
_MAX_FLOORS = 10
"""The search for a proof about a size with more divisions could take minutes."""
_EXAMPLES = (1, 2, 5, 12, 33, 100, 10**3, 10**6)


@lru_cache(maxsize=8192)
def nonnegative(size: Size, known: tuple[Size, ...], depth: int = _DEPTH) -> bool:
    """Whether `size >= 0`, given that each of `known` is, and that symbols are at least 1."""
    if isinstance(size, int):
        return size >= 0
    if size in known:
        return size is not UNKNOWN
    if size is UNKNOWN or not depth or size.text.count("//") > _MAX_FLOORS or _refuted(size, known):
        return False
    for index, fact in enumerate(known):
        # Take away as much of the fact as cancels one of its terms.
        for monomial, share in terms_of(fact).items():
            factor = size.terms.get(monomial, 0)
            if monomial and factor * share > 0:
                rest = size * abs(share) - fact * abs(factor)
                if nonnegative(rest, known[:index] + known[index + 1 :], depth // 2):
                    return True
                break
    for monomial, factor in size.terms.items():
        if len(monomial) == 1 and monomial[0].kind != "symbol":
            rest = size - factor * from_atom(monomial[0])
            return _with_atom_opened(rest, factor, monomial[0], known, depth - 1)
    return _grows_from_zero(size, known, depth - 1)


def _refuted(size: Size, known: tuple[Size, ...]) -> bool:
    """An example is far quicker than a search that fails."""
    try:
        return any(
            _value_at(size, example) < 0 and all(_value_at(fact, example) >= 0 for fact in known)
            for example in _EXAMPLES
        )
    except ArithmeticError:
        return False


@lru_cache(maxsize=8192)
def _value_at(size: Size, example: int) -> int:
    """The size, where every symbol is `example`."""

    def of(atom: Atom) -> int:
        args = [_value_at(arg, example) for arg in atom.args] or [example]
        if atom.kind == "//":
            return args[0] // args[1]
        if atom.kind == "**":
            raise OverflowError
        return min(args) if atom.kind == "min" else max(args)

    return sum(factor * prod(map(of, monomial)) for monomial, factor in terms_of(size).items())


def _with_atom_opened(
    rest: Size, factor: int, atom: Atom, known: tuple[Size, ...], depth: int
) -> bool:
    def holds(size: Size) -> bool:
        return nonnegative(size, known, depth)

    if atom.kind == "#":
        return holds(rest + factor) and holds(rest + factor * atom.args[0])
    if atom.kind == "**":
        return factor > 0 and all(map(holds, (atom.args[0] - 1, atom.args[1], rest + factor)))
    if atom.kind != "//":
        needs = all if (atom.kind == "min") == (factor > 0) else any
        return needs(holds(rest + factor * arg) for arg in atom.args)
    top, bottom = atom.args
    if isinstance(bottom, int):
        if factor > 0 and isinstance(rest, int) and rest >= 0 and holds(top):
            return True
        # The whole is an integer, so it is enough that it is above -1.
        scaled = top - (bottom - 1) if factor > 0 else top
        return holds(rest * bottom + factor * scaled + bottom - 1)
    if not (holds(top) and holds(bottom - 1)):
        return False
    if factor < 0:
        return holds(rest + factor * top)
    return holds(rest) or (holds(top - bottom) and holds(rest + factor))


def _grows_from_zero(size: Size, known: tuple[Size, ...], depth: int) -> bool:
    """Count each atom from its least value: then no factor may be negative."""
    shifted = []
    for monomial, factor in terms_of(size).items():
        parts: list[Size] = [factor]
        for atom in monomial:
            if atom.kind == "symbol" and not atom.startswith(SIGNED):
                least = 0 if atom.vague else 1
            elif from_atom(atom) != size and nonnegative(from_atom(atom), known, depth):
                least = int(nonnegative(from_atom(atom) - 1, known, depth))
            else:
                return False
            parts.append(from_atom(Atom(f"[{atom}]")) + least)
        shifted.append(product(parts))
    whole = total(shifted)
    return whole is not UNKNOWN and all(factor >= 0 for factor in terms_of(whole).values())
