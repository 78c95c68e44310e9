"""Finding out by trial whether a condition on sizes is a check, where the source does not show it.

That is so for a function that was piped into Python, and for code such as

    if h < w:
        return x
    raise NotImplementedError

The trace starts again with each answer. If one raises before any operator is called, the other is
taken, and each call checks it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from shapeful.errors import TraceError
from shapeful.tracing.asserts import Check

_Result = TypeVar("_Result")


class _Stop(BaseException):
    """Ends a run. It is no `Exception`, so that the function does not catch it."""


class Trials:
    """What is known of the conditions in one run, in the order in which they come."""

    def __init__(self, known: list[Check | None], trial: bool | None = None) -> None:
        """`trial` is the answer to try for the first condition that is not known."""
        self._known, self._trial = iter(known), trial
        self.is_trying = False

    def next_check(self) -> Check | None:
        for check in self._known:
            return check
        if self._trial is None or self.is_trying:
            raise _Stop
        self.is_trying = True
        return Check(self._trial)

    def went_on(self) -> None:
        """The function does some work, so the answer on trial has not led to a `raise`."""
        if self.is_trying:
            raise _Stop


def with_trials(run: Callable[[Trials], _Result], undo: Callable[[], object]) -> _Result:
    """`undo` takes back what a run that was stopped has changed."""
    known: list[Check | None] = []

    def tried(answer: bool) -> Check | None:
        try:
            run(Trials(known, answer))
        except (_Stop, TraceError):
            pass
        except Exception as error:
            return Check(not answer, type(error))
        finally:
            undo()
        return None

    while True:
        try:
            return run(Trials(known))
        except _Stop:
            undo()
        known.append(tried(False) or tried(True))
