"""`iter`, `next`, `zip` and the like. Those that are easier said in Python are polyfills."""

import itertools
from contextlib import suppress
from functools import partial, reduce
from typing import Final

from shapeful.algebra.facts import at_least, smaller
from shapeful.algebra.size import UNKNOWN, Variadic
from shapeful.analysis import containers, iteration, paths
from shapeful.analysis.attributes import special
from shapeful.analysis.containers import as_index
from shapeful.analysis.escapes import store
from shapeful.analysis.heap import Version
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Dead, Run
from shapeful.analysis.values import (
    ITEMS,
    ITERATOR,
    MISSING,
    RESULT,
    Obj,
    Pending,
    Range,
    Unknown,
    Value,
)
from shapeful.libraries.python.registry import LIBRARY

_ENDLESS: Final = 2**62

LIBRARY.methods(ITERATOR, "__iter__")(lambda run, owner: owner)


@LIBRARY.function("builtins.iter")
def _iter(run: Run, values: Value) -> Value:
    if type(values) is Obj and values.cls is ITERATOR:
        return values
    return iteration.iterator(run, iteration.items_of(run, values))


@LIBRARY.function("builtins.next")
@LIBRARY.methods(ITERATOR, "__next__")
def _next(run: Run, owner: Value, default: Value = MISSING) -> Value:
    if type(owner) is not Obj or owner.cls is not ITERATOR:
        method = special(run, owner, "__next__") if type(owner) is Obj else MISSING
        return Unknown("lost") if method is MISSING else run.call(method, [], {})
    items = owner.slots[ITEMS]
    if type(items) is Pending:
        return _first(run, owner, default)
    if type(items) is Range:
        store(run, owner, ITEMS, Range(items.start + items.step, items.stop, items.step))
        sure = at_least(iteration.range_length(items), 1) or default is MISSING
        return items.start if sure else containers.joined(run, [items.start, default])
    if items == ():
        return paths.throw(run, "StopIteration") if default is MISSING else default
    if type(items) is tuple and type(items[0]) is not Variadic:
        store(run, owner, ITEMS, items[1:])
        return items[0]
    many = containers.summarised(run, items)
    sure = bool(at_least(many.count, 1))
    store(run, owner, ITEMS, Many(many.item, many.count - 1 if sure else UNKNOWN))
    paths.may_raise(run)
    item = containers.one_of(many)
    return item if sure or default is MISSING else containers.joined(run, [item, default])


def _first(run: Run, generator: Obj, default: Value) -> Value:
    """It runs only as far as its first item. What it yields later is not known."""
    ends: list[Version] = []

    def stop(item: Value) -> None:
        run.heap.write(run.path, RESULT, item)
        paths.leave(run, ends)

    with paths.converging(run):
        with suppress(Dead):
            iteration.iterate(run, generator, stop)
            stop(paths.throw(run, "StopIteration") if default is MISSING else default)
        paths.merge(run, ends)
    return run.path.slots[RESULT]


@LIBRARY.function("builtins.zip")
def _zip(run: Run, *sources: Value, strict: Value = False) -> Value:
    if any(
        type(each) is Obj and each.cls is ITERATOR and sources.count(each) > 1 for each in sources
    ):
        return iteration.iterator(run, Many(Unknown("lost")))
    columns = [_column(run, each) for each in sources]
    counts = [
        iteration.range_length(c) if type(c) is Range else containers.length(c) for c in columns
    ]
    finite = [each for each in counts if not isinstance(each, int) or each < _ENDLESS // 2]
    count = reduce(smaller, finite or counts or [0])
    if strict is True:
        count = next((each for each in counts if isinstance(each, int)), counts[0])
    if (
        isinstance(count, int)
        and count <= containers.MAX_ITEMS
        and any(type(c) is not Many for c in columns)
    ):
        rows = tuple(tuple(_at(run, column, at) for column in columns) for at in range(count))
        return iteration.iterator(run, rows)
    if () in columns or not columns:
        return iteration.iterator(run, ())
    return iteration.iterator(run, Many(tuple(_at(run, c, UNKNOWN) for c in columns), count))


def _column(run: Run, source: Value) -> Value:
    inner = source.slots[ITEMS] if type(source) is Obj and source.cls is ITERATOR else source
    if type(inner) is not Range:
        return iteration.items_of(run, source)
    if inner is not source:
        store(run, source, ITEMS, Many(UNKNOWN))
    return inner


def _at(run: Run, column: Value, at: Value) -> Value:
    return (
        column.start + at * column.step
        if type(column) is Range
        else containers.item_at(run, column, at)
    )


@LIBRARY.function("builtins.reversed")
def _reversed(run: Run, values: Value) -> Value:
    items = iteration.items_of(run, values)
    exact = type(items) is tuple and Variadic not in map(type, items)
    return iteration.iterator(run, items[::-1] if exact else containers.summarised(run, items))


@LIBRARY.function("itertools.repeat", whole=True)
def _repeat(run: Run, item: Value, times: Value = _ENDLESS) -> Value:
    return iteration.iterator(run, containers.repeated(run, (item,), as_index(times)))


@LIBRARY.function("itertools.count")
def _count(run: Run, start: Value = 0, step: Value = 1) -> Value:
    if type(start) is not int or type(step) is not int or step < 1:
        return Unknown("lost")
    return iteration.iterator(run, Range(start, start + _ENDLESS * step, step))


@LIBRARY.function("itertools.islice")
def _islice(run: Run, values: Value, *bounds: Value) -> Value:
    items = iteration.items_of(run, values)
    if type(values) is Obj and values.cls is ITERATOR:
        store(
            run, values, ITEMS, Many(containers.summarised(run, items).item) if items != () else ()
        )
    return iteration.iterator(run, containers.item_at(run, items, as_index(slice(*bounds))))


def _combinatoric(name: str, run: Run, *sources: Value, **options: Value) -> Value:
    """They only arrange their items, so the real function can do it."""
    counts = [each for each in (*sources, *options.values()) if type(each) is int]
    pools = [each if type(each) is int else iteration.items_of(run, each) for each in sources]
    if (
        any(type(each) is Many for each in pools)
        or len(counts) < len(options)
        or max(counts, default=0) > 8
    ):
        return iteration.iterator(run, Many(Unknown("lost")))
    rows = tuple(
        itertools.islice(getattr(itertools, name)(*pools, **options), containers.MAX_ITEMS + 1)
    )
    return iteration.iterator(
        run,
        containers.concatenated(run, [rows])
        if len(rows) <= containers.MAX_ITEMS
        else Many(Unknown("lost")),
    )


for _name in ("product", "permutations", "combinations", "combinations_with_replacement"):
    LIBRARY.function(f"itertools.{_name}")(partial(_combinatoric, _name))
