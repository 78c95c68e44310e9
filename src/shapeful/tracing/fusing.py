"""`fuse`: a function as one compiled graph, which is called as the function was."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial, update_wrapper
from typing import Any, Final, TypeVar, cast

from numpy import ndarray

from shapeful import engines
from shapeful.errors import EngineError, EngineShapeError, TensorTypeError, failed_check
from shapeful.ndarrays import clean, to_numpy_dtype
from shapeful.runtime.checks.contract import fail
from shapeful.runtime.checks.names import Unresolved
from shapeful.runtime.eager import TRACER
from shapeful.runtime.tensor import Tensor, with_key
from shapeful.tracing import pickling, trees
from shapeful.tracing.blueprint import Blueprint
from shapeful.tracing.compiled import Call, Compiled, Route
from shapeful.tracing.inlining import inline_blueprint
from shapeful.tracing.settings import is_portable
from shapeful.tracing.traced_ndarrays import as_operand
from shapeful.tracing.variants import Choice, Variants

F = TypeVar("F", bound=Callable[..., Any])

_Traced = tuple[Variants, dict[Hashable, Blueprint]]

MAX_GRAPHS: Final = 16
_MAX_VERDICTS: Final = 1024
_tracer: Final = TRACER.get


def fuse(
    function: F,
    *,
    example: tuple[Any, ...] | None = None,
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

    `example` is a tuple of arguments. It settles what the annotations leave open: the length of a
    list, whether an optional is there, a dtype or a rank.
    """
    if isinstance(providers, str):
        raise TypeError(f"providers is a list, such as [{providers!r}]")
    engines.load(engine)
    settings = {"engine": engine, "providers": providers, "session_options": session_options}
    fused = Fused(partial(_first_graph, function, example), settings)
    # An annotation may name a class that is defined further down. Then the first call traces.
    with suppress(Unresolved):
        fused.blueprint()
    return cast(F, update_wrapper(fused, function, updated=()))


def _first_graph(function: Callable[..., Any], example: tuple[Any, ...] | None) -> _Traced:
    if isinstance(function, Fused):
        variants = function._variants
        choice = variants.first if example is None else variants.choose(example, {})[0]
        return variants, {choice.key: function.blueprint(example)}
    variants = Variants(function, example)
    return variants, {variants.first.key: variants.trace_first()}


class Fused:
    """What `fuse` returns."""

    __module__ = "shapeful"

    def __init__(self, trace: Callable[[], _Traced], settings: Mapping[str, Any]) -> None:
        self._trace, self._settings = trace, settings
        self._graphs: dict[Hashable, Compiled] = {}
        """The first is that of the annotations or the example, and is never dropped."""
        self._routes: dict[Hashable, Route] = {}
        self._calls: dict[Hashable, Call] = {}

    @cached_property
    def _variants(self) -> Variants:
        variants, blueprints = self._trace()
        self._graphs = {key: Compiled(each, self._settings) for key, each in blueprints.items()}
        self._trace = lambda: (variants, blueprints)  # This lets go of the example.
        return variants

    def blueprint(self, example: tuple[Any, ...] | None = None) -> Blueprint:
        """The graph for these arguments, or else the first."""
        variants = self._variants
        if example is None:
            return next(iter(self._graphs.values())).blueprint
        return self._compiled(variants.choose(example, {})[0]).blueprint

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
                key.append(self._read(x, values))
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
            raise self._titled(error) from None

    def _titled(self, error: Exception) -> Exception:
        if need := failed_check(error):
            return EngineShapeError(f"{self._variants.title}: needs {need}")
        return type(error)(f"{self._variants.title}: {error}")

    def _read(self, argument: Any, values: list[Any]) -> Hashable:
        """Add what an engine would take for each leaf of an argument, and give its key."""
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
                key.append(self._variants.keys.of_leaf(x))
                values.append(x)
        return tuple(key)

    def _family(self, leaf: Any) -> Hashable:
        if isinstance(leaf, Tensor | ndarray):
            return isinstance(leaf, Tensor), leaf.dtype, leaf.ndim
        return self._variants.keys.of_leaf(leaf)

    def _compiled(self, choice: Choice) -> Compiled:
        found = self._graphs.get(choice.key)
        if found is None:
            found = Compiled(self._variants.trace_another(choice), self._settings)
            graphs = {**self._graphs, choice.key: found}
            if len(graphs) > MAX_GRAPHS:
                del graphs[list(graphs)[1]]
                self._routes.clear()
                self._calls.clear()
            self._graphs = graphs
        return found

    def _admit(self, key: Hashable, given: tuple[Any, ...], named: dict[str, Any]) -> Call:
        """Check arguments whose types are new."""
        leaves: list[Any] = []
        family: list[Hashable] = [*named]
        for x in (*given, *named.values()):
            if type(x) is Tensor:
                leaves.append(x)
            else:
                family.append(trees.flatten(x, leaves))
            family.append(len(leaves))
        family += [x._type.family if type(x) is Tensor else self._family(x) for x in leaves]
        try:
            route = self._routes[kin := tuple(family)]
        except (KeyError, TypeError):
            route = self._route(given, named, leaves)
            if not self._variants.by_sizes:
                _remember(self._routes, kin, route)
        try:
            call = Call(route, leaves)
        except (EngineError, TensorTypeError) as error:
            raise self._titled(error) from None
        _remember(self._calls, key, call)
        return call

    def _route(self, given: tuple[Any, ...], named: dict[str, Any], leaves: list[Any]) -> Route:
        choice, arguments = self._variants.choose(given, named)
        starts, before = {}, list[Any]()
        for name in [*(name for name in arguments if name not in named), *named]:
            starts[name] = len(before)
            trees.flatten(named[name] if name in named else arguments[name], before)
        places = [starts[name] + at for name, at, _ in choice.inputs]
        return Route(self._compiled(choice), places, leaves)

    def _inlined(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        choice, arguments = self._variants.choose(given, named)
        compiled = self._compiled(choice)
        values = []
        for name, at, type_ in choice.inputs:
            trees.flatten(arguments[name], leaves := list[Any]())
            values.append(as_operand(leaves[at], to_numpy_dtype(type_.dtype)))
        try:
            compiled.verify(types := [type_ for *_, type_ in choice.inputs])
            sizes = compiled.blueprint.sizes(types)
            return inline_blueprint(compiled.blueprint, values, sizes)
        except TensorTypeError as error:
            fail(self._variants.title, error)

    def __getstate__(self) -> dict[str, Any]:
        variants, settings = self._variants.state(), dict(self._settings)
        settings["session_options"] = engines.portable(
            settings["engine"], settings["session_options"]
        )
        (key, first), *others = ((key, each.blueprint) for key, each in self._graphs.items())
        blueprints = {key if is_portable(key) else "first": first}
        blueprints |= {key: each for key, each in others if is_portable(key)}
        names = {name: vars(self)[name] for name in ("__name__", "__doc__") if name in vars(self)}
        return {"settings": settings, "names": names, **pickling.packed(variants, blueprints)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if "version" in state:
            Fused.__init__(self, partial(pickling.unpacked, state), state["settings"])
        # Version 0.1.0 kept only the names here. See `old_pickles`.
        vars(self).update(state.get("names", state))
        self.blueprint()

    def __repr__(self) -> str:
        return f"<fused {self._variants.title}>"


def _remember(table: dict[Hashable, Any], key: Hashable, value: object) -> None:
    if len(table) >= _MAX_VERDICTS:
        table.clear()
    try:  # noqa: SIM105  `suppress` would cost a tenth of the call.
        table[key] = value
    except TypeError:
        pass  # A default that was passed may have no hash.
