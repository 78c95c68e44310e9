"""What a model holds, as plain Python values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import TensorType, ValueType, tensor_in
from shapeful.ndarrays import to_numpy_dtype
from shapeful.onnx_files import protos
from shapeful.onnx_files.loading import Source, external_path, external_span
from shapeful.runtime.tensor import Tensor, wrap
from shapeful.signatures.signature import type_text

if TYPE_CHECKING:
    import onnx


class Value(NamedTuple):
    """An input or an output. For a sequence, a map or an optional, the tensors inside it."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    """For each axis a number, a name or an expression, or None. None if the rank is unknown."""
    type: ValueType

    @classmethod
    def of(cls, name: str, value: ValueType) -> Value:
        x = tensor_in(value)
        shape = tuple(
            s if isinstance(s, int) else None if s is UNKNOWN else str(s) for s in x.shape
        )
        dtype = to_numpy_dtype(x.dtype) if len(x.dtype) == 1 else None
        return cls(name, dtype, shape if x.variadic_at is None else None, value)

    @property
    def axes(self) -> tuple[str | None, ...]:
        """Each axis's label, or None."""
        return tensor_in(self.type).labels or (None,) * len(self.shape or ())

    @property
    def denotation(self) -> str | None:
        return tensor_in(self.type).denotation

    def __repr__(self) -> str:
        return self.type.annotation() if isinstance(self.type, TensorType) else type_text(self.type)


class Node(NamedTuple):
    name: str
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    """Numbers, strings, Tensors and tuples of them. A subgraph is the tuple of its nodes."""


def nodes_of(graph: onnx.GraphProto, source: Source) -> tuple[Node, ...]:
    from onnx import GraphProto, TensorProto, helper

    def plain(value: object) -> object:
        if isinstance(value, list):
            return tuple(map(plain, value))
        if isinstance(value, GraphProto):
            return nodes_of(value, source)
        if isinstance(value, TensorProto):
            return stored_tensor(value, source)
        return protos.text_of(value) if isinstance(value, bytes) else value

    return tuple(
        Node(
            protos.text_of(node.name),
            protos.text_of(node.op_type),
            protos.domain_of(node),
            tuple(map(protos.text_of, node.input)),
            tuple(map(protos.text_of, node.output)),
            {protos.text_of(a.name): plain(helper.get_attribute_value(a)) for a in node.attribute},
        )
        for node in graph.node
    )


class Parameters(Mapping[str, Tensor]):
    """A graph's initializers. Each is copied out, or read from its file, when it is asked for."""

    def __init__(self, graph: onnx.GraphProto, source: Source) -> None:
        self._source = source
        self._dense = {protos.text_of(each.name): each for each in graph.initializer}
        self._sparse = {protos.text_of(s.values.name): s for s in graph.sparse_initializer}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._sparse:
            return stored_tensor(self._dense[name], self._source)
        sparse = self._sparse[name]
        values, at = (stored_tensor(x, self._source)._data for x in (sparse.values, sparse.indices))
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        dense.flat[at if at.ndim == 1 else np.ravel_multi_index(tuple(at.T), dense.shape)] = values
        return wrap(dense)

    def __contains__(self, name: object) -> bool:
        return name in self._dense or name in self._sparse

    def __iter__(self) -> Iterator[str]:
        return iter((*self._dense, *self._sparse))

    def __len__(self) -> int:
        return len(self._dense) + len(self._sparse)

    def __repr__(self) -> str:
        return f"<{len(self)} parameters>"


def stored_tensor(proto: onnx.TensorProto, source: Source) -> Tensor:
    from shapeful.runtime.protos import from_proto

    if proto.data_location != proto.EXTERNAL:
        return from_proto(proto)
    # onnx's own reader refuses links, and with them Hugging Face's cache.
    location, offset, _ = external_span(proto)
    path, length = external_path(source, location), protos.stored_bytes(proto)
    raw = np.fromfile(path, np.uint8, length, offset=offset)
    dtype = to_numpy_dtype(protos.read_dtype(proto.data_type))
    if len(raw) == protos.stored_count(proto) * dtype.itemsize and len(raw) > 1:
        return wrap(raw.view(dtype).reshape(tuple(proto.dims)))
    packed = type(proto)(data_type=proto.data_type, dims=proto.dims, raw_data=raw.tobytes())
    return from_proto(packed)
