"""Taking several paths, and bringing them together again.

    start = save(run)
    run.execute(body);    first = save(run)
    restore(run, start)
    run.execute(orelse);  second = save(run)
    merge(run, [first, second])

A path that ends, by `return` or `raise`, leaves its state with whoever waits for it, and then
raises `Dead`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from typing import NoReturn

from shapeful.algebra.facts import Facts
from shapeful.algebra.size import UNKNOWN, Size, symbols_of
from shapeful.algebra.types import join
from shapeful.analysis import findings
from shapeful.analysis.escapes import adopt, escape, store
from shapeful.analysis.heap import Slot, Version, changes, common_ancestor, history
from shapeful.analysis.joining import Joiner
from shapeful.analysis.run import AT_RISK, DOUBT, FACTS, FAILURE, Attempt, Dead, Doubt, Run
from shapeful.analysis.values import (
    ALIVE,
    MISSING,
    POSITION,
    RESULT,
    TYPE,
    Either,
    Obj,
    Scope,
    Test,
    Unknown,
    Value,
)

_MISUSE = frozenset(("TypeError", "AttributeError", "ImportError", "NameError"))
"""What a call raises if it was not written for its callee."""
_SLOTS_IN_A_STEP = 4
"""Joining this many takes about as long as a statement."""
_MAX_HISTORY = 2000
_NO_FACTS = vars(Facts())


def save(run: Run) -> Version:
    if vars(run.facts) != run.path.slots.get(FACTS, _NO_FACTS):
        run.heap.write(run.path, FACTS, dict(vars(run.facts)))
    return run.heap.head


def restore(run: Run, state: Version) -> None:
    run.heap.goto(state)
    vars(run.facts).update(run.path.slots.get(FACTS, _NO_FACTS))


def merge(run: Run, states: Sequence[Version], ended: Scope | None = None) -> None:
    """Go on from what holds in all the states. With none, the path is dead.

    Of a scope that has `ended`, only the result is joined.
    """
    if not states:
        raise Dead
    # The latest states are the closest to each other.
    restore(run, states[-1])
    for state in reversed(states[:-1]):
        join_with(run, state, ended=ended)


def join_with(
    run: Run, left: Version, *, widening: bool = False, ended: Scope | None = None
) -> bool:
    """Join the current state into another. Returns whether that now says less than it did."""
    right = save(run)
    if left is right:
        return False
    base = common_ancestor(left, right)
    ours, theirs = changes(base, left), changes(base, right)
    restore(run, base)

    def reader(written: dict[Slot, Value]) -> Callable[[Obj, object], Value]:
        return lambda owner, key: written.get((owner, key), owner.slots.get(key, MISSING))

    read_left, read_right = reader(ours), reader(theirs)
    joiner = Joiner(read_left, read_right)
    joiner.widening = widening
    known = read_left(run.path, FACTS), read_right(run.path, FACTS)
    if not widening and known[0] is not known[1]:
        joiner.facts = _as_facts(known[0]), _as_facts(known[1])
    slots = {**ours, **theirs}
    run.steps += 2 + len(slots) // _SLOTS_IN_A_STEP
    if ended:
        slots = {at: x for at, x in slots.items() if at[0] is not ended or type(at[1]) is not str}
    added: dict[Obj, list[object]] = {}
    for owner, key in slots:
        added.setdefault(owner, []).append(key)
    joiner.keys = lambda owner: [*owner.slots, *added.get(owner, ())]
    for slot in slots:
        owner, key = slot
        if (owner, ALIVE) in slots and ((owner, ALIVE) in ours) != ((owner, ALIVE) in theirs):
            continue
        a, b = read_left(owner, key), read_right(owner, key)
        if owner is run.path:
            slots[slot] = joiner.join(a, b) if key is RESULT else _path_slot(run, key, a, b)
        elif isinstance(owner, Scope) and (a is MISSING or b is MISSING):
            slots[slot] = b if a is MISSING else a
        else:
            slots[slot] = joiner.slot(key, a, b)
    for (owner, key), value in slots.items():
        run.heap.write(owner, key, value)
    restore(run, run.heap.head)
    adopt(run, joiner)
    return joiner.grew


def _as_facts(saved: Value) -> Facts:
    facts = Facts()
    vars(facts).update(_NO_FACTS if saved is MISSING else saved)
    return facts


def _path_slot(run: Run, key: object, a: Value, b: Value) -> Value:
    if key is DOUBT:
        return max(each for each in (a, b, Doubt.CERTAIN) if each is not MISSING)
    if key is AT_RISK:
        return b if a is MISSING else a if b is MISSING else a | b
    if key is FAILURE:
        return MISSING if b is MISSING else a
    before = run.path.slots.get(key, MISSING)
    if key is FACTS and a != b and MISSING not in (a, b):
        return vars(_as_facts(before).after_either(_as_facts(a), _as_facts(b)))
    return a if a == b else before


def merge_history(run: Run, base: Version, states: Sequence[Version]) -> None:
    """Go on from what held at every moment between `base` and the states."""
    written = history(base, states)
    restore(run, base)
    for places in written.get((run.path, AT_RISK), ()):
        run.heap.write(run.path, AT_RISK, run.path.slots.get(AT_RISK, {}) | places)
    born = {owner for owner, key in written if key is ALIVE}
    written = {at: x for at, x in written.items() if at[0] is not run.path and at[1] is not ALIVE}
    run.steps += len(written) // _SLOTS_IN_A_STEP
    if len(written) > _MAX_HISTORY:
        _forget_history(run, written, born)
        return
    for owner in born:
        run.born(owner)
    for (owner, key), values in written.items():
        old = owner.slots.get(key, MISSING)
        if old is not MISSING or not isinstance(owner, Scope):
            values.append(old)
        run.heap.write(owner, key, values[0])
    joiner = Joiner()
    for (owner, key), values in written.items():
        if values[-1] is MISSING and owner in born:
            values = values[:-1] or values
        # It may have been merged already, into an object that must get the same values.
        store(run, owner, key, reduce(partial(joiner.slot, key), values))
    adopt(run, joiner)


def _forget_history(run: Run, written: dict[Slot, list[Value]], born: set[Obj]) -> None:
    """Joining so much would take long, so whatever was there before and has changed is unknown."""
    unknown = run.unknown("too much changes in this `try` to follow its handlers")
    for (owner, key), values in written.items():
        first_value = (
            isinstance(owner, Scope)
            and key not in owner.slots
            and len(values) == 1
            and type(values[0]) is not Obj
        )
        if owner in born or first_value:
            continue
        if type(key) is str:
            escape(run, [owner.slots.get(key)], unknown)
            run.heap.write(owner, key, unknown)
        elif key is TYPE:
            run.heap.write(owner, key, join([owner.slots[key], *values]))
        elif key is POSITION:
            run.heap.write(owner, key, UNKNOWN)
        else:
            escape(run, [owner], unknown)


def doubt_of(run: Run, condition: Unknown) -> Doubt:
    """How far a branch on this condition can be believed.

    The code being checked was written for its own branches. A callee has some for other callers,
    and a loop for other turns.
    """
    frame = run.frame
    if type(condition) is Test:
        # Another file may branch on contents that this one's arrays never have.
        is_foreign = not frame.is_root and frame.source.path != run.log.file
        if is_foreign and not (condition.yes or condition.no):
            return Doubt.DOUBTFUL
        sizes = (size for _, *pair in (*condition.yes, *condition.no) for size in pair)
        shared = not frame.is_root or frame.turns
        return Doubt.DOUBTFUL if shared and any(map(may_be_lost, sizes)) else Doubt.POSSIBLE
    if frame.is_root and condition.origin != "lost":
        return Doubt.POSSIBLE
    run.guesses += condition.origin == "given"
    return Doubt.DOUBTFUL


def may_be_lost(size: Size) -> bool:
    """Whether it may have one value only, which was not worked out. A parameter has any."""
    return size is UNKNOWN or any(n[0] == "?" and "{" not in n for n in symbols_of(size))


def fork(run: Run, level: Doubt) -> Version:
    """A state from which several paths go on."""
    run.forks += 1
    if level > run.doubt:
        run.heap.write(run.path, DOUBT, level)
    return save(run)


def settle(run: Run, level: Doubt) -> None:
    """All the paths that began at this level of doubt have come together."""
    slots = run.path.slots
    if slots.get(DOUBT, Doubt.CERTAIN) is not level:
        run.heap.write(run.path, DOUBT, level)
        if FAILURE in slots and level < Doubt.DOUBTFUL:
            findings.add(run, slots[FAILURE])
            run.heap.write(run.path, FAILURE, MISSING)


@contextmanager
def converging(run: Run) -> Iterator[None]:
    """Around a construct that forks. What follows is as sure as before, unless a path has left."""
    level, frame = run.doubt, run.frame
    exits = frame.exits
    yield
    if frame.exits == exits:
        settle(run, level)


def outcomes(run: Run, ways: Iterable[tuple[Version | None, Callable[[], Value]]]) -> Value:
    """Take each way from its state, and join the states and the results of those that end."""
    ends = []
    for state, way in ways:
        if state is not None:
            restore(run, state)
            with suppress(Dead):
                run.heap.write(run.path, RESULT, way())
                ends.append(save(run))
    merge(run, ends)
    result = run.path.slots.get(RESULT, MISSING)
    run.heap.write(run.path, RESULT, MISSING)
    return result


def for_each_option(run: Run, value: Either, use: Callable[[Value], Value]) -> Value:
    """The join of using each option. An error counts only if every option gives one."""
    with converging(run):
        start = fork(run, Doubt.DOUBTFUL)
        return outcomes(run, [(start, partial(use, each)) for each in value.options])


def leave(run: Run, waiting: list[Version]) -> NoReturn:
    waiting.append(save(run))
    raise Dead


def throw(run: Run, exception: Value) -> NoReturn:
    """`raise`. A string names a builtin exception."""
    if run.attempts:
        if isinstance(exception, str):
            exception = run.new(run.named(f"builtins.{exception}"))
        run.attempts[-1].raised.append((save(run), exception))
    raise Dead


def may_raise(run: Run, *, understood: bool = False) -> None:
    """What comes next could raise anything. If it is `understood`, only data can be at fault."""
    attempts = run.attempts
    if understood and attempts:
        attempts = [e for e in attempts if not e.catches or not _MISUSE.issuperset(e.catches)]
    if attempts:
        risks, state = attempts[-1].risks, save(run)
        if not risks or risks[-1] is not state:
            risks.append(state)


def attempted(run: Run, attempt: Attempt, body: Callable[[], object]) -> Version | None:
    """The state after the body, if it ends. What it raises is left in `attempt`."""
    outer, attempt.depth = run.attempts, run.frame.depth
    run.attempts = [*outer, attempt]
    try:
        body()
    except Dead:
        return None
    finally:
        run.attempts = outer
    return save(run)


def catching(
    run: Run, body: Callable[[], Value], exception: str, handler: Callable[[], Value]
) -> Value:
    """`try: body() except exception: handler()`, for a `raise` that the analysis sees."""
    attempt, results = Attempt(False, (exception,), probing=True), []
    wanted = run.named(f"builtins.{exception}")
    with converging(run):
        end = attempted(run, attempt, lambda: results.append(body()))
        if run.attempts:
            run.attempts[-1].risks += attempt.risks
        if not attempt.raised and end is not None:
            return results[0]
        ways: list[tuple[Version | None, Callable[[], Value]]] = [(end, lambda: results[0])]
        for state, raised in attempt.raised:
            if not isinstance(raised, Obj) or wanted in raised.cls.mro:
                ways.append((state, handler))
            if not isinstance(raised, Obj) or wanted not in raised.cls.mro:
                ways.append((state, partial(throw, run, raised)))
        return outcomes(run, ways)
