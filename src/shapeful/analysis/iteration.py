"""Iterating over anything, and unpacking it.

`iterate` calls a function for each item. For a generator that function runs at each `yield`, so the
two take turns as they do in Python.

An iterator's `ITEMS` are all that it gives from its start: a tuple, `Many`, a `Range`, `Live` or
`Pending`. Its `POSITION` says how far it has come. A generator that was left half way cannot be
resumed: what it does and yields from then on is unknown.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import is_not
from typing import Final

from shapeful.algebra.facts import at_least, larger
from shapeful.algebra.size import UNKNOWN, Size, Variadic, ceil_divide
from shapeful.analysis import containers, findings, loops, paths
from shapeful.analysis.attributes import special
from shapeful.analysis.containers import MAX_ITEMS
from shapeful.analysis.escapes import drop, store, unknown_code_runs
from shapeful.analysis.heap import Version, history
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Dead, Doubt, Run
from shapeful.analysis.values import (
    ALIVE,
    ITEMS,
    ITERATOR,
    LIST,
    MISSING,
    POSITION,
    RESULT,
    Array,
    Either,
    Live,
    Obj,
    Pending,
    Range,
    Unknown,
    Value,
    is_size,
    primitive,
)

_FEW: Final = 16
"""Up to this many alike items are taken one by one."""


class _Disturbed(Exception):
    """A loop's body has advanced its iterator, or changed the length of its list."""


def iterator(run: Run, items: Value) -> Obj:
    made = run.new(ITERATOR, items)
    made.slots[POSITION] = 0
    return made


def live(owners: Sequence[Obj], compute: Callable[[], Value]) -> Live:
    """Contents that are computed from those of some lists or dicts, whenever these change."""
    sources: list[Value] = []
    items: Value = None

    def read() -> Value:
        nonlocal sources, items
        now = [owner.slots.get(ITEMS) for owner in owners]
        if type(items) is not tuple or any(map(is_not, now, sources)):
            sources, items = now, compute()
        return items

    return Live(read)


def range_length(value: Range) -> Size:
    if at_least(value.step, 1):
        return larger(ceil_divide(value.stop - value.start, value.step), 0)
    if at_least(-1, value.step):
        return larger(ceil_divide(value.start - value.stop, -value.step), 0)
    return UNKNOWN


def count_of(items: Value) -> Size:
    return range_length(items) if type(items) is Range else containers.length(items)


def item_of(run: Run, items: Value, at: Size) -> Value:
    """One that is known to be there."""
    if type(items) is Range:
        return items.start + at * items.step
    if type(items) is tuple and isinstance(at, int) and Variadic not in map(type, items[: at + 1]):
        return items[at]
    return containers.one_of(containers.summarised(run, items))


def started(run: Run, value: Value) -> Value:
    """`iter(value)`: an iterator of ours, an instance that has `__next__`, or an unknown value."""
    value = primitive(value)
    kind = type(value)
    if kind in (tuple, Many, Range):
        return iterator(run, value)
    if kind is Obj and value.cls is LIST:
        return iterator(run, Live(lambda: value.slots[ITEMS]))
    if kind is Either:
        return paths.for_each_option(run, value, lambda each: started(run, _fixed(run, each)))
    if (kind is Obj and value.cls is ITERATOR) or isinstance(value, Unknown):
        return value
    for name in ("__iter__", "__aiter__"):
        if (method := special(run, value, name)) is not MISSING:
            found = paths.throw(run, "TypeError") if method is None else run.call(method, [], {})
            return started(run, found) if type(found) in (tuple, Many) else found
    if special(run, value, "__getitem__") is MISSING:
        paths.throw(run, "TypeError")
    return run.call(run.named("builtins._by_index"), [value], {})


def _fixed(run: Run, value: Value) -> Value:
    """Iterators over tuples can be joined."""
    lazy = isinstance(value, Unknown) or (type(value) is Obj and value.cls is ITERATOR)
    return value if lazy else items_of(run, value)


