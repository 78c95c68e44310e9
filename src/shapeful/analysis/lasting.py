"""State that outlasts a call, and that some function of the file changes.

    STATE = {"image": np.zeros((4, 5, 3))}
    def prepare(): to_chw(STATE)
    def use(): return STATE["image"]       # either layout, since `prepare` may have run

Syntax shows most such changes. For the rest, `Log.stores` has what each function wrote while it was
checked. Whatever was there before it began is forgotten, and the file is checked again.
"""

from collections.abc import Iterable

from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import TensorType
from shapeful.analysis import paths
from shapeful.analysis.classes import class_of_method
from shapeful.analysis.heap import Version
from shapeful.analysis.log import Store
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    ALIVE,
    ITEMS,
    MISSING,
    POSITION,
    TYPE,
    Array,
    Class,
    Entries,
    Module,
    Obj,
    Unknown,
    Value,
)


class Lasting:
    """What is known to change, in one file."""

    def __init__(self) -> None:
        self.stores: list[Store] = []
        """Those to the state of modules."""
        self.receivers: dict[Class, tuple[Version, Value]] = {}
        """The instance that each class's methods are checked on, and the state that has it."""
        self.grew = False

    def learn(self, run: Run, start: Version) -> None:
        """From the function that has just been checked, which began in that state."""
        stores, run.log.stores = run.log.stores or [], []
        if not stores:
            return
        paths.restore(run, start)
        module = run.frame.scope.module
        if forget(run, older := _to_older_objects(stores, module)):
            self.stores += older
            self.grew = True
            # Constructors may have read it.
            self.receivers.clear()
        cls = class_of_method(run.frame.function) if run.frame.function else None
        if cls in self.receivers:
            state, instance = self.receivers[cls]
            paths.restore(run, state)
            if type(instance) is Obj and forget(run, _to_older_objects(stores, instance)):
                self.receivers[cls], self.grew = (paths.save(run), instance), True


def _to_older_objects(stores: list[Store], holder: Obj) -> list[Store]:
    """Those to objects that the current state has. An array counts if it is the holder's own."""
    arrays = {each for each in holder.slots.values() if type(each) is Array}
    return [
        each
        for each in stores
        if each.owner.slots.get(ALIVE) or type(each.owner) is Module or each.owner in arrays
    ]


def forget(run: Run, stores: Iterable[Store]) -> bool:
    """Make unknown what they changed. Returns whether any of it was known."""
    head = run.heap.head
    unknown = Unknown("outside", run.loss("another function may have changed it"))
    for owner, key, old, new in stores:
        if not _same(old, new):
            run.heap.write(owner, key, _blurred(owner, key, old, new, unknown))
    return run.heap.head is not head


def _same(a: Value, b: Value) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_same, a, b))
    return bool(a.type == b.type if type(a) is Array else a == b)


def _blurred(owner: Obj, key: object, old: Value, new: Value, unknown: Unknown) -> Value:
    now = owner.slots.get(key, MISSING)
    if type(key) is str:
        return now if isinstance(now, Unknown) else unknown
    if key is POSITION:
        return UNKNOWN
    if key is TYPE:
        shape = now.shape if old.shape == new.shape else TensorType().shape
        blurred = TensorType(now.dtype if old.dtype == new.dtype else TensorType().dtype, shape)
        return now if blurred[:2] == now[:2] else blurred
    if type(now) is type(old) is type(new) is Entries:
        return _without_changed_entries(now, old, new, unknown)
    if key is not ITEMS or (type(now) is Many and isinstance(now.item, Unknown)):
        return now
    return Many(unknown)


def _without_changed_entries(now: Entries, old: Entries, new: Entries, unknown: Unknown) -> Entries:
    come_and_go = old.known.keys() ^ new.known.keys()
    known = {
        key: value
        if isinstance(value, Unknown) or _same(old.known.get(key), new.known.get(key))
        else unknown
        for key, value in now.known.items()
        if key not in come_and_go
    }
    opened = (come_and_go or old.rest is not new.rest) and not isinstance(now.rest, Unknown)
    kept = len(known) == len(now.known) and all(now.known[k] is v for k, v in known.items())
    return now if kept and not opened else Entries(known, unknown if opened else now.rest)
