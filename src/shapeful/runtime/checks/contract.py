"""One function's annotations, and the calls that have been found to fit them.

    def double(x: Float32[Tensor, "n"]) -> Float32[Tensor, "2*n"]: ...

For `double(sf.ones(3))`, `admit` checks the argument and keeps a `Call` in which n is 3. Then
`finish` holds the result against that call. A later call with the same types finds both verdicts.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import InitVar
from inspect import Parameter
from itertools import chain
from typing import Any, Final, ForwardRef, NoReturn

from shapeful.algebra.size import Size
from shapeful.errors import TensorTypeError
from shapeful.runtime.checks.arrays import as_argument
from shapeful.runtime.checks.assignments import (
    ABSENT,
    Attribute,
    annotated_assignments,
    read_attributes,
)
from shapeful.runtime.checks.matching import MAX_SIZES, Found
from shapeful.runtime.checks.names import Names, Unresolved, resolve, signature_of
from shapeful.runtime.checks.paths import Path
from shapeful.runtime.checks.reader import Reader
from shapeful.runtime.checks.specs import ANYTHING, Instance, OneOf, Spec

MAX_CALLS: Final = 512
MAX_RESULTS: Final = 64
"""For each call."""
_NOT_READY: Final = ("__new__", "__getattr__", "__getattribute__", "__setattr__", "__del__")
"""In these, an instance's fields cannot be read."""

CONSTRUCTED: Final[dict[int, tuple[tuple[type, str, Size], ...]]] = {}
"""By an instance's id, the sizes that a checked `__init__` gave to its class's parameters."""


def fail(title: str, error: Exception) -> NoReturn:
    """Raise the error again, under the name of the function that the user called."""
    if isinstance(error, RecursionError):
        raise TypeError(f"{title}: a value contains itself, or nests too deeply") from None
    kind = type(error) if isinstance(error, TensorTypeError | Unresolved) else TypeError
    raise kind(f"{title}: {error}") from error.__cause__


class Calls(dict[Hashable, "Call"]):
    """Verdicts by key. A copy starts empty, since keys mean nothing to another process."""

    def __reduce__(self) -> tuple[object, ...]:
        return Calls, ()


class Call:
    """Arguments that fit."""

    __slots__ = ("contract", "found", "results")

    def __init__(self, contract: Contract, found: Found) -> None:
        self.contract: Final = contract
        self.found: Final = found
        self.results: Final[set[Hashable]] = set()
        """The keys of what has been found to fit after them."""

    def check(self, spec: Spec, value: object, name: str) -> None:
        """Hold an item against the arguments. Names that they leave free are bound anew."""
        try:
            key = spec, spec.key(value)
        except (TypeError, RecursionError):
            key = None
        if key not in self.results:
            self.admit(key, spec, value, name, self.found.known)

    def admit(
        self, key: Hashable, spec: Spec, value: object, name: str, known: dict[str, Size]
    ) -> None:
        found = Found(known, self.found.arguments)
        try:
            spec.collect(value, name, found)
            if found.forms or found.choices:
                found.verify(self.found)
        except (TypeError, RecursionError) as error:
            fail(self.contract.title, error)
        if key is not None and len(found.sizes) <= MAX_SIZES:
            if len(self.results) >= MAX_RESULTS:
                self.results.clear()
            self.results.add(key)


