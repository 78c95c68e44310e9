"""Hints, ready to be held against values. Those for arrays are in `arrays`."""

from __future__ import annotations

import re
import reprlib
from abc import ABCMeta
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from keyword import iskeyword
from typing import Any, Final, TypeAlias

from shapeful.algebra.size import Expr
from shapeful.runtime.checks.matching import Found
from shapeful.runtime.checks.paths import Path

Constant: TypeAlias = Callable[[object], str]
"""Gives the name by which generated code can refer to an object."""

_IN_MEMORY: Final = (list, tuple, set, frozenset, dict, deque)
_ABSENT: Final = object()


class WrongType(TypeError):
    """A value does not fit an ordinary hint."""

    def __init__(self, name: str, value: object, wanted: str) -> None:
        shown = type(value).__name__
        if value is None:
            shown = "None"
        elif isinstance(value, int | float | str | bytes):
            shown += " " + reprlib.repr(value)
        super().__init__(f"{name} is {shown}, but must be {wanted}")
        self.subject: Final = name


def describe(hint: object) -> str:
    if hint is None or hint is type(None):
        return "None"
    if isinstance(hint, type):
        return hint.__name__
    return re.sub(r"\b(jaxtyping|typing|collections\.abc)\.", "", repr(hint))


def judged_by_class(kind: type) -> bool:
    """Whether `isinstance` gives one answer for all the instances of a class."""
    return type(kind).__instancecheck__ in (type.__instancecheck__, ABCMeta.__instancecheck__)


class Spec:
    """Accepts anything; its subclasses ask for more."""

    text = "Any"
    holds_arrays = False
    stream: Stream | None = None

    def collect(self, value: Any, name: str, found: Found) -> None:
        """Check all but the arrays' types, and add those to `found`."""

    def part(self, value: Any, key: Any) -> Spec:
        """The hint of the item or the field that a fitting value has under this key."""
        return ANYTHING

    def key(self, value: Any) -> Hashable:
        """Values with equal keys get the same verdict. It does not keep the value alive."""
        return None

    def key_source(self, variable: str, constant: Constant) -> str:
        """Python for a fixed number of items that serve as the key. It may raise at a misfit."""
        return f"{constant(self.key)}({variable})"


ANYTHING: Final = Spec()


@cache
def _beartype() -> Callable[[object, Any], bool]:
    """Importing it takes as long as NumPy does, and arrays and exact classes do without it."""
    from beartype import BeartypeConf
    from beartype.door import is_bearable

    return partial(is_bearable, conf=BeartypeConf(is_pep484_tower=True))


class Ordinary(Spec):
    """A hint that beartype judges."""

    def __init__(self, hint: Any) -> None:
        self.hint, self.text = hint, describe(hint)

    def collect(self, value: Any, name: str, found: Found) -> None:
        if not self._fits(value):
            raise WrongType(name, value, self.text)

    def key(self, value: Any) -> Hashable:
        return self._fits(value)

    def _fits(self, value: object) -> bool:
        return _beartype()(value, self.hint)


class Instance(Ordinary):
    """An ordinary hint whose verdict depends on the value's class alone."""

    def key(self, value: Any) -> Hashable:
        kind: Hashable = value.__class__
        return kind

    def key_source(self, variable: str, constant: Constant) -> str:
        return f"{variable}.__class__"

    def _fits(self, value: object) -> bool:
        # While a function is traced, a symbolic size stands for an int.
        return (
            value.__class__ is self.hint
            or super()._fits(value)
            or (isinstance(value, Expr) and super()._fits(1))
        )


class Constants(Ordinary):
    """A `Literal`."""

    def key_source(self, variable: str, constant: Constant) -> str:
        return f"{variable}.__class__, {variable}"


class Members(Ordinary):
    """A protocol that `isinstance` refuses to judge."""

    def __init__(self, protocol: type, members: Iterable[str]) -> None:
        super().__init__(protocol)
        self._members = tuple(members)

    def _fits(self, value: object) -> bool:
        return all(hasattr(value, member) for member in self._members)


class Nothing(Ordinary):
    """`Never` and `NoReturn`."""

    def _fits(self, value: object) -> bool:
        return False


class Later(Spec):
    """A recursive hint's mention of itself."""

    target = ANYTHING

    def __init__(self, text: str) -> None:
        self.text = text

    def collect(self, value: Any, name: str, found: Found) -> None:
        self.target.collect(value, name, found)

    def key(self, value: Any) -> Hashable:
        return self.target.key(value)


