"""`Model`: an ONNX file as a checked function."""

from __future__ import annotations

import os
from collections import Counter, namedtuple
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Self, TypeVar

from numpy import ndarray

from shapeful import engines
from shapeful.errors import EngineError, ModelError, TensorTypeError
from shapeful.graph import contents, protos
from shapeful.graph.feeds import Call, Ports
from shapeful.graph.loading import Source, all_nodes, name_of, read_model, read_outline
from shapeful.graph.names import identifiers, listed
from shapeful.graph.promises import differences, merged, prove
from shapeful.graph.signature import signature_of, type_text
from shapeful.rules.schema import DEFAULT_OPSETS, find_schema
from shapeful.runtime.eager import TRACER
from shapeful.runtime.execution.model_bytes import IR_VERSION
from shapeful.runtime.tensor import Tensor, with_key

if TYPE_CHECKING:
    import onnx

_Result = TypeVar("_Result")
_MAX_VERDICTS: Final = 1024
_MAX_RECEIVED: Final = 4
_shape: Final = attrgetter("shape")


class Model:
    """A model, called with its inputs in the graph's order or by name.

    >>> with Model("model.onnx") as model:
    ...     logits = model(images)

    One output comes back bare, and several as a named tuple. They are Tensors if any input is one,
    and else ndarrays. `shapeful stub` writes a subclass whose calls mypy can check.
    """

    input_names: tuple[str, ...]
    """The file's names for the inputs. A stub sets this, in the order of its parameters."""
    output_names: tuple[str, ...]

    def __init__(
        self,
        path_or_bytes: Source | bytearray | memoryview | onnx.ModelProto,
        *,
        engine: str = "onnxruntime",
        providers: Sequence[Any] | None = None,
        session_options: Any = None,
    ) -> None:
        given = path_or_bytes
        source = bytes(given) if isinstance(given, bytearray | memoryview) else given
        if hasattr(source, "opset_import"):
            source = source.SerializeToString()  # type: ignore[union-attr]
        if not isinstance(source, str | bytes | os.PathLike):
            raise TypeError(f"Model takes a path or bytes, not {type(source).__name__}")
        if isinstance(providers, str):
            raise TypeError(f"providers is a list, such as [{providers!r}]")
        self._loaded = _Loaded(type(self), source, engine, providers, session_options)
        self.input_names = tuple(self._loaded.signature.inputs)
        self.output_names = tuple(name for name, _ in self._loaded.signature.outputs)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        loaded = self._loaded
        order = loaded.order
        if named or len(inputs) > len(order):
            return loaded.run(loaded.feed(inputs, named))
        # For a few inputs, this takes half the time of `dict(zip(...))`.
        for x in inputs:
            named[order[len(named)]] = x
        return loaded.run(named)

    def forward(self, /, **named: object) -> _Result:  # type: ignore[type-var]
        """The body of a stub's `__call__`: a call by name, of whatever type the stub returns."""
        loaded = self._loaded
        return loaded.run(loaded.feed((), named))  # type: ignore[no-any-return]

    @property
    def inputs(self) -> dict[str, contents.Value]:
        """The inputs by name, but for initializers that the file lists as inputs."""
        signature = self._loaded.signature
        return {
            name: contents.Value.of(name, value)
            for name, value in signature.inputs.items()
            if name not in signature.defaulted
        }

    @property
    def outputs(self) -> dict[str, contents.Value]:
        """The outputs by name, as the file or the stub declares them."""
        return {n: contents.Value.of(n, value) for n, value in self._loaded.signature.outputs}

    @property
    def opsets(self) -> dict[str, int]:
        """Each domain's version. ONNX's own domain is `""`."""
        return dict(self._loaded.opsets)

    @property
    def metadata(self) -> dict[str, str]:
        """The file's `metadata_props`, where exporters keep class names and the like."""
        return dict(self._loaded.metadata)

    @property
    def operators(self) -> Counter[str]:
        """How often each operator is used, in subgraphs and local functions too."""
        return Counter(map(protos.operator_name, all_nodes(read_outline(self._loaded.again()))))

    @property
    def nodes(self) -> tuple[contents.Node, ...]:
        """The main graph's nodes, in order."""
        return self._loaded.nodes

    @property
    def parameters(self) -> Mapping[str, Tensor]:
        """The initializers by name. They are copies: changing one does not change the model."""
        return self._loaded.parameters

    def to_proto(self) -> onnx.ModelProto:
        """The model as onnx's message. External weights stay in their files."""
        return read_model(self._loaded.again())

    def close(self) -> None:
        """Free the engine's memory and threads, as soon as the calls in progress have ended."""
        self._loaded.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name!r}: {type_text(value.type)}" for name, value in side.items())
            for side in (self.inputs, self.outputs)
        )
        return f"<{self._loaded.title} ({inputs}) -> ({outputs})>"


