"""Tuples, lists, ranges and slices."""

import math
from functools import partial
from typing import Final

from shapeful.algebra.size import UNKNOWN, CannotTell, Variadic
from shapeful.analysis import containers, contracts, findings, iteration, numbers, operators, paths
from shapeful.analysis.attributes import special
from shapeful.analysis.containers import as_index
from shapeful.analysis.escapes import store
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    CLASS_OF,
    FROZENSET,
    ITEMS,
    LIST,
    MISSING,
    RANGE,
    SET,
    TUPLE,
    Array,
    Class,
    Live,
    Obj,
    Range,
    Sentinel,
    Unknown,
    Value,
    class_of,
    is_size,
    primitive,
)
from shapeful.libraries.python.registry import LIBRARY

_BOTH: Final = (TUPLE, LIST)


def contents(value: Value) -> Value:
    return value.slots[ITEMS] if isinstance(value, Obj) else containers.expanded(value)


def is_exact(items: Value) -> bool:
    return type(items) is tuple and Variadic not in map(type, items)


def _after_error(run: Run) -> Value:
    """Go on, so that later mistakes are found too, unless the program expects this one."""
    return paths.throw(run, "IndexError") if run.attempts else Unknown("lost")


def _like(run: Run, model: Value, items: Value) -> Value:
    return run.list_of(items) if isinstance(model, Obj) and LIST in model.cls.mro else items


def _same_kind(a: Value, b: Value) -> bool:
    left, right = class_of(a), class_of(b)
    return bool(left and right and not isinstance(b, Unknown)) and any(
        kind in left.mro and kind in right.mro for kind in _BOTH if left and right
    )


@LIBRARY.methods(TUPLE, "__new__")
def _tuple(run: Run, cls: Class, values: Value = ()) -> Value:
    items = containers.bounded(run, iteration.items_of(run, values))
    return items if cls is TUPLE else run.new(cls, items)


LIBRARY.methods(LIST, "__new__", whole=True, spreads=True)(
    lambda run, cls, *_, **__: run.new(cls, ())
)


@LIBRARY.methods(LIST, "__init__ extend", whole=True)
def _extend(run: Run, owner: Obj, values: Value = ()) -> None:
    items = iteration.items_of(run, values)
    store(run, owner, ITEMS, containers.concatenated(run, [contents(owner), items]))


@LIBRARY.function("builtins.len")
def length(run: Run, value: Value) -> Value:
    method = MISSING if isinstance(value, Unknown) else special(run, value, "__len__")
    if method is MISSING and class_of(value) and not isinstance(value, Unknown):
        paths.throw(run, "TypeError")
    if method is MISSING:
        paths.may_raise(run)
    found = UNKNOWN if method is MISSING else run.call(method, [], {})
    return found if is_size(found) and found is not UNKNOWN else run.found()


@LIBRARY.methods(_BOTH, "__len__")
def _length(run: Run, value: Value) -> Value:
    items = contents(value)
    if type(items) is Many and items.count is UNKNOWN and type(value) is Obj and not value.summary:
        run.heap.write(value, ITEMS, items := Many(items.item, run.found()))
    return containers.length(items)


@LIBRARY.methods(_BOTH, "__iter__")
def _iterate(run: Run, value: Value) -> Value:
    return iteration.iterator(run, Live(partial(contents, value)))


@LIBRARY.methods(_BOTH, "__getitem__")
def _get_item(run: Run, value: Value, index: Value) -> Value:
    items, at = contents(value), as_index(index)
    if isinstance(index, Unknown):
        # It may be a slice, but hardly ever is.
        at = UNKNOWN
    outside = is_exact(items) and isinstance(at, int) and not -len(items) <= at < len(items)
    if outside and type(value) is tuple and run.frame.measured and all(map(is_size, items)):
        findings.fail(run, "shape", f"the shape {items} has no axis {at}")
        return _after_error(run)
    elif outside and items and all(type(each) is Array for each in items):
        findings.fail(run, "shape", f"there is no array {at}, since there are only {len(items)}")
        return _after_error(run)
    found = containers.item_at(run, items, at)
    return _like(run, value, found) if type(at) is slice else found


@LIBRARY.methods(_BOTH, "__add__")
def _add(run: Run, a: Value, b: Value) -> Value:
    if not _same_kind(a, b):
        return Sentinel.NOT_IMPLEMENTED
    return _like(run, a, containers.concatenated(run, [contents(a), contents(b)]))


@LIBRARY.methods(_BOTH, "__mul__ __rmul__")
def _repeat(run: Run, value: Value, times: Value) -> Value:
    scalar = type(times) is Array and times.type.literal
    if not (isinstance(times, int | Unknown) or is_size(times) or scalar):
        return Sentinel.NOT_IMPLEMENTED
    return _like(run, value, containers.repeated(run, contents(value), as_index(times)))


