"""Conditions in plain words.

The rules find `h == 2*(h//2)` at one node and `h//2 == 2*(h//4)` at the next. People are told
"h must be a multiple of 4". A size in one symbol is linear but for rounding, so the values that
satisfy a comparison can be read off one period of that rounding.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import lcm
from typing import Final, NamedTuple

from shapeful.algebra.comparison import RELATIONS, Comparison
from shapeful.algebra.size import UNKNOWN, Size, divisions_in, substitute, terms_of
from shapeful.signatures.conditions import Condition

_MAX_PERIOD: Final = 2048
_VERBS: Final = {
    "==": "equal", "!=": "differ from", "<": "be less than", "<=": "be at most",
    ">": "be more than", ">=": "be at least",
}  # fmt: skip
_MIRRORED: Final = str.maketrans("<>", "><")


class Sentence(NamedTuple):
    text: str
    conditions: list[Condition]
    """Those that it stands for."""


class _Cycle(NamedTuple):
    """The values that leave one of these remainders."""

    period: int
    remainders: frozenset[int]

    def meet(self, other: _Cycle) -> _Cycle:
        period = lcm(self.period, other.period)
        both = (
            r for r in range(period) if all(r % c.period in c.remainders for c in (self, other))
        )
        return _Cycle(period, frozenset(both))

    def phrase(self) -> str | None:
        """None unless the remainders are one unbroken run."""
        whole, kept = self
        period = next(
            step
            for step in range(1, whole + 1)
            if whole % step == 0 and all((r + step) % whole in kept for r in kept)
        )
        run = {r % period for r in kept}
        starts = [r for r in run if (r - 1) % period not in run]
        if len(starts) != 1:
            return None
        multiple, first, last = f"a multiple of {period}", starts[0], starts[0] + len(run) - 1
        if 0 not in run:
            return f"{first}{f' to {last}' * (last > first)} more than {multiple}"
        sides = (-first % period, "less"), (last % period, "more")
        slack = " or ".join(f"{amount} {word}" for amount, word in sides if amount)
        return f"{multiple}, or up to {slack}" if slack else multiple


def sentences(conditions: Iterable[Condition]) -> list[Sentence]:
    """One sentence for all the conditions on the remainders of a size, and one for each other."""
    conditions = list(conditions)
    strict = {_either_way(each.options[0]): each for each in conditions if len(each.options) == 1}
    groups: dict[object, list[Condition]] = {}
    for each in conditions:
        merges = len(_meant(each)) == 1 and _cycle(each.options[0]) is not None
        groups.setdefault(each.options[0].symbols if merges else each, []).append(each)
    found: dict[str, list[Condition]] = {}
    for group in groups.values():
        merged = _merged([each.options[0] for each in group]) if len(group) > 1 else None
        for each in group:
            # Where another condition needs the same equation, a broadcast does not get round it.
            strictest = strict.get(_either_way(each.options[0]), each)
            said = strictest if len(_meant(each)) == 1 else each
            found.setdefault(merged or _sentence(said), []).append(each)
    return [Sentence(shown(text), group) for text, group in found.items()]


def shown(text: str) -> str:
    """The value of an input is called by the input's name."""
    return text.replace("{", "").replace("}", "")


def allowed_values(comparison: Comparison) -> str | None:
    """For a comparison in one symbol: `3`, `from 33 to 80`, `at most 512` or `a multiple of 4`."""
    if cycle := _cycle(comparison):
        return cycle.phrase()
    equation = comparison.relation == "=="
    large, small = (comparison.left, comparison.right) if equation else comparison.as_bound()
    if comparison.relation == "!=" or not (table := _one_period(large - small)):
        return None
    period, slope = len(table) - 1, table[-1] - table[0]
    starts = list(enumerate(table[:-1]))
    if equation:
        roots = [at - gap // slope * period for at, gap in starts if gap % slope == 0]
        roots = sorted(root for root in roots if root >= 0)
        if not roots or roots[-1] - roots[0] >= len(roots):
            return None
        return f"from {roots[0]} to {roots[-1]}" if len(roots) > 1 else str(roots[0])
    # For each remainder, the value at which the comparison starts or stops holding.
    edges = [at - gap // abs(slope) * period * (1 if slope > 0 else -1) for at, gap in starts]
    if max(edges) - min(edges) >= period or max(edges) < 0 or (slope > 0 >= min(edges)):
        return None
    return f"at least {min(edges)}" if slope > 0 else f"at most {max(edges)}"


def _either_way(comparison: Comparison) -> object:
    left, relation, right = comparison
    return frozenset((left, right)) if relation == "==" else comparison


def _meant(condition: Condition) -> Sequence[Comparison]:
    return condition.options if condition.kind == "stated" else condition.options[:1]


def _sentence(condition: Condition) -> str:
    meant = _meant(condition)
    text = ", or ".join(map(_clause, meant))
    broadcast = [str(each.left) for each in condition.options[len(meant) :]]
    if broadcast and not _cycle(meant[0]):
        text += f", unless {' or '.join(broadcast)} is 1 and is broadcast"
    return text


def _clause(comparison: Comparison) -> str:
    if values := allowed_values(comparison):
        return f"{min(comparison.symbols)} must be {values}"
    left, relation, right = comparison
    for top, bottom in divisions_in(left - right) if relation == "==" else ():
        if top % bottom in (left - right, right - left):
            return f"{top} must be a multiple of {bottom}"
    if isinstance(left, int):
        left, relation, right = right, relation.translate(_MIRRORED), left
    return f"{left} must {_VERBS[relation]} {right}"


def _merged(comparisons: Sequence[Comparison]) -> str | None:
    whole = _Cycle(1, frozenset((0,)))
    for cycle in filter(None, map(_cycle, comparisons)):
        if lcm(whole.period, cycle.period) > _MAX_PERIOD:
            return None
        whole = whole.meet(cycle)
    phrase = whole.phrase()
    return phrase and f"{min(comparisons[0].symbols)} must be {phrase}"


def _cycle(comparison: Comparison) -> _Cycle | None:
    """None unless the comparison is about nothing but the remainder of one symbol."""
    table = _one_period(comparison.left - comparison.right)
    if not table or table[0] != table[-1]:
        return None
    holds = RELATIONS[comparison.relation]
    return _Cycle(len(table) - 1, frozenset(r for r, gap in enumerate(table[:-1]) if holds(gap, 0)))


@lru_cache(maxsize=256)
def _one_period(size: Size) -> Sequence[int]:
    """The size at 0, 1, ... up to its period. Empty unless it is linear but for rounding."""
    if isinstance(size, int) or size is UNKNOWN or len(size.symbols) != 1:
        return ()
    period = lcm(*(term[0].period if len(term) == 1 else 0 for term in terms_of(size) if term))
    if not 0 < period <= _MAX_PERIOD:
        return ()
    values = (substitute(size, dict.fromkeys(size.symbols, at)) for at in range(period + 1))
    return [value for value in values if isinstance(value, int)]