def _source(run: Run, value: Value) -> Value:
    """An iterator of ours, or an unknown value."""
    found = started(run, value)
    if type(found) is Either:
        return paths.for_each_option(run, found, lambda each: _own(run, each))
    return _own(run, found)


def _own(run: Run, source: Value) -> Value:
    if isinstance(source, Unknown) or (type(source) is Obj and source.cls is ITERATOR):
        return source
    return run.call(run.named("builtins._by_next"), [source], {})


def _is_fresh(source: Value) -> bool:
    """Whether it is an iterator over a tuple, and has not been started."""
    return (
        type(source) is Obj and type(source.slots[ITEMS]) is tuple and source.slots[POSITION] == 0
    )


def _ready(run: Run, value: Value) -> Obj | Unknown:
    source = _source(run, value)
    if type(source) is Either and all(map(_is_fresh, source.options)):
        # The loop may stop anywhere in whichever of them it is.
        for each in source.options:
            store(run, each, POSITION, UNKNOWN)
        return iterator(run, containers.joined(run, map(contents_of, source.options)))
    if type(source) is Either:
        drop(run, [source])
        return Unknown("lost")
    if type(source) is Obj and source.slots[POSITION] is None:
        return iterator(run, ())
    is_generator = type(source) is Obj and type(source.slots[ITEMS]) is Pending
    if is_generator and (source.slots[POSITION] != 0 or source.summary):
        drop(run, source.slots[ITEMS].holds)
        return run.unknown("a generator is not followed once it has been left")
    found: Obj | Unknown = source
    return found


def contents_of(owner: Obj) -> Value:
    """All of an iterator's items, unless it is a generator."""
    items = owner.slots[ITEMS]
    return items.read() if type(items) is Live else items


def position_of(owner: Obj) -> Size:
    at = owner.slots[POSITION]
    return at if type(at) is int else UNKNOWN


def iterate(run: Run, value: Value, turn: Callable[[Value], None]) -> None:
    source = _ready(run, value)
    if isinstance(source, Unknown):
        item = source.derived()

        def any_turn(_: Size) -> None:
            _unknown_step(run)
            turn(item)

        _unknown_step(run)
        loops.repeat(run, UNKNOWN, any_turn, paths.doubt_of(run, source), alike=True)
        _unknown_step(run)
        return
    if type(source.slots[ITEMS]) is Pending:
        _run_generator(run, source, turn)
    else:
        _advance(run, source, turn)
    store(run, source, POSITION, None)


def _unknown_step(run: Run) -> None:
    unknown_code_runs(run)
    paths.may_raise(run)


def _run_generator(run: Run, owner: Obj, turn: Callable[[Value], None]) -> None:
    mark = run.found()
    store(run, owner, POSITION, mark)
    start, mark = paths.save(run), owner.slots[POSITION]

    def watched(item: Value) -> None:
        turn(item)
        if owner.slots[POSITION] is not mark:
            raise _Disturbed(owner)

    try:
        owner.slots[ITEMS].run(watched)
    except _Disturbed as error:
        if error.args[0] is not owner:
            raise
        paths.restore(run, start)
        iterate(run, owner, turn)


def _advance(run: Run, owner: Obj, turn: Callable[[Value], None]) -> None:
    """The contents are read anew for each turn, since the loop may change them."""
    steps, turns = run.steps, 0
    while owner.slots[POSITION] is not None:
        items, at = contents_of(owner), position_of(owner)
        count = count_of(items)
        if not isinstance(at, int) or not isinstance(count, int):
            break
        if at >= count:
            return
        most = _FEW if type(items) is Many else loops.MAX_UNROLLED if type(items) is Range else None
        if (most and count > most) or not loops.may_unroll(run, steps) or turns > MAX_ITEMS:
            break
        if loops.is_hopeless(run, steps, turns, count):
            break
        store(run, owner, POSITION, at + 1)
        run.steps, turns = run.steps + 1, turns + 1
        _take(run, items, at, turn)
    else:
        return
    start = paths.save(run)
    try:
        _advance_to_end(run, owner, turn, at, count)
    except _Disturbed as error:
        if error.args[0] is not owner:
            raise
        paths.restore(run, start)
        _advance_to_end(run, owner, turn, UNKNOWN, UNKNOWN)


