"""All that a traced graph assumes of its inputs' sizes, as plain comparisons for a model file.

A fused function can ask an operator's rule again at each call, but a file cannot. So the rules are
asked now, about each case that the trace left open. For `x[:k]`, whose length the trace takes to
be `min(n,k)`, they show that a negative `k` gives another length. That adds `k >= 0`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from random import Random
from typing import Final

from shapeful.algebra.comparison import Comparison
from shapeful.algebra.facts import Facts
from shapeful.algebra.size import UNKNOWN, Size, substitute, symbol, symbols_of, terms_of
from shapeful.algebra.types import TensorType
from shapeful.errors import EngineError, TensorTypeError
from shapeful.tracing.guards import Guard, Replay, Requirement

_MOST_AT_ONCE: Final = 3
"""How many sizes are tried as 0 together."""
_SAMPLES: Final = (1, 2, 3, 8, 100, 10**6)
_TRIALS: Final = 24


class _Questions(Facts):
    """Facts that note what a rule asks and they cannot answer."""

    def __init__(self) -> None:
        super().__init__()
        self.open: list[Comparison] = []

    def at_least(self, a: Size, b: Size) -> bool | None:
        verdict = super().at_least(a, b)
        if verdict is None and a - b is not UNKNOWN:
            self.open.append(Comparison(a, ">=", b))
        return verdict

    def reconcile(self, a: Size, b: Size) -> bool:
        verdict = self.equal(a, b)
        if verdict is None and a - b is not UNKNOWN:
            self.open.append(Comparison(a, "==", b))
        return verdict is not False


def requirements_of(guards: Sequence[Guard], names: frozenset[str]) -> list[Requirement]:
    """Those that the guards state, and those that they imply about the symbols with these names."""
    stated = [each for each in guards if isinstance(each, Requirement)]
    facts, found = _Questions(), dict[frozenset[Comparison], Requirement]()
    for each in stated:
        found.setdefault(frozenset(each.options), each)
        if len(each.options) == 1:
            each.options[0].teach(facts)

    def add(call: Replay, needs: Sequence[Comparison]) -> None:
        need = Requirement((*call.unless, *needs), f"for {call.name}")
        if need.symbols <= names:
            found.setdefault(frozenset(need.options), need)

    calls = [each for each in guards if isinstance(each, Replay)]
    for call in calls:
        for question in _open_questions(call, facts):
            add(call, [_tidy(question)])
    for call in calls:
        for needs in _small_sizes(call, facts, names, [*found.values()]):
            add(call, needs)
    return [need for options, need in found.items() if not any(less < options for less in found)]


def _tidy(test: Comparison) -> Comparison:
    """`n-2 >= 1` as `n >= 3`."""
    extra = terms_of(test.left).get((), 0) if isinstance(test.right, int) else 0
    return Comparison(test.left - extra, test.relation, test.right - extra)


def _results(
    call: Replay, facts: Facts, values: Mapping[str, Size]
) -> list[tuple[TensorType, TensorType]] | None:
    """With these values for some of the call's symbols. None if the call is a fault."""
    sizes = {name: symbol(name) for name in call.symbols} | dict(values)
    with facts.copy().in_force():
        try:
            return list(call._replace(unless=()).results_for(sizes))
        except (TensorTypeError, EngineError):
            return None


def _passes(call: Replay, facts: Facts, values: Mapping[str, Size]) -> bool:
    """Whether the call runs, and gives the shapes that it was traced to."""
    results = _results(call, facts, values)
    return results is not None and not any(
        _differ(a, b, facts)
        for traced, real in results
        for a, b in zip(traced.shape, real.shape, strict=False)
    )


def _differ(a: Size, b: Size, facts: Facts) -> bool:
    """The algebra cannot compare sizes with `min` or `max`, so those are tried on numbers."""
    verdict, gap = facts.equal(a, b), facts.simplify(a - b)
    if verdict is not None or gap is UNKNOWN:
        return verdict is False
    names, chance = sorted(symbols_of(gap)), Random(0)
    points = ({name: chance.choice(_SAMPLES) for name in names} for _ in range(_TRIALS))
    return any(substitute(gap, point) not in (0, UNKNOWN) for point in points)


def _in_its_branch(call: Replay, facts: _Questions) -> _Questions:
    inner = facts.copy()
    for each in call.unless:
        each.opposite().teach(inner)
    inner.open = []
    return inner


def _open_questions(call: Replay, facts: _Questions) -> Iterator[Comparison]:
    """Where the rule could not compare two sizes, and one of the answers is a fault."""
    if not call.doubtful or call.may_not_run:
        return
    facts = _in_its_branch(call, facts)
    _results(call, facts, {})
    for question in dict.fromkeys(facts.open[:]):
        if question.relation == "==":
            yield question
            continue
        for answer in (question, question.opposite()):
            answer.opposite().teach(contrary := facts.copy())
            if _results(call, contrary, {}) is None:
                yield answer


def _small_sizes(
    call: Replay, facts: _Questions, names: frozenset[str], known: Sequence[Requirement]
) -> Iterator[tuple[Comparison, ...]]:
    """Where the trace has relied on a size being at least 1."""
    facts = _in_its_branch(call, facts)
    own = [symbol(name) for name in sorted(call.symbols & names) if name[0] != "?"]
    fatal: list[set[Size]] = []
    for count in range(1, _MOST_AT_ONCE + 1):
        for empty in combinations(own, count):
            zeros = {str(s): 0 for s in own if any(s == e or facts.equal(s, e) for e in empty)}
            if any(each <= {*empty} for each in fatal) or any(_rules_out(x, zeros) for x in known):
                continue
            if not _passes(call, facts, zeros):
                fatal.append({*empty})
                yield tuple(Comparison(size, "!=" if _is_int(size) else ">", 0) for size in empty)
    for size in filter(_is_int, own):
        if not _passes(call, facts, {str(size): -symbol("magnitude'")}):
            yield (Comparison(size, ">=", 0),)


def _rules_out(need: Requirement, sizes: Mapping[str, Size]) -> bool:
    return all(each.given(sizes).verdict() is False for each in need.options)


def _is_int(size: Size) -> bool:
    """Whether the symbol is an `int` parameter, which unlike an axis may be negative."""
    return str(size).startswith("{")
