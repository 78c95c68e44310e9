"""Attributes and constants as the plain values that rules take."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from shapeful.algebra.types import MAX_RANK, MAX_VALUES, TensorType
from shapeful.errors import DTypeError, ShapeError
from shapeful.onnx_files.protos import read_dtype, read_type, stored_type, text_of

if TYPE_CHECKING:
    import onnx

# Importing onnx's own reader would take several times as long as checking most models does.
_STORAGE: Final = {
    "bool": ("?", "int32_data"), "float16": ("e", "int32_data"),
    "int8": ("b", "int32_data"), "uint8": ("B", "int32_data"),
    "int16": ("h", "int32_data"), "uint16": ("H", "int32_data"),
    "int32": ("i", "int32_data"), "uint32": ("I", "uint64_data"),
    "int64": ("q", "int64_data"), "uint64": ("Q", "uint64_data"),
    "float32": ("f", "float_data"), "float64": ("d", "double_data"),
}  # fmt: skip
"""For the dtypes whose contents are followed: `struct`'s letter, and the field if not raw."""
_MAX_SMALL_BYTES: Final = 2048
"""Above this, `read_outline` may have left the data out."""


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
    data = tensor.SerializeToString()
    if len(data) > _MAX_SMALL_BYTES:
        return stored_type(tensor)
    return _small_constant(type(tensor).FromString, data)


@lru_cache(maxsize=1024)
def _small_constant(parse: Callable[[bytes], onnx.TensorProto], data: bytes) -> TensorType:
    """Exporters write the same few constants thousands of times."""
    tensor = parse(data)
    if tensor.data_type == tensor.UNDEFINED:
        raise DTypeError("it has no dtype")
    found = stored_type(tensor)
    if len(found.dtype) > 1 or min(found.dtype) not in _STORAGE:
        return found
    (letter, field), count = _STORAGE[min(found.dtype)], prod(tensor.dims)
    try:
        raw = tensor.raw_data or struct.pack(
            f"<{count}{letter.replace('e', 'H')}", *getattr(tensor, field)
        )
        return found._replace(value=struct.unpack(f"<{count}{letter}", raw))
    except struct.error:
        raise ShapeError(f"its data does not fit its shape, {found}") from None


def sparse_type(sparse: onnx.SparseTensorProto) -> TensorType:
    dtype, dims = read_dtype(sparse.values.data_type), tuple(sparse.dims)
    usable = len(dims) <= MAX_RANK and min(dims, default=0) >= 0
    return TensorType(dtype, dims) if usable else TensorType(dtype)


_READERS: Final[dict[str, Callable[[onnx.AttributeProto], object]]] = {
    "float": lambda a: a.f,
    "int": lambda a: a.i,
    "string": lambda a: text_of(a.s),
    "tensor": lambda a: constant_type(a.t),
    "graph": lambda a: a.g,
    "sparse_tensor": lambda a: sparse_type(a.sparse_tensor),
    "type_proto": lambda a: read_type(a.tp),
    "floats": lambda a: tuple(a.floats),
    "ints": lambda a: tuple(a.ints),
    "strings": lambda a: tuple(map(text_of, a.strings)),
}


def read_attribute(proto: onnx.AttributeProto) -> Attribute:
    if proto.ref_attr_name:
        return Attribute("reference", text_of(proto.ref_attr_name))
    kind = proto.AttributeType.Name(proto.type).lower()
    return Attribute(kind, _READERS[kind](proto) if kind in _READERS else None)
