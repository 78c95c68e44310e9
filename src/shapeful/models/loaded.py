"""A `Model`'s state: the engine's program, the signature, and the calls that have passed."""

from __future__ import annotations

import os
from collections import namedtuple
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeAlias

from numpy import ndarray

from shapeful import engines, graph_support
from shapeful.errors import (
    EngineError,
    EngineShapeError,
    FeedError,
    ModelError,
    TensorTypeError,
    failed_check,
)
from shapeful.graph.declarations import metadata_of, signature_of
from shapeful.graph.proofs import prove
from shapeful.models import contents
from shapeful.models.feeds import Call, Ports
from shapeful.models.guard import Guard
from shapeful.models.origin import Origin, require_unchanged
from shapeful.models.session_outline import describes, outline_of
from shapeful.onnx_files import protos
from shapeful.onnx_files.loading import (
    OrtFormatError,
    Source,
    all_nodes,
    external_files,
    is_text,
    name_of,
    read_model,
    read_outline,
)
from shapeful.rules.schema import DEFAULT_OPSETS, find_schema
from shapeful.runtime.eager import TRACER
from shapeful.runtime.execution.model_bytes import IR_VERSION
from shapeful.runtime.tensor import Tensor, with_key
from shapeful.signatures.names import identifiers, listed
from shapeful.stubs.fitting import differences, merged

if TYPE_CHECKING:
    import onnx

Compute: TypeAlias = Callable[[Mapping[str, Any]], list[Any]]

_PICKLE_VERSION: Final = 1
_MAX_VERDICTS: Final = 1024
_MAX_RECEIVED: Final = 4
_shape: Final = attrgetter("shape")


class Recipe(NamedTuple):
    """The way to load a model."""

    source: Source
    engine: str
    providers: Sequence[Any] | None
    options: Any


