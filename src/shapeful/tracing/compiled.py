"""One graph of a fused function in its engine, and the checks of a call to it.

A call is checked in three steps, each of which is remembered. A `Compiled` graph serves all calls
with the same dtypes, ranks and settings. A `Route` says which argument feeds which input. A `Call`
has passed the checks on its sizes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Final, cast

from numpy import dtype, generic, ndarray

from shapeful.algebra.size import Size
from shapeful.algebra.types import TensorType, tensor_in
from shapeful.errors import EngineError
from shapeful.runtime import creation
from shapeful.runtime.checks.matching import Declared, Found
from shapeful.runtime.interning import intern_type
from shapeful.runtime.tensor import Tensor, with_key
from shapeful.tracing.blueprint import Blueprint, Output
from shapeful.tracing.guards import is_always_checked
from shapeful.tracing.variants import type_of
from shapeful.tracing.weights_on_disk import compiled_run


class Compiled:
    def __init__(self, blueprint: Blueprint, settings: Mapping[str, Any]) -> None:
        self.blueprint: Final = blueprint
        self.declared: Final = [Declared(each.declared) for each in blueprint.inputs]
        self.outputs: Final = blueprint.outputs
        self.is_bare: Final = blueprint.result.tree is None and not blueprint.measured
        self.doubts: Final = list(filter(is_always_checked, blueprint.guards))
        try:
            self.run: Final = compiled_run(blueprint, settings)
        except EngineError as error:
            raise EngineError(f"{blueprint.title} is refused by the engine: {error}") from None

    def verify(self, types: Sequence[TensorType]) -> None:
        """Hold the inputs' types against the annotations."""
        blueprint = self.blueprint
        found = Found(blueprint.known.copy(), {})
        for each, declared, x in zip(blueprint.inputs, self.declared, types, strict=True):
            if each.kind is int and x.value:
                found.known[f"{{{each.path}}}"] = cast(Size, x.value[0])
            found.add(each.path, (declared, x.dtype, len(x.shape), x.labels, x.denotation), x.shape)
        found.verify()


class Route:
    """What calls have in common if they are written alike, and differ only in sizes."""

    def __init__(self, compiled: Compiled, places: Sequence[int], leaves: Sequence[Any]) -> None:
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


class Call:
    """Arguments that have passed their checks. It keeps their types and none of their data."""

    __slots__ = ("compiled", "feeds", "key", "last", "measured", "numbers", "run", "sizes", "types")

    def __init__(self, route: Route, leaves: Sequence[Any]) -> None:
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
            return dtype(value.dtype.name).type(value) if output.kind is generic else value.item()
        x = tensor_in(output.type)
        labels = x.labels
        if any(each.labels for each in self.types):
            # As in the analysis, an argument's labels follow the names of its sizes.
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
