"""Reading hints into specs, which can be held against values.

Reader(globals()).read(list[Float32[Tensor, "n"]] | None)  # OneOf(Items(ArraySpec), Instance)
"""

from __future__ import annotations

import typing
from collections import Counter, abc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, InitVar
from types import UnionType
from typing import (
    Annotated,
    Any,
    Final,
    ForwardRef,
    Literal,
    TypeVar,
    TypeVarTuple,
    get_args,
    get_origin,
)

import numpy as np
import typing_extensions as extensions
from numpy.typing import NDArray
from typing_extensions import get_protocol_members, is_protocol, is_typeddict

from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Size,
    Variadic,
    substitute,
    symbol,
    symbols_of,
    variadic,
)
from shapeful.rules.shape_functions import ShapeCall, paths_used
from shapeful.runtime.checks import specs
from shapeful.runtime.checks.arrays import (
    ArrayHint,
    ArraySpec,
    Computed,
    OfScalars,
    array_spec,
    declared_by,
    is_jaxtyping,
)
from shapeful.runtime.checks.names import Names, Unresolved, annotations_of, resolve, words_in
from shapeful.runtime.checks.specs import ANYTHING, Spec
from shapeful.runtime.tensor import Denoting, Tensor


def _forms(*names: str) -> tuple[Any, ...]:
    """typing_extensions has its own version of some special forms."""
    modules = (typing, extensions)
    return tuple(getattr(m, name) for name in names for m in modules if hasattr(m, name))


_ALIASES: Final = _forms("TypeAliasType")
_QUALIFIERS: Final = _forms("Final", "Required", "NotRequired", "ReadOnly")
_UNIONS: Final = (typing.Union, UnionType)
_UNPACK: Final = _forms("Unpack")
_UNCHECKED: Final = _forms("TypeVarTuple", "ParamSpec", "ParamSpecArgs", "ParamSpecKwargs")
_STAND_INS: Final = {
    **dict.fromkeys(_forms("TypeGuard", "TypeIs"), bool),
    **dict.fromkeys(_forms("LiteralString"), str),
    **dict.fromkeys((*_forms("Final", "ClassVar", "TypeAlias"), InitVar, KW_ONLY, object), Any),
    None: type(None),
}
_STREAMS: Final = (
    abc.Iterable, abc.Iterator, abc.Generator, abc.AsyncIterable, abc.AsyncIterator,
    abc.AsyncGenerator,
)  # fmt: skip
_STANDARD: Final = ("builtins", "collections", "collections.abc")


