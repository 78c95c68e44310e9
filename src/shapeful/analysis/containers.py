"""The contents of tuples, lists, dicts and sets.

A sequence's contents are a tuple, or `Many` if their number is not known. A tuple of sizes may hold
one `*batch`, which stands for any number of them.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import reduce
from typing import Final

from shapeful.algebra.facts import at_least, current_facts
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, Size, Variadic, rank_of, symbol
from shapeful.algebra.types import MAX_RANK
from shapeful.analysis import joining, paths
from shapeful.analysis.escapes import adopt, drop, escape, store
from shapeful.analysis.plain import DTypeOf, Many
from shapeful.analysis.run import Run
from shapeful.analysis.syntax import is_filled_by_key
from shapeful.analysis.values import (
    BOOL,
    DICT,
    ITEMS,
    MISSING,
    OPEN,
    Array,
    Builtin,
    Class,
    Either,
    Entries,
    External,
    Function,
    Lazy,
    Namespace,
    Obj,
    Unknown,
    Value,
    is_size,
    options_of,
    primitive,
)
from shapeful.rules.families.slicing import sliced_size

MAX_ITEMS: Final = 4096
"""A longer list or dict is known only by what its items have in common."""
_MANY_NUMBERS: Final = 16
_MAX_NESTED_ITEMS: Final = 4 * MAX_ITEMS
_KEYS: Final = (str, int, bool, bytes, type(None), Class, Function, Builtin, External, type(...))


def joined(run: Run, values: Iterable[Value]) -> Value:
    joiner = joining.Joiner()
    value = reduce(joiner.join, values)
    adopt(run, joiner)
    return value


def summarised(run: Run, items: Value) -> Many:
    """The contents as `Many`. Its item is `MISSING` if there are none."""
    if type(items) is Many:
        return items
    joiner = joining.Joiner()
    many = joining.summary(items, joining.current, joiner)
    adopt(run, joiner)
    return Many(many.item, length(items))


def one_of(many: Many) -> Value:
    """An item. Each array is a new one, so that naming its axes says nothing of the others."""
    item = many.item
    if type(item) is tuple:
        return tuple(one_of(Many(each)) for each in item)
    if type(item) is not Array:
        return item
    made = Array(item.cls, item.type, item.loss)
    made.twins = made.parts = (item,)
    return made


def expanded(items: Value, count: int | None = None) -> Value:
    """With a size for each axis of a `*batch`, if the facts or `count` say how many there are."""
    if type(items) is not tuple or Variadic not in map(type, items):
        return items
    at = [type(each) for each in items].index(Variadic)
    star = items[at]
    rank = current_facts().resolved(rank_of(star)) if count is None else count - len(items) + 1
    if not isinstance(rank, int) or not 0 <= rank <= MAX_RANK:
        return items
    return (*items[:at], *(_axis_of(star, axis) for axis in range(rank)), *items[at + 1 :])


def _axis_of(star: Size, axis: int) -> Size:
    return UNKNOWN if star == ANY_AXES else symbol(f"?{star}.{axis}")


def length(items: Value) -> Size:
    if type(items) is Many:
        return items.count
    stars = [each for each in items if type(each) is Variadic]
    return sum(map(rank_of, stars), len(items) - len(stars))


def concatenated(run: Run, parts: Iterable[Value]) -> Value:
    parts = [part for part in parts if type(part) is Many or part]
    if all(type(part) is tuple for part in parts) and sum(map(len, parts)) <= MAX_ITEMS:
        return parts[0] + parts[1] if len(parts) == 2 else tuple(x for p in parts for x in p)
    each = [summarised(run, part) for part in parts]
    item = summarised(run, tuple(part.item for part in each)).item
    return Many(item, sum(part.count for part in each))


def bounded(run: Run, items: Value) -> Value:
    """The contents, unless tuples in tuples make them too large to walk through."""
    level = [each for each in items if type(each) is tuple] if type(items) is tuple else []
    count = 0
    while level and (count := count + sum(map(len, level))) <= _MAX_NESTED_ITEMS:
        level = [each for part in level for each in part if type(each) is tuple]
    if count <= _MAX_NESTED_ITEMS:
        return items
    drop(run, items)
    return Many(run.unknown("it holds too many items"), length(items))


def repeated(run: Run, items: Value, times: Size) -> Value:
    if items == () or (isinstance(times, int) and times <= 0):
        return ()
    if type(items) is tuple and isinstance(times, int) and len(items) * times <= MAX_ITEMS:
        return items * times
    many = summarised(run, items)
    return Many(many.item, many.count * times if at_least(times, 0) else UNKNOWN)


def item_at(run: Run, items: Value, index: Value) -> Value:
    """`items[index]`, for an int or a slice. A slice gives contents."""
    if type(index) is slice:
        return _sliced(run, items, index)
    if type(items) is tuple and isinstance(index, int):
        passed = items[: index + 1] if index >= 0 else items[index:]
        if Variadic in map(type, passed):
            return _axis_of(items[0], index) if len(items) == 1 else UNKNOWN
        if not -len(items) <= index < len(items):
            paths.throw(run, "IndexError")
        return items[index]
    if length(items) == 0:
        paths.throw(run, "IndexError")
    paths.may_raise(run)
    return one_of(summarised(run, items))


def _sliced(run: Run, items: Value, part: slice) -> Value:
    bounds = (part.start, part.stop, part.step)
    numbers = all(each is None or isinstance(each, int) for each in bounds) and part.step != 0
    if type(items) is tuple and numbers:
        star = next((at for at, each in enumerate(items) if type(each) is Variadic), None)
        if star is None or (
            part.step in (None, 1)
            and all(each is None or star - len(items) < each <= star for each in bounds[:2])
        ):
            return items[part]
    if items == ():
        return ()
    many = summarised(run, items)
    if part.step == 0:
        paths.throw(run, "ValueError")
    return Many(
        many.item,
        sliced_size(many.count, part.start, part.stop, part.step if part.step is not None else 1),
    )


def key_of(value: Value) -> Value:
    """The value as a dict's key, or `MISSING` if it is not known well enough for that."""
    value = primitive(value)
    kind = type(value)
    if kind in _KEYS or (kind is float and value == value):
        return value
    if isinstance(value, DTypeOf) and len(value.dtype) == 1:
        return value
    if kind is tuple:
        parts = tuple(map(key_of, value))
        return MISSING if any(each is MISSING for each in parts) else parts
    if kind is Obj and not value.twins and ITEMS not in value.slots:
        by_value = any("__eq__" in cls.slots for cls in value.cls.mro)
        return MISSING if by_value else value
    return MISSING


