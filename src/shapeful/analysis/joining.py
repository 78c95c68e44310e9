"""Joins: one value that describes what either of two paths has.

    "n 4" and "n 8"        ->  "n _"
    [1, 2] and [1, 2, 3]   ->  a list of ints, of unknown length
    None and a layer       ->  Either

Two lists, dicts or arrays are merged into a new object. It is their twin, so that a later write to
one of the three is seen in the others.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Final, TypeAlias

from shapeful.algebra.facts import Facts
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, Size, Variadic
from shapeful.algebra.types import TensorType, join
from shapeful.analysis.plain import Many, Ratio
from shapeful.analysis.values import (
    ALIVE,
    BOOL,
    CLASSES,
    ITEMS,
    ITERATOR,
    MISSING,
    STR,
    TYPE,
    Array,
    Bound,
    Either,
    Entries,
    Function,
    Key,
    Lazy,
    Obj,
    Range,
    Test,
    Unknown,
    Value,
    class_of,
    options_of,
)

MAX_OPTIONS: Final = 5
_MAX_DEPTH: Final = 12
_KINDS: Final[dict[type, type]] = {Expr: int, Ratio: float, Many: tuple, Test: bool}
_ORIGINS: Final = ("given", "outside", "lost")

Reader: TypeAlias = Callable[[Obj, object], Value]


def current(owner: Obj, key: object) -> Value:
    return owner.slots.get(key, MISSING)


class Joiner:
    """Joins the values of a left and a right state, each of which a reader looks into."""

    def __init__(self, left: Reader = current, right: Reader = current) -> None:
        self._left, self._right = left, right
        self._merged: dict[tuple[Obj, Obj], Obj] = {}
        self.depth = 0
        self.summarising = False
        self.widening = False
        """Merge instances too, so that a loop which keeps making them comes to an end."""
        self.grew = False
        """Whether some result says less than its left side did."""
        self.made: list[Obj] = []
        self.dropped: list[Value] = []
        """Objects that became part of an unknown value, through which anything may change them."""
        self.keys: Callable[[Obj], Iterable[object]] = lambda owner: owner.slots
        self.facts: tuple[Facts, Facts] | None = None
        """What is known on the left and on the right, if that differs."""

    def join(self, a: Value, b: Value) -> Value:
        if a is b:
            return a
        a, b = (each.force() if type(each) is Lazy else each for each in (a, b))
        options = list(options_of(a))
        for new in options_of(b):
            for index, old in enumerate(options):
                if (both := self._alike(old, new)) is not None:
                    options[index] = both[0]
                    break
            else:
                options.append(new)
                self.grew = True
        return self._one_of(options)

    def _one_of(self, options: list[Value]) -> Value:
        vague = [each for each in options if type(each) is Unknown and each.cls is None]
        if len(options) > MAX_OPTIONS:
            self.dropped += options
            texts = all(class_of(each) is STR for each in options if each is not MISSING)
            options = [Unknown("lost", None, STR if texts else None)] + [
                each for each in options if each is MISSING
            ]
        elif vague:
            self.dropped += [each for each in options if type(each) is not Obj]
            options = [vague[0], *(e for e in options if e is MISSING or type(e) is Obj)]
        return options[0] if len(options) == 1 else Either(tuple(options))

    def _alike(self, a: Value, b: Value) -> tuple[Value] | None:
        """The join of two values of one kind, or None."""
        if a is b:
            return (a,)
        if type(a) is Unknown or type(b) is Unknown:
            return self._with_unknown(a, b)
        kind = _KINDS.get(type(a), type(a))
        if kind is not _KINDS.get(type(b), type(b)):
            return None
        if kind is tuple:
            return (self.items(a, b),)
        if kind is Array:
            return self._arrays(a, b)
        if kind is Obj:
            container = a.cls.name in CLASSES and a.cls is not ITERATOR
            mergeable = a.cls is b.cls and (self.widening or container)
            return (self._objects(a, b),) if mergeable else None
        if kind is Entries:
            return (self._entries(a, b),)
        if kind is TensorType:
            return (self._changed(a, self._types(a, b)),)
        if kind is float:
            same = a == b or (type(a) is float and math.isnan(a))
            return (a if same else self._changed(a, math.nan),)
        if a == b:
            return (a,)
        if kind is int:
            return (self._changed(a, self._size(a, b)),)
        if kind is Variadic:
            return (self._changed(a, ANY_AXES),)
        if kind is bool:
            return (self._changed(a, Unknown("lost", None, BOOL)),)
        if kind in (slice, Range):
            parts = (self.join(getattr(a, n), getattr(b, n)) for n in ("start", "stop", "step"))
            return (kind(*parts),)
        return None

    def _size(self, a: Size, b: Size) -> Size:
        """After `if h % 2: h += h % 2`, the new size is right on the other path too."""
        if self.facts is not None and Variadic not in (type(a), type(b)):
            if self.facts[1].equal(a, b):
                return a
            if self.facts[0].equal(a, b):
                return b
        return UNKNOWN

    def _types(self, a: TensorType, b: TensorType) -> TensorType:
        if a == b:
            return a
        both = join([a, b])._replace(literal=a.literal and b.literal)
        if self.facts is None or a.rank != b.rank or {a.variadic_at, b.variadic_at} != {None}:
            return both
        sizes = zip(both.shape, a.shape, b.shape, strict=True)
        return both._replace(
            shape=tuple(self._size(x, y) if e is UNKNOWN else e for e, x, y in sizes)
        )

    def _changed(self, old: Value, new: Value) -> Value:
        self.grew = self.grew or old != new
        return new

    def _with_unknown(self, a: Value, b: Value) -> tuple[Value] | None:
        vague, other = (a, b) if type(a) is Unknown else (b, a)
        if other is MISSING or type(other) is Obj:
            return None
        if vague.cls is not None and class_of(other) is not vague.cls:
            return None
        if type(other) in (tuple, Many, Bound, Function):
            self.dropped.append(other)
        if type(other) is Unknown and _ORIGINS.index(other.origin) > _ORIGINS.index(vague.origin):
            vague = other
        self.grew = self.grew or type(a) is not Unknown
        return (vague,)

    def _arrays(self, a: Array, b: Array) -> tuple[Value] | None:
        if a.cls is not b.cls:
            return None
        if (a, b) not in self._merged:
            left = self._left(a, TYPE)
            both = self._changed(left, self._types(left, self._right(b, TYPE)))
            self._merged[a, b] = Array(a.cls, both, a.loss or b.loss)
            _make_twins(self._merged[a, b], a, b)
        return (self._merged[a, b],)

    def _objects(self, a: Obj, b: Obj) -> Value:
        if (a, b) in self._merged:
            return self._merged[a, b]
        if self.depth > _MAX_DEPTH:
            self.dropped += (a, b)
            return self._changed(a, Unknown("lost"))
        merged = self._merged[a, b] = Obj(a.cls, {})
        self.made.append(merged)
        merged.summary = self.summarising or a.summary or b.summary
        self.grew = self.grew or not a.twins
        _make_twins(merged, a, b)
        self.depth += 1
        for key in [k for k in dict.fromkeys([*self.keys(a), *self.keys(b)]) if k is not ALIVE]:
            value = self.slot(key, self._left(a, key), self._right(b, key))
            if value is not MISSING:
                merged.slots[key] = value
        self.depth -= 1
        return merged

    def slot(self, key: object, a: Value, b: Value) -> Value:
        if type(key) is Key and (a is MISSING or b is MISSING):
            return b if a is MISSING else a
        if key is ITEMS and a is not b and type(a) is not Entries:
            if {type(a), type(b)} <= {tuple, Many}:
                return self.items(a, b)
            self.dropped += (a, b)
            self.grew = self.grew or type(a) is not Many or type(a.item) is not Unknown
            return Many(Unknown("lost"))
        return self.join(a, b)

    def items(self, a: Value, b: Value) -> Value:
        """Of two tuples, or the contents of two lists."""
        self.depth += 1
        try:
            if self.depth > _MAX_DEPTH:
                self.dropped += (a, b)
                return Many(Unknown("lost"))
            if type(a) is tuple and type(b) is tuple and _pairs_up(a, b):
                return tuple(map(self.join, a, b))
            left = a if type(a) is Many else summary(a, self._left, self)
            right = b if type(b) is Many else summary(b, self._right, self)
            self.grew = self.grew or type(a) is not Many
            outer, self.summarising = self.summarising, True
            item = reduce(self.join, [e.item for e in (left, right) if e.item is not MISSING])
            self.summarising = outer
            return Many(item, self.join(left.count, right.count))
        finally:
            self.depth -= 1

    def _entries(self, a: Entries, b: Entries) -> Entries:
        def read(entries: Entries, key: Value) -> Value:
            if key in entries.known or entries.rest is MISSING:
                return entries.known.get(key, MISSING)
            return Either((*options_of(entries.rest), MISSING))

        known = {key: self.join(read(a, key), read(b, key)) for key in {**a.known, **b.known}}
        ordered = a.ordered and b.ordered and [k for k in known if k in b.known] == [*b.known]
        self.grew = self.grew or ordered != a.ordered
        if a.rest is MISSING or b.rest is MISSING:
            self.grew = self.grew or a.rest is not b.rest is not MISSING
            return Entries(known, b.rest if a.rest is MISSING else a.rest, ordered)
        return Entries(known, self.join(a.rest, b.rest), ordered)


def summary(items: tuple[Value, ...], reader: Reader, outer: Joiner) -> Many:
    """The items as one. With none, the item is `MISSING`."""
    joiner = Joiner(reader, reader)
    joiner.summarising = joiner.widening = True
    joiner.depth = outer.depth
    joiner.keys, joiner.dropped, joiner.made = outer.keys, outer.dropped, outer.made
    if Variadic in map(type, items):
        items = tuple(UNKNOWN if type(each) is Variadic else each for each in items)
        return Many(reduce(joiner.join, items))
    joiner.widening = outer.widening or len(items) > MAX_OPTIONS
    return Many(reduce(joiner.join, items) if items else MISSING, len(items))


def _pairs_up(a: tuple[Value, ...], b: tuple[Value, ...]) -> bool:
    return len(a) == len(b) and all(
        (type(x) is Variadic) == (type(y) is Variadic) for x, y in zip(a, b, strict=True)
    )


def _make_twins(merged: Obj, a: Obj, b: Obj) -> None:
    merged.twins = merged.parts = (a, b)
    a.twins += (merged,)
    b.twins += (merged,)