class _Loaded:
    """A model's state, apart from whatever its subclass adds. It pickles as the way to load it."""

    def __init__(
        self,
        kind: type[Model],
        source: Source,
        engine: str,
        providers: Sequence[Any] | None,
        options: Any,
    ) -> None:
        self._kind, self._settings = kind, (engine, providers, options)
        self._identity = os.urandom(16)
        """Shared with its pickled copies, so that a process loads only the first that it gets."""
        self._origin = contents.Origin(source)
        self.again = self._origin.again
        # Options can tell the engine of external weights that are not beside the file.
        model = read_outline(source, find_weights=options is None)
        self._origin.keep_if_small(model)
        self.opsets = protos.opsets_of(model)
        self.metadata = {
            protos.text_of(p.key): protos.text_of(p.value) for p in model.metadata_props
        }
        named_by_file = kind is Model and not isinstance(source, bytes)
        self.title = Path(name_of(source)).name if named_by_file else kind.__name__
        self._adopt_signature(model, source)
        self._verdicts: dict[Hashable, Call] = {}
        # A provider or an option may look for other files beside the model's.
        again = self._origin.source if providers or options else self.again()
        if _is_only_stamped_too_new(model):
            again = _restamped(read_model(again))
        draws = any(node.op_type in engines.RANDOM_OPERATORS for node in all_nodes(model))
        try:
            self._compute: Callable[[Mapping[str, Any]], list[Any]] = engines.compile_model(
                again, engine=engine, providers=providers, session_options=options, draws=draws
            ).run
        except EngineError as error:
            raise _load_error(source, error) from None

    def _adopt_signature(self, model: onnx.ModelProto, source: Source) -> None:
        self.signature = file = signature_of(model)
        names = [name for name, _ in file.outputs]
        self._positions: list[int] | None = None
        if from_stub := hasattr(self._kind, "input_names"):
            from shapeful.graph.stub_class import read_class

            stub, parameters, result = read_class(self._kind)
            if found := differences(stub, model):
                heading = f"{name_of(source)} does not fit {self._kind.__name__}:"
                raise ModelError("\n  ".join((heading, *found)))
            self.signature = merged(stub, file)
            if (ours := [name for name, _ in stub.outputs]) != names:
                self._positions = list(map(names.index, ours))
        else:
            parameters = identifiers(file.inputs, "input")
            fields = tuple(identifiers(names, "output"))
            result = None if len(names) == 1 else _outputs_class(fields)
        self._pack = result and partial(tuple.__new__, result)
        self._ports = Ports(self.signature, from_stub=from_stub)
        self.order = tuple(self.signature.inputs)
        self._required = self.signature.required
        pairs = zip(parameters, self.order, strict=True)
        self._aliases = {ours: theirs for ours, theirs in pairs if ours != theirs}

    def feed(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """The arguments under the file's names."""
        if not (inputs or self._aliases):
            return named
        if len(inputs) > len(self.order):
            takes = listed(self.order)
            raise TensorTypeError(f"{self.title}: {len(inputs)} inputs are given, for {takes}")
        feed = dict(zip(self.order, inputs, strict=False)) if inputs else {}
        for given, value in named.items():
            name = self._aliases.get(given, given)
            if name in feed:
                raise TensorTypeError(f"{self.title}: input {name!r} is given twice")
            feed[name] = value
        return feed

    def _check_names(self, feed: Mapping[str, Any]) -> None:
        missing = [name for name in self._required if feed.get(name) is None]
        extra = [name for name in feed if name not in self.signature.inputs]
        if missing or extra:
            parts = [f"missing {listed(missing)}"] * bool(missing)
            parts += [f"unexpected {listed(extra)}"] * bool(extra)
            text = f"{self.title}: {'; '.join(parts)}. Its inputs are {listed(self.order)}"
            if any(isinstance(value, dict) for value in feed.values()):
                text += ". To pass a dict of inputs, write model(**feed)"
            raise TensorTypeError(text)

    def run(self, feed: dict[str, Any]) -> Any:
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
        outputs = self._compute(arrays)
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

    def _inlined(self, feed: dict[str, Any]) -> list[Any] | None:
        """The outputs as values of the trace. None if no input is one."""
        from shapeful.tracing import inlining

        if not inlining.is_traced([*feed.values()]):
            return None
        self._check_names(feed)
        given = {name: value for name, value in feed.items() if value is not None}
        outputs = [name for name, _ in self.signature.outputs]
        try:
            return inlining.inline_model(self.again(), self._ports, outputs, given)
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
        except TensorTypeError as error:
            raise type(error)(f"{self.title}: {error}") from None
        # False in the key stands for a value whose type it does not tell.
        if call.takes_raw and not any(part is False for part in types):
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
        self._compute = partial(_refuse_closed, self.title)
        vars(self).pop("parameters", None)
        _RECEIVED.pop((self._identity, self._kind), None)

    def __reduce__(self) -> tuple[object, ...]:
        source, (engine, providers, options) = self.again(), self._settings
        # The receiver may be another machine, so the model itself goes along wherever it can.
        if isinstance(source, str):
            outline = read_outline(source, find_weights=False)
            source = source if contents.has_external_data(outline) else Path(source).read_bytes()
        settings = engine, providers, engines.portable(engine, options)
        return _received, (self._identity, self._kind, source, *settings)


_RECEIVED: Final[dict[tuple[bytes, type[Model]], _Loaded]] = {}
"""The models that were last unpickled. A worker gets the same one again with every task."""


def _received(identity: bytes, kind: type[Model], *way_to_load: Any) -> _Loaded:
    first = _RECEIVED.get((identity, kind))
    if first is None:
        first = _RECEIVED[identity, kind] = _Loaded(kind, *way_to_load)
        first._identity = identity
        for oldest in list(_RECEIVED)[:-_MAX_RECEIVED]:
            _RECEIVED.pop(oldest, None)
    # A copy, so that closing it closes no other.
    copy = object.__new__(_Loaded)
    vars(copy).update(vars(first))
    return copy


def _is_only_stamped_too_new(model: onnx.ModelProto) -> bool:
    """onnx writes an opset that engines refuse, even where no operator has changed in it."""
    opset, accepted = protos.opsets_of(model).get(""), DEFAULT_OPSETS[""]
    if opset != accepted + 1 or contents.has_external_data(model):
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
    model = read_outline(source)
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
        return _outputs, (fields, tuple(self))

    members = {"__slots__": (), "__reduce__": reduce}
    return type("Outputs", (namedtuple("Outputs", fields),), members)


def _outputs(fields: tuple[str, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple.__new__(_outputs_class(fields), values)
