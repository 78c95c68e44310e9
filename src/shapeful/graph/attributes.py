"""Attributes and constants as the plain values that rules take."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any, Final, NamedTuple

import onnx
from onnx import AttributeProto, numpy_helper

from shapeful.algebra import dtypes
from shapeful.algebra.types import MAX_RANK, MAX_VALUES, TensorType
from shapeful.errors import DTypeError, ShapeError
from shapeful.graph.protos import read_type, stored_type, text_of

_FOLLOWED: Final = frozenset(
    dtypes.BOOL | dtypes.INTEGER | dtypes.FLOAT32 | dtypes.FLOAT64 | dtypes.BY_NAME["float16"]
)


class Attribute(NamedTuple):
    kind: str
    """As the schemas name it, or "reference" to the attribute of a function that `value` names."""
    value: Any


def constant_type(tensor: onnx.TensorProto) -> TensorType:
    """A stored tensor's type, with its contents if it is small and in the file itself."""
    dims = tensor.dims[:]
    if len(dims) > MAX_RANK:
        raise ShapeError(f"it has more than {MAX_RANK} axes")
    if dims and min(dims) < 0:
        raise ShapeError(f"it has a negative size, {min(dims)}")
    if prod(dims) > MAX_VALUES or tensor.data_location == tensor.EXTERNAL:
        return stored_type(tensor)
    return _small_constant(tensor.SerializeToString())


@lru_cache(maxsize=1024)
def _small_constant(data: bytes) -> TensorType:
    """Exporters write the same few constants thousands of times."""
    tensor = onnx.TensorProto.FromString(data)
    if tensor.data_type == tensor.UNDEFINED:
        raise DTypeError("it has no dtype")
    found = stored_type(tensor)
    if not found.dtype <= _FOLLOWED:
        return found
    try:
        return found._replace(value=tuple(numpy_helper.to_array(tensor).ravel().tolist()))
    except ValueError:
        raise ShapeError(f"its data does not fit its shape, {found}") from None


def sparse_type(sparse: onnx.SparseTensorProto) -> TensorType:
    return stored_type(onnx.TensorProto(data_type=sparse.values.data_type, dims=sparse.dims))


_READERS: Final[dict[int, tuple[str, Callable[[AttributeProto], object]]]] = {
    AttributeProto.FLOAT: ("float", lambda a: a.f),
    AttributeProto.INT: ("int", lambda a: a.i),
    AttributeProto.STRING: ("string", lambda a: text_of(a.s)),
    AttributeProto.TENSOR: ("tensor", lambda a: constant_type(a.t)),
    AttributeProto.GRAPH: ("graph", lambda a: a.g),
    AttributeProto.SPARSE_TENSOR: ("sparse_tensor", lambda a: sparse_type(a.sparse_tensor)),
    AttributeProto.TYPE_PROTO: ("type_proto", lambda a: read_type(a.tp)),
    AttributeProto.FLOATS: ("floats", lambda a: tuple(a.floats)),
    AttributeProto.INTS: ("ints", lambda a: tuple(a.ints)),
    AttributeProto.STRINGS: ("strings", lambda a: tuple(map(text_of, a.strings))),
}


def read_attribute(proto: AttributeProto) -> Attribute:
    if proto.ref_attr_name:
        return Attribute("reference", text_of(proto.ref_attr_name))
    if proto.type not in _READERS:
        return Attribute(AttributeProto.AttributeType.Name(proto.type).lower(), None)
    kind, read = _READERS[proto.type]
    return Attribute(kind, read(proto))
