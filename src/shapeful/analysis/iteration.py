"""Iterating over anything, and unpacking it.

`iterate` calls a function for each item. For a generator that function runs at each `yield`, so the
two take turns as they do in Python.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Final

from shapeful.algebra.facts import at_least, larger
from shapeful.algebra.size import UNKNOWN, Size, Variadic, ceil_divide
from shapeful.analysis import containers, findings, loops, paths
from shapeful.analysis.attributes import special
from shapeful.analysis.escapes import escape, store
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Dead, Doubt, Run
from shapeful.analysis.values import (
    ITEMS,
    ITERATOR,
    LIST,
    MISSING,
    Array,
    Either,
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


def iterator(run: Run, items: Value) -> Obj:
    """Over a tuple, `Many`, or what a `Pending` yields."""
    return run.new(ITERATOR, items)


def range_length(value: Range) -> Size:
    if at_least(value.step, 1):
        return larger(ceil_divide(value.stop - value.start, value.step), 0)
    if at_least(-1, value.step):
        return larger(ceil_divide(value.start - value.stop, -value.step), 0)
    return UNKNOWN


def _source(run: Run, value: Value) -> Value:
    """A tuple, `Many`, `Range`, list, iterator or unknown value that gives the same items."""
    value = primitive(value)
    kind = type(value)
    if kind is tuple:
        return Many(UNKNOWN, containers.length(value)) if Variadic in map(type, value) else value
    if kind in (Many, Range) or (kind is Obj and value.cls in (LIST, ITERATOR)):
        return value
    if isinstance(value, Unknown):
        return value
    if (method := special(run, value, "__iter__")) is MISSING:
        if special(run, value, "__getitem__") is MISSING:
            paths.throw(run, "TypeError")
        return run.unknown("iteration by `__getitem__` is not followed")
    found = run.call(method, [], {})
    if type(found) is Either:
        return items_of(run, found)
    if isinstance(found, Unknown) or type(found) is not Obj or found.cls in (LIST, ITERATOR):
        return found
    escape(run, [found])
    return run.unknown("iteration by `__next__` is not followed")


def iterate(run: Run, value: Value, turn: Callable[[Value], None]) -> None:
    source = items_of(run, value) if type(value) is Either else _source(run, value)
    if type(source) is Obj and source.cls is ITERATOR:
        owner, source = source, source.slots[ITEMS]
        # If the loop is left early, some items remain.
        rest = Many(Unknown("lost")) if type(source) is Pending or source else ()
        store(run, owner, ITEMS, rest)
        if type(source) is Pending:
            source.run(turn)
        else:
            iterate(run, source, turn)
        store(run, owner, ITEMS, ())
    elif type(source) is Range:
        start, step = source.start, source.step
        loops.repeat(run, range_length(source), lambda at: turn(start + at * step), Doubt.POSSIBLE)
    elif isinstance(source, Unknown):
        paths.may_raise(run)
        item = source.derived()
        loops.repeat(run, UNKNOWN, lambda _: turn(item), paths.doubt_of(run, source))
    elif type(source) is Obj:
        _over(run, lambda: source.slots[ITEMS], turn)
    else:
        _over(run, lambda: source, turn)


def _over(run: Run, contents: Callable[[], Value], turn: Callable[[Value], None]) -> None:
    """The contents are read anew for each turn, since the loop may change them."""
    done, steps = 0, run.steps
    while type(items := contents()) is tuple and Variadic not in map(type, items):
        if done >= len(items):
            return
        if done >= _FEW and not loops.may_unroll(run, steps):
            break
        turn(items[done])
        done += 1
    many = containers.summarised(run, items)
    changed = False

    def any_turn(_: Size) -> None:
        nonlocal changed
        now = contents()
        turn(containers.one_of(many if now is items else containers.summarised(run, now)))
        changed = changed or containers.length(contents()) != containers.length(now)

    level = paths.doubt_of(run, many.item) if type(many.item) is Unknown else Doubt.POSSIBLE
    loops.repeat(run, many.count, any_turn, level, done, unrolled=_FEW)
    if changed and many.count is not UNKNOWN:
        loops.repeat(run, UNKNOWN, any_turn, Doubt.DOUBTFUL)


def items_of(run: Run, value: Value) -> Value:
    """All the items, as a tuple or `Many`. A tuple of sizes keeps its `*batch`."""
    if type(value) is tuple:
        return value
    if type(value) is Either:
        found = paths.for_each_option(run, value, lambda each: items_of(run, each))
        return found if type(found) in (tuple, Many) else Many(Unknown("lost"))
    source = _source(run, value)
    if isinstance(source, Unknown):
        paths.may_raise(run)
        return Many(source.derived())
    if type(source) is Range:
        count = range_length(source)
        if isinstance(count, int) and count <= containers.MAX_ITEMS:
            return tuple(source.start + at * source.step for at in range(count))
        return Many(UNKNOWN, count)
    if type(source) is Obj:
        if type(items := source.slots[ITEMS]) is Pending:
            items = _collected(run, source)
        elif source.cls is ITERATOR:
            store(run, source, ITEMS, ())
        source = items_of(run, items) if type(items) is Range else items
    if type(source) is Many and isinstance(source.count, int) and source.count <= _FEW:
        return tuple(containers.one_of(source) for _ in range(source.count))
    return source


def _collected(run: Run, generator: Obj) -> Value:
    collected, start = run.list_of(()), paths.save(run)
    with suppress(Dead):
        with paths.converging(run):
            iterate(run, generator, lambda item: append(run, collected, item))
        return collected.slots[ITEMS]
    # It may be endless, and used only in part.
    paths.restore(run, start)
    escape(run, [generator])
    return Many(Unknown("lost"))


def append(run: Run, owner: Obj, item: Value) -> None:
    store(run, owner, ITEMS, containers.concatenated(run, [owner.slots[ITEMS], (item,)]))


def unpack(run: Run, value: Value, count: int, star: int | None) -> list[Value]:
    """A value for each of `count` targets, of which that at `star` is starred."""
    items = items_of(run, value)
    total, fixed = containers.length(items), count - (star is not None)
    if at_least(total, fixed) is False or (star is None and at_least(fixed, total) is False):
        _refuse(run, value, total, count)
        return [Unknown("lost")] * count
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