def new_dict(run: Run, cls: Class = DICT, *, registry: bool = False) -> Obj:
    """An empty one. It may be a registry if a module makes it, itself or in one constructor."""
    made = run.new(cls, Entries({}))
    outermost = run.frame.caller or run.frame
    at_import = outermost.caller is None and outermost.function is None
    if registry and at_import and is_filled_by_key(run.frame.source, run.frame.span.line):
        run.log.dicts.append(made)
    return made


def entries(owner: Obj) -> Entries:
    if type(owner) is not Namespace:
        found: Entries = owner.slots[ITEMS]
        return found
    slots = owner.owner.slots
    known = {k: v.force() if type(v) is Lazy else v for k, v in slots.items() if type(k) is str}
    return Entries(known, slots.get(OPEN, MISSING))


def entry(run: Run, owner: Obj, key: Value) -> Value:
    """The value under a key. It is, or may be, `MISSING`."""
    key = key_of(key)
    if type(owner) is Namespace and key in owner.owner.slots:
        value = owner.owner.slots[key]
        return value.force() if type(value) is Lazy else value
    found = entries(owner)
    if type(key) is str and key not in found.known and owner in run.registries:
        run.fill_registry(owner, key)
        found = entries(owner)
    if key is not MISSING and key in found.known:
        return found.known[key]
    candidates = [*found.known.values(), found.rest] if key is MISSING else [found.rest]
    return joined(run, [*candidates, MISSING])


def has_entry(run: Run, owner: Obj, key: Value) -> bool | Unknown:
    absent = [each is MISSING for each in options_of(entry(run, owner, key))]
    if any(absent) and not all(absent):
        rest = entries(owner).rest
        origin = rest.origin if isinstance(rest, Unknown) else "lost"
        return key.derived(BOOL) if isinstance(key, Unknown) else Unknown(origin, None, BOOL)
    return not any(absent)


