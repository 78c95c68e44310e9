"""Writing inferred types into a model, where viewers such as Netron show them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from shapeful.algebra.types import TensorType, ValueType, has_dtype
from shapeful.graph.inference import Report
from shapeful.graph.loading import subgraphs_of
from shapeful.graph.protos import text_of, write_type

if TYPE_CHECKING:
    import onnx


def annotate(model: onnx.ModelProto, report: Report, *, inputs: bool = False) -> None:
    """Change the model in place. With `inputs`, their shapes are written too."""
    _annotate_graph(model.graph, report.values, report.inner)
    for info in model.graph.input if inputs else ():
        _merge(info, report.values)


def _annotate_graph(
    graph: onnx.GraphProto, values: Mapping[str, ValueType], inner: Mapping[str, ValueType]
) -> None:
    listed = set()
    for info in (*graph.output, *graph.value_info):
        listed.add(info.name)
        _merge(info, values)
    for node in graph.node:
        for name in node.output:
            if name not in listed and name in values and has_dtype(values[name]):
                graph.value_info.add(name=name, type=write_type(values[name]))
        for subgraph in subgraphs_of(node):
            _annotate_graph(subgraph, inner, inner)


def _merge(info: onnx.ValueInfoProto, values: Mapping[str, ValueType]) -> None:
    """What was inferred replaces what the file says, and the file fills the gaps."""
    value = values.get(text_of(info.name))
    if value is None or not has_dtype(value):
        return
    if not isinstance(value, TensorType):
        if not info.type.WhichOneof("value"):
            info.type.CopyFrom(write_type(value))
        return
    if info.type.WhichOneof("value") not in (None, "tensor_type"):
        return
    old, new = info.type.tensor_type, write_type(value).tensor_type
    old.elem_type = new.elem_type
    if not new.HasField("shape"):
        return
    if not old.HasField("shape") or len(old.shape.dim) != len(new.shape.dim):
        old.shape.CopyFrom(new.shape)
    for old_dim, new_dim in zip(old.shape.dim, new.shape.dim, strict=True):
        if new_dim.WhichOneof("value"):
            old_dim.ClearField("value")
            old_dim.MergeFrom(new_dim)
