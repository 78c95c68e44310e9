"""`fuse`: a function as one compiled graph, which is called as the function was."""

from __future__ import annotations

import os
import shutil
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import update_wrapper
from tempfile import mkdtemp
from typing import Any, Final, TypeVar, cast

from numpy import ndarray

from shapeful import engines
from shapeful.algebra.size import Size
from shapeful.algebra.types import TensorType, tensor_in
from shapeful.errors import EngineError, TensorTypeError
from shapeful.ndarrays import clean, to_numpy_dtype
from shapeful.runtime import creation
from shapeful.runtime.checks.contract import fail
from shapeful.runtime.checks.matching import Declared, Found
from shapeful.runtime.eager import TRACER
from shapeful.runtime.interning import intern_type
from shapeful.runtime.tensor import Tensor, with_key
from shapeful.tracing import trees
from shapeful.tracing.blueprint import Blueprint, Output
from shapeful.tracing.exporting import draft_of
from shapeful.tracing.guards import is_always_checked
from shapeful.tracing.inlining import inline_blueprint
from shapeful.tracing.parameters import Fixed
from shapeful.tracing.traced_numbers import as_tensor
from shapeful.tracing.variants import Choice, Variants, type_of

F = TypeVar("F", bound=Callable[..., Any])

MAX_GRAPHS: Final = 16
_MAX_VERDICTS: Final = 1024
_tracer: Final = TRACER.get


def fuse(
    function: F,
    *,
    engine: str = "onnxruntime",
    providers: Sequence[Any] | None = None,
    session_options: Any = None,
) -> F:
    """Trace a function from its annotations, and compile its graph for inputs of any size.

    >>> @fuse
    ... def swish(x: Float32[Tensor, "n d"]) -> Float32[Tensor, "n d"]:
    ...     return x * op.Sigmoid(x)

    The result checks each call against the annotations and the function's asserts on sizes. It
    holds copies of the tensors that the function uses, as they are now.
    """
    if isinstance(providers, str):
        raise TypeError(f"providers is a list, such as [{providers!r}]")
    engines.load(engine)
    if isinstance(function, Fused):
        variants, blueprint = function.variants, function.blueprint
    else:
        variants = Variants(function)
        blueprint = variants.trace(variants.first)
    fused = Fused(variants, {variants.first.key: blueprint}, engine, providers, session_options)
    return cast(F, update_wrapper(fused, function, updated=()))


class _Compiled:
    def __init__(self, blueprint: Blueprint, settings: dict[str, Any]) -> None:
        self.blueprint: Final = blueprint
        self.declared: Final = [Declared(each.declared) for each in blueprint.inputs]
        self.outputs: Final = blueprint.outputs
        self.is_bare: Final = blueprint.result.tree is None and not blueprint.measured
        self.doubts: Final = list(filter(is_always_checked, blueprint.guards))
        draft = draft_of(blueprint, None, with_measured=True)
        if draft.is_large:
            folder = mkdtemp(prefix="shapeful-")
            weakref.finalize(self, _remove, folder, os.getpid())
            draft.save(source := os.path.join(folder, "fused.onnx"))
        draws = any(n.op in engines.RANDOM_OPERATORS for n in blueprint.recording.graph.all_nodes())
        try:
            program = engines.compile_model(
                source if draft.is_large else draft.serialized(), draws=draws, **settings
            )
        except EngineError as error:
            raise EngineError(f"{blueprint.title} is refused by the engine: {error}") from None
        self.run: Final = program.run

    def verify(self, types: Sequence[TensorType]) -> None:
        """Hold the inputs' types against the annotations."""
        blueprint = self.blueprint
        found = Found(blueprint.known.copy(), {})
        for each, declared, x in zip(blueprint.inputs, self.declared, types, strict=True):
            if each.kind is int and x.value:
                found.known[f"{{{each.path}}}"] = cast(Size, x.value[0])
            found.add(each.path, (declared, x.dtype, len(x.shape), x.labels, x.denotation), x.shape)
        found.verify()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class _Route:
    """What calls have in common if they are written alike, and differ only in sizes."""

    def __init__(self, compiled: _Compiled, places: Sequence[int], leaves: Sequence[Any]) -> None:
        """`places` says which of a call's leaves each input is."""
        blueprint = compiled.blueprint
        self.compiled: Final = compiled
        self.inputs: Final = list(zip(blueprint.inputs, places, strict=True))
        self.feeds: Final[list[tuple[str, int]]] = []
        self.numbers: Final[dict[str, Any]] = {}
        """The scalar inputs, whose values are part of a call's key."""
        for name, (each, at) in zip(blueprint.recording.graph.inputs, self.inputs, strict=True):
            if each.kind in (int, float):
                self.numbers[name] = creation.tensor(leaves[at], min(each.declared.dtype))._data
            else:
                self.feeds.append((name, at))