@LIBRARY.methods(_BOTH, "__eq__")
def _equal(run: Run, a: Value, b: Value) -> Value:
    if not _same_kind(a, b):
        return Sentinel.NOT_IMPLEMENTED
    left, right = contents(a), contents(b)
    lengths = numbers.compare("eq", containers.length(left), containers.length(right))
    if lengths is False:
        return False
    if type(left) is type(right) is tuple:
        if is_exact(left) != is_exact(right):
            count = len(left if is_exact(left) else right)
            left, right = (containers.expanded(each, count) for each in (left, right))
        if len(left) == len(right):
            each = [operators.equals(run, x, y) for x, y in zip(left, right, strict=True)]
            found = numbers.conjunction([lengths, *each][::-1])
            return found
    return Unknown("lost", None, BOOL)


def _ordered(name: str, run: Run, a: Value, b: Value) -> Value:
    if _same_kind(a, b) and is_exact(left := contents(a)) and is_exact(right := contents(b)):
        for x, y in zip(left, right, strict=False):
            if (same := operators.equals(run, x, y)) is not True:
                return (
                    operators.compare(run, name, x, y)
                    if same is False
                    else operators.undecided(same)
                )
        return numbers.compare(name, len(left), len(right))
    return Sentinel.NOT_IMPLEMENTED


for _name in ("lt", "le", "gt", "ge"):
    LIBRARY.methods(_BOTH, f"__{_name}__")(partial(_ordered, _name))


@LIBRARY.methods(_BOTH, "__contains__")
def _contains(run: Run, value: Value, item: Value) -> Value:
    items = contents(value)
    if is_exact(items):
        return numbers.disjunction([operators.equals(run, each, item) for each in items])
    found = operators.equals(run, containers.summarised(run, items).item, item)
    return (
        False if found is False else operators.undecided(found if type(found) is Unknown else None)
    )


@LIBRARY.methods(_BOTH, "index")
def _index(run: Run, value: Value, item: Value) -> Value:
    if is_exact(items := contents(value)):
        for at, each in enumerate(items):
            if (same := operators.equals(run, each, item)) is not False:
                if same is True:
                    return at
                break
        else:
            paths.throw(run, "ValueError")
    paths.may_raise(run)
    return run.found()


@LIBRARY.methods(_BOTH, "count")
def _count(run: Run, value: Value, item: Value) -> Value:
    items = contents(value)
    found = [operators.equals(run, each, item) for each in items] if is_exact(items) else [None]
    return sum(map(bool, found)) if all(isinstance(each, bool) for each in found) else run.found()


@LIBRARY.methods(LIST, "append", whole=True)
def _append(run: Run, owner: Obj, item: Value) -> None:
    contracts.check_item(run, owner, item)
    iteration.append(run, owner, item)


LIBRARY.methods(LIST, "copy __copy__")(lambda run, owner: run.list_of(contents(owner)))
LIBRARY.methods(LIST, "clear")(lambda run, owner: store(run, owner, ITEMS, ()))


@LIBRARY.methods(LIST, "__iadd__")
def _add_in_place(run: Run, owner: Obj, values: Value) -> Value:
    _extend(run, owner, values)
    return owner


@LIBRARY.methods(LIST, "__imul__")
def _repeat_in_place(run: Run, owner: Obj, times: Value) -> Value:
    store(run, owner, ITEMS, containers.repeated(run, contents(owner), as_index(times)))
    return owner


def _splice(run: Run, owner: Obj, where: Value, new: Value, growth: Value) -> None:
    """`owner[where] = new`, for a slice. `growth` is what that does to the length."""
    items = contents(owner)
    numbered = type(where) is slice and all(
        each is None or isinstance(each, int) for each in (where.start, where.stop, where.step)
    )
    star = (
        next((at for at, e in enumerate(items) if type(e) is Variadic), None)
        if type(items) is tuple
        else None
    )
    clear_of_star = numbered and (
        star is None or (where.start is not None and star - len(items) < where.start < star)
    )
    if clear_of_star and type(items) is type(new) is tuple:
        changed = list(items)
        try:
            changed[where] = new
        except ValueError:
            paths.throw(run, "ValueError")
        store(run, owner, ITEMS, tuple(changed))
    elif (both := containers.concatenated(run, [items, new])) != ():
        many = containers.summarised(run, both)
        store(run, owner, ITEMS, Many(many.item, containers.length(items) + growth))


def _one_place(run: Run, owner: Obj, index: Value) -> Value:
    at = as_index(index)
    containers.item_at(run, contents(owner), at)
    return slice(at, at + 1 or None) if isinstance(at, int) else at


@LIBRARY.methods(LIST, "__setitem__", whole=True)
def _set_item(run: Run, owner: Obj, index: Value, value: Value) -> None:
    if type(index) is slice:
        _splice(run, owner, as_index(index), iteration.items_of(run, value), UNKNOWN)
    else:
        contracts.check_item(run, owner, value)
        _splice(run, owner, _one_place(run, owner, index), (value,), 0)


