"""What can truly be said of a model's outputs. What its file declares of them is often wrong."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final, NamedTuple

from shapeful.algebra.size import (
    MAX_TEXT,
    UNKNOWN,
    Size,
    is_vague,
    symbols_of,
)
from shapeful.algebra.types import (
    Dim,
    TensorType,
    ValueType,
    map_tensors,
    tensor_in,
    tensor_of,
)
from shapeful.graph.declarations import input_types, signature_of
from shapeful.graph.inference import check_model, check_with
from shapeful.onnx_files.protos import write_type
from shapeful.signatures.signature import (
    Signature,
    names_in,
    nesting,
    shapeless,
)

if TYPE_CHECKING:
    import onnx

_MAX_SIZE_TEXT: Final = 48
"""A longer expression helps no reader."""


class Proof(NamedTuple):
    outputs: dict[str, ValueType]
    """The declared dtypes and labels, on the sizes that the graph is proved to give."""
    faults: list[str]
    """What no input gets past. An axis that is declared dynamic but is fixed is not among them."""
    unconditional: bool
    """The graph needs nothing more of the inputs' sizes, so different names do differ."""


def prove(model: onnx.ModelProto, inputs: Mapping[str, ValueType]) -> Proof:
    """Infer the outputs of calls that feed just these inputs. Declared outputs are not believed."""
    trial = type(model)()
    trial.CopyFrom(model)
    del trial.graph.input[:]
    for name, value in inputs.items():
        trial.graph.input.add(name=name, type=write_type(value))
    # An export's requirements are in its own names for sizes.
    del trial.metadata_props[:]
    for each in trial.graph.output:
        each.ClearField("type")
    report, known = check_model(trial), names_in(inputs.values())
    outputs = {
        name: _proved(declared, report.values.get(name, TensorType()), known)
        for name, declared in signature_of(model).outputs
    }
    needs = any(note.node for note in report.notes)
    faults = [str(each) for each in report.problems if each.code != "fixed-axis"]
    return Proof(outputs, faults, not (needs or report.problems))


def proved_signature(model: onnx.ModelProto) -> Signature:
    """The file's inputs, with the graph's conditions and the outputs that it is proved to give.

    Raises `ModelError`, with a text to put after the model's name, if it is past a limit.
    """
    file = signature_of(model)
    inputs = {n: x for n, x in input_types(model, {})[0].items() if n not in file.defaulted}
    report, known = check_with(model, inputs, {}, one_case=False), names_in(inputs.values())
    outputs = tuple(
        (name, _proved(declared, report.values.get(name, TensorType()), known, MAX_TEXT))
        for name, declared in file.outputs
    )
    return file._replace(outputs=outputs, conditions=report.conditions)


def _proved(
    declared: ValueType, found: ValueType, known: frozenset[str], longest: int = _MAX_SIZE_TEXT
) -> ValueType:
    if declared == TensorType():
        declared = map_tensors(found, lambda x: TensorType(x.dtype))
    x = tensor_in(found)
    if list(nesting(declared)) != list(nesting(found)) or x.variadic_at is not None:
        return map_tensors(declared, shapeless)

    def sayable(size: Size) -> bool:
        return symbols_of(size) <= known and not is_vague(size) and len(str(size)) <= longest

    shape = [size if sayable(size) else UNKNOWN for size in x.shape]
    return map_tensors(declared, lambda wanted: with_labels(wanted.with_dims(shape), wanted))


def with_labels(x: TensorType, other: TensorType) -> TensorType:
    """With the other's labels and denotation, where it has none and the axes pair up."""
    dims = x.dims
    if (x.rank, x.variadic_at) == (other.rank, other.variadic_at):
        pairs = zip(dims, other.dims, strict=True)
        dims = tuple(Dim(ours.size, ours.label or theirs.label) for ours, theirs in pairs)
    return tensor_of(dims, x.dtype, x.denotation or other.denotation)
