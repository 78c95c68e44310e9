"""Attributes: what each accepts, and its value as the rules and the engine want it.

check_attributes(conv, {"strides": [2, 2], "group": 1})  # {"strides": (2, 2)}: 1 is the default.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from struct import pack
from typing import Any, Final, Literal

import numpy as np

from shapeful.algebra.size import Expr
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.ndarrays import onnx_number, read_dtype
from shapeful.rules.choices import choices_of
from shapeful.rules.schema import Attribute, Schema

_DTYPE_NAMES: Final = (
    "to", "dtype", "output_dtype", "output_datatype", "stash_type", "precision",
    "softmax_precision",
)  # fmt: skip
_NUMPY_DTYPES: Final = (type, np.dtype)
_ITEMS: Final = {
    "int": (int, "an integer"), "float": (int | float, "a number"), "string": (str, "a string"),
}  # fmt: skip
_EXACT: Final = {"int": int, "float": float}
_PROTOS: Final = {
    "graph": "GraphProto", "type_proto": "TypeProto", "sparse_tensor": "SparseTensorProto",
}  # fmt: skip


def names_dtype(attribute: Attribute) -> bool:
    return attribute.kind == "int" and attribute.name in _DTYPE_NAMES


def dtype_attribute(value: object) -> object:
    """A NumPy dtype as ONNX's number, so that the call can be looked up. Anything else as it is."""
    return _number_or_same(value) if isinstance(value, _NUMPY_DTYPES) else value


@lru_cache(maxsize=256, typed=True)
def _number_or_same(dtype: Any) -> object:
    try:
        return _dtype_number(dtype)
    except TensorTypeError:
        return dtype


def is_default(attribute: Attribute, value: object) -> bool:
    default = attribute.default
    if isinstance(default, float) and isinstance(value, float) and abs(value) < 3e38:
        return pack("f", default) == pack("f", value)
    return default is not None and type(value) is type(default) and value == default


def check_attributes(schema: Schema, given: Mapping[str, object]) -> dict[str, Any]:
    """The attributes that differ from their defaults, as plain values with tuples for lists.

    A tensor, a graph or a symbolic size stays as it is.
    """
    checked = {}
    for name, value in given.items():
        attribute = schema.attributes.get(name)
        if attribute is None:
            if value is not None:
                raise TensorTypeError(f"{schema.name}: {_unknown(schema, name)}")
        elif value is not None and not is_default(attribute, value):
            try:
                value = _plain(schema, attribute, value)
            except TensorTypeError as error:
                raise type(error)(f"{schema.name}: {name} {error}") from None
            if not is_default(attribute, value):
                checked[name] = value
    return checked


def _unknown(schema: Schema, name: str) -> str:
    if any(each.name == name for each in schema.inputs):
        return f"{name} is an input in version {schema.version}, so pass it by position"
    known = ", ".join(schema.attributes) or "none"
    return f"there is no attribute {name!r} in version {schema.version}, which has {known}"


def _plain(schema: Schema, attribute: Attribute, value: Any) -> object:
    kind = attribute.kind
    if names_dtype(attribute):
        return value if type(value) is int and value == 0 else _dtype_number(value)
    if kind in _PROTOS:
        # A Python function may stand for a graph.
        if type(value).__name__ != _PROTOS[kind] and not (kind == "graph" and callable(value)):
            wanted = "a function or " * (kind == "graph") + f"an onnx.{_PROTOS[kind]}"
            raise TensorTypeError(f"must be {wanted}, not {type(value).__name__}")
        return value
    if kind in _ITEMS:
        return _item(kind, value, choices_of(schema, attribute.name))
    if kind[:-1] not in _ITEMS:
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str | bytes) or not isinstance(value, Sequence):
        raise TensorTypeError(f"must be a tuple or a list, not {value!r:.60}")
    # beartype looks at one item of a list, so each goes to it alone.
    return tuple(_item(kind[:-1], item, (), "has an item that ") for item in value)


def _dtype_number(value: Any) -> int:
    try:
        return onnx_number(read_dtype(value))
    except TensorTypeError as error:
        raise type(error)(f"is wrong: {error}") from None


@lru_cache(maxsize=256)
def _accepts(kind: str, choices: tuple[str, ...]) -> Callable[[object], bool]:
    from beartype.door import TypeHint

    hint: Any = Literal[choices] if choices else _ITEMS[kind][0]
    return TypeHint(hint).is_bearable


def _item(kind: str, value: Any, choices: tuple[str, ...], subject: str = "") -> object:
    if isinstance(value, Expr) and kind == "int":
        return value
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode()
    # Importing beartype takes as long as NumPy does, so it is asked only where there is doubt.
    exact = type(value) is _EXACT.get(kind) or (type(value) is str and value in choices)
    if not exact and not _accepts(kind, choices)(value):
        wanted = "one of " + ", ".join(map(repr, choices)) if choices else _ITEMS[kind][1]
        raise TensorTypeError(f"{subject}must be {wanted}, not {value!r:.60}")
    if kind == "int" and not -(2**63) <= value < 2**63:
        raise ShapeError(f"{subject}must fit int64, which {value} does not")
    return int(value) if kind == "int" else float(value) if kind == "float" else str.__str__(value)
