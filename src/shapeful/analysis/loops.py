"""Loops whose number of turns is not known.

The first two turns run on the real state, since most mistakes show there. Then each turn's state is
joined into the one before it (widening) until nothing changes any more: a fixed point.

    for row in x:                         # x is "t d"
        total = np.concatenate([total, row])     # "d", "2*d", and from then on "_"
        rows.append(row)                         # one a turn, so t in the end
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Final

from shapeful.algebra.facts import at_least, larger
from shapeful.algebra.size import UNKNOWN, Size, is_vague
from shapeful.analysis import paths
from shapeful.analysis.escapes import escape
from shapeful.analysis.heap import Version, changes
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Dead, Doubt, Run
from shapeful.analysis.values import (
    ALIVE,
    ITEMS,
    LIST,
    Array,
    Class,
    Entries,
    Function,
    Lazy,
    Obj,
    Scope,
    Unknown,
)

MAX_UNROLLED: Final = 200
MAX_LOOP_STEPS: Final = 50_000
"""A loop that has taken this many statements is not unrolled any further."""
_LONG: Final = 100
_MAX_ROUNDS: Final = 12
_MAX_NESTED: Final = 4
"""This deep in loops of unknown length no turn is run apart, and one level up only the first."""
_MAX_WIDENED: Final = 7
"""Any deeper, all variables are forgotten, since each level doubles the work."""


def fixed_point(run: Run, turn: Callable[[], None]) -> None:
    """Run turns until the state covers them all. The state is then that after the last."""
    for number in range(_MAX_ROUNDS):
        if run.spent or run.loops > _MAX_WIDENED:
            break
        before = paths.save(run)
        turn()
        after = paths.save(run)
        if not paths.join_with(run, before, widening=True):
            paths.restore(run, after)
            return
        if number >= _MAX_ROUNDS - 4:
            _forget_changes(run, before)
    _forget_variables(run)
    turn()
    _forget_variables(run)


def _forget_variables(run: Run) -> None:
    """Then one turn covers them all, however deeply loops nest."""
    unknown = run.unknown("the loop is too long to follow")
    paths.fork(run, Doubt.DOUBTFUL)
    for frame in run.frame.chain():
        scope: Scope | None = frame.scope
        while scope and (scope.parent or scope is frame.locals):
            held = {k: v for k, v in scope.slots.items() if type(k) is str and k[:2] != "__"}
            for name, value in held.items():
                if not isinstance(value, Unknown | Lazy | Function | Class):
                    run.heap.write(scope, name, unknown)
            escape(run, held.values(), unknown)
            scope = scope.parent


def _forget_changes(run: Run, since: Version) -> None:
    unknown = run.unknown("it keeps changing in a loop")
    for (owner, key), value in changes(since, run.heap.head).items():
        if type(key) is str:
            run.heap.write(owner, key, unknown)
            escape(run, [value], unknown)
        elif key is ITEMS:
            escape(run, [owner], unknown)


def repeat(
    run: Run,
    count: Size,
    turn: Callable[[Size], None],
    level: Doubt,
    done: int = 0,
    *,
    alike: bool = False,
) -> None:
    """Call `turn(index)` for `count` turns, of which `done` are over.

    `level` is the doubt that there is a turn at all. Turns are `alike` if they ignore the index.
    """
    ends: list[Version] = []
    growth = _Growth(run)
    run.loops += 1
    with suppress(Dead):
        try:
            _turns(run, count, done, turn, level, ends, growth, alike)
        finally:
            run.loops -= 1
    paths.merge(run, ends)
    growth.finish(larger(count - done, 0))


def may_unroll(run: Run, steps_at_start: int) -> bool:
    return run.steps - steps_at_start < MAX_LOOP_STEPS and not run.spent


def is_hopeless(run: Run, steps_at_start: int, done: int, count: int) -> bool:
    """Whether the first turns of a long loop show that it cannot be unrolled to its end."""
    taken = run.steps - steps_at_start
    return count > _LONG and done >= 2 and taken * count > MAX_LOOP_STEPS * done


def _turns(
    run: Run,
    count: Size,
    done: int,
    turn: Callable[[Size], None],
    level: Doubt,
    ends: list[Version],
    growth: "_Growth",
    alike: bool,
) -> None:
    def begin(index: Size) -> None:
        more = at_least(count, index + 1)
        if more is not True:
            ends.append(paths.fork(run, level))
        if more is False:
            raise Dead
        if more is None and run.loops <= _MAX_NESTED:
            run.facts.assume_at_least(count, index + 1)

    def later_turn() -> None:
        index = run.found() + done
        if run.loops <= _MAX_NESTED:
            run.facts.assume_at_least(count, index + 1)
        growth.measure(lambda: turn(index))

    for _ in range(0 if run.spent else min(2, _MAX_NESTED - run.loops)):
        begin(done)
        before = paths.save(run)
        growth.measure(lambda: turn(done))  # noqa: B023
        if alike and not _has_grown(run, before):
            ends.append(paths.save(run))
            return
        done += 1
        if paths.may_be_lost(count) or (is_vague(count) and not run.frame.is_root):
            level = Doubt.DOUBTFUL
    begin(done)
    paths.fork(run, max(level, Doubt.POSSIBLE))
    fixed_point(run, later_turn)
    ends.append(paths.save(run))


def _has_grown(run: Run, before: Version) -> bool:
    """Whether another turn could start from something that the last one did not."""
    after = paths.save(run)
    grew = paths.join_with(run, before, widening=True)
    paths.restore(run, after)
    return grew


def builds_nothing(run: Run, before: Version) -> bool:
    """Whether the turn since then left each array's type as it was, and stored no new instance."""
    after = paths.save(run)
    written = changes(before, after)
    paths.restore(run, before)
    olds = {(owner, key): owner.slots.get(key) for owner, key in written}
    paths.restore(run, after)
    for (owner, key), new in written.items():
        old = olds[owner, key]
        if (owner, ALIVE) in written or owner is run.path:
            continue
        if type(old) is type(new) is Array and old.type != new.type:
            return False
        held = new.known.values() if type(new) is Entries else new if type(new) is tuple else [new]
        made = (type(each) is Obj and each.cls.node and (each, ALIVE) in written for each in held)
        if not isinstance(owner, Scope) and any(made):
            return False
    return True


