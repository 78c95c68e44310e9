"""A model's declared inputs and outputs, against given sizes and against what the graph gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import TYPE_CHECKING, Final

from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.size import UNKNOWN, Size, is_vague, substitute, symbol, symbols_of
from shapeful.algebra.types import (
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    map_tensors,
    size_text,
)
from shapeful.errors import ModelError, TensorTypeError
from shapeful.graph.node_rules import ANYTHING
from shapeful.graph.problems import quoted
from shapeful.onnx_files.protos import declared_outputs, defaulted_inputs, required_inputs, text_of
from shapeful.signatures.conditions import axis_name
from shapeful.signatures.signature import Signature, shapeless

if TYPE_CHECKING:
    import onnx

_KINDS: Final = {
    TensorType: "a tensor",
    SequenceType: "a sequence",
    OptionalType: "an optional",
    MapType: "a map",
}


def signature_of(model: onnx.ModelProto) -> Signature:
    """As the file declares it."""
    graph = model.graph
    outputs = declared_outputs(graph)
    names = [text_of(output.name) for output in graph.output]
    inputs = _feedable(model)
    return Signature(
        {name: _binding_part(value) for name, value in inputs.items()},
        frozenset(inputs.keys() - required_inputs(graph).keys()),
        tuple((name, outputs[name]) for name in names),
    )


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {text_of(each.key): text_of(each.value) for each in model.metadata_props}


def _feedable(model: onnx.ModelProto) -> dict[str, ValueType]:
    # Before IR version 4 every initializer had to be listed as an input, and none could be fed.
    defaulted = defaulted_inputs(model.graph) if model.ir_version >= 4 else {}
    return required_inputs(model.graph) | defaulted


def _binding_part(value: ValueType) -> ValueType:
    """No engine looks at the shapes declared inside a sequence or a map, so they may be wrong."""
    if isinstance(value, OptionalType):
        return OptionalType(_binding_part(value.element))
    return value if isinstance(value, TensorType) else map_tensors(value, shapeless)


def input_types(
    model: onnx.ModelProto, given: Mapping[str, Sequence[int]]
) -> tuple[dict[str, ValueType], dict[str, Size]]:
    """The type of everything that a caller can feed, and the values that `given` gives symbols."""
    declared = {name: _without_item_names(each) for name, each in _feedable(model).items()}
    tensors = {name: each for name, each in declared.items() if isinstance(each, TensorType)}
    for name in given:
        if name not in tensors:
            names = ", ".join(map(quoted, list(tensors)[:20]))
            raise ModelError(f"has no tensor input {quoted(name)}. It has {names or 'none'}")
    shapes = {name: TensorType(shape=tuple(shape)) for name, shape in given.items()}
    try:
        sizes = Binding().match((name, tensors[name], x) for name, x in shapes.items()).sizes
    except TensorTypeError as error:
        raise ModelError(f"does not take the given sizes: {error}") from None
    for position, (name, x) in enumerate(declared.items()):
        if isinstance(x, TensorType):
            shape = tuple(
                symbol(axis_name(position, name, axis)) if s is UNKNOWN else substitute(s, sizes)
                for axis, s in enumerate(shapes.get(name, x).shape)
            )
            declared[name] = x._replace(shape=shape)
    return declared, sizes


def _without_item_names(value: ValueType) -> ValueType:
    """In a container, a name stands for a different size in each item."""

    def numbers_only(x: TensorType) -> TensorType:
        return x._replace(shape=tuple(UNKNOWN if symbols_of(s) else s for s in x.shape))

    return value if isinstance(value, TensorType) else map_tensors(value, numbers_only)


def bound(declared: ValueType, sizes: Mapping[str, Size]) -> ValueType:
    """The declared type, with the given sizes put in."""
    if not isinstance(declared, TensorType):
        return declared
    return declared._replace(shape=tuple(substitute(size, sizes) for size in declared.shape))


def contradiction(
    declared: ValueType,
    found: ValueType,
    input_symbols: AbstractSet[str],
    settled: Callable[[Size, Size], bool],
) -> str | None:
    """How the declared type is untrue. A name that no input has may stand for any size."""
    if ANYTHING in (declared, found):
        return None
    if not isinstance(declared, TensorType) and type(declared) is type(found):
        assert not isinstance(found, TensorType)
        return contradiction(declared.element, found.element, input_symbols, settled)
    if isinstance(declared, OptionalType):
        return contradiction(declared.element, found, input_symbols, settled)
    if not isinstance(declared, TensorType) or not isinstance(found, TensorType):
        return f"declared as {_KINDS[type(declared)]}, but the graph gives {_KINDS[type(found)]}"
    if not declared.dtype & found.dtype:
        ours, theirs = dtypes.describe(found.dtype), dtypes.describe(declared.dtype)
        return f"declared as {theirs}, but the graph gives {ours}"
    if declared.variadic_at is not None or found.variadic_at is not None:
        return None
    text = f"declared as {declared}, but the graph gives {found}"
    if declared.rank != found.rank:
        return f"{text}: {found.rank} {'axis' if found.rank == 1 else 'axes'}, not {declared.rank}"
    for axis, (wanted, size) in enumerate(zip(declared.shape, found.shape, strict=True)):
        if is_vague(wanted) or is_vague(size) or not symbols_of(wanted) <= input_symbols:
            continue
        if not settled(wanted, size):
            return f"{text}: {size_text(size)} on axis {axis}, not {size_text(wanted)}"
    return None