class Contract:
    """What a function's annotations ask of its arguments and its result."""

    def __init__(self, function: Any, record: type | None = None) -> None:
        """With `record`, the function builds an instance of it, whose fields are then checked."""
        inner = inspect.unwrap(function)
        self.function: Final = function
        self.code: Final = getattr(inner, "__code__", None)
        self.signature: Final = signature_of(function)
        self.calls: Final = Calls()
        self._path = getattr(inner, "__qualname__", type(inner).__name__)
        self._method = self._path.rpartition(".")[2]
        self._record = record
        self._assignments = annotated_assignments(None if record else inner)
        self._names = Names(record or inner, chain(*self._assignments.hints.values()))
        self.title: Final = record.__name__ if record else _title(self._path)
        self.initialises: Final = self._method == "__init__"
        """If so, the instance stands in for the result."""
        self.parameters: dict[str, Spec] = {}
        self.result = ANYTHING
        self.early: list[Path] = []
        """Each `{argument}` that is read before the call."""
        self.late: list[Path] = []
        """Those that only the result mentions. As in jaxtyping, they are read after the call."""
        self.arguments: list[tuple[Path, bool]] = []
        """What shape functions read, and whether its contents matter."""
        self.constants: dict[str, object] = {}
        """The value of each `{NAME}` that is not a parameter."""
        self.generic: type | None = None
        """The method's class, if its type parameters may be sizes."""
        self.attributes: list[Attribute] = []
        """Those of the instance that the body annotates."""

    def read(self, first: object = None) -> None:
        """Resolve the annotations. A method's class is found through its `first` argument."""
        try:
            self._read(self._owner(first))
        except TypeError as error:
            fail(self.title, error)

    def _read(self, owner: type | None) -> None:
        self._names.look_around()
        if owner:
            self._names.add(owner)
        table = self._names.table()
        reader = Reader(table, owner)
        parameters = {}
        for name, parameter in self.signature.parameters.items():
            parameters[name] = self._read_parameter(reader, parameter, table)
        mentions = reader.mentions
        early = set(mentions.paths)
        self.parameters, self.result = parameters, ANYTHING
        if self._record:
            self.result = reader.fields_of(owner or self._record, self._names)
        elif not self.initialises and self.signature.return_annotation is not Parameter.empty:
            self.result = reader.read(self.signature.return_annotation)
        if owner and not self._record and mentions.binds and self._method not in _NOT_READY:
            self._bind_instance(reader, owner)
        if self.result.stream:
            early = mentions.paths
        self.early = [Path(text) for text in sorted(early)]
        self.late = [Path(text) for text in sorted(mentions.paths - early)]
        self.arguments = [(Path(text), deep) for text, deep in mentions.arguments.items()]
        self.attributes = read_attributes(self._assignments, reader, {*parameters, *table})
        others = [path for each in self.attributes for path in each.paths]
        for path in (*self.early, *self.late, *others, *(path for path, _ in self.arguments)):
            if path.root not in parameters:
                if path.root not in table:
                    raise Unresolved(f"an annotation mentions {path.root}, which is no parameter")
                self.constants[path.root] = table[path.root]

    def _read_parameter(self, reader: Reader, parameter: Parameter, table: dict[str, Any]) -> Spec:
        hint = parameter.annotation
        if self._record:
            # The fields are checked once they are set, and an InitVar never is.
            field = getattr(self._record, "__dataclass_fields__", {}).get(parameter.name)
            hint = field.type if field and "InitVar" in repr(field.type) else None
            hint = resolve(hint, table) if isinstance(hint, str | ForwardRef) else hint
            if not isinstance(hint, InitVar):
                return ANYTHING
        if hint is Parameter.empty:
            return ANYTHING
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            kind = tuple if parameter.kind is Parameter.VAR_POSITIONAL else dict
            return reader.read_rest(hint, kind)
        spec = reader.read(hint)
        if parameter.default is None and spec is not ANYTHING and "None" not in spec.text.split():
            return OneOf(spec, Instance(type(None)))
        return spec

    def _owner(self, first: object) -> type | None:
        # By name, since `dataclass(slots=True)` replaces the class that was decorated.
        path = self._record.__qualname__ if self._record else self._path.rpartition(".")[0]
        lineage = [*type(first).__mro__, *(first.__mro__ if isinstance(first, type) else ())]
        return next((each for each in lineage if each.__qualname__ == path), self._record)

    def _bind_instance(self, reader: Reader, owner: type) -> None:
        """Hold a method of `Linear(Generic[I, O])` to the I and O of its instance."""
        variables = getattr(owner, "__parameters__", ())
        name = next(iter(self.parameters))
        unbound = isinstance(vars(owner).get(self._method), staticmethod | classmethod)
        if not variables or unbound or self.parameters[name] is not ANYTHING:
            return
        self.generic = owner
        fields = reader.sizes_of(owner, variables) or ANYTHING
        if self.initialises:
            self.result = fields
        else:
            self.parameters[name] = fields

    def admit(self, key: Hashable, *values: object) -> Call:
        """Check arguments that have not been seen before."""
        try:
            found = Found({}, {})
            if self.arguments:
                found.arguments = {
                    path.text: as_argument(path.value(self._root(path, values)), deep)
                    for path, deep in self.arguments
                }
            for (name, spec), value in zip(self.parameters.items(), values, strict=True):
                spec.collect(value, name, found)
            if self.early:
                found.known.update(self._sizes(self.early, values))
            if self.generic and not self.initialises:
                remembered = CONSTRUCTED.get(id(values[0]), ())
                found.known.update((n, size) for c, n, size in remembered if c is self.generic)
            found.verify()
        except (TypeError, RecursionError) as error:
            fail(self.title, error)
        call = Call(self, found)
        if key is not None and len(found.sizes) <= MAX_SIZES:
            if len(self.calls) >= MAX_CALLS:
                self.calls.clear()
            self.calls[key] = call
        return call

    def finish(self, call: Call, key: Hashable, result: object, *values: object) -> None:
        """Check a result that has not been seen before."""
        if result is NotImplemented and self._method.startswith("__"):
            return
        known = call.found.known
        if self.late:
            try:
                known = {**known, **self._sizes(self.late, values)}
            except TypeError as error:
                fail(self.title, error)
        name = "" if self._record else "self" if self.initialises else "the result"
        call.admit(key, self.result, result, name, known)

    def held_by(self, instance: object) -> list[object]:
        """The values of the annotated attributes. No property or `__getattr__` is run for them."""
        own = getattr(instance, "__dict__", {})
        return [
            own[name] if name in own else _in_slot(instance, name) for name, *_ in self.attributes
        ]

    def check_attributes(self, call: Call, before: list[object], *values: object) -> None:
        """Hold the attributes that this call has set against their annotations, all at once."""
        found = Found(dict(call.found.known), call.found.arguments)
        instance = next(iter(self.parameters))
        try:
            for each, old, new in zip(
                self.attributes, before, self.held_by(values[0]), strict=True
            ):
                if new is not old and new is not ABSENT:
                    found.known.update(self._sizes(each.paths, values))
                    each.spec.collect(new, f"{instance}.{each.name}", found)
            found.verify(call.found)
        except (TypeError, RecursionError) as error:
            fail(self.title, error)

    def remember(self, call: Call, instance: object) -> None:
        """An ordinary class need not declare its fields, so keep what `__init__` has bound."""
        owner = self.generic
        if owner is None or not hasattr(instance, "__weakref__"):
            return
        first, *others = call.found.bindings()
        sizes = [
            (owner, each.__name__, first.sizes[each.__name__])
            for each in getattr(owner, "__parameters__", ())
            if each.__name__ in first.sizes and not others
        ]
        if id(instance) not in CONSTRUCTED:
            weakref.finalize(instance, CONSTRUCTED.pop, id(instance), None)
        kept = [each for each in CONSTRUCTED.get(id(instance), ()) if each[0] is not owner]
        CONSTRUCTED[id(instance)] = (*kept, *sizes)

    def _root(self, path: Path, values: Sequence[object]) -> object:
        if path.root in self.constants:
            return self.constants[path.root]
        return values[list(self.parameters).index(path.root)]

    def _sizes(self, paths: Iterable[Path], values: Sequence[object]) -> Mapping[str, Size]:
        return {path.text: path.size(self._root(path, values)) for path in paths}


def _in_slot(instance: object, name: str) -> object:
    slot = getattr(type(instance), name, None)
    return getattr(instance, name, ABSENT) if inspect.ismemberdescriptor(slot) else ABSENT


def _title(path: str) -> str:
    return path.rpartition("<locals>.")[2].removesuffix(".__init__").removesuffix(".__new__")