class _Call:
    """Arguments that have passed their checks. It keeps their types and none of their data."""

    __slots__ = ("compiled", "feeds", "key", "last", "measured", "numbers", "run", "sizes", "types")

    def __init__(self, route: _Route, leaves: Sequence[Any]) -> None:
        self.compiled = compiled = route.compiled
        self.run, self.feeds, self.numbers = compiled.run, route.feeds, route.numbers
        self.types = types = [
            x._type.type if type(x := leaves[at]) is Tensor else type_of(each, x)
            for each, at in route.inputs
        ]
        compiled.verify(types)
        blueprint = compiled.blueprint
        self.sizes = sizes = blueprint.sizes(types)
        is_usual = min(cast(Any, sizes.values()), default=1) > 0
        for guard in compiled.doubts if is_usual else blueprint.guards:
            guard.check(sizes)
        self.measured: list[int] = []
        """The latest sizes that only a run tells, which have passed their checks."""
        self.last: tuple[object, Sequence[Any]] = None, ()
        """The shapes of the latest outputs and their type keys, if they were all Tensors."""
        self.key: Any = None
        """That of the latest result, if it was one Tensor."""

    def finished(self, values: list[Any]) -> Any:
        compiled = self.compiled
        blueprint, outputs = compiled.blueprint, compiled.outputs
        if blueprint.measured and (found := [*map(int, values[len(outputs) :])]) != self.measured:
            sizes = self.sizes | dict(zip(blueprint.measured, found, strict=True))
            for guard in blueprint.late_guards:
                guard.check(sizes)
            self.measured = found
        shapes = [getattr(each, "shape", None) for each in values]
        last, keys = self.last
        if shapes == last:
            results = list(map(with_key, values, keys))
        else:
            results = list(map(self._result, outputs, values))
            if all(type(each) is Tensor for each in results):
                self.last = shapes, [each._type for each in results]
                self.key = results[0]._type if compiled.is_bare else None
        return results[0] if compiled.is_bare else blueprint.packed(results)

    def _result(self, output: Output, value: Any) -> Any:
        if isinstance(value, list):
            return [self._result(output, item) for item in value]
        if output.kind is ndarray or not isinstance(value, ndarray):
            return value
        if output.kind is not Tensor:
            return value.item()
        x = tensor_in(output.type)
        labels = x.labels
        if any(each.labels for each in self.types):
            # As for mypy, an argument's labels follow the names of its sizes.
            recording = self.compiled.blueprint.recording
            given: dict[Size, str | None] = {
                size: label
                for name, each in zip(recording.graph.inputs, self.types, strict=True)
                for size, label in zip(recording.tensor_type(name).shape, each.labels, strict=False)
                if not isinstance(size, int)
            }
            labels = tuple(label or given.get(size) for size, label in x.dims)
        fits = any(labels) and len(labels) == value.ndim and x.variadic_at is None
        found = TensorType(x.dtype, value.shape, labels if fits else (), x.denotation)
        return with_key(value, intern_type(found))


