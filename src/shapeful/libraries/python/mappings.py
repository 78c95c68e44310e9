"""Dicts and sets. A set is a dict whose values are None."""

from functools import partial
from typing import Final

from shapeful.algebra.size import CannotTell
from shapeful.analysis import containers, iteration, numbers, operators, paths
from shapeful.analysis.attributes import special
from shapeful.analysis.containers import entries, entry, present, set_entry
from shapeful.analysis.escapes import store
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    DICT,
    FROZEN,
    FROZENSET,
    ITEMS,
    MISSING,
    SET,
    UNKNOWN_KEYWORDS,
    Class,
    Either,
    Entries,
    Key,
    Obj,
    Sentinel,
    Unknown,
    Value,
    options_of,
)
from shapeful.libraries.python.registry import LIBRARY

_SETS: Final = (SET, FROZENSET)
_KEYS, _VALUES, _ITEMS = _VIEWS = tuple(
    LIBRARY.define(f"builtins.dict_{word}", complete=True) for word in ("keys", "values", "items")
)
_VIEWED: Final = Key("viewed")
LIBRARY.define("collections.OrderedDict", DICT, complete=True)


@LIBRARY.methods(DICT, "__new__", whole=True, spreads=True)
def _new(run: Run, cls: Class, /, *args: Value, **kwargs: Value) -> Obj:
    return containers.new_dict(run, cls, registry=not kwargs)


def _entries_of(run: Run, source: Value) -> Entries:
    """Of a mapping, or of pairs."""
    if isinstance(source, Unknown):
        return Entries({}, source.derived())
    if type(source) is Either:
        found: Entries = paths.for_each_option(run, source, partial(_entries_of, run))
        return found
    if isinstance(source, Obj) and DICT in source.cls.mro:
        return entries(source)
    made = containers.new_dict(run)
    keyed = isinstance(source, Obj) and special(run, source, "keys") is not MISSING

    def add(item: Value) -> None:
        pair = (
            (item, operators.subscript(run, source, item))
            if keyed
            else iteration.unpack(run, item, 2, None)
        )
        set_entry(run, made, *pair)

    with paths.converging(run):
        iteration.iterate(run, run.method(source, "keys") if keyed else source, add)
    return entries(made)


@LIBRARY.methods(DICT, "__init__ update", whole=True, spreads=True)
def _update(run: Run, owner: Obj, source: Value = (), /, **kwargs: Value) -> None:
    rest = kwargs.pop(UNKNOWN_KEYWORDS, MISSING)
    if source != ():
        containers.update(run, owner, _entries_of(run, source))
    if kwargs or rest is not MISSING:
        containers.update(run, owner, Entries(kwargs, rest))


@LIBRARY.methods(DICT, "__getitem__")
def _get_item(run: Run, owner: Obj, key: Value) -> Value:
    found = entry(run, owner, key)
    if any(each is MISSING for each in options_of(found)):
        if (fallback := special(run, owner, "__missing__")) is not MISSING:
            return present(found, run.call(fallback, [key], {}))
        if found is MISSING:
            paths.throw(run, "KeyError")
        paths.may_raise(run)
    return present(found)


LIBRARY.methods(DICT, "__setitem__", whole=True)(set_entry)
LIBRARY.methods(DICT, "get")(
    lambda run, owner, key, default=None: present(entry(run, owner, key), default)
)
LIBRARY.function(
    "builtins.dict.__contains__ builtins.set.__contains__ builtins.frozenset.__contains__"
)(containers.has_entry)


@LIBRARY.methods(DICT, "pop __delitem__")
def _pop(run: Run, owner: Obj, key: Value, default: Value = MISSING) -> Value:
    found = present(entry(run, owner, key), default)
    if found is MISSING:
        paths.throw(run, "KeyError")
    if default is MISSING and containers.has_entry(run, owner, key) is not True:
        paths.may_raise(run)
    set_entry(run, owner, key, MISSING)
    return found


