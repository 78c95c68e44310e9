"""When a call is not followed, so that no program can keep the analysis busy for long.

Its result is then unknown, and `unknown-shape` gives the reason. `abandoning` gives up on a call
that has already begun.
"""

from collections.abc import Sequence
from typing import Final

from shapeful.analysis.run import Doubt, Frame, Run
from shapeful.analysis.values import Array, Unknown, Value, options_of

MAX_DEPTH: Final = 120
_MAX_UNDECIDED_RECURSION: Final = 1
_MAX_BLIND_DEPTH: Final = 6
"""For calls of the user's functions with nothing known. Each is checked alone anyway."""
_FREE_GUESSES: Final = 10
_MAX_GUESSWORK: Final = 30_000
"""Branches on unknown parameters, beyond the free ones, times statements."""
_MAX_DOUBTFUL_CALLS: Final = 4000
_MAX_IMPORT_STEPS: Final = 20_000
_MAX_EXACT_IMPORT_STEPS: Final = 80_000
_MAX_DOUBTFUL_IMPORT_STEPS: Final = 2000


def refusal(run: Run, frame: Frame, values: Sequence[Value]) -> str:
    """Why the call is not followed, or "" if it is."""
    if frame.depth > MAX_DEPTH:
        return f"calls nest more than {MAX_DEPTH} deep"
    if run.spent:
        return "the analysis of this function has used up its steps"
    if frame.source.polyfill:
        return ""
    if run.importing and _is_long_import(run):
        return "an import does much work that may decide no shape"
    # Reading one attribute may take several special methods, and costs little.
    if run.doubt is Doubt.DOUBTFUL and frame.function and not frame.function.name.startswith("__"):
        run.doubtful_calls += 1
        if run.doubtful_calls > _MAX_DOUBTFUL_CALLS:
            return "too many calls lie on paths that may not run"
    if _is_guesswork(run, frame, values):
        return "too much depends on parameters that have no annotation"
    if _undecided_rounds(run, frame) > _MAX_UNDECIDED_RECURSION:
        return f"`{frame.function and frame.function.name}` calls itself an unknown number of times"
    return ""


def _is_long_import(run: Run) -> bool:
    """Large packages parse docstrings and probe the machine as they are imported."""
    doubtful = run.doubt is Doubt.DOUBTFUL
    limit = _MAX_DOUBTFUL_IMPORT_STEPS if doubtful else _MAX_IMPORT_STEPS
    # With no branch left open, it is building tables whose every entry is known.
    limit = limit if run.forks else _MAX_EXACT_IMPORT_STEPS
    return bool(run.loops) or run.steps > limit


def _is_guesswork(run: Run, frame: Frame, values: Sequence[Value]) -> bool:
    blind = values and all(type(each) is Unknown and each.origin == "given" for each in values)
    if blind and frame.depth > _MAX_BLIND_DEPTH and not frame.source.installed:
        return True
    work = (run.guesses - _FREE_GUESSES) * run.steps
    if work <= _MAX_GUESSWORK:
        return False
    arrays = (each for value in values for each in options_of(value) if type(each) is Array)
    return work > 10 * _MAX_GUESSWORK or not any(each.type.variadic_at is None for each in arrays)


def _undecided_rounds(run: Run, frame: Frame) -> int:
    """A walk over a tree that is known meets other instances at each level, and so ends."""
    rounds, caller = 0, frame.caller
    while caller:
        if caller.function is frame.function and caller.forks != run.forks:
            rounds += caller.instances == frame.instances
        caller = caller.caller
    return rounds
