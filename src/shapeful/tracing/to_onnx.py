"""A recording as an ONNX model, in memory or in a file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import BinaryIO, Final

import onnx
from onnx import AttributeProto, helper

from shapeful import __version__
from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import TensorType, ValueType, map_sizes, tensor_in
from shapeful.errors import ModelError
from shapeful.graph.saving import write_whole
from shapeful.onnx_files.loading import MAX_FILE_BYTES
from shapeful.onnx_files.protos import write_type
from shapeful.rules.schema import DEFAULT_OPSETS, find_schema
from shapeful.runtime.eager import tracing
from shapeful.runtime.execution.model_bytes import IR_VERSION
from shapeful.runtime.protos import to_proto
from shapeful.tracing.recording import Graph, Node, Recording

MAX_INLINE_BYTES: Final = MAX_FILE_BYTES - 2**26
"""Weights beyond this leave too little room for the graph."""
_SMALL_BYTES: Final = 1024
_PAGE: Final = 2**16


def is_too_large(recording: Recording) -> bool:
    return recording.weight_bytes > MAX_INLINE_BYTES


def attribute_protos(node: Node, recording: Recording) -> list[AttributeProto]:
    schema = find_schema(node.op, node.domain, max(node.opset, DEFAULT_OPSETS.get(node.domain, 1)))
    found = []
    for name, value in node.attributes.items():
        if isinstance(value, Graph):
            value = _graph(value, recording, name, {})
        declared = schema.attributes.get(name) if schema and value == () else None
        kind = declared and getattr(AttributeProto, declared.kind.upper())
        is_written = isinstance(value, AttributeProto)
        found.append(value if is_written else helper.make_attribute(name, value, attr_type=kind))
    return found


def _graph(
    graph: Graph, recording: Recording, title: str, declared: Mapping[str, ValueType]
) -> onnx.GraphProto:
    proto = onnx.GraphProto(name=title)
    for node in graph.nodes:
        # onnxruntime crashes on some operators whose last input is an empty name.
        inputs = list(node.inputs)
        while inputs and not inputs[-1] and node.op != "Loop":
            inputs.pop()
        # Viewers group nodes by the part before the slash.
        label = f"{node.owner}/" * bool(node.owner) + next(filter(None, node.outputs))
        written = proto.node.add(op_type=node.op, name=label, input=inputs, output=node.outputs)
        written.attribute.extend(attribute_protos(node, recording))
        if node.line:
            written.doc_string = node.line
        if node.domain:
            written.domain = node.domain
    for side, names in ((proto.input, graph.inputs), (proto.output, graph.outputs)):
        for name in names:
            # A name in a subgraph would tell the engine that a size is the same in every turn.
            own = map_sizes(recording.types.get(name, TensorType()), lambda _: UNKNOWN)
            type = declared.get(name, own)
            side.add(name=name, type=write_type(type) if len(tensor_in(type).dtype) == 1 else None)
    return proto


class Draft:
    """A model that lacks only its weights."""

    def __init__(
        self,
        recording: Recording,
        opsets: Mapping[str, int],
        title: str,
        declared: Mapping[str, ValueType],
        metadata: Mapping[str, str],
    ) -> None:
        imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
        least_ir = helper.find_min_ir_version_for(imports, True)
        is_known = opsets.get("", 1) <= onnx.defs.onnx_opset_version()
        self._constants = recording.constants
        self._model = onnx.ModelProto(
            ir_version=min(least_ir if is_known else onnx.IR_VERSION, IR_VERSION),
            opset_import=imports,
            producer_name="shapeful",
            producer_version=__version__,
            graph=_graph(recording.graph, recording, title, declared),
        )
        helper.set_model_props(self._model, dict(metadata))
        self._is_large: Final = is_too_large(recording)
        self.offsets: Final[dict[str, int]] = {}
        """Where `serialized` has put each array that lies in the data file as it does in memory."""

    def serialized(self, data: BinaryIO | None = None) -> bytes:
        """The model's bytes. With a file for external data, the weights go there."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for name, array in self._constants.items():
            stays = data is None or array.nbytes < _SMALL_BYTES or array.dtype == object
            # A dtype from ml_dtypes may be packed, which only onnx's own writer knows.
            is_plain = not stays and array.dtype.kind in "biufc" and array.dtype.isbuiltin == 1
            with tracing(None):
                tensor = to_proto(array.ravel()[:0] if is_plain else array, name)
            if data is not None and not stays:
                data.write(
                    bytes(-data.tell() % _PAGE if array.nbytes > _PAGE else -data.tell() % 64)
                )
                offset = data.tell()
                self.offsets.update({name: offset} if is_plain else {})
                length = data.write(array.data if is_plain else tensor.raw_data)
                tensor.dims[:] = array.shape
                onnx.external_data_helper.set_external_data(
                    tensor, os.path.basename(data.name), offset, length
                )
                tensor.ClearField("raw_data")
            model.graph.initializer.append(tensor)
        return bytes(model.SerializeToString())

    def save(self, path: str | os.PathLike[str]) -> None:
        if self._is_large:
            self.save_apart(path)
        else:
            write_whole(path, self.serialized())

    def save_apart(self, path: str | os.PathLike[str]) -> Path:
        """With the weights in a new file, which this gives. The model's own appears last."""
        target = os.path.realpath(path)
        names = (f"{target}{f'.{n}' * (n > 1)}.data" for n in count(1))
        data_path = Path(next(name for name in names if not os.path.lexists(name)))
        try:
            data = data_path.open("xb")
            try:
                with data:
                    model = self.serialized(data)
                write_whole(path, model)
            except BaseException:
                data_path.unlink()
                raise
        except OSError as error:
            raise ModelError(f"{data_path} cannot be written: {error.strerror}") from None
        return data_path