class Mentions:
    """What the shape strings of some hints refer to."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        """Each `{argument}`, with its braces."""
        self.binds = False
        """Whether any name is left, or has become a number, once class parameters are put in."""
        self.arguments: dict[str, bool] = {}
        """What shape functions read, and whether its contents matter."""


class Reader:
    """Reads the hints of one function, class or alias."""

    def __init__(self, table: dict[str, Any], owner: type | None = None) -> None:
        self.mentions = Mentions()
        self._table, self._owner = table, owner
        self._types: Mapping[str, Spec] = {}
        self._sizes: Mapping[str, Size] = {}
        self._closed = False
        """Whether names that `_sizes` lacks are someone else's, and so unknown."""
        self._open_hints: dict[object, specs.Later] = {}

    def read(self, hint: Any) -> Spec:
        if isinstance(hint, str | ForwardRef):
            text = hint if isinstance(hint, str) else hint.__forward_arg__
            return self._recursive(text, self, resolve(hint, self._table))
        origin, arguments = get_origin(hint), get_args(hint)
        head = hint if origin is None else origin
        if is_jaxtyping(hint):
            return self.read_array(hint.array_type, hint.dim_str, hint.dtypes)
        if hint is Tensor or isinstance(hint, Denoting):
            return array_spec(declared_by(hint), None)
        if origin is Annotated:
            return self._annotated(*arguments)
        if origin in _UNIONS:
            return _one_of([self.read(each) for each in arguments])
        if origin in _QUALIFIERS:
            return self.read(arguments[0])
        if isinstance(hint, InitVar):
            return self.read(hint.type)
        if isinstance(hint, typing.NewType):
            return self.read(hint.__supertype__)
        if isinstance(hint, TypeVar):
            bounds = hint.__constraints__ or (hint.__bound__ or Any,)
            return self._types.get(hint.__name__) or self._recursive(hint, self, *bounds)
        if isinstance(head, _ALIASES):
            return self._alias(hint, head, arguments)
        if hint is Any or isinstance(hint, _UNCHECKED):
            return ANYTHING
        if hint in _forms("Self"):
            return specs.Instance(self._owner) if self._owner else ANYTHING
        if hint in _forms("Never", "NoReturn"):
            return specs.Nothing(hint)
        if origin in _forms("Literal"):
            return specs.Constants(hint)
        if isinstance(head, abc.Hashable) and head in _STAND_INS:
            return self.read(_STAND_INS[head])
        if isinstance(head, type):
            return self._class(hint, head, arguments)
        return self._ordinary(hint)

    def read_array(self, kind: Any, shape: str, allowed: Any) -> Spec:
        """The parts of a jaxtyping annotation."""
        return array_spec(self._renamed(declared_by(kind, shape, allowed)), allowed)

    def without(self, names: Iterable[str]) -> Reader:
        """A reader with mentions of its own, to which these sizes are unknown."""
        inner = copy(self)
        inner.mentions, inner._sizes = Mentions(), {**self._sizes, **dict.fromkeys(names, UNKNOWN)}
        return inner

    def read_rest(self, hint: Any, kind: type) -> Spec:
        """The hint of `*args` or `**kwargs`, as that of the whole tuple or dict."""
        hint = resolve(hint, self._table) if isinstance(hint, str) else hint
        if kind is tuple:
            return self._tuple(hint, (hint,) if _unpacked(hint) else (hint, ...))
        if inner := _unpacked(hint):
            return self.read(inner)
        return specs.Entries(hint, dict, ANYTHING, self.read(hint))

    def _ordinary(self, hint: Any) -> Spec:
        from beartype.roar import BeartypeException

        spec = specs.Ordinary(resolve(hint, self._table))
        try:
            spec.key(None)
        except BeartypeException as error:
            raise TypeError(f"{hint!r} is not a hint that can be checked") from error
        except Exception:  # A validator is free to fail on None.
            pass
        return spec

    def _annotated(self, base: Any, *notes: object) -> Spec:
        spec = self.read(base)
        for note in notes:
            if isinstance(note, ShapeCall):
                spec = self._computed(spec, base, note)
        validators = [note for note in notes if type(note).__module__.startswith("beartype.")]
        if not validators:
            return spec
        plain = object if spec.holds_arrays else base
        plain = spec.hint.kind if isinstance(spec, ArraySpec) else plain
        return specs.AllOf(spec, self._ordinary(Annotated[(plain, *validators)]))

    def _computed(self, spec: Spec, base: Any, call: ShapeCall) -> Spec:
        if self._closed:
            return spec
        for path, contents in paths_used(*call).items():
            self.mentions.arguments[path] = contents or self.mentions.arguments.get(path, False)
        hint = spec.hint if isinstance(spec, ArraySpec) else declared_by(get_origin(base) or base)
        if not isinstance(hint.kind, type):
            raise TypeError(f"{call.name} takes an array class, such as Tensor, not {base!r}")
        return Computed(hint, call)

    def _alias(self, hint: Any, alias: Any, arguments: Sequence[Any]) -> Spec:
        if alias is NDArray:
            return _of_scalars(hint, *arguments)
        if alias.__module__.partition(".")[0] == "numpy":
            return self._ordinary(hint)
        inner = self._given(alias.__type_params__, arguments)
        inner._table = Names(alias).table() | {alias.__name__: alias}
        inner._sizes = {**self._sizes, **inner._sizes}
        try:
            value = alias.__value__
        except NameError as error:
            raise Unresolved(f"cannot resolve the alias {alias.__name__}: {error}") from None
        return self._recursive((alias, repr(arguments)), inner, value)

    def _recursive(self, key: object, reader: Reader, *hints: Any) -> Spec:
        if key in self._open_hints:
            return self._open_hints[key]
        later = self._open_hints[key] = specs.Later("...")
        try:
            later.target = _one_of([reader.read(hint) for hint in hints])
        finally:
            del self._open_hints[key]
        return later.target

    def _class(self, hint: Any, kind: Any, arguments: Sequence[Any]) -> Spec:
        if kind is tuple and hint not in (tuple, typing.Tuple):  # noqa: UP006
            return self._tuple(hint, arguments)
        if kind in _STREAMS:
            return specs.Stream(hint, kind, [self.read(each) for each in arguments])
        if arguments and kind.__module__ in _STANDARD and issubclass(kind, abc.Collection):
            parts = [self.read(each) for each in arguments]
            if issubclass(kind, abc.Mapping):
                value = self.read(int) if kind is Counter else parts[-1]
                return specs.Entries(hint, kind, parts[0], value)
            item = specs.Row(hint, parts) if kind is abc.ItemsView else parts[0]
            if item is not ANYTHING:
                return specs.Items(hint, kind, item)
        if is_typeddict(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            return self._record(kind, arguments)
        if is_protocol(kind):
            return specs.Members(kind, get_protocol_members(kind))
        if arguments and kind is type:
            return self._ordinary(hint)
        if arguments and kind is np.ndarray:
            return _of_scalars(hint, *get_args(arguments[-1])[:1])
        if arguments and (sizes := self.sizes_of(kind, arguments)):
            return sizes
        return specs.Instance(kind) if specs.judged_by_class(kind) else self._ordinary(kind)

    def _tuple(self, hint: Any, arguments: Sequence[Any]) -> Spec:
        if len(arguments) == 2 and arguments[1] is ...:
            return specs.Items(hint, tuple, self.read(arguments[0]))
        parts: list[Spec] = []
        star = None
        for each in arguments:
            inner = _unpacked(each)
            items = get_args(inner) if inner else (each,)
            if isinstance(inner, TypeVarTuple) or items[1:] == (...,):
                star, items = len(parts), items[:1] or (Any,)
            parts += map(self.read, items)
        return specs.Row(hint, parts, star)

    def _record(self, kind: type, arguments: Sequence[Any]) -> Spec:
        if kind in self._open_hints:
            return self._open_hints[kind]
        later = self._open_hints[kind] = specs.Later(kind.__name__)
        try:
            later.target = self.fields_of(kind)
            if not arguments:
                return later.target
            shared = self._given(getattr(kind, "__parameters__", ()), arguments, closed=True)
            return specs.AllOf(later.target, shared._as_record(kind))
        finally:
            del self._open_hints[kind]

    def fields_of(self, kind: type, names: Names | None = None) -> Spec:
        """All the fields of a class, with names that are bound anew for each instance."""
        own = self._given((), ())
        own.mentions, own._closed = Mentions(), False
        record = own._as_record(kind, names)
        if own.mentions.arguments:
            raise TypeError(f"a field of {kind.__name__} has a shape function, but no arguments")
        return specs.Apart(record, own.mentions.paths) if record.holds_arrays else record

    def sizes_of(self, kind: type, arguments: Sequence[Any]) -> Spec | None:
        """The fields of a generic class that hold the sizes or arrays in its arguments."""
        parameters = getattr(kind, "__parameters__", ())
        if kind in self._open_hints or not parameters:
            return None
        shared = self._given(parameters, arguments, closed=True)
        given_arrays = any(spec.holds_arrays for spec in shared._types.values())
        if not given_arrays and all(size is UNKNOWN for size in shared._sizes.values()):
            return None
        shared._open_hints = {**self._open_hints, kind: specs.Later(kind.__name__)}
        fields = {}
        for name, (reader, hint) in dict(shared._fields(kind)).items():
            reader.mentions = Mentions()
            try:
                spec = reader.read(hint)
            except Unresolved:
                if words_in(hint) & reader._sizes.keys():
                    raise
                continue
            binds = reader.mentions.binds or (given_arrays and spec.holds_arrays)
            if binds and not isinstance(getattr(kind, name, None), property):
                fields[name] = spec
                self.mentions.binds = True
        return specs.Fields(kind, fields) if fields else None

    def _as_record(self, kind: Any, names: Names | None = None) -> Spec:
        hints = dict(self._fields(kind, names))
        fields = {}
        required = set(getattr(kind, "__required_keys__", ()))
        for name, (reader, hint) in hints.items():
            hint = resolve(hint, reader._table) if isinstance(hint, str | ForwardRef) else hint
            # A TypedDict cannot see these through a string.
            if get_origin(hint) in _forms("Required"):
                required.add(name)
            elif get_origin(hint) in _forms("NotRequired"):
                required.discard(name)
            if not isinstance(hint, InitVar):
                fields[name] = reader.read(hint)
        if is_typeddict(kind):
            return specs.Keys(kind, fields, required)
        return specs.Fields(kind, {n: spec for n, spec in fields.items() if spec is not ANYTHING})

    def _fields(
        self, kind: type, names: Names | None = None
    ) -> Iterator[tuple[str, tuple[Reader, Any]]]:
        """Each field's hint, with a reader for it. Those of a base class come first."""
        inherited: dict[str, Any] = {}
        for base in reversed(vars(kind).get("__orig_bases__", kind.__bases__)):
            parent = get_origin(base) or base
            if isinstance(parent, type) and _lends_fields(parent):
                given = self._given(getattr(parent, "__parameters__", ()), get_args(base))
                inherited |= annotations_of(parent)
                yield from given._fields(parent)
        names = names or Names(kind)
        names.add(kind)
        reader = copy(self)
        reader._table, reader._owner = self._table | names.table(), kind
        for name, hint in annotations_of(kind).items():
            # A TypedDict repeats its bases' keys.
            if not (is_typeddict(kind) and inherited.get(name) == hint):
                yield name, (reader, hint)

    def _given(
        self, parameters: Sequence[Any], arguments: Sequence[Any], closed: bool = False
    ) -> Reader:
        """A reader for the inside of a generic class or alias."""
        inner = copy(self)
        pairs = list(zip(parameters, arguments, strict=False)) * (len(parameters) == len(arguments))
        inner._types = {
            p.__name__: self.read(a)
            for p, a in pairs
            if isinstance(p, TypeVar) and not _unpacked(a)
        }
        inner._sizes = {p.__name__: self._size_for(a) for p, a in pairs}
        inner._closed = closed or self._closed
        return inner

    def _size_for(self, argument: Any) -> Size:
        argument = _unpacked(argument) or argument
        if isinstance(argument, TypeVarTuple):
            return self._rename(variadic(argument.__name__))
        if isinstance(argument, TypeVar):
            return self._rename(symbol(argument.__name__))
        match get_origin(argument) is Literal and get_args(argument):
            case (int(number),):
                return number
        return UNKNOWN

    def _rename(self, size: Size) -> Size:
        if isinstance(size, Variadic):
            other = self._sizes.get(size.text[1:], UNKNOWN if self._closed else size)
            return other if isinstance(other, Variadic) else ANY_AXES
        unknown = dict.fromkeys(symbols_of(size), UNKNOWN) if self._closed else {}
        return substitute(size, {**unknown, **self._sizes})

    def _renamed(self, hint: ArrayHint) -> ArrayHint:
        shape = tuple(map(self._rename, hint.type.shape))
        for before, size in zip(hint.type.shape, shape, strict=True):
            self.mentions.paths |= {name for name in symbols_of(size) if name[0] == "{"}
            self.mentions.binds |= size not in (UNKNOWN, ANY_AXES) and not isinstance(before, int)
        return hint._replace(type=hint.type._replace(shape=shape))


def _lends_fields(parent: type) -> bool:
    """The annotations of an ordinary base class, such as a framework's, are its own affair."""
    marks = ("__dataclass_fields__", "__orig_bases__", "_fields")
    return is_typeddict(parent) or any(hasattr(parent, mark) for mark in marks)


def _unpacked(hint: Any) -> Any:
    """`X` for `*X` or `Unpack[X]`; else None."""
    if get_origin(hint) in _UNPACK:
        return get_args(hint)[0]
    return tuple.__class_getitem__(get_args(hint)) if getattr(hint, "__unpacked__", False) else None


def _of_scalars(hint: Any, scalar: Any = Any) -> Spec:
    members = get_args(scalar) if get_origin(scalar) in _UNIONS else (scalar,)
    kinds = tuple(get_origin(each) or each for each in members)
    if all(isinstance(kind, type) and issubclass(kind, np.generic) for kind in kinds):
        return OfScalars(hint, kinds)
    return specs.Instance(np.ndarray)


def _one_of(members: Sequence[Spec]) -> Spec:
    if ANYTHING in members:
        return ANYTHING
    return members[0] if len(members) == 1 else specs.OneOf(*members)