class _Growth:
    """Finds the lists that grow by the same number of items in every turn."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._first: dict[Obj, Size] | None = None
        self._steps: dict[Obj, Size] = {}

    def measure(self, turn: Callable[[], None]) -> None:
        run = self._run
        for owner in self._steps:
            if type(items := owner.slots[ITEMS]) is Many and items.count is UNKNOWN:
                run.heap.write(owner, ITEMS, Many(items.item, run.found()))
        before, lengths = paths.save(run), {owner: _length(owner) for owner in self._steps}
        turn()
        if self._first is None:
            after = paths.save(run)
            written = changes(before, after)
            lists = [o for o, key in written if key is ITEMS and o.cls is LIST]
            lists = [owner for owner in lists if (owner, ALIVE) not in written]
            run.heap.goto(before)
            self._first = {owner: _length(owner) for owner in lists}
            run.heap.goto(after)
            self._steps = {owner: _length(owner) - first for owner, first in self._first.items()}
            return
        for owner, length in lengths.items():
            if not isinstance(step := self._steps[owner], int) or _length(owner) - length != step:
                del self._steps[owner]
            # The name was for this turn alone, and must not look like a change.
            if type(items := owner.slots[ITEMS]) is Many and is_vague(items.count):
                run.heap.write(owner, ITEMS, Many(items.item))

    def finish(self, turns: Size) -> None:
        for owner, step in () if self._run.spent else self._steps.items():
            if type(items := owner.slots[ITEMS]) is Many and self._first and isinstance(step, int):
                count = self._first[owner] + step * turns
                self._run.heap.write(owner, ITEMS, Many(items.item, count))


def _length(owner: Obj) -> Size:
    items = owner.slots.get(ITEMS, Many(Unknown()))
    return items.count if type(items) is Many else len(items)
