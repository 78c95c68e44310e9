"""`iter`, `next`, `zip` and the like. Those that are easier said in Python are polyfills."""

import itertools
from functools import partial, reduce
from typing import Final

from shapeful.algebra.facts import at_least, smaller
from shapeful.algebra.size import UNKNOWN, CannotTell, Variadic
from shapeful.analysis import containers, iteration, paths
from shapeful.analysis.attributes import special
from shapeful.analysis.containers import as_index
from shapeful.analysis.escapes import drop, store
from shapeful.analysis.loops import MAX_UNROLLED
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    ITEMS,
    ITERATOR,
    LIST,
    MISSING,
    POSITION,
    Bound,
    Obj,
    Range,
    Unknown,
    Value,
)
from shapeful.libraries.python import ahead
from shapeful.libraries.python.registry import LIBRARY

_ENDLESS: Final = 2**62

LIBRARY.methods(ITERATOR, "__iter__")(lambda run, owner: owner)


@LIBRARY.function("builtins.iter builtins.aiter")
def _iter(run: Run, values: Value) -> Value:
    return iteration.started(run, values)


@LIBRARY.function("builtins.next builtins.anext")
@LIBRARY.methods(ITERATOR, "__next__")
def _next(run: Run, owner: Value, default: Value = MISSING) -> Value:
    def otherwise() -> Value:
        return paths.throw(run, "StopIteration") if default is MISSING else default

    if type(owner) is Obj and owner.cls is not ITERATOR:
        method = partial(run.method, owner, "__next__")
        return paths.catching(run, method, "StopIteration", otherwise)
    return iteration.next_of(run, owner, otherwise)


@LIBRARY.function("builtins.zip")
def _zip(run: Run, *sources: Value, strict: Value = False) -> Value:
    """Lists are read as the loop goes. Other iterators are read ahead, once the loop starts."""
    if any(map(_is_lazy, sources)):
        return ahead.iterator(run, sources, partial(_zipped, run, sources, strict is True))
    return _zipped(run, sources, strict is True)


def _is_lazy(source: Value) -> bool:
    return type(source) is Obj and (source.cls is ITERATOR or source.cls.node is not None)


def _zipped(run: Run, sources: tuple[Value, ...], strict: bool) -> Value:
    iterators = [each for each in sources if type(each) is Obj and each.cls is ITERATOR]
    if len(set(iterators)) < len(iterators):
        drop(run, sources)
        return Unknown("lost")
    columns = [_column(run, each) for each in sources]
    lists = [each for each in columns if type(each) is Obj]

    def rows() -> Value:
        return _rows(run, [e.slots[ITEMS] if type(e) is Obj else e for e in columns], strict)

    return iteration.iterator(run, iteration.live(lists, rows))


def _rows(run: Run, columns: list[Value], strict: bool) -> Value:
    counts = [iteration.count_of(each) for each in columns]
    finite = [each for each in counts if not isinstance(each, int) or each < _ENDLESS // 2]
    count = reduce(smaller, finite or counts or [0])
    if strict and counts:
        count = min((each for each in counts if isinstance(each, int)), default=counts[0])
    if 0 in counts:
        return ()
    listed = any(type(each) is not Many for each in columns)
    if isinstance(count, int) and count <= containers.MAX_ITEMS and (listed or not columns):
        return tuple(tuple(iteration.item_of(run, c, at) for c in columns) for at in range(count))
    return Many(tuple(iteration.item_of(run, each, UNKNOWN) for each in columns), count)


def _column(run: Run, source: Value) -> Value:
    """A list, a range, or contents."""
    if type(source) is Range or (type(source) is Obj and source.cls is LIST):
        return source
    if type(source) is Obj and source.cls is ITERATOR and type(source.slots[ITEMS]) is Range:
        rest = iteration.remaining(run, source)
        store(run, source, POSITION, UNKNOWN)
        return rest
    return iteration.read_ahead(run, source)


@LIBRARY.function("builtins.reversed")
def _reversed(run: Run, values: Value) -> Value:
    if type(values) is Obj and type(method := special(run, values, "__reversed__")) is Bound:
        return run.call(method, [], {})
    listed = values.slots[ITEMS] if type(values) is Obj and values.cls is LIST else None
    if type(listed) is tuple and len(listed) <= MAX_UNROLLED and Variadic not in map(type, listed):
        return run.call(run.named("builtins._backwards"), [values, len(listed)], {})
    if type(values) is Range and isinstance(values.step, int):
        last = values.start + (iteration.range_length(values) - 1) * values.step
        return iteration.iterator(run, Range(last, values.start - values.step, -values.step))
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
    def part() -> Value:
        column = _column(run, values)
        where = as_index(slice(*bounds))
        if type(column) is Range and where.stop is not None:
            end = column.start + where.stop * column.step
            stop = smaller(column.stop, end) if at_least(column.step, 1) else column.stop
            column = Range(column.start, stop, column.step)
        return containers.item_at(run, iteration.items_of(run, column), where)

    if not 1 <= len(bounds) <= 3:
        raise CannotTell
    if _is_lazy(values):
        return ahead.iterator(run, [values], part)
    listed = type(values) is Obj and values.cls is LIST
    return iteration.iterator(run, iteration.live([values], part) if listed else part())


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


@LIBRARY.function("itertools.cycle")
def _cycle(run: Run, values: Value) -> Value:
    items = iteration.items_of(run, values)
    count = _ENDLESS if at_least(containers.length(items), 1) else UNKNOWN
    endless = () if items == () else Many(containers.summarised(run, items).item, count)
    return iteration.iterator(run, endless)
