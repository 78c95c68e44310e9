"""Iterators that read their inputs ahead, since two generators cannot be run in turns.

for a, b in zip(sizes_of(box), sizes_of(other)):
    box.grow()      # `sizes_of` would see this, so the loop is run again on unknown items
"""

from collections.abc import Callable, Sequence

from shapeful.analysis import iteration, paths
from shapeful.analysis.escapes import drop, parts_of
from shapeful.analysis.heap import changes
from shapeful.analysis.run import Run
from shapeful.analysis.syntax import changes_in
from shapeful.analysis.values import ITERATOR, Function, Obj, Pending, Scope, Value


class _Stale(Exception):
    """The loop has changed what its items were made from."""


def iterator(run: Run, sources: Sequence[Value], items: Callable[[], Value]) -> Obj:
    """Over what `items` makes of the sources, which it is asked when the loop starts."""

    def produce(turn: Callable[[Value], None]) -> None:
        start = paths.save(run)
        inputs = _inputs([each for each in sources if type(each) is Obj and each.cls is ITERATOR])

        def watched(item: Value) -> None:
            before = paths.save(run)
            turn(item)
            if any(at in inputs or at[0] in inputs for at in changes(before, paths.save(run))):
                raise _Stale(produce)

        try:
            iteration.iterate(run, items(), watched if inputs else turn)
        except _Stale as error:
            if error.args[0] is not produce:
                raise
            paths.restore(run, start)
            drop(run, sources)
            iteration.iterate(run, run.unknown("the loop changes what it runs over"), turn)

    return iteration.iterator(run, Pending(produce, tuple(sources)))


def _inputs(stack: list[Value]) -> set[object]:
    """The objects and variables that the iterators may read, but for installed classes' own."""
    found: set[object] = set()
    while stack:
        value = stack.pop()
        if type(value) not in (Obj, Function):
            stack += parts_of(value)
        elif value not in found:
            found.add(value)
            if type(value) is Function:
                variables = _variables(value)
                found.update(variables)
                stack += [scope.slots[name] for scope, name in variables]
            elif not any(cls.node and cls.installed for cls in value.cls.mro):
                stack += value.slots.values()
    return found


def _variables(function: Function) -> list[tuple[Scope, str]]:
    """Those of the functions around it that it uses."""
    found, used = [], changes_in(function.node).used
    scope = function.scope
    while scope.parent:
        found += [(scope, name) for name in used if name in scope.slots]
        scope = scope.parent
    return found
