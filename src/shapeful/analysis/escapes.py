"""Writing to objects, and forgetting what code that is not followed could change.

    rows = [x]
    shuffle_in_place(rows)     # not followed: `rows` now holds any number of unknown values

An array keeps its shape: only calls that the analysis sees reshape one in place.
"""

from collections.abc import Iterable

from shapeful.analysis.joining import Joiner
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.syntax import changes_in
from shapeful.analysis.values import (
    FROZEN,
    FROZENSET,
    ITEMS,
    MISSING,
    OPEN,
    PRIMITIVE,
    TUPLE,
    Array,
    Bound,
    Either,
    Entries,
    Function,
    Lazy,
    Namespace,
    Obj,
    Scope,
    Spread,
    Super,
    Unknown,
    Value,
)


def store(run: Run, owner: Obj, key: object, value: Value) -> None:
    """Write a slot. Any object that the owner may really be gets the value as a possibility."""
    if not owner.twins:
        run.heap.write(owner, key, value)
        return
    joiner = Joiner()
    for twin in _twins(owner):
        exact = twin is owner and not owner.summary
        old = twin.slots.get(key, MISSING)
        run.heap.write(twin, key, value if exact else joiner.slot(key, old, value))
    if joiner.dropped:
        escape(run, joiner.dropped)


def _twins(owner: Obj) -> list[Obj]:
    found, seen = [owner], {owner}
    for each in found:
        new = [twin for twin in each.twins if twin not in seen]
        seen.update(new)
        found += new
    return found


def escape(run: Run, values: Iterable[Value], unknown: Unknown | None = None) -> None:
    """Make unknown all that can be changed through the values."""
    unknown = unknown or run.unknown("it was passed to code that is not followed")
    stack, seen = list(values), set()
    while stack:
        value = stack.pop()
        kind = type(value)
        if kind is Obj or kind is Function:
            if value not in seen:
                seen.add(value)
                stack += (_object if kind is Obj else _closure)(run, value, unknown)
        else:
            stack += parts_of(value)


def parts_of(value: Value) -> Iterable[Value]:
    """What a value that cannot itself change refers to."""
    match value:
        case tuple():
            return value if type(value) is tuple else ()
        case Many(item) | Spread(Many(item)) | Super(_, item):
            return (item,)
        case Either(options):
            return options
        case Bound(function, receiver):
            return function, receiver
        case Entries(known, rest):
            return *known.values(), rest
        case Namespace():
            return (value.owner,)
    return ()


def _object(run: Run, owner: Obj, unknown: Unknown) -> list[Value]:
    reached = [*owner.slots.values(), *owner.twins]
    constant = FROZEN in owner.slots or PRIMITIVE in owner.slots
    if constant or TUPLE in owner.cls.mro or owner.cls is FROZENSET:
        return reached
    if ITEMS in owner.slots:
        entries = type(owner.slots[ITEMS]) is Entries
        run.heap.write(owner, ITEMS, Entries({}, unknown) if entries else Many(unknown))
    # What a library's own object holds, such as a session's model, is out of others' reach.
    if owner.cls.node is not None:
        run.heap.write(owner, OPEN, unknown)
        for name in [key for key in owner.slots if type(key) is str]:
            run.heap.write(owner, name, unknown)
    return reached


def _closure(run: Run, function: Function, unknown: Unknown) -> list[Value]:
    """The function may be called, any number of times."""
    if function.scope.module.source.installed and function.scope.parent is None:
        return []
    changes, reached = changes_in(function.node), []
    touched = changes.used if changes.attributes or changes.mutated_attributes else changes.mutated
    for name in changes.rebound | changes.used:
        scope: Scope | None = function.scope
        while scope and name not in scope.slots:
            scope = scope.parent
        if scope is None or (
            type(value := scope.slots[name]) in (Lazy, Array) and (name not in changes.rebound)
        ):
            continue
        if name in touched or type(value) is Function or (scope.parent and _has_methods(value)):
            reached.append(value)
        if name in changes.rebound:
            run.heap.write(scope, name, unknown)
    return reached


def _has_methods(value: Value) -> bool:
    return type(value) is Obj and value.cls.node is not None
