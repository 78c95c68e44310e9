"""A comparison of two sizes, such as `h%2 == 0`, kept so that it can be decided later."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple, TypeAlias

from shapeful.algebra.facts import Facts
from shapeful.algebra.size import UNKNOWN, Size, substitute, symbols_of

Sizes: TypeAlias = Mapping[str, Size]

RELATIONS: Final[Mapping[str, Callable[[Any, Any], Any]]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge,
}  # fmt: skip
_OPPOSITES: Final = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def put_in(size: Size, sizes: Sizes) -> Size:
    """Unknown if a symbol has no value."""
    return substitute(size, sizes) if symbols_of(size) <= sizes.keys() else UNKNOWN


class Comparison(NamedTuple):
    left: Size
    relation: str
    right: Size

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"

    @property
    def symbols(self) -> frozenset[str]:
        return symbols_of(self.left) | symbols_of(self.right)

    def opposite(self) -> Comparison:
        return self._replace(relation=_OPPOSITES[self.relation])

    def given(self, sizes: Sizes) -> Comparison:
        return Comparison(put_in(self.left, sizes), self.relation, put_in(self.right, sizes))

    def verdict(self) -> bool | None:
        """By arithmetic alone."""
        gap = self.left - self.right
        return bool(RELATIONS[self.relation](gap, 0)) if isinstance(gap, int) else None

    def as_bound(self) -> tuple[Size, Size]:
        """For an inequality, the two sides of the same with `>=`."""
        large, small = (self.left, self.right)[:: 1 if ">" in self.relation else -1]
        return large, small + ("=" not in self.relation)

    def decided_by(self, facts: Facts) -> bool | None:
        left, relation, right = self
        if relation not in ("==", "!="):
            return facts.at_least(*self.as_bound())
        if facts.equal(left, right):
            return relation == "=="
        apart = facts.at_least(left, right + 1) or facts.at_least(right, left + 1)
        return relation == "!=" if apart else None

    def teach(self, facts: Facts) -> None:
        left, relation, right = self
        if relation == "==":
            facts.assume_equal(left, right)
        elif relation != "!=":
            facts.assume_at_least(*self.as_bound())
        elif facts.at_least(left, right):
            facts.assume_at_least(left, right + 1)