@LIBRARY.methods(DICT, "setdefault")
def _set_default(run: Run, owner: Obj, key: Value, default: Value = None) -> Value:
    found = present(entry(run, owner, key), default)
    set_entry(run, owner, key, found)
    return found


def _pairs(run: Run, owner: Obj) -> Value:
    return containers.pairs(run, entries(owner))


def _view(cls: Class, run: Run, owner: Obj) -> Obj:
    def read() -> Value:
        pairs = _pairs(run, owner)
        return pairs if cls is _ITEMS else containers.column(pairs, int(cls is _VALUES))

    # Code that is given a view cannot change the dict, so the dict is kept out of its reach.
    slots = {ITEMS: iteration.live([owner], read), _VIEWED: lambda: owner, FROZEN: True}
    return Obj(cls, slots)


def _of_viewed(name: str, run: Run, view: Obj, *others: Value) -> Value:
    """Call a method of the set that a dict's keys are."""
    owner = view.slots.get(_VIEWED)
    if not callable(owner):
        raise CannotTell
    return run.method(run.new(FROZENSET, _as_set(entries(owner()))), name, *others)


for _cls in _VIEWS:
    LIBRARY.methods(DICT, _cls.name.rpartition("_")[2])(partial(_view, _cls))
for _name in "eq contains or ror and rand sub le ge".split():  # noqa: SIM905
    LIBRARY.methods(_KEYS, f"__{_name}__")(partial(_of_viewed, f"__{_name}__"))
LIBRARY.methods(_KEYS, "isdisjoint")(partial(_of_viewed, "isdisjoint"))
LIBRARY.methods(_VIEWS, "__len__")(partial(_of_viewed, "__len__"))
LIBRARY.methods(_VIEWS, "__iter__")(lambda run, view: iteration.iterator(run, view.slots[ITEMS]))


def _as_set(found: Entries) -> Entries:
    def mark(value: Value) -> Value:
        absent = [each is MISSING for each in options_of(value)]
        return MISSING if all(absent) else Either((None, MISSING)) if any(absent) else None

    return Entries({k: mark(v) for k, v in found.known.items()}, mark(found.rest), found.ordered)


@LIBRARY.methods(DICT, "__iter__")
@LIBRARY.methods(_SETS, "__iter__")
def _keys(run: Run, owner: Obj) -> Value:
    keys = containers.column(_pairs(run, owner), 0)
    if owner.cls in _SETS and type(keys) is tuple and len(keys) > 1 and {*map(type, keys)} != {str}:
        # A program may rely on the order of small numbers in a set, which is not this one.
        keys = containers.summarised(run, keys)
    return iteration.iterator(run, keys)


@LIBRARY.methods(DICT, "__len__")
@LIBRARY.methods(_SETS, "__len__")
def _length(run: Run, owner: Obj) -> Value:
    found = entries(owner)
    values = [each for each in found.known.values() if each is not MISSING]
    sure = sum(type(v) is not Either or all(e is not MISSING for e in v.options) for v in values)
    return sure if sure == len(values) and found.rest is MISSING else run.found() + sure


@LIBRARY.methods(DICT, "copy __copy__")
@LIBRARY.methods(_SETS, "copy __copy__")
def _copy(run: Run, owner: Obj) -> Value:
    made = run.new(owner.cls, entries(owner))
    made.slots.update({k: v for k, v in owner.slots.items() if type(k) is str})
    return made


@LIBRARY.function("builtins.dict.clear builtins.set.clear")
def _clear(run: Run, owner: Obj) -> None:
    store(run, owner, ITEMS, Entries({}))


@LIBRARY.methods(DICT, "__or__")
def _merged(run: Run, a: Obj, b: Value) -> Value:
    return _merge_into(run, run.new(DICT, entries(a)), b)


@LIBRARY.methods(DICT, "__ior__")
def _merge_into(run: Run, owner: Obj, other: Value) -> Value:
    _update(run, owner, other)
    return owner