class Fused:
    """What `fuse` returns."""

    def __init__(
        self,
        variants: Variants,
        blueprints: dict[Hashable, Blueprint],
        engine: str,
        providers: Sequence[Any] | None,
        options: Any,
    ) -> None:
        self.variants: Final = variants
        self.blueprint: Final = blueprints[variants.first.key]
        self._settings = {"engine": engine, "providers": providers, "session_options": options}
        self._graphs = {key: _Compiled(each, self._settings) for key, each in blueprints.items()}
        self._routes: dict[Hashable, _Route] = {}
        self._calls: dict[Hashable, _Call] = {}

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        if _tracer():
            return self._inlined(given, named)
        key: list[object] = [*named]
        values: list[Any] = []
        for x in (*given, *named.values()) if named else given:
            if type(x) is Tensor:
                key.append(x._type)
                values.append(x._data)
            elif type(x) is ndarray and x.dtype.isbuiltin == 1 and x.flags.aligned:
                key.append((x.dtype, x.shape))
                values.append(x)
            else:
                key.append(_read(x, values))
        try:
            call = self._calls[tuple(key)]
        except (KeyError, TypeError):
            call = self._admit(tuple(key), given, named)
        feeds = call.numbers.copy()
        for name, at in call.feeds:
            feeds[name] = values[at]
        try:
            outputs = call.run(feeds)
            found = call.key
            if found is not None and outputs[0].shape == found.type.shape:
                return with_key(outputs[0], found)
            return call.finished(outputs)
        except (EngineError, TensorTypeError) as error:
            raise type(error)(f"{self.variants.title}: {error}") from None

    def _choose(
        self, given: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Choice, dict[str, Any]]:
        try:
            arguments = self.variants.signature.bind(*given, **named).arguments
            return self.variants.choose(arguments), arguments
        except TypeError as error:
            fail(self.variants.title, error)

    def _compiled(self, choice: Choice) -> _Compiled:
        found = self._graphs.get(choice.key)
        if found is None:
            found = _Compiled(self.variants.trace(choice), self._settings)
            graphs = {**self._graphs, choice.key: found}
            if len(graphs) > MAX_GRAPHS:
                del graphs[list(graphs)[1]]
                self._routes.clear()
                self._calls.clear()
            self._graphs = graphs
        return found

    def _admit(self, key: Hashable, given: tuple[Any, ...], named: dict[str, Any]) -> _Call:
        """Check arguments whose types are new."""
        leaves: list[Any] = []
        family: list[Hashable] = [*named]
        for x in (*given, *named.values()):
            if type(x) is Tensor:
                leaves.append(x)
            else:
                family.append(trees.flatten(x, leaves))
            family.append(len(leaves))
        family += [x._type.family if type(x) is Tensor else _family(x) for x in leaves]
        try:
            route = self._routes[kin := tuple(family)]
        except (KeyError, TypeError):
            route = self._route(given, named, leaves)
            if not self.variants.by_sizes:
                _remember(self._routes, kin, route)
        try:
            call = _Call(route, leaves)
        except (EngineError, TensorTypeError) as error:
            raise type(error)(f"{self.variants.title}: {error}") from None
        _remember(self._calls, key, call)
        return call

    def _route(self, given: tuple[Any, ...], named: dict[str, Any], leaves: list[Any]) -> _Route:
        choice, arguments = self._choose(given, named)
        starts, before = {}, list[Any]()
        for name in [*(name for name in arguments if name not in named), *named]:
            starts[name] = len(before)
            trees.flatten(named[name] if name in named else arguments[name], before)
        places = [starts[name] + at for name, at, _ in choice.inputs]
        return _Route(self._compiled(choice), places, leaves)

    def _inlined(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        choice, arguments = self._choose(given, named)
        compiled = self._compiled(choice)
        values = []
        for name, at, type_ in choice.inputs:
            trees.flatten(arguments[name], leaves := list[Any]())
            values.append(as_tensor(leaves[at], to_numpy_dtype(type_.dtype)))
        try:
            compiled.verify(types := [type_ for *_, type_ in choice.inputs])
            sizes = compiled.blueprint.sizes(types)
            return inline_blueprint(compiled.blueprint, values, sizes)
        except TensorTypeError as error:
            fail(self.variants.title, error)

    def __reduce__(self) -> tuple[object, ...]:
        engine, providers, options = self._settings.values()
        blueprints = {key: each.blueprint for key, each in self._graphs.items()}
        options = engines.portable(cast(str, engine), options)
        names = {name: vars(self)[name] for name in ("__name__", "__doc__") if name in vars(self)}
        return Fused, (self.variants, blueprints, engine, providers, options), names

    def __repr__(self) -> str:
        return f"<fused {self.variants.title}>"


def _remember(table: dict[Hashable, Any], key: Hashable, value: object) -> None:
    if len(table) >= _MAX_VERDICTS:
        table.clear()
    try:  # noqa: SIM105  `suppress` would cost a tenth of the call.
        table[key] = value
    except TypeError:
        pass  # A default that was passed may have no hash.


def _family(leaf: Any) -> Any:
    if isinstance(leaf, Tensor | ndarray):
        return type(leaf), leaf.dtype, leaf.ndim
    return Fixed(leaf).key


def _read(argument: Any, values: list[Any]) -> Hashable:
    """Add what an engine would take for each leaf of an argument, and give the argument's key."""
    leaves: list[Any] = []
    key: list[Hashable] = [trees.flatten(argument, leaves)]
    for x in leaves:
        if isinstance(x, Tensor):
            key.append(x._type)
            values.append(x._data)
        elif isinstance(x, ndarray):
            key.append((x.dtype, x.shape))
            values.append(clean(x))
        else:
            key.append(Fixed(x).key)
            values.append(x)
    return tuple(key)