def present(value: Value, default: Value = MISSING) -> Value:
    """The value with the default in place of `MISSING`, or with `MISSING` taken out."""
    if type(value) is not Either:
        return default if value is MISSING else value
    options = [each for each in value.options if each is not MISSING]
    if len(options) < len(value.options) and default is not MISSING:
        return reduce(joining.Joiner().join, [*options, default])
    return options[0] if len(options) == 1 else Either(tuple(options))


def set_entry(run: Run, owner: Obj, key: Value, value: Value) -> None:
    """`MISSING` deletes it."""
    if type(key) is Either and all(type(each) is str for each in key.options):
        for each in key.options:
            set_entry(run, owner, each, joined(run, [entry(run, owner, each), value]))
        return
    key = key_of(key)
    if type(owner) is Namespace:
        if key is MISSING:
            escape(run, [owner.owner, value])
        else:
            store(run, owner.owner, key, value)
        return
    old = entries(owner)
    if key is MISSING and len(old.known) > _MANY_NUMBERS and all(map(is_size, old.known.values())):
        # Each number may now be another, and keeping all their keys would slow every write.
        old = Entries({}, present(joined(run, [old.rest, UNKNOWN])))
    if key is MISSING or len(old.known) > MAX_ITEMS:
        joiner = joining.Joiner()
        known = {each: joiner.join(before, value) for each, before in old.known.items()}
        rest = present(joiner.join(old.rest, value))
        if len(known) > MAX_ITEMS:
            known, rest = {}, present(reduce(joiner.join, known.values(), rest))
        store(run, owner, ITEMS, Entries(known, rest, old.ordered))
        adopt(run, joiner)
        return
    known = {**old.known, key: value}
    if value is MISSING and old.rest is MISSING:
        del known[key]
    store(run, owner, ITEMS, Entries(known, old.rest, _stays_ordered(old, [key])))


def _stays_ordered(old: Entries, keys: Collection[Value]) -> bool:
    """A key that only some paths have is now at the end on the others."""
    unsure = [key for key in keys if key in old.known and _missing_options(old.known[key])]
    return old.ordered and (not unsure or unsure == [*old.known][-1:] == [*keys])


def update(run: Run, owner: Obj, new: Entries) -> None:
    if new.rest is not MISSING:
        set_entry(run, owner, Unknown(), new.rest)
    sure = not any(MISSING in _missing_options(value) for value in new.known.values())
    if sure and type(owner) is not Namespace:
        old = entries(owner)
        ordered = new.ordered and _stays_ordered(old, new.known)
        store(run, owner, ITEMS, Entries({**old.known, **new.known}, old.rest, ordered))
        return
    for key, value in new.known.items():
        if _missing_options(value):
            value = present(value, old_value := entry(run, owner, key))
            value = joined(run, [value, MISSING]) if old_value is MISSING else value
        set_entry(run, owner, key, value)
    if not new.ordered and type(owner) is not Namespace:
        store(run, owner, ITEMS, replace(entries(owner), ordered=False))


def _missing_options(value: Value) -> list[Value]:
    return [each for each in options_of(value) if each is MISSING]


def pairs(run: Run, found: Entries) -> Value:
    """The (key, value) tuples, as a sequence's contents."""
    known = [(key, value) for key, value in found.known.items() if value is not MISSING]
    if found.rest is MISSING and not any(_missing_options(value) for _, value in known):
        return tuple(known) if found.ordered or not known else summarised(run, tuple(known))
    others = [] if found.rest is MISSING else [(Unknown("lost"), found.rest)]
    listed = tuple((key, present(value)) for key, value in known + others)
    return Many(summarised(run, listed).item)


def column(items: Value, at: int) -> Value:
    """The keys (0) or the values (1) of `pairs`."""
    if type(items) is Many:
        return Many(items.item[at], items.count)
    return tuple(each[at] for each in items)


def as_index(value: Value) -> Value:
    """An int, a size or a slice of them. Any other value is an int that is not known."""
    value = primitive(value)
    if type(value) is slice:
        parts = (value.start, value.stop, value.step)
        return slice(*(None if each is None else as_index(each) for each in parts))
    if type(value) is Array and value.type.value and is_size(value.type.value[0]):
        return value.type.value[0] if not value.type.shape else UNKNOWN
    return value + 0 if isinstance(value, int | Expr) else UNKNOWN
