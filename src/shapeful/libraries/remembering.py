"""Remembering what rules gave, since a program makes the same few calls again and again."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar

from shapeful.algebra.facts import current_facts

_T = TypeVar("_T")


def remembered(call: Hashable, compute: Callable[[], _T]) -> _T:
    """`compute()`, which may depend only on `call` and on the facts in force."""
    facts = current_facts()
    before = facts.key()
    results: list[_T] = _results(call, before)
    if not results:
        result = compute()
        if facts.key() != before:
            return result
        results.append(result)
    return results[0]


@lru_cache(maxsize=8192)
def _results(_call: Hashable, _facts: object) -> list[Any]:
    """Holds the call's result, once it has passed without teaching the algebra a fact."""
    return []
