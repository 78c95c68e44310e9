"""Slots whose every earlier state can be returned to.

Objects are changed in place, and each write adds a version to a tree. So a state is saved by
keeping one pointer, and restored by undoing and redoing the writes in between.

    before = heap.head
    heap.write(scope, "x", 1)
    heap.goto(before)          # x is gone again
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from shapeful.analysis.values import ALIVE, MISSING, OBJECT, Obj, Scope, Value

Version: TypeAlias = tuple[Any, int, Any, Any, Value, Value]
"""(parent, depth, owner, key, old value, new value). A plain tuple is the quickest to make."""
Slot: TypeAlias = tuple[Obj, Any]


def first_version() -> Version:
    return (None, 0, None, None, None, None)


class PathState(Obj):
    """Holds what is known of the current path itself."""

    def __init__(self) -> None:
        super().__init__(OBJECT, {})


class Heap:
    def __init__(self) -> None:
        self.head = first_version()
        self.effects = 0
        """Goes up at each change that a function which is called later could notice."""

    def write(self, owner: Obj, key: object, value: Value) -> None:
        """`MISSING` empties the slot."""
        old = owner.slots.get(key, MISSING)
        if old is not value:
            self.head = (self.head, self.head[1] + 1, owner, key, old, value)
            self._put(owner, key, value)

    def goto(self, target: Version) -> None:
        if target is self.head:
            return
        base = common_ancestor(self.head, target)
        for _, _, owner, key, old, _ in _back_to(base, self.head):
            self._put(owner, key, old)
        for _, _, owner, key, _, new in reversed(list(_back_to(base, target))):
            self._put(owner, key, new)
        self.head = target

    def _put(self, owner: Obj, key: object, value: Value) -> None:
        if value is MISSING:
            owner.slots.pop(key, None)
        else:
            owner.slots[key] = value
        if key is not ALIVE and (type(owner) is not Scope or owner.captured):
            self.effects += type(owner) is not PathState


def _back_to(base: Version, version: Version) -> Iterator[Version]:
    while version is not base:
        yield version
        version = version[0]


def common_ancestor(a: Version, b: Version) -> Version:
    while a is not b:
        if a[1] >= b[1]:
            a = a[0]
        else:
            b = b[0]
    return a


def _matters(owner: Obj) -> bool:
    """Nothing can read the variables of a call that has returned and left no closure."""
    return not (type(owner) is Scope and owner.finished and not owner.captured)


def changes(base: Version, version: Version) -> dict[Slot, Value]:
    """The last value of each slot that was written since `base`, in the order of first writes."""
    writes = reversed(list(_back_to(base, version)))
    return {(owner, key): new for _, _, owner, key, _, new in writes if _matters(owner)}


def history(base: Version, versions: Iterable[Version]) -> dict[Slot, list[Value]]:
    """Every value that each slot was given on the way from `base` to any of the versions."""
    found: dict[Slot, list[Value]] = {}
    seen = {id(base)}
    for version in versions:
        while id(version) not in seen:
            seen.add(id(version))
            version, _, owner, key, _, new = version
            if _matters(owner):
                found.setdefault((owner, key), []).append(new)
    return found