def _take(run: Run, items: Value, at: Size, turn: Callable[[Value], None]) -> None:
    item = item_of(run, items, at)
    if type(item) is Unknown and type(items) is Many:
        # It may be what is left of a generator.
        _unknown_step(run)
    turn(item)


def _advance_to_end(
    run: Run, owner: Obj, turn: Callable[[Value], None], first: Size, count: Size
) -> None:
    """For a number of turns that is large or not known."""
    store(run, owner, POSITION, run.found())
    mark, exact = owner.slots[POSITION], isinstance(first, int)
    items = contents_of(owner)
    many = items if type(items) is Range else containers.summarised(run, items)

    def any_turn(at: Size) -> None:
        now = contents_of(owner)
        if now == ():
            return
        _take(run, many if now is items else now, at if exact else UNKNOWN, turn)
        resized = count is not UNKNOWN and count_of(contents_of(owner)) != count
        if exact and (resized or owner.slots[POSITION] is not mark):
            raise _Disturbed(owner)

    item = many.item if type(many) is Many else None
    level = paths.doubt_of(run, item) if type(item) is Unknown else Doubt.POSSIBLE
    if isinstance(first, int):
        loops.repeat(run, count, any_turn, level, first, alike=type(items) is Many)
    else:
        loops.repeat(run, UNKNOWN, any_turn, Doubt.DOUBTFUL)
    if type(item) is Unknown:
        _unknown_step(run)


def items_of(run: Run, value: Value) -> Value:
    """All the items, as a tuple or `Many`. A tuple of sizes keeps its `*batch`."""
    if type(value) is Either:
        found = paths.for_each_option(run, value, lambda each: items_of(run, each))
        return found if type(found) in (tuple, Many) else Many(Unknown("lost"))
    if type(value) is Obj and value.cls is LIST:
        items = value.slots[ITEMS]
    else:
        items = value if type(value) in (tuple, Many, Range) else _drained(run, _ready(run, value))
    if type(items) is Range:
        count = range_length(items)
        if isinstance(count, int) and count <= MAX_ITEMS:
            return tuple(items.start + at * items.step for at in range(count))
        return Many(UNKNOWN, count)
    if type(items) is Many and isinstance(items.count, int) and items.count <= _FEW:
        return tuple(containers.one_of(items) for _ in range(items.count))
    return items


def _drained(run: Run, source: Obj | Unknown) -> Value:
    if isinstance(source, Unknown):
        _unknown_step(run)
        return Many(source.derived())
    if type(source.slots[ITEMS]) is Pending:
        return _collected(run, source)
    items = remaining(run, source)
    if type(items) is Many and type(items.item) is Unknown:
        _unknown_step(run)
    store(run, source, POSITION, None)
    return items


def remaining(run: Run, owner: Obj) -> Value:
    """What an iterator that is no generator has still to give."""
    items, at = contents_of(owner), position_of(owner)
    if owner.slots[POSITION] is None:
        return ()
    if type(items) is Range:
        return Range(items.start + at * items.step, items.stop, items.step)
    return items if at == 0 else containers.item_at(run, items, slice(at, None))


def _collected(run: Run, generator: Obj) -> Value:
    collected, start = run.list_of(()), paths.save(run)
    with suppress(Dead):
        with paths.converging(run):
            iterate(run, generator, lambda item: append(run, collected, item))
        return collected.slots[ITEMS]
    # It may be endless, and used only in part.
    paths.restore(run, start)
    drop(run, [generator])
    return Many(Unknown("lost"))


