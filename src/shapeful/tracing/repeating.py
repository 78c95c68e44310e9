"""Making sure that one trace speaks for every call, which it does not if the function keeps state.

    def step(x):                     def masked(self, x):
        global count                     if self.mask is None:
        count += 1                           self.mask = make_mask()
        return x * count                 return x * self.mask

Both change something, but only the first would give another result next time. So a function that
changes what it can reach, or that can reach random numbers or a clock, is traced a second time. It
passes if the graph is the same and nothing is replaced again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NoReturn

from shapeful.errors import TraceError
from shapeful.tracing.blueprint import Blueprint
from shapeful.tracing.python_state import Snapshot
from shapeful.tracing.tracer import Trace
from shapeful.tracing.trials import with_trials


def traced_without_state(
    run: Callable[[Trace], Blueprint], roots: Mapping[str, object]
) -> Blueprint:
    """`roots` are the function and its settings. A refusal puts them back as they were."""

    def traced(start: Snapshot) -> Blueprint:
        return with_trials(lambda trials: run(Trace(start.paths, trials)), start.restore)

    before = Snapshot(roots)
    try:
        blueprint = traced(before)
    except BaseException:
        if any(change.is_traced for change in before.changes()):
            before.restore()
        raise

    def refuse(what: str) -> NoReturn:
        before.restore()
        raise TraceError(
            f"{blueprint.title} {what}, but a graph remembers nothing between calls. Pass the "
            "value as an argument, and return its new value"
        )

    changes = list(before.changes())
    for change in changes:
        if change.is_traced:
            refuse(f"keeps a traced value in {change.path}")
    if not changes and not before.is_unrepeatable:
        return blueprint
    between = Snapshot(roots)
    try:
        is_same = traced(between).fingerprint == blueprint.fingerprint
        replaced = [change for change in between.changes() if not change.is_addition]
    finally:
        between.restore()
    if replaced or (changes and not is_same):
        refuse(f"changes {(replaced or changes)[0].path} at each call")
    if not is_same:
        raise TraceError(
            f"{blueprint.title} computes with other constants each time that it runs, but a graph "
            "would keep the first. Draw random numbers with op's functions, or pass the value as "
            "an argument"
        )
    return blueprint
