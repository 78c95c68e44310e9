"""Writing inferred types into a model, where viewers such as Netron show them."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Final

from shapeful.algebra.types import TensorType, ValueType, has_dtype
from shapeful.graph.inference import Report
from shapeful.onnx_files.loading import MAX_FILE_BYTES, subgraphs_of
from shapeful.onnx_files.protos import text_of, write_type

if TYPE_CHECKING:
    import onnx

_SEAL_KEY: Final = "shapeful.annotated"


def annotated_copy(model: onnx.ModelProto, report: Report, *, inputs: bool = False) -> bytes:
    """The file's bytes. `model` is changed too. With `inputs`, their shapes are written as well."""
    _annotate_graph(model.graph, report.values, report.inner)
    for info in model.graph.input if inputs else ():
        _merge(info, report.values)
    for entry in [each for each in model.metadata_props if each.key == _SEAL_KEY]:
        model.metadata_props.remove(entry)
    body: bytes = model.SerializeToString()
    return body + _seal(body)


def is_annotated_copy(path: str) -> bool:
    """Whether the file is exactly as `annotated_copy` made it, and so holds nobody's work."""
    try:
        data = Path(path).read_bytes() if Path(path).stat().st_size <= MAX_FILE_BYTES else b""
    except OSError:
        return False
    return data.endswith(_seal(data[: -len(_seal(b""))]))


def _seal(body: bytes) -> bytes:
    """A metadata entry with a checksum. Protobuf merges it into the model that it follows."""
    from onnx import ModelProto

    model = ModelProto()
    model.metadata_props.add(key=_SEAL_KEY, value=f"{zlib.crc32(body):08x}")
    return bytes(model.SerializeToString())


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
