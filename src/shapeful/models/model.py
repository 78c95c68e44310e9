"""`Model`: an ONNX file as a checked function."""

from __future__ import annotations

import inspect
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from shapeful import engines
from shapeful.errors import FeedError
from shapeful.models import contents
from shapeful.models.loaded import Loaded, Recipe, from_plain_data
from shapeful.onnx_files import protos
from shapeful.onnx_files.loading import Source, all_nodes, read_model, read_outline
from shapeful.runtime.tensor import Tensor
from shapeful.signatures.signature import type_text
from shapeful.signatures.wording import sentences

if TYPE_CHECKING:
    import onnx

_Result = TypeVar("_Result")


class _Session(Protocol):
    """An `onnxruntime.InferenceSession`."""

    def get_session_options(self) -> Any: ...


class Model:
    """A model, called with its inputs in the graph's order or by name.

    >>> with Model("model.onnx") as model:
    ...     logits = model(images)

    One output comes back bare, and several as a named tuple. They are Tensors if any input is one,
    and else ndarrays. `shapeful stub` writes a subclass that has its signature.
    """

    input_names: tuple[str, ...]
    """The file's names for the inputs. A stub sets this, in the order of its parameters."""
    output_names: tuple[str, ...]

    def __init__(
        self,
        path_or_bytes: Source | bytearray | memoryview | onnx.ModelProto | _Session,
        *,
        engine: str = "onnxruntime",
        providers: Sequence[Any] | None = None,
        session_options: Any = None,
    ) -> None:
        given: Any = path_or_bytes
        session = given if hasattr(given, "get_session_options") else None
        if session is not None:
            if engine != "onnxruntime" or providers is not None or session_options is not None:
                raise TypeError("a session has its engine, providers and options already")
            given, providers, session_options = engines.load(engine).way_to_load(session)
        elif hasattr(given, "opset_import"):
            given = given.SerializeToString()
        source = bytes(given) if isinstance(given, bytearray | memoryview) else given
        if not isinstance(source, str | bytes | os.PathLike):
            raise TypeError(f"Model takes a path, bytes or a session, not {type(source).__name__}")
        if isinstance(providers, str):
            raise TypeError(f"providers is a list, such as [{providers!r}]")
        recipe = Recipe(source, engine, providers, session_options)
        self._loaded = Loaded(type(self), title_of(type(self), source), recipe, session)
        self.input_names = tuple(self._loaded.signature.inputs)
        self.output_names = tuple(name for name, _ in self._loaded.signature.outputs)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        names, call = vars(cls).get("input_names"), vars(cls).get("__call__")
        if isinstance(names, tuple | list) and inspect.isfunction(call):
            parameters = list(inspect.signature(call).parameters)[1:]
            pairs = zip(names, parameters, strict=False)
            if others := {name: ours for name, ours in pairs if name not in parameters}:
                cls.__call__ = _taking_file_names(call, others)  # type: ignore[method-assign]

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

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """As `InferenceSession.run`, with the checks of a call."""
        feed = input_feed if type(input_feed) is dict else dict(input_feed)
        return self._loaded.run_named(output_names, feed, run_options)

    @property
    def session(self) -> Any:
        """The `onnxruntime.InferenceSession`. What is run on it directly is not checked."""
        return self._loaded.session

    def get_inputs(self) -> Any:
        return self.session.get_inputs()

    def get_outputs(self) -> Any:
        return self.session.get_outputs()

    def get_modelmeta(self) -> Any:
        return self.session.get_modelmeta()

    def get_providers(self) -> Any:
        return self.session.get_providers()

    @property
    def conditions(self) -> tuple[str, ...]:
        """What the graph needs of the inputs' sizes, such as "h must be a multiple of 32"."""
        return tuple(each.text for each in sentences(self._loaded.conditions))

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

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loaded": self._loaded.as_plain_data()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(data := state["_loaded"], dict):
            self._loaded = from_plain_data(type(self), data)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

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


def title_of(kind: type, source: Source) -> str:
    return Path(source).name if kind is Model and not isinstance(source, bytes) else kind.__name__


def _taking_file_names(call: Callable[..., Any], names: Mapping[str, str]) -> Callable[..., Any]:
    """A stub's `__call__`, which also takes each input under its name in the file."""

    @wraps(call)
    def by_any_name(self: Model, /, *inputs: Any, **named: Any) -> Any:
        if named and not names.keys().isdisjoint(named):
            renamed = {names.get(name, name): value for name, value in named.items()}
            if len(renamed) < len(named):
                raise FeedError(f"{type(self).__name__}: an input is given under both its names")
            named = renamed
        return call(self, *inputs, **named)

    return by_any_name


# Pickles name the class by its public home, so that modules can move.
Model.__module__ = "shapeful"
