"""Giving up on calls that take many undecided branches and compute no array.

    settings = yaml.safe_load(file)     # thousands of branches on unknown text, and no shape

After `MAX_IDLE_FORKS` such branches, the innermost call that took half of them is abandoned, if
its module imports no library of arrays or it is declared to give a scalar. The state is put back,
and the call counts as one that was not followed. So is any call that has taken `MAX_IDLE_STEPS`
statements with no array to show.
"""

import ast
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import takewhile
from typing import Final

from shapeful.analysis import paths
from shapeful.analysis.run import Frame, Run
from shapeful.analysis.values import MISSING, Value

MAX_IDLE_FORKS: Final = 200
MAX_IDLE_STEPS: Final = 25_000
REASON: Final = "it takes long to follow, and computes no array"
_IMPORT: Final = re.compile(r"^\s*(?:import|from) (\w+)", re.MULTILINE)
_SCALAR: Final = re.compile(r"(Optional\[)?(int|float|bool|str)(\]| \| None)?")


class _Abandoned(BaseException):
    """It is no `Exception`, which would count as a fault of the analysis."""


def note_progress(run: Run) -> None:
    """An array has been computed, so every call that is running is worth finishing."""
    run.idle_since = run.forks
    for frame in run.frame.chain():
        if frame.useful:
            break
        frame.useful = True


def _uses_a_library(run: Run, frame: Frame) -> bool:
    """Such a module may be building a network, whose arrays are yet to come."""
    returns = getattr(frame.function and frame.function.node, "returns", None)
    if returns and _SCALAR.fullmatch(ast.unparse(returns)):
        return False
    others = (None, run.libraries("builtins"))
    return any(run.libraries(name) not in others for name in _imported(frame.source.text))


@lru_cache(maxsize=256)
def _imported(text: str) -> frozenset[str]:
    return frozenset(_IMPORT.findall(text))


def result_of(run: Run, frame: Frame, body: Callable[[], Value]) -> Value:
    """What the body of a call gives, or `MISSING` if the call is abandoned."""
    if (idle := run.forks - run.idle_since) >= MAX_IDLE_FORKS:
        run.idle_since = run.forks
        for caller in run.frame.chain():
            busy = not caller.useful and run.forks - caller.forks >= idle // 2
            if caller.expendable and busy and not _uses_a_library(run, caller):
                raise _Abandoned(caller)
    if run.steps > MAX_IDLE_STEPS:
        for caller in takewhile(lambda each: not each.useful, run.frame.chain()):
            # It would take with it any instance that it was given, which may be a whole network.
            free = caller.expendable and not caller.instances
            if free and run.steps - caller.steps > MAX_IDLE_STEPS:
                raise _Abandoned(caller)
    frame.steps = run.steps
    frame.expendable = not frame.source.polyfill and frame.source.path != run.log.file
    if not frame.expendable:
        return body()
    state, muted, attempts = paths.save(run), run.log.muted, run.attempts
    try:
        return body()
    except _Abandoned as abandoned:
        if abandoned.args[0] is not frame:
            raise
        run.log.muted, run.attempts = muted, attempts
        paths.restore(run, state)
        return MISSING
    finally:
        frame.expendable = False