class AllOf(Spec):
    def __init__(self, *parts: Spec) -> None:
        self.parts = parts
        self.text, self.stream = parts[0].text, parts[0].stream
        self.holds_arrays = any(part.holds_arrays for part in parts)

    def collect(self, value: Any, name: str, found: Found) -> None:
        for part in self.parts:
            part.collect(value, name, found)

    def key(self, value: Any) -> Hashable:
        return tuple([part.key(value) for part in self.parts])


class OneOf(AllOf):
    """A union."""

    def __init__(self, *parts: Spec) -> None:
        super().__init__(*parts)
        self.text = " | ".join(dict.fromkeys(part.text for part in parts))
        streams = [part.stream for part in parts if part.stream]
        self.stream = streams[0] if len(streams) == 1 else None

    def collect(self, value: Any, name: str, found: Found) -> None:
        fitting: list[Found] = []
        deeper: TypeError | None = None
        for part in self.parts:
            attempt = found.blank()
            try:
                part.collect(value, name, attempt)
            except TypeError as error:
                if not (isinstance(error, WrongType) and error.subject == name):
                    deeper = deeper or error
                continue
            if not (attempt.forms or attempt.choices):
                return
            fitting.append(attempt)
        if not fitting:
            raise deeper or WrongType(name, value, self.text)
        if len(fitting) == 1:
            found.include(fitting[0])
        else:
            found.choices.append(fitting)

    def key_source(self, variable: str, constant: Constant) -> str:
        others = [part for part in self.parts if part.text != "None"]
        if all(type(part) is Instance for part in self.parts):
            return self.parts[0].key_source(variable, constant)
        if len(others) == 1:
            return f"({variable} is None or ({others[0].key_source(variable, constant)},))"
        return super().key_source(variable, constant)


class Items(Spec):
    """A container whose items all have one hint."""

    def __init__(self, hint: object, kind: type, item: Spec) -> None:
        self._kind, self._item = kind, item
        self.text, self.holds_arrays = describe(hint), item.holds_arrays

    def collect(self, value: Any, name: str, found: Found) -> None:
        if not isinstance(value, self._kind):
            raise WrongType(name, value, self.text)
        seen = set()
        for index, item in enumerate(self._items(value)):
            if (key := self._item.key(item)) not in seen:
                seen.add(key)
                self._collect_item(item, name, index, found)

    def key(self, value: Any) -> Hashable:
        if not isinstance(value, self._kind):
            return None
        return frozenset(map(self._item.key, self._items(value)))

    def part(self, value: Any, key: Any) -> Spec:
        return self._item

    def _collect_item(self, item: Any, name: str, index: int, found: Found) -> None:
        self._item.collect(item, f"{name}[{index}]", found)

    def _items(self, value: Any) -> Iterable[object]:
        if isinstance(value, _IN_MEMORY):
            return value
        if isinstance(value, Iterator) or not isinstance(value, Collection):
            return ()  # Looking would use it up.
        # A range or a lazy data set may be endless.
        return value if self.holds_arrays else islice(value, 1)


class Entries(Items):
    """A mapping."""

    def __init__(self, hint: object, kind: type, key: Spec, value: Spec) -> None:
        super().__init__(hint, kind, Row(hint, (key, value)))
        self._of_key, self._of_value = key, value

    def part(self, value: Any, key: Any) -> Spec:
        return self._of_value

    def _collect_item(self, item: Any, name: str, index: int, found: Found) -> None:
        self._of_key.collect(item[0], f"a key of {name}", found)
        self._of_value.collect(item[1], f"{name}[{reprlib.repr(item[0])}]", found)

    def _items(self, value: Any) -> Iterable[object]:
        whole = self.holds_arrays or isinstance(value, dict)
        return islice(value.items(), None if whole else 1)


class Stream(Items):
    """An iterable, an iterator or a generator, plain or asynchronous."""

    def __init__(self, hint: object, kind: type, parts: Sequence[Spec]) -> None:
        self.yields, self.sends, self.returns = (*parts, ANYTHING, ANYTHING, ANYTHING)[:3]
        super().__init__(hint, kind, self.yields)
        self.holds_arrays = any(part.holds_arrays for part in parts)
        self.stream = self


