"""Writing to objects, and forgetting what code that is not followed could change.

    rows = [x]
    shuffle_in_place(rows)     # not followed: `rows` now holds any number of unknown values

Such code may keep what it was given. So if `rows` is written again, it is `AT_RISK` until the next
call that is not followed, which makes it unknown once more.

An array keeps its shape: only calls that the analysis sees reshape one in place.
"""

from collections.abc import Iterable, Sequence
from typing import Final

from shapeful.analysis.findings import visible_frame
from shapeful.analysis.heap import Slot
from shapeful.analysis.joining import Joiner
from shapeful.analysis.log import Store
from shapeful.analysis.plain import Many
from shapeful.analysis.run import AT_RISK, Run
from shapeful.analysis.syntax import CONSTRUCTORS, changes_in
from shapeful.analysis.values import (
    ALIVE,
    EXPOSED,
    FROZEN,
    FROZENSET,
    ITEMS,
    MISSING,
    OPEN,
    TUPLE,
    Array,
    Bound,
    Either,
    Entries,
    Function,
    Lazy,
    Live,
    Namespace,
    Obj,
    Pending,
    Scope,
    Spread,
    Super,
    Unknown,
    Value,
)

_MAX_TWINS: Final = 100


def store(run: Run, owner: Obj, key: object, value: Value) -> None:
    """Write a slot. Any object that the owner may really be gets the value as a possibility."""
    if not owner.twins:
        _write(run, owner, key, value)
        return
    joiner, twins = Joiner(), _twins(owner)
    run.steps += len(twins)
    if len(twins) > _MAX_TWINS and type(owner) is Obj:
        drop(run, [owner, value])
        return
    for twin in twins:
        exact = twin is owner and not owner.summary
        old = twin.slots.get(key, MISSING)
        _write(run, twin, key, value if exact else joiner.slot(key, old, value))
    adopt(run, joiner)


def _write(run: Run, owner: Obj, key: object, value: Value) -> None:
    log = run.log
    if log.stores is not None and not log.muted:
        # What an installed or a large package does to its own caches is its own business.
        source = visible_frame(run).source
        if not source.lazy or source.path == log.file:
            log.stores.append(Store(owner, key, owner.slots.get(key, MISSING), value))
    run.heap.write(owner, key, value)
    if EXPOSED in owner.slots:
        put_at_risk(run, owner)


def put_at_risk(run: Run, place: Obj | Slot) -> None:
    if place not in (places := run.path.slots.get(AT_RISK, {})):
        run.heap.write(run.path, AT_RISK, {**places, place: None})


def _twins(owner: Obj) -> list[Obj]:
    """What it was merged from, and all that those were merged into."""
    found, seen = [owner], {owner}
    for downwards in (True, False):
        for each in found:
            new = [t for t in each.twins if t not in seen and (t in each.parts) == downwards]
            seen.update(new)
            found += [twin for twin in new if downwards or twin.slots.get(ALIVE) is not False]
    return found


def adopt(run: Run, joiner: Joiner) -> None:
    """Make what a joiner has made, and what it has dropped, part of the current state."""
    for merged in joiner.made:
        # On other paths it does not exist, and writes to its twins need not reach it.
        merged.slots[ALIVE] = False
        run.born(merged)
    drop(run, joiner.dropped)


def drop(run: Run, values: Sequence[Value]) -> None:
    """An unknown value now stands for these, so they can change by any write to one."""
    if values:
        escape(run, values, run.unknown("it is one of several values"))


def unknown_code_runs(run: Run) -> None:
    """Or something is written to an unknown value."""
    if places := run.path.slots.get(AT_RISK):
        unknown = run.unknown("code that is not followed may have changed it")
        variables = [each for each in places if type(each) is tuple]
        run.heap.write(run.path, AT_RISK, dict.fromkeys(variables))
        held = [scope.slots.get(name) for scope, name in variables]
        for scope, name in variables:
            if type(scope.slots.get(name)) is not Unknown:
                run.heap.write(scope, name, unknown)
        escape(run, [*held, *(each for each in places if type(each) is Obj)], unknown)


def escape(run: Run, values: Iterable[Value], unknown: Unknown | None = None) -> None:
    """Make unknown all that can be changed through the values."""
    unknown = unknown or run.unknown("it was passed to code that is not followed")
    stack, seen = list(values), set()
    while stack:
        value = stack.pop()
        kind = type(value)
        if kind is not Obj and kind is not Function:
            stack += parts_of(value)
        elif value not in seen and value not in run.log.harmless:
            seen.add(value)
            if kind is Obj:
                stack += _object(run, value, unknown)
            else:
                stack += _closure(run, value, unknown)
    if all(map(_is_harmless, seen)):
        run.log.harmless |= seen


def _is_harmless(value: Obj) -> bool:
    if type(value) is not Function or value.scope.parent is not None:
        return False
    if value.scope.module.source.installed:
        return True
    found = changes_in(value.node)
    return not (found.rebound or found.mutated or found.attributes or found.mutated_attributes)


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
            return *known, *known.values(), rest
        case Pending(_, holds):
            return holds
        case Live(read):
            return (read(),)
        case Namespace():
            return (value.owner,)
    return ()


def _object(run: Run, owner: Obj, unknown: Unknown) -> list[Value]:
    reached = [*owner.slots.values(), *owner.twins]
    constant = FROZEN in owner.slots or owner.cls.cls.name == "EnumType"
    if constant or TUPLE in owner.cls.mro or owner.cls is FROZENSET:
        return reached
    # A base class that is not followed would else cost all that a constructor goes on to set.
    if not _is_being_made(run, owner):
        run.heap.write(owner, EXPOSED, True)
    if ITEMS in owner.slots:
        entries = type(owner.slots[ITEMS]) is Entries
        run.heap.write(owner, ITEMS, Entries({}, unknown) if entries else Many(unknown))
    # What a library's own object holds, such as a session's model, is out of others' reach.
    if owner.cls.node is not None:
        run.heap.write(owner, OPEN, unknown)
        for name in [key for key in owner.slots if type(key) is str]:
            run.heap.write(owner, name, unknown)
    return reached


def _is_being_made(run: Run, owner: Obj) -> bool:
    frames = run.frame.chain() if owner.cls.node else ()
    return any(
        e.receiver is owner and e.function and e.function.name in CONSTRUCTORS for e in frames
    )


def _closure(run: Run, function: Function, unknown: Unknown) -> list[Value]:
    """The function may be called, any number of times."""
    if function.scope.module.source.installed and function.scope.parent is None:
        return []
    changes, reached = changes_in(function.node), []
    touched = changes.used if changes.attributes or changes.mutated_attributes else changes.mutated
    for name in changes.attributes & function.slots.keys():
        run.heap.write(function, name, unknown)
    for name in changes.rebound | changes.used:
        scope: Scope | None = function.scope
        while scope and name not in scope.slots:
            scope = scope.parent
        if scope is None or (
            type(value := scope.slots[name]) in (Lazy, Array) and (name not in changes.rebound)
        ):
            continue
        if name in touched or type(value) is Function or scope.parent:
            reached.append(value)
        if name in changes.rebound:
            run.heap.write(scope, name, unknown)
            put_at_risk(run, (scope, name))
    return reached