@LIBRARY.methods(LIST, "pop __delitem__")
def _pop(run: Run, owner: Obj, index: Value = -1) -> Value:
    if type(index) is slice:
        where = as_index(index)
        _splice(run, owner, where if where.step in (None, 1) else UNKNOWN, (), UNKNOWN)
        return None
    found = containers.item_at(run, contents(owner), as_index(index))
    _splice(run, owner, _one_place(run, owner, index), (), -1)
    return found


@LIBRARY.methods(LIST, "insert", whole=True)
def _insert(run: Run, owner: Obj, index: Value, value: Value) -> None:
    at = as_index(index)
    _splice(run, owner, slice(at, at) if is_exact(contents(owner)) else UNKNOWN, (value,), 1)


@LIBRARY.methods(LIST, "remove")
def _remove(run: Run, owner: Obj, item: Value) -> None:
    _pop(run, owner, _index(run, owner, item))


@LIBRARY.methods(LIST, "reverse")
def _reverse(run: Run, owner: Obj) -> None:
    items = contents(owner)
    store(run, owner, ITEMS, items[::-1] if is_exact(items) else containers.summarised(run, items))


@LIBRARY.methods(LIST, "sort")
def _sort(run: Run, owner: Obj, *, key: Value = None, reverse: Value = False) -> None:
    items = contents(owner)
    if is_exact(items) and isinstance(reverse, int):
        keys = [each if key is None else run.call(key, [each], {}) for each in items]
        try:
            order = sorted(
                range(len(items)), key=lambda at: _sortable(keys[at]), reverse=bool(reverse)
            )
        except (CannotTell, TypeError):
            order = [0] * (len(items) == 1)
        if len(order) == len(items):
            store(run, owner, ITEMS, tuple(items[at] for at in order))
            return
    elif key is not None and items != ():
        iteration.iterate(run, items, lambda item: run.call(key, [item], {}))
    if items != ():
        store(run, owner, ITEMS, containers.summarised(run, items))


@LIBRARY.function("builtins.sorted")
def _sorted(run: Run, values: Value, /, *, key: Value = None, reverse: Value = False) -> Obj:
    if key is None and class_of(values) in (SET, FROZENSET) and type(values) is Obj:
        # The order of a set is not known, but does not matter here.
        values = containers.column(containers.pairs(run, containers.entries(values)), 0)
    made = run.list_of(iteration.items_of(run, values))
    _sort(run, made, key=key, reverse=reverse)
    return made


def _sortable(key: Value) -> Value:
    key = primitive(key)
    if type(key) is Obj and key.cls is LIST:
        key = key.slots[ITEMS]
    if type(key) is tuple:
        return tuple(map(_sortable, key))
    if not isinstance(key, int | float | str) or key != key:
        raise CannotTell
    return key


@LIBRARY.methods(RANGE, "__new__")
def _range(run: Run, cls: Class, first: Value, *rest: Value) -> Value:
    bounds = [as_index(each) for each in (first, *rest)]
    bounds = [run.found(signed=True) if each is UNKNOWN else each for each in bounds]
    start, stop, step = [0, *bounds, 1] if not rest else [*bounds, 1][:3]
    return Range(start, stop, step)


LIBRARY.methods(RANGE, "__len__")(lambda run, value: iteration.range_length(value))
LIBRARY.methods(RANGE, "__iter__")(lambda run, value: iteration.iterator(run, value))
LIBRARY.methods(RANGE, "__getitem__")(
    lambda run, r, at: _get_item(run, iteration.items_of(run, r), at)
)
LIBRARY.methods(RANGE, "__contains__")(
    lambda run, r, x: _contains(run, iteration.items_of(run, r), x)
)


@LIBRARY.methods(CLASS_OF[slice], "__new__")
def _slice(run: Run, cls: Class, *bounds: Value) -> Value:
    return slice(*bounds) if 1 <= len(bounds) <= 3 else paths.throw(run, "TypeError")


for _name in ("start", "stop", "step"):
    for _cls in (RANGE, CLASS_OF[slice]):
        LIBRARY.methods(_cls, _name, is_property=True)(lambda run, x, name=_name: getattr(x, name))


@LIBRARY.function("random.shuffle heapq.heapify")
def _shuffle(run: Run, owner: Value) -> None:
    if type(owner) is Array:
        return
    if not isinstance(owner, Obj) or LIST not in owner.cls.mro:
        raise CannotTell
    if contents(owner) != ():
        store(run, owner, ITEMS, containers.summarised(run, contents(owner)))


@LIBRARY.function("random.choice")
def _choice(run: Run, values: Value) -> Value:
    return operators.subscript(run, values, UNKNOWN)


@LIBRARY.function("random.randint random.randrange")
def _random_int(run: Run, *bounds: Value) -> Value:
    return run.found(signed=True)


LIBRARY.function("random.random random.uniform random.gauss time.time time.perf_counter")(
    lambda run, *_: math.nan
)