class Row(Spec):
    """A tuple with a hint for each place. That at `star` stands for any number of items."""

    def __init__(self, hint: object, parts: Sequence[Spec], star: int | None = None) -> None:
        self.parts, self.star = parts, star
        self.text, self.holds_arrays = describe(hint), any(part.holds_arrays for part in parts)

    def collect(self, value: Any, name: str, found: Found) -> None:
        if not isinstance(value, tuple):
            raise WrongType(name, value, self.text)
        parts = self._parts_for(value)
        if len(parts) != len(value):
            raise TypeError(f"{name} has {len(value)} items, but must be {self.text}")
        for index, (part, item) in enumerate(zip(parts, value, strict=True)):
            part.collect(item, f"{name}[{index}]", found)

    def key(self, value: Any) -> Hashable:
        if not isinstance(value, tuple) or len(parts := self._parts_for(value)) != len(value):
            return None
        return tuple([part.key(item) for part, item in zip(parts, value, strict=True)])

    def key_source(self, variable: str, constant: Constant) -> str:
        if self.star is not None:
            return super().key_source(variable, constant)
        items = (p.key_source(f"{variable}[{at}]", constant) for at, p in enumerate(self.parts))
        return ", ".join((f"{variable}.__class__", f"{constant(len)}({variable})", *items))

    def part(self, value: Any, key: Any) -> Spec:
        place: int = value._fields.index(key) if isinstance(key, str) else key
        return self._parts_for(value)[place]

    def _parts_for(self, value: tuple[object, ...]) -> Sequence[Spec]:
        parts, star = self.parts, self.star
        if star is None:
            return parts
        return [*parts[:star], *[parts[star]] * (len(value) - len(parts) + 1), *parts[star + 1 :]]


class Fields(Spec):
    """The attributes of an instance. One that is not set yet is passed over."""

    def __init__(self, kind: type, fields: Mapping[str, Spec]) -> None:
        self.kind, self.fields = kind, tuple(fields.items())
        self.text = describe(kind)
        self.holds_arrays = any(field.holds_arrays for field in fields.values())

    def part(self, value: Any, key: Any) -> Spec:
        return dict(self.fields).get(key, ANYTHING)

    def collect(self, value: Any, name: str, found: Found) -> None:
        if not isinstance(value, self.kind):
            raise WrongType(name, value, self.text)
        for field, spec in self.fields:
            if (item := getattr(value, field, _ABSENT)) is not _ABSENT:
                spec.collect(item, f"{name}.{field}" if name else field, found)

    def key(self, value: Any) -> Hashable:
        if not isinstance(value, self.kind):
            return None
        return tuple(
            [
                _ABSENT if (item := getattr(value, field, _ABSENT)) is _ABSENT else spec.key(item)
                for field, spec in self.fields
            ]
        )

    def key_source(self, variable: str, constant: Constant) -> str:
        if not all(field.isidentifier() and not iskeyword(field) for field, _ in self.fields):
            return super().key_source(variable, constant)
        items = [spec.key_source(f"{variable}.{field}", constant) for field, spec in self.fields]
        return ", ".join((f"{variable}.__class__", *items))


class Keys(Spec):
    """A `TypedDict`."""

    def __init__(self, kind: type, fields: Mapping[str, Spec], required: Iterable[str]) -> None:
        self.fields, self._required = fields, frozenset(required)
        self.text = describe(kind)
        self.holds_arrays = any(field.holds_arrays for field in fields.values())

    def part(self, value: Any, key: Any) -> Spec:
        return self.fields.get(key, ANYTHING)

    def collect(self, value: Any, name: str, found: Found) -> None:
        if not isinstance(value, dict):
            raise WrongType(name, value, self.text)
        for field, spec in self.fields.items():
            if field in value:
                spec.collect(value[field], f"{name}[{field!r}]", found)
            elif field in self._required:
                raise TypeError(f"{name} has no key {field!r}, which {self.text} requires")

    def key(self, value: Any) -> Hashable:
        if not isinstance(value, dict):
            return None
        return tuple([(f, spec.key(value[f])) for f, spec in self.fields.items() if f in value])


class Apart(Spec):
    """A record whose names are its own: they agree among its fields, and with nothing else."""

    def __init__(self, record: Spec, paths: Iterable[str]) -> None:
        self.record, self.text = record, record.text
        self.holds_arrays = record.holds_arrays
        self._paths = [Path(text) for text in paths]

    def collect(self, value: Any, name: str, found: Found) -> None:
        own = Found({}, {})
        self.record.collect(value, name, own)
        own.known.update({path.text: path.size(_root(path, value)) for path in self._paths})
        own.verify()

    def key(self, value: Any) -> Hashable:
        key = self.record.key(value)
        return key and (key, *[path.size(_root(path, value)) for path in self._paths])

    def key_source(self, variable: str, constant: Constant) -> str:
        if self._paths:
            return super().key_source(variable, constant)
        return self.record.key_source(variable, constant)


def _root(path: Path, record: Any) -> object:
    if path.root == "self":
        return record
    return record.get(path.root) if isinstance(record, dict) else getattr(record, path.root, None)
