"""Noticing that a function changes the Python objects around it.

A graph cannot remember anything between calls, so this function must be refused:

    def __call__(self, x):
        self.total = self.total + x

A `Snapshot` follows what the code can reach: its closure, the globals that it names, and from there
the items of containers and the attributes that it names. Afterwards it tells what has changed,
here `self.total`, and can put the old values back. It does not look inside libraries.
"""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from operator import delitem, setitem
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Final, NamedTuple

import numpy as np

from shapeful.ndarrays import Array
from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.recording import checksum, location
from shapeful.tracing.traced_ndarrays import unwrapped

IMMUTABLE: Final = (type(None), int, float, complex, str, bytes, Enum, np.dtype, np.generic, range)

_ABSENT: Final = object()
_LIBRARIES: Final = sys.stdlib_module_names | {"shapeful", "numpy", "jaxtyping", "beartype"}
_INSTALLED: Final = re.compile(r"[/\\](site|dist)-packages[/\\]")
_UNREPEATABLE: Final = ("random", "numpy.random", "time", "datetime", "secrets", "uuid")
_BY_ANY_NAME: Final = frozenset(("getattr", "setattr", "vars", "__dict__"))
_CALLED_BY_PYTHON: Final = (
    "call",
    "getitem",
    "setitem",
    "getattr",
    "iter",
    "next",
    "enter",
    "exit",
)
_WRAPPERS: Final[Mapping[type, tuple[str, ...]]] = {
    property: ("fget", "fset"), cached_property: ("func",), staticmethod: ("__func__",),
    classmethod: ("__func__",),
}  # fmt: skip
_SMALL_BYTES: Final = 2**16

_Entries = dict[Any, Any]


class Change(NamedTuple):
    path: str
    """Such as `self.cache[0]`."""
    is_addition: bool
    """There was nothing, or None, as in a cache that is filled or a log that grows."""
    is_traced: bool
    """The new value holds one that exists only during a trace."""


class _Holder(NamedTuple):
    """Something whose entries can change: a list, a dict, an object's attributes, a variable."""

    path_of: Callable[[Any], str]
    read: Callable[[], _Entries]
    write: Callable[[_Entries], object]
    before: _Entries


