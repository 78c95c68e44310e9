"""What a model takes and gives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Final, NamedTuple

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, symbols_of
from shapeful.algebra.types import (
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    map_tensors,
    tensor_in,
)
from shapeful.graph import protos

if TYPE_CHECKING:
    import onnx

SCALARS: Final = {int: dtypes.INTEGER, float: dtypes.FLOAT, str: dtypes.STRING, bool: dtypes.BOOL}
"""The Python classes that stand for dtypes in a map."""


class Signature(NamedTuple):
    """As a file or a stub declares it. Names are the file's own."""

    inputs: dict[str, ValueType]
    """All that a call may feed, in the order in which it may pass them."""
    defaulted: frozenset[str]
    """The inputs that stand for an initializer when they are left out."""
    outputs: tuple[tuple[str, ValueType], ...]
    """A graph may give one name twice."""

    @property
    def required(self) -> list[str]:
        return [
            name
            for name, value in self.inputs.items()
            if name not in self.defaulted and not isinstance(value, OptionalType)
        ]

    @property
    def symbols(self) -> frozenset[str]:
        """The names that a call's inputs bind."""
        return names_in(self.inputs.values())


def signature_of(model: onnx.ModelProto) -> Signature:
    graph = model.graph
    # Before IR version 4 every initializer had to be listed as an input, and none could be fed.
    defaulted = protos.defaulted_inputs(graph) if model.ir_version >= 4 else {}
    inputs = protos.required_inputs(graph) | defaulted
    outputs = protos.declared_outputs(graph)
    names = [protos.text_of(output.name) for output in graph.output]
    return Signature(
        {name: _binding_part(value) for name, value in inputs.items()},
        frozenset(defaulted),
        tuple((name, outputs[name]) for name in names),
    )


def _binding_part(value: ValueType) -> ValueType:
    """No engine looks at the shapes declared inside a sequence or a map, so they may be wrong."""
    if isinstance(value, OptionalType):
        return OptionalType(_binding_part(value.element))
    return value if isinstance(value, TensorType) else map_tensors(value, shapeless)


def shapeless(x: TensorType) -> TensorType:
    return x.with_dims([ANY_AXES])


def names_in(values: Iterable[ValueType]) -> frozenset[str]:
    return frozenset(n for v in values for size in tensor_in(v).shape for n in symbols_of(size))


def nesting(value: ValueType) -> Iterator[str]:
    """In words, what stands around the tensor type."""
    if isinstance(value, MapType):
        yield f"map from {dtypes.describe(value.key)} to"
    elif not isinstance(value, TensorType):
        yield "sequence of" if isinstance(value, SequenceType) else "optional"
    if not isinstance(value, TensorType):
        yield from nesting(value.element)


def type_text(value: ValueType) -> str:
    """For people: `float32 "n 3"`, or `sequence of map from int64 to float32`."""
    x, around = tensor_in(value), list(nesting(value))
    words = [*around, dtypes.describe(x.dtype)]
    if not around or x.shape != (ANY_AXES,):
        words.append(str(x))
    return " ".join(words + [f"denoting {x.denotation}"] * bool(x.denotation))