class Loaded:
    """It is apart from whatever a subclass of `Model` adds. `kind` is that subclass."""

    def __init__(self, kind: type, title: str, recipe: Recipe, session: Any = None) -> None:
        self._kind, self.title, self._recipe = kind, title, recipe
        self._identity = os.urandom(16)
        """Shared with its pickled copies, so that a process loads only the first that it gets."""
        self._origin = Origin(recipe.source)
        self.again = self._origin.again
        model = self._outline(session)
        if model is None:
            session = session or self._compiled(self._origin.source).session
            model = outline_of(session)
        self._origin.take_note_of(model)
        self.opsets, self.metadata = protos.opsets_of(model), metadata_of(model)
        self._adopt_signature(model, recipe.source)
        self._verdicts: dict[Hashable, Call] = {}
        # A provider or an option may look for other files beside the model's.
        by_path = (recipe.providers or recipe.options) and not is_text(recipe.source)
        again = self._origin.source if by_path else self.again()
        if _is_only_stamped_too_new(model):
            again = _restamped(read_model(again))
        draws = any(node.op_type in engines.RANDOM_OPERATORS for node in all_nodes(model))
        self._program = self._compiled(again, draws, session)
        self._replaced: list[str] = []
        """The weights that the options give other values. A pickled copy would have the file's."""
        if recipe.options is not None and recipe.engine == "onnxruntime":
            names = {each.name for each in model.graph.initializer}
            self._replaced = engines.load(recipe.engine).replaced_weights(self.session, names)
        self._guard = Guard(model, signature_of(model), self._origin)
        self.conditions = self._guard.signature.conditions
        self._compute = self._watched(self._program.run)

    def _outline(self, session: Any) -> onnx.ModelProto | None:
        """None where only a session can tell what the model takes and gives."""
        try:
            # Options can tell the engine of external weights that are not beside the file.
            model = read_outline(self._recipe.source, find_weights=self._recipe.options is None)
        except ModelError as error:
            if session or (type(error) is OrtFormatError and self._recipe.engine == "onnxruntime"):
                return None
            raise
        return model if session is None or describes(model, session) else None

    def _compiled(self, source: bytes | str, draws: bool = False, session: Any = None) -> Any:
        _, engine, providers, options = self._recipe
        try:
            return engines.compile_model(
                source,
                engine=engine,
                providers=providers,
                session_options=options,
                draws=draws,
                session=session,
            )
        except EngineError as error:
            raise _load_error(self._recipe.source, error) from None

    def _watched(self, compute: Compute) -> Compute:
        watches = self._guard.watches
        return partial(_after_watches, watches, compute) if watches else compute

    @property
    def session(self) -> Any:
        return self._onnxruntime_program("a session").session

    def _onnxruntime_program(self, wanted: str) -> Any:
        if self._program is None:
            raise ModelError(f"{self.title} is closed")
        if self._recipe.engine != "onnxruntime":
            raise ModelError(
                f"{self.title} runs on {self._recipe.engine}: only onnxruntime has {wanted}"
            )
        return self._program

    def _adopt_signature(self, model: onnx.ModelProto, source: Source) -> None:
        self.signature = file = signature_of(model)
        self._output_names = names = [name for name, _ in file.outputs]
        self._positions: list[int] | None = None
        if from_stub := hasattr(self._kind, "input_names"):
            # It needs jaxtyping, which is slow to import.
            from shapeful.stubs.from_class import read_class

            stub, parameters, result = read_class(self._kind)
            if found := differences(stub, model):
                heading = f"{name_of(source)} does not fit {self._kind.__name__}:"
                raise ModelError("\n  ".join((heading, *found)))
            self.signature = merged(stub, file)
            parameters += list(self.signature.inputs)[len(parameters) :]
            if (ours := [name for name, _ in stub.outputs]) != names:
                self._positions = list(map(names.index, ours))
        else:
            parameters = identifiers(file.inputs, "input")
            fields = tuple(identifiers(names, "output"))
            result = None if len(names) == 1 else _outputs_class(fields)
        self._pack = result and partial(tuple.__new__, result)
        self._ports = Ports(self.signature, stub.inputs if from_stub else None)
        self.order = tuple(self.signature.inputs)
        pairs = zip(parameters, self.order, strict=True)
        self._aliases = {ours: theirs for ours, theirs in pairs if ours != theirs}

    def feed(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """The arguments under the file's names."""
        if not (inputs or self._aliases):
            return named
        if len(inputs) > len(self.order):
            takes = listed(self.order)
            raise FeedError(f"{self.title}: {len(inputs)} inputs are given, for {takes}")
        feed = dict(zip(self.order, inputs, strict=False)) if inputs else {}
        for given, value in named.items():
            name = self._aliases.get(given, given)
            if name in feed:
                raise FeedError(f"{self.title}: input {name!r} is given twice")
            feed[name] = value
        return feed

    def _check_names(self, feed: Mapping[str, Any]) -> None:
        known = self.signature.inputs
        try:
            self.signature.check_names([n for n in feed if feed[n] is not None or n not in known])
        except FeedError as error:
            has_dict = any(isinstance(value, dict) for value in feed.values())
            hint = ". To pass a dict of inputs, write model(**feed)" * has_dict
            raise FeedError(f"{self.title}: {error}{hint}") from None

    def run_named(
        self, names: Sequence[str] | None, feed: dict[str, Any], options: Any
    ) -> list[Any]:
        """As `InferenceSession.run`."""
        compute, positions = None, None
        if names:
            try:
                positions = self.signature.positions_of(names)
            except FeedError as error:
                raise FeedError(f"{self.title}: {error}") from None
        all_names = self._output_names
        is_partial = names and len(names) < len(all_names) and self._recipe.engine == "onnxruntime"
        if is_partial or options is not None:
            program = self._onnxruntime_program("run options")
            compute = self._watched(partial(program.run_named, list(names or all_names), options))
        if len(feed) > len(self.order):
            # A session overlooks any name whose value is None.
            feed = {name: value for name, value in feed.items() if value is not None}
        result = self.run(feed, compute)
        outputs = result if self._pack else (result,)
        return [outputs[at] for at in positions] if positions else list(outputs)

    def run(self, feed: dict[str, Any], compute: Compute | None = None) -> Any:
        """Every call comes here. Its first lines are the cost of a call on a tiny model."""
        key: list[object] = []
        arrays = {}
        for name in feed:
            x = feed[name]
            if type(x) is ndarray and x.flags.aligned:
                key += name, x.dtype, x.shape
                arrays[name] = x
            elif type(x) is Tensor:
                key += name, x._type
                arrays[name] = x._data
            else:
                key += name, x is None
        call = self._verdicts.get(types := tuple(key))
        if call is None:
            # Symbolic types are never remembered, so a call inside a trace always gets here.
            if TRACER.get() and (inlined := self._inlined(feed)) is not None:
                return self._pack(inlined) if self._pack else inlined[0]
            call, arrays = self._checked(feed, types)
        try:
            outputs = (compute or self._compute)(arrays)
        except (EngineError, TensorTypeError) as error:
            raise self._explained(error, call, arrays) from error.__cause__
        if self._pack:
            if self._positions:
                outputs = [outputs[at] for at in self._positions]
            return self._pack(outputs if call.gives_raw else self._finished(call, outputs))
        output = outputs[0]
        if call.gives_raw:
            return output
        shapes, keys = call.last
        if type(output) is ndarray and [output.shape] == shapes:
            return with_key(output, keys[0]) if keys else output
        return self._finished(call, outputs)[0]

    def _explained(self, error: Exception, call: Call, arrays: Mapping[str, Any]) -> Exception:
        if isinstance(error, EngineError):
            if need := failed_check(error):
                return EngineShapeError(f"{self.title}: needs {need}")
            ours = self._guard.explanation(call.types, arrays)
            if ours is None:
                return error
            return EngineShapeError(f"{self.title}: {ours}. The engine says: {error}")
        return type(error)(f"{self.title}: {error}")

    def _inlined(self, feed: dict[str, Any]) -> list[Any] | None:
        """The outputs as values of the trace. None if no input is one."""
        tracing = graph_support.load()
        if not tracing.is_traced([*feed.values()]):
            return None
        self._check_names(feed)
        given = {name: value for name, value in feed.items() if value is not None}
        outputs = [name for name, _ in self.signature.outputs]
        try:
            return tracing.inline_model(
                self.again(), self._ports, self._guard.signature, outputs, given
            )
        except TensorTypeError as error:
            raise type(error)(f"{self.title}: {error}") from None

    def _checked(
        self, feed: dict[str, Any], types: tuple[object, ...]
    ) -> tuple[Call, dict[str, Any]]:
        """Check a call with types that are new, and give the values that the engine takes."""
        arrays = {name: value for name, value in feed.items() if value is not None}
        self._check_names(feed)
        try:
            call = Call(self._ports, arrays)
            is_settled = self._guard.check(call.types, arrays)
        except TensorTypeError as error:
            raise type(error)(f"{self.title}: {error}") from None
        # False in the key stands for a value whose type it does not tell.
        if is_settled and call.takes_raw and not any(part is False for part in types):
            if len(self._verdicts) >= _MAX_VERDICTS:
                self._verdicts.clear()
            self._verdicts[types] = call
        return call, arrays

    def _finished(self, call: Call, outputs: list[Any]) -> list[Any]:
        """Outputs with the shapes that passed last time need no second check."""
        try:
            shapes: object = list(map(_shape, outputs))
        except AttributeError:
            shapes = None
        passed, keys = call.last
        if shapes == passed and shapes:
            return list(map(with_key, outputs, keys)) if keys else outputs
        try:
            results = call.finished(outputs)
        except TensorTypeError as error:
            raise type(error)(f"{self.title}: {error}") from None
        if shapes:
            call.last = shapes, [each._type for each in results] if call.has_tensors else ()
        return results

    @cached_property
    def nodes(self) -> tuple[contents.Node, ...]:
        source = self.again()
        return contents.nodes_of(read_outline(source).graph, source)

    @cached_property
    def parameters(self) -> contents.Parameters:
        source = self.again()
        return contents.Parameters(read_model(source).graph, source)

    def close(self) -> None:
        self._program, self._compute = None, partial(_refuse_closed, self.title)
        vars(self).pop("parameters", None)
        _RECEIVED.pop((self._identity, self._kind), None)

    def as_plain_data(self) -> dict[str, Any]:
        """What a pickle holds. `from_plain_data` must go on reading every version of it."""
        source, (_, engine, providers, options) = self.again(), self._recipe
        if self._replaced:
            raise ModelError(
                f"{self.title} cannot be pickled: its session_options replace the initializer "
                f"{self._replaced[0]!r}, and onnxruntime does not give that value back. Save the "
                "weights in the model, or load it in each process"
            )
        # The receiver may be another machine, so the model itself goes along wherever it can.
        if isinstance(source, str) and not self._origin.is_split:
            source = Path(source).read_bytes()
        return {
            "version": _PICKLE_VERSION,
            "identity": self._identity,
            "title": self.title,
            "source": source,
            "files": self._origin.fingerprints if isinstance(source, str) else {},
            "engine": engine,
            "providers": providers,
            "options": engines.portable(engine, options),
        }


_RECEIVED: Final[dict[tuple[bytes, type], Loaded]] = {}
"""The models that were last unpickled. A worker gets the same one again with every task."""


def from_plain_data(kind: type, data: Mapping[str, Any]) -> Loaded:
    if data["version"] > _PICKLE_VERSION:
        raise ModelError(
            "this Model was pickled by a newer shapeful: upgrade it to read the pickle"
        )
    identity = data["identity"]
    first = _RECEIVED.get((identity, kind))
    if first is None:
        require_unchanged(data["files"])
        recipe = Recipe(*(data[field] for field in Recipe._fields))
        first = _RECEIVED[identity, kind] = Loaded(kind, data["title"], recipe)
        first._identity = identity
        for oldest in list(_RECEIVED)[:-_MAX_RECEIVED]:
            _RECEIVED.pop(oldest, None)
    # A copy, so that closing it closes no other.
    return copy(first)


def _after_watches(
    watches: Sequence[Callable[[Mapping[str, Any]], None]],
    compute: Compute,
    arrays: Mapping[str, Any],
) -> list[Any]:
    for watch in watches:
        watch(arrays)
    return compute(arrays)


def _is_only_stamped_too_new(model: onnx.ModelProto) -> bool:
    """onnx writes an opset that engines refuse, even where no operator has changed in it."""
    opset, accepted = protos.opsets_of(model).get(""), DEFAULT_OPSETS[""]
    if opset != accepted + 1 or external_files(model):
        return False
    names = {node.op_type for node in all_nodes(model) if node.domain in ("", "ai.onnx")}
    schemas = (find_schema(name, "", opset) for name in names)
    return all(each and each.version <= accepted for each in schemas)


def _restamped(model: onnx.ModelProto) -> bytes:
    model.ir_version = min(model.ir_version, IR_VERSION)
    for each in (*model.opset_import, *(i for f in model.functions for i in f.opset_import)):
        if each.domain in ("", "ai.onnx"):
            each.version = min(each.version, DEFAULT_OPSETS[""])
    return bytes(model.SerializeToString())


def _refuse_closed(title: str, _: object) -> list[Any]:
    raise ModelError(f"{title} is closed")


def _load_error(source: Source, refusal: EngineError) -> Exception:
    """Our own account of a model that the engine refuses, if we have one."""
    try:
        model = read_outline(source)
    except OrtFormatError:
        return EngineError(f"{name_of(source)} is refused by the engine: {refusal}")
    try:
        faults = prove(model, signature_of(model).inputs).faults
    except ModelError as error:
        return ModelError(f"{name_of(source)} {error}")
    if faults:
        return ModelError(f"{name_of(source)} is faulty: {faults[0]}. The engine says: {refusal}")
    return EngineError(f"{name_of(source)} is refused by the engine: {refusal}")


@lru_cache(maxsize=256)
def _outputs_class(fields: tuple[str, ...]) -> type[tuple[Any, ...]]:
    """The class has no name to be pickled by, so its instances pickle with their fields."""

    def reduce(self: tuple[Any, ...]) -> tuple[object, ...]:
        return outputs_tuple, (fields, tuple(self))

    members = {"__slots__": (), "__reduce__": reduce}
    return type("Outputs", (namedtuple("Outputs", fields),), members)


def outputs_tuple(fields: tuple[str, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple.__new__(_outputs_class(fields), values)


# Pickled results keep the one name that they have always had, so that this module can move.
outputs_tuple.__module__, outputs_tuple.__qualname__ = "shapeful.graph.model", "_outputs"