class Snapshot:
    def __init__(
        self, roots: Mapping[str, object], *, every_name: bool = False, large_arrays: bool = True
    ) -> None:
        """`every_name` follows all attributes, and not just those that the code mentions."""
        self.holds_traced = self.holds_arrays = False
        self.is_unrepeatable = False
        """It reaches a source of random numbers, a clock or an iterator, whose state is hidden."""
        self.paths: dict[Hashable, str] = {}
        """How each instance is reached, by its id, and each array, by its `location`."""
        self._holders: list[_Holder] = []
        self._names = {f"__{name}__" for name in _CALLED_BY_PYTHON}
        self._every_name, self._large_arrays = every_name, large_arrays
        self._unnamed: defaultdict[str, list[tuple[str, object]]] = defaultdict(list)
        """The attributes that no code has mentioned so far."""
        self._packages: set[str] = set()
        """Those of the roots, whose code is followed even if it is installed."""
        self._waiting = deque(roots.items())
        seen: dict[int, object] = {}
        while self._waiting:
            path, value = self._waiting.popleft()
            if id(value) not in seen:
                seen[id(value)] = value
                self._visit(path, value)
        self._unnamed.clear()
        self._holders = [each._replace(before=each.read()) for each in self._holders]

    def changes(self) -> Iterator[Change]:
        for holder in self._holders:
            before, now = holder.before, holder.read()
            for key in {**before, **now}:
                old, new = before.get(key, _ABSENT), now.get(key, _ABSENT)
                if old is not new and not _equal(old, new):
                    inside = Snapshot({"": new}, every_name=True, large_arrays=False)
                    added = old is None or old is _ABSENT
                    yield Change(holder.path_of(key), added, inside.holds_traced)

    def restore(self) -> None:
        for holder in self._holders:
            before, now = holder.before, holder.read()
            if before.keys() != now.keys() or not all(_equal(now[k], before[k]) for k in now):
                holder.write(before)

    def _follow(self, path: str, value: object) -> None:
        if not issubclass(type(value), IMMUTABLE):
            self._waiting.append((path, value))

    def _visit(self, path: str, value: Any) -> None:
        kind = type(value)
        if _is_traced(value):
            self.holds_traced = True
            if value.__class__ is np.ndarray:
                self._hold(lambda _: path, lambda: {"": unwrapped(value)}, lambda _: None)
        elif issubclass(kind, Tensor | np.ndarray):
            self._array(path, value._elements if isinstance(value, Tensor) else lambda: value)
        elif kind is FunctionType:
            self._function(path, value)
        elif kind is MethodType:
            self._follow(path and f"{path}.__self__", value.__self__)
            self._follow(path, value.__func__)
        elif issubclass(kind, partial):
            self._follow(path, value.func)
            for name, each in (*enumerate(value.args), *value.keywords.items()):
                self._follow(name if isinstance(name, str) else f"argument {name}", each)
        elif kind in _WRAPPERS:
            for name in _WRAPPERS[kind]:
                self._follow(path, getattr(value, name))
        elif kind is ModuleType:
            self._module(path, value)
        elif issubclass(kind, type):
            self._class(value)
        else:
            self._items(path, value)
            self._instance(path, value)

    def _hold(
        self,
        path_of: Callable[[Any], str],
        read: Callable[[], _Entries],
        write: Callable[[_Entries], object],
    ) -> None:
        self._holders.append(_Holder(path_of, read, write, {}))

    def _array(self, path: str, elements: Callable[[], Array]) -> None:
        def put_back(old: _Entries) -> None:
            np.copyto(elements(), old[""])

        array, self.holds_arrays = elements(), True
        self.paths.setdefault(location(array), path)
        if array.nbytes <= _SMALL_BYTES and array.flags.writeable:
            self._hold(lambda _: path, lambda: {"": elements().copy()}, put_back)
        elif self._large_arrays and array.flags.writeable:
            self._hold(lambda _: path, lambda: {"": checksum(elements())}, lambda _: None)

    def _items(self, path: str, value: Any) -> None:
        def path_of(key: object) -> str:
            return f"{path}[{key!r:.40}]"

        def refill(items: Any) -> None:
            value.clear()
            (value.extend if isinstance(value, list | deque) else value.update)(items)

        kind = type(value)
        if issubclass(kind, dict):
            self._hold(path_of, lambda: dict(value), refill)
        elif issubclass(kind, list | deque):
            self._hold(path_of, lambda: dict(enumerate(value)), lambda old: refill(old.values()))
        elif issubclass(kind, set):
            self._hold(lambda _: path, lambda: dict.fromkeys(value, True), refill)
        elif not issubclass(kind, tuple | frozenset):
            return
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if not issubclass(type(item), IMMUTABLE):
                self._follow(path_of(key), item)

    def _instance(self, path: str, value: Any) -> None:
        kind = type(value)
        origin = getattr(value, "__self__", None) if kind is type(len) else value
        module = origin.__name__ if type(origin) is ModuleType else type(origin).__module__
        self.is_unrepeatable |= _is_unrepeatable(module) or issubclass(kind, Iterator)
        if origin is not value and type(origin) is not ModuleType:
            self._follow(path, origin)  # As in `log = lines.append`.
        if _package(kind.__module__) in _LIBRARIES and kind not in (SimpleNamespace, Namespace):
            return
        if not path:
            self._packages.add(_package(kind.__module__))
        prefix = f"{path or 'self'}."
        self.paths[id(value)] = path
        with suppress(AttributeError):
            self._namespace(prefix, object.__getattribute__(value, "__dict__"))
        slots = {
            name: slot
            for base in kind.__mro__
            for name, slot in vars(base).items()
            if type(slot) is MemberDescriptorType and "__slots__" in vars(base)
        }

        def read() -> _Entries:
            found = {}
            for name, slot in slots.items():
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
            return found

        if slots:
            put, drop = partial(object.__setattr__, value), partial(object.__delattr__, value)
            self._attributes(prefix, read, put, drop)
        self._follow(kind.__name__, kind)

    def _class(self, kind: type) -> None:
        self.is_unrepeatable |= _is_unrepeatable(kind.__module__)
        for base in kind.__mro__:
            if base is not kind:
                self._follow(base.__name__, base)
            elif self._is_followed(getattr(sys.modules.get(base.__module__), "__dict__", {})):
                put, drop = partial(setattr, base), partial(delattr, base)
                self._attributes(f"{base.__name__}.", partial(vars, base), put, drop)

    def _module(self, path: str, module: ModuleType) -> None:
        self.is_unrepeatable |= _is_unrepeatable(module.__name__)
        if module is np:
            self._when_named("random", path, sys.modules["random"])
        elif self._is_followed(vars(module)):
            self._namespace(f"{path}.", vars(module), by_any_name=False)

    def _function(self, path: str, function: FunctionType) -> None:
        self._follow(path, getattr(function, "__wrapped__", None))
        if not path:
            self._packages.add(_package(function.__globals__.get("__name__")))
        if not self._is_followed(function.__globals__):
            return
        code, names = function.__code__, set(_names_in(function.__code__))
        self._namespace("", function.__globals__, only=names)
        self._namespace(f"{function.__name__}.", vars(function))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._cell(name, cell)
        positional = code.co_varnames[: code.co_argcount][::-1]
        defaults = zip(positional, (function.__defaults__ or ())[::-1], strict=False)
        for name, value in (*defaults, *(function.__kwdefaults__ or {}).items()):
            self._follow(name, value)
        self._names |= names
        self._every_name |= not names.isdisjoint(_BY_ANY_NAME)
        for name in list(self._unnamed) if self._every_name else names:
            self._waiting.extend(self._unnamed.pop(name, ()))

    def _cell(self, name: str, cell: CellType) -> None:
        def read() -> _Entries:
            with suppress(ValueError):
                return {name: cell.cell_contents}
            return {}

        self._hold(str, read, lambda old: setattr(cell, "cell_contents", old.get(name)))
        self._follow(name, read().get(name))

    def _namespace(
        self, prefix: str, table: _Entries, only: set[str] | None = None, by_any_name: bool = True
    ) -> None:
        put, drop = partial(setitem, table), partial(delitem, table)
        if only is None and by_any_name:
            return self._attributes(prefix, lambda: table, put, drop)
        names = self._names if only is None else only
        if only is None:
            for name, value in table.items():
                self._when_named(name, prefix + name, value)
        self._attributes(prefix, lambda: {n: table[n] for n in names & table.keys()}, put, drop)

    def _attributes(
        self,
        prefix: str,
        table: Callable[[], Mapping[str, Any]],
        put: Callable[[str, Any], object],
        drop: Callable[[str], object],
    ) -> None:
        def read() -> _Entries:
            return {name: value for name, value in list(table().items()) if self._is_named(name)}

        def write(old: _Entries) -> None:
            now = read()
            for name in now.keys() - old.keys():
                drop(name)
            for name, value in old.items():
                if now.get(name, _ABSENT) is not value:
                    put(name, value)

        self._hold(lambda name: prefix + name, read, write)
        for name, value in list(table().items()):
            self._when_named(name, f"{prefix}{name}", value)

    def _is_named(self, name: str) -> bool:
        return name in self._names or (self._every_name and not str(name).startswith("__"))

    def _when_named(self, name: str, path: str, value: object) -> None:
        if self._is_named(name):
            self._follow(path, value)
        elif not str(name).startswith("__") and not issubclass(type(value), IMMUTABLE):
            self._unnamed[name].append((path, value))

    def _is_followed(self, module: Mapping[str, Any]) -> bool:
        """Whether the module with these globals is the user's."""
        package = _package(module.get("__name__"))
        is_installed = _INSTALLED.search(str(module.get("__file__")))
        return package not in _LIBRARIES and (package in self._packages or not is_installed)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_unrepeatable(module: str) -> bool:
    return _package(module).lstrip("_") in _UNREPEATABLE or module.startswith("numpy.random")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _is_traced(value: object) -> bool:
    """A traced Tensor whose value is known is as good as any other."""
    kind = type(value)
    is_tensor = issubclass(kind, Tensor)
    return issubclass(kind, StandIn) or (is_tensor and getattr(value, "_known", value) is None)


def _equal(old: Any, new: Any) -> bool:
    """Whether a function could not tell the two apart."""
    if old is new:
        return True
    if _is_traced(old) or _is_traced(new):
        return False
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        return checksum(old._elements()) == checksum(new._elements())
    if type(old) is not type(new):
        return False
    if issubclass(type(old), np.ndarray):
        return checksum(old) == checksum(new)
    if type(old) is tuple:
        return len(old) == len(new) and all(map(_equal, old, new))
    return issubclass(type(old), IMMUTABLE) and repr(old) == repr(new)
