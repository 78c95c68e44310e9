"""Python values as an operator's inputs and attributes."""

import math
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr
from shapeful.algebra.types import (
    Element,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    default_dtype,
    join,
    literal_type,
)
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many, Ratio, Value
from shapeful.libraries.arguments import is_sequence, is_size
from shapeful.libraries.numpy.arguments import dtype_named
from shapeful.rules.schema import Attribute, Parameter

_DTYPE_ATTRIBUTES: Final = ("to", "dtype", "datatype", "precision", "stash_type")


def as_tensor(value: Value) -> TensorType:
    """The type of a tensor, or of the Python numbers that stand for one."""
    if isinstance(value, TensorType):
        return value
    if isinstance(value, Many):
        item = as_tensor(value.item)
        return TensorType(item.dtype, (value.count, *item.shape), literal=item.literal)
    if isinstance(value, float) and math.isnan(value):
        size = value.top if isinstance(value, Ratio) and value.bottom == 1 else UNKNOWN
        return literal_type(math.nan)._replace(value=(size,))
    if isinstance(value, int | float | str | Expr):
        return literal_type(value)
    if not is_sequence(value):
        return TensorType()
    if all(map(is_size, value)):
        return literal_type(value)
    rows = [as_tensor(item) for item in value if item is not OPAQUE]
    shapes = {row.shape for row in rows}
    if len(shapes) != 1:
        return TensorType(shape=(len(value), ANY_AXES))
    dtype = dtypes.ANY.intersection(*(row.dtype for row in rows)) or dtypes.ANY
    elements: list[Element] = []
    for row in map(as_tensor, value):
        elements += (UNKNOWN,) if row.value is None else row.value
    known = shapes == {()} or (len(rows) == len(value) and all(row.value for row in rows))
    literal = len(rows) == len(value) and all(row.literal for row in rows)
    return TensorType(
        dtype, (len(value), *rows[0].shape), (), None, tuple(elements) if known else None, literal
    )


def as_input(value: Value, parameter: Parameter | None) -> ValueType | None:
    if value is None:
        return None
    kinds = parameter.allowed if parameter else ()
    items = [value.item] if isinstance(value, Many) else value if is_sequence(value) else None
    tensors = [each for each in items or () if isinstance(each, TensorType)]
    if "seq" in kinds and ("tensor" not in kinds or tensors or value == []):
        if items and len(tensors) == len(items):
            if isinstance(value, Many):
                return SequenceType(tensors[0], value.count)
            return SequenceType(join(tensors), len(tensors), tuple(tensors))
        if not isinstance(value, TensorType):
            return SequenceType(TensorType())
    if "optional" in kinds and "tensor" not in kinds:
        return OptionalType(as_tensor(value))
    return as_tensor(value)


def as_attribute(value: Value, attribute: Attribute) -> object:
    kind = attribute.kind
    if value is None:
        return None
    if kind == "int":
        if isinstance(value, int | Expr):
            return value + 0
        if isinstance(value, DTypeOf | str) and attribute.name.endswith(_DTYPE_ATTRIBUTES):
            return dtype_number(value)
    elif kind == "float" and isinstance(value, int | float):
        return UNKNOWN if math.isnan(value) else float(value)
    elif kind == "string" and isinstance(value, str):
        return value
    elif kind == "tensor":
        tensor = as_tensor(value)
        return (
            tensor.with_dtype(default_dtype(tensor.dtype))._replace(value=tensor.value)
            if tensor.literal
            else tensor
        )
    elif kind in ("ints", "floats", "strings") and is_sequence(value):
        single = attribute._replace(kind=kind[:-1])
        return tuple(UNKNOWN if item is None else as_attribute(item, single) for item in value)
    return UNKNOWN


def dtype_number(value: Value) -> object:
    """ONNX's number for a dtype, or UNKNOWN."""
    dtype = dtype_named(value)
    return dtypes.ONNX_NUMBERS.get(min(dtype), UNKNOWN) if len(dtype) == 1 else UNKNOWN
