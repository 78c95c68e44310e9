"""The bytes of a one-node model. Written directly, since importing onnx takes most of a second."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np

from shapeful.algebra.types import MapType, SequenceType, TensorType, ValueType
from shapeful.ndarrays import onnx_number
from shapeful.rules.schema import Schema
from shapeful.varints import write_varint

IR_VERSION: Final = 13
_ATTRIBUTE_FIELDS: Final = {
    "float": (1, 2), "int": (2, 3), "string": (3, 4), "tensor": (4, 5), "graph": (5, 6),
    "floats": (6, 7), "ints": (7, 8), "strings": (8, 9), "sparse_tensor": (11, 22),
    "type_proto": (13, 14),
}  # fmt: skip
"""For each kind, its number in `AttributeProto.type` and the field that holds its value."""


def _field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return write_varint(number << 3) + write_varint(value)
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            return write_varint(number << 3 | 5) + np.array(value, "<f4").tobytes()
    data = value.encode() if isinstance(value, str) else value
    return write_varint(number << 3 | 2) + write_varint(len(data)) + data


def _fields(number: int, values: Sequence[int | float | str | bytes]) -> bytes:
    return b"".join(_field(number, value) for value in values)


def _type(type: ValueType) -> bytes:
    if isinstance(type, TensorType):
        body = _field(1, onnx_number(type.dtype))
        if type.variadic_at is None:
            sizes = [_field(1, size) if isinstance(size, int) else b"" for size in type.shape]
            body += _field(2, _fields(1, sizes))
        return _field(1, body)
    if isinstance(type, MapType):
        return _field(5, _field(1, onnx_number(type.key)) + _field(2, _type(type.element)))
    return _field(4 if isinstance(type, SequenceType) else 9, _field(1, _type(type.element)))


def _value_info(name: str, type: ValueType | None) -> bytes:
    return _field(1, name) + (b"" if type is None else _field(2, _type(type)))


def _attribute(name: str, kind: str, value: Any) -> bytes:
    code, number = _ATTRIBUTE_FIELDS[kind]
    if hasattr(value, "SerializeToString"):
        value = value.SerializeToString()
    values = value if isinstance(value, tuple) else (value,)
    return _field(1, name) + _fields(number, values) + _field(20, code)


def input_name(index: int) -> str:
    return f"input_{index}"


def one_node_model(
    schema: Schema,
    ir_version: int,
    opsets: Mapping[str, int],
    inputs: Sequence[ValueType | None],
    attributes: Mapping[str, Any],
    outputs: Sequence[ValueType | None],
) -> bytes:
    """None is an input that is skipped, or an output whose type the engine is to work out."""
    input_names = ["" if each is None else input_name(at) for at, each in enumerate(inputs)]
    output_names = [f"output_{at}" for at in range(len(outputs))]
    written = [_attribute(n, schema.attributes[n].kind, value) for n, value in attributes.items()]
    node = _fields(1, input_names) + _fields(2, output_names) + _field(4, schema.name)
    node += _fields(5, written) + _field(7, schema.domain)
    graph = _field(1, node) + _field(2, schema.name)
    graph += _fields(11, [_value_info(n, t) for n, t in zip(input_names, inputs, strict=True) if n])
    graph += _fields(12, list(map(_value_info, output_names, outputs)))
    imports = [_field(1, domain) + _field(2, version) for domain, version in opsets.items()]
    return _field(1, ir_version) + _field(2, "shapeful") + _field(7, graph) + _fields(8, imports)
