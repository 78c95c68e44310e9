"""A model file's `Description`: what an `InferenceSession` on it would say, and what is proved."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from shapeful.algebra.size import Size, is_vague
from shapeful.algebra.types import MapType, SequenceType, TensorType, ValueType, has_dtype
from shapeful.graph.declarations import metadata_of
from shapeful.graph.proofs import proved_signature
from shapeful.onnx_files.protos import text_of
from shapeful.signatures.description import Description, NodeArg

if TYPE_CHECKING:
    import onnx

_SPELLINGS: Final = {"float32": "float", "float64": "double"}


def describe(model: onnx.ModelProto) -> Description:
    """Raises `ModelError` if the model is past a limit."""
    signature, graph = proved_signature(model), model.graph
    inputs = tuple(
        NodeArg(name, _type_text(signature.inputs[name]), _declared_shape(each.type) or ())
        for each in graph.input
        if (name := text_of(each.name)) in signature.inputs
    )
    outputs = tuple(
        NodeArg(name, _type_text(proved), _output_shape(each.type, proved))
        for each, (name, proved) in zip(graph.output, signature.outputs, strict=True)
    )
    facts: dict[str, str | int] = {
        "producer_name": text_of(model.producer_name),
        "graph_name": text_of(graph.name),
        "domain": text_of(model.domain),
        "description": text_of(model.doc_string),
        "graph_description": text_of(graph.doc_string),
        "version": model.model_version if model.HasField("model_version") else 2**63 - 1,
    }
    return Description(signature, inputs, outputs, metadata_of(model), facts)


def _type_text(value: ValueType) -> str | None:
    if not has_dtype(value):
        return None
    if isinstance(value, TensorType):
        return f"tensor({_spelt(min(value.dtype))})"
    if isinstance(value, MapType):
        return f"map({_spelt(min(value.key))},{_type_text(value.element)})"
    return (
        f"{'seq' if isinstance(value, SequenceType) else 'optional'}({_type_text(value.element)})"
    )


def _spelt(dtype: str) -> str:
    return _SPELLINGS.get(dtype, dtype.replace("_", ""))


def _declared_shape(declared: onnx.TypeProto) -> tuple[int | str | None, ...] | None:
    if declared.HasField("optional_type"):
        return _declared_shape(declared.optional_type.elem_type)
    if not declared.tensor_type.HasField("shape"):
        return None
    return tuple(
        text_of(dim.dim_param)
        if dim.HasField("dim_param")
        else dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else None
        for dim in declared.tensor_type.shape.dim
    )


def _output_shape(
    declared: onnx.TypeProto, proved: ValueType
) -> tuple[int | str | bool | None, ...] | None:
    """A session mixes what it infers into what is declared, so only what agrees is foreseen."""
    shape = _declared_shape(declared)
    if shape is None or not isinstance(proved, TensorType):
        return None
    if proved.variadic_at is not None:
        return tuple(isinstance(each, int) and each for each in shape)
    pairs = zip(shape, proved.shape, strict=False)
    if proved.rank != len(shape) or any(type(a) is type(b) is int and a != b for a, b in pairs):
        return None
    return tuple(map(_output_size, shape, proved.shape))


def _output_size(declared: int | str | None, proved: Size) -> int | str | bool:
    if isinstance(declared, int):
        return declared if declared == proved or is_vague(proved) else False
    varies = not isinstance(proved, int) and not is_vague(proved)
    return declared if declared and varies else False