@LIBRARY.methods(DICT, "fromkeys")
def _from_keys(run: Run, keys: Value, value: Value = None) -> Value:
    made = containers.new_dict(run)
    _add_all(run, made, keys, value)
    return made


def _add_all(run: Run, owner: Obj, keys: Value, value: Value = None) -> None:
    if isinstance(keys, Obj) and type(keys.slots.get(ITEMS)) is Entries and value is None:
        containers.update(run, owner, _as_set(entries(keys)))
        return
    items = iteration.items_of(run, keys)
    exact = [containers.key_of(each) for each in items] if type(items) is tuple else [MISSING]
    known = {key: value for key in exact if key is not MISSING}
    containers.update(
        run, owner, Entries(known, value if any(k is MISSING for k in exact) else MISSING)
    )


@LIBRARY.methods(DICT, "__eq__")
@LIBRARY.methods(_SETS, "__eq__")
def _equal(run: Run, a: Obj, b: Value) -> Value:
    if (
        not isinstance(b, Obj)
        or type(b.slots.get(ITEMS)) is not Entries
        or (DICT in a.cls.mro) != (DICT in b.cls.mro)
    ):
        return Sentinel.NOT_IMPLEMENTED
    left, right = _pairs(run, a), _pairs(run, b)
    if type(left) is Many or type(right) is Many:
        return Unknown("lost", None, BOOL)
    ours, theirs = dict(left), dict(right)
    return ours.keys() == theirs.keys() and numbers.conjunction(
        [operators.equals(run, value, theirs[key]) for key, value in ours.items()]
    )


@LIBRARY.methods(_SETS, "__new__")
def _new_set(run: Run, cls: Class, keys: Value = ()) -> Obj:
    made = run.new(cls, Entries({}))
    _add_all(run, made, keys)
    return made


LIBRARY.methods(SET, "add")(lambda run, owner, key: set_entry(run, owner, key, None))
LIBRARY.methods(SET, "discard")(lambda run, owner, key: set_entry(run, owner, key, MISSING))


@LIBRARY.methods(SET, "update __ior__")
def _update_set(run: Run, owner: Obj, *others: Value) -> Obj:
    for other in others:
        _add_all(run, owner, other)
    return owner


@LIBRARY.methods(_SETS, "union __or__ __ror__")
def _union(run: Run, owner: Obj, *others: Value) -> Obj:
    return _update_set(run, run.new(SET, entries(owner)), *others)


def _filtered(keep: bool, run: Run, owner: Obj, other: Value) -> Obj:
    theirs, ours, known = _new_set(run, SET, other), entries(owner), {}
    for key, value in ours.known.items():
        there = containers.has_entry(run, theirs, key)
        if there is not (not keep) and value is not MISSING:
            known[key] = value if there is keep else Either((None, MISSING))
    return run.new(SET, Entries(known, ours.rest))


LIBRARY.methods(_SETS, "intersection __and__ __rand__")(partial(_filtered, True))
LIBRARY.methods(_SETS, "difference __sub__")(partial(_filtered, False))


@LIBRARY.methods(SET, "difference_update __isub__")
def _subtract(run: Run, owner: Obj, other: Value) -> Obj:
    store(run, owner, ITEMS, entries(_filtered(False, run, owner, other)))
    return owner


def _is_empty(run: Run, owner: Obj) -> Value:
    items = _pairs(run, owner)
    if type(items) is Many:
        raise CannotTell
    return not items


LIBRARY.methods(_SETS, "issubset __le__")(
    lambda run, a, b: _is_empty(run, _filtered(False, run, a, b))
)
LIBRARY.methods(_SETS, "issuperset __ge__")(
    lambda run, a, b: _is_empty(run, _filtered(False, run, _new_set(run, SET, b), a))
)
LIBRARY.methods(_SETS, "isdisjoint")(lambda run, a, b: _is_empty(run, _filtered(True, run, a, b)))