def read_ahead(run: Run, value: Value) -> Value:
    """All the items, for a caller that may take only some. Whatever that changes, it may not."""
    if type(value) is not Obj or value.cls is LIST:
        return items_of(run, value)
    start = paths.save(run)
    items = items_of(run, value)
    written = history(start, [end := paths.save(run)])
    older = [
        (owner, key)
        for owner, key in written
        if (owner, ALIVE) not in written and owner is not run.path and type(owner) is not Array
    ]
    if any(key is not POSITION for _, key in older):
        paths.merge_history(run, start, [end])
    for owner, key in older:
        if key is POSITION:
            store(run, owner, key, UNKNOWN)
    return items


def next_of(run: Run, value: Value, otherwise: Callable[[], Value]) -> Value:
    """`next(value)`, or what `otherwise` gives if there is none."""
    source = _ready(run, value)
    if isinstance(source, Unknown):
        _unknown_step(run)
        return source.derived()
    if type(source.slots[ITEMS]) is Pending:
        return _first(run, source, otherwise)
    items, at = contents_of(source), position_of(source)
    there = False if items == () else at_least(count_of(items), at + 1)

    def take() -> Value:
        store(run, source, POSITION, at + 1 if isinstance(at, int) else run.found())
        taken: list[Value] = []
        _take(run, items, at, taken.append)
        return taken[0]

    def end() -> Value:
        store(run, source, POSITION, None)
        return otherwise()

    if there is not None:
        return take() if there else end()
    with paths.converging(run):
        start = paths.fork(run, Doubt.DOUBTFUL)
        return paths.outcomes(run, [(start, take), (start, end)])


def _first(run: Run, generator: Obj, otherwise: Callable[[], Value]) -> Value:
    ends: list[Version] = []

    def stop(item: Value) -> None:
        run.heap.write(run.path, RESULT, item)
        paths.leave(run, ends)

    with paths.converging(run):
        with suppress(Dead):
            iterate(run, generator, stop)
            stop(otherwise())
        paths.merge(run, ends)
    item = run.path.slots[RESULT]
    run.heap.write(run.path, RESULT, MISSING)
    return item


def append(run: Run, owner: Obj, item: Value) -> None:
    store(run, owner, ITEMS, containers.concatenated(run, [owner.slots[ITEMS], (item,)]))


def unpack(run: Run, value: Value, count: int, star: int | None) -> list[Value]:
    """A value for each of `count` targets, of which that at `star` is starred."""
    items = items_of(run, value)
    total, fixed = containers.length(items), count - (star is not None)
    if at_least(total, fixed) is False or (star is None and at_least(fixed, total) is False):
        _refuse(run, value, total, count)
        return [Unknown("lost")] * count
    if not isinstance(total, int):
        paths.may_raise(run)
    if star is None:
        run.facts.assume_equal(total, count)
        items = containers.expanded(items, count)
    if type(items) is tuple and Variadic not in map(type, items):
        values = list(items)
        if star is not None:
            end = len(items) - (count - star - 1)
            values[star:end] = [run.list_of(items[star:end])]
        return values
    paths.may_raise(run)
    at = count if star is None else star
    values = [containers.item_at(run, items, i if i < at else i - count) for i in range(count)]
    if star is not None:
        middle = containers.item_at(run, items, slice(star or None, star - count + 1 or None))
        values[star] = run.list_of(middle)
    return [run.found(signed=True) if each is UNKNOWN else each for each in values]


def _refuse(run: Run, value: Value, total: Size, count: int) -> None:
    if type(value) is Array:
        text = f"{value.type} has {total} on axis 0, but is unpacked into {count} names"
    elif type(value) is tuple and run.frame.measured and all(map(is_size, value)):
        text = f"the shape {value} has {total} axes, but is unpacked into {count} names"
    elif (items := value.slots.get(ITEMS) if type(value) is Obj else value) and (
        type(items) is tuple and all(type(each) is Array for each in items)
    ):
        text = f"there are {total} arrays, but they are unpacked into {count} names"
    else:
        paths.throw(run, "ValueError")
    findings.fail(run, "shape", f"unpacking: {text}")
    if run.attempts:
        paths.throw(run, "ValueError")
