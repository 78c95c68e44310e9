"""Turning what nodes need of sizes into the model's conditions, and into `fixed-axis` faults."""

import re
from collections.abc import Iterator, Mapping
from typing import Final

from shapeful.algebra.comparison import Comparison
from shapeful.algebra.size import UNKNOWN, Size, from_terms, is_vague, symbols_of, terms_of
from shapeful.algebra.types import ValueType
from shapeful.graph.graph_facts import GraphFacts, Need, pins_sizes
from shapeful.graph.problems import Findings, Problem, quoted
from shapeful.graph.structure import Node
from shapeful.signatures.conditions import MAX_CONDITIONS, Condition
from shapeful.signatures.signature import axes_of
from shapeful.signatures.wording import allowed_values, sentences

_WIDTH: Final = re.compile(
    r"(.*_)?((cache|head|hidden|embed\w*|feature|model)_(dim|size)|heads|channels|features)"
)
"""Exporters name such a size for the reader's sake. Nobody takes it to be free."""


class ConditionFinder:
    """Reports each need once, at the first node that has it."""

    def __init__(self, inputs: Mapping[str, ValueType], findings: Findings) -> None:
        self._findings, self._axes = findings, axes_of(inputs)
        self._conditions: dict[tuple[Comparison, ...], Condition] = {}
        self._noted: dict[Condition, Problem] = {}
        """The conditions to tell of, each with its place. The others are faults, or repeats."""
        self._fixed: set[str] = set()
        self._intended = GraphFacts()
        """Takes sizes that are broadcast to be equal, so it is never used to state a size."""

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(self._conditions.values())

    def notes(self) -> Iterator[Problem]:
        for text, conditions in sentences(self._noted):
            place = self._noted[conditions[0]]
            yield place._replace(message=place.message + text)

    def settled(self, a: Size, b: Size) -> bool:
        """Whether the two are equal, given all that is already reported."""
        return bool(self._fixed & (symbols_of(a) | symbols_of(b)) or self._intended.equal(a, b))

    def state(self, condition: Condition, where: str = "") -> None:
        """Add a condition that no rule has asked for."""
        if self._keep(condition):
            self._noted[condition] = Problem("note", where, "")

    def add(self, need: Need, gap: Size, node: Node, *, in_subgraph: bool = False) -> None:
        """`gap` is 0 where an equation holds, and at least 0 where a bound does."""
        names = symbols_of(gap) or symbols_of(need.size) | symbols_of(need.other)
        is_equation = need.relation == "=="
        # A bound may have `min` and `max` in it, since nothing is learnt from it.
        is_open = any(map(is_vague, need[:2])) if is_equation else gap is UNKNOWN
        if is_open or not names <= self._axes.keys():
            return
        operator = node.operator[1]
        condition = _condition(need, gap, f"{node.where} ({operator})", in_subgraph)
        if not self._keep(condition) or names <= self._fixed:
            return
        if is_equation and self._intended.equal(gap, 0):
            return
        pins = is_equation and (isinstance(gap, int) or pins_sizes(gap))
        if pins and not self._is_no_promise(condition.options[0], operator):
            text = f"{operator}: {self._broken_promise(need, gap, condition.options[0], names)}"
            self._findings.add(node.problem("fixed-axis", text), (node, "fixed"))
        else:
            self._noted[condition] = node.problem("note", f"{operator}: ")
        if pins:
            self._fixed |= names
        if is_equation and not isinstance(gap, int) and self._intended.has_room():
            self._intended.assume_equal(gap, 0)

    def _keep(self, condition: Condition) -> bool:
        earlier = self._conditions.get(condition.options)
        if earlier and earlier.kind == "subgraph" and condition.kind != "subgraph":
            self._conditions[condition.options] = condition
        if earlier or len(self._conditions) >= MAX_CONDITIONS:
            return earlier is None
        self._conditions[condition.options] = condition
        return True

    def _is_no_promise(self, equation: Comparison, operator: str) -> bool:
        """Whether the one axis is a layer's width, or is unnamed and still has some room."""
        if (values := allowed_values(equation)) is None:
            return False
        name = min(symbols_of(equation.left - equation.right) or equation.symbols)
        if not values.isdecimal():
            return not name.isidentifier()
        return "Attention" in operator or bool(_WIDTH.fullmatch(name))

    def _broken_promise(
        self, need: Need, gap: Size, equation: Comparison, names: frozenset[str]
    ) -> str:
        needs = f"{equation.left} = {equation.right}"
        if isinstance(gap, int):
            needs += ", which never holds"
        elif values := allowed_values(equation):
            needs = f"{min(names)} {'=' if values.isdecimal() else 'to be'} {values}"
        axes = " and ".join(
            f"axis {self._axes[name][1]} of input {quoted(self._axes[name][0])} ({name})"
            for name in sorted(names)
        )
        return (
            f"{axes} {'is' if len(names) == 1 else 'are'} declared dynamic, but this node needs "
            + needs
            + f" (or {need.size} = 1, to broadcast)" * need.or_one
        )


def _condition(need: Need, gap: Size, origin: str, in_subgraph: bool) -> Condition:
    left, right = (need.size, need.other) if isinstance(gap, int) else _sides(gap)
    options = [Comparison(left, need.relation, right)]
    if need.or_one:
        # The rule asks about each side in turn, so the other may be the one that is broadcast.
        sides = sorted((need.size, need.other), key=str)
        options += [Comparison(side, "==", 1) for side in sides if not isinstance(side, int)]
    if need.relation == "==" and (isinstance(left, int) or _is_plainer(right, left)):
        options[0] = Comparison(right, "==", left)
    kind: Final = "subgraph" if in_subgraph else "stated" if need.is_table else "node"
    return Condition(tuple(options), origin, kind)


def _sides(gap: Size) -> tuple[Size, Size]:
    """The terms that are added, and those that are taken away."""
    added = from_terms({term: factor for term, factor in terms_of(gap).items() if factor > 0})
    return added, added - gap


def _is_plainer(a: Size, b: Size) -> bool:
    return not isinstance(a, int) and (len(str(a)), str(a)) < (len(str(b)), str(b))
