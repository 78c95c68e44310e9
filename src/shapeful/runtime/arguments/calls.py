"""A call as the user wrote it becomes a `Call`: its arguments in normal form, and typed.

operator, opset = resolve("Add")
operands = read_operands(operator, (np.ones(3, np.float32), [1]))  # A Tensor, and (1,).
check(operator, opset, operands, {}, None).results                 # One type: float32 "3".
"""

from __future__ import annotations

import marshal
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from shapeful import graph_support
from shapeful.algebra import dtypes
from shapeful.algebra.size import Expr
from shapeful.algebra.types import (
    MAX_RANK,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    join,
    literal_type,
)
from shapeful.errors import DTypeError, ShapeError, TensorTypeError
from shapeful.rules import Operator, find_operator
from shapeful.rules.registry import on_new_rule
from shapeful.rules.schema import DEFAULT_OPSETS, Parameter, Schema
from shapeful.runtime import creation, nested_lists
from shapeful.runtime.arguments.attributes import check_attributes
from shapeful.runtime.tensor import Tensor, wrap

Operand: TypeAlias = Any
"""An input in normal form: a Tensor, None, a literal (a Python number, size or string, or nested
tuples of them), a list of Tensors for a sequence, or a dict for a map."""
Attributes: TypeAlias = Sequence[object] | Mapping[str, object]
"""By name, or all of them in the schema's order."""

MAX_READ: Final = 1 << 16
"""The contents of an input with more elements than this are not shown to the rule."""
_SCALARS: Final = (bool, int, float, str)
_PLAIN: Final = frozenset((*_SCALARS, type(None)))


class Call(NamedTuple):
    """A call that has passed its rule. It holds types and no data, so it can be cached."""

    operator: Operator
    opset: int
    inputs: tuple[Any, ...]
    """Each input's `ValueType` or None, with a `value` if it is a literal or the rule reads it."""
    attributes: Mapping[str, Any]
    """Those that differ from their defaults. A tensor is a `TensorProto`."""
    results: tuple[Any, ...]
    """Each output's `ValueType`."""

    def attribute(self, name: str) -> Any:
        """Its value or default. None if it has neither, or this version lacks it."""
        declared = self.operator.schema.attributes.get(name)
        return self.attributes.get(name, declared and declared.default)

    def input(self, name: str) -> TensorType | None:
        """None if it is left out, or this version lacks it."""
        names = [each.name for each in self.operator.schema.inputs[: len(self.inputs)]]
        return self.inputs[names.index(name)] if name in names else None


@lru_cache(maxsize=4096)
def resolve(callee: str) -> tuple[Operator, int]:
    """The operator and opset that `Conv`, `ai.onnx.ml:Scaler` or `Add@7` names."""
    qualified, _, version = callee.partition("@")
    domain, _, name = qualified.rpartition(":")
    operator = find_operator(name, domain, int(version) if version else None)
    return operator, int(version) if version else DEFAULT_OPSETS.get(operator.schema.domain, 1)


on_new_rule(resolve.cache_clear)


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether `marshal` tells this from all other values. It writes arrays as bare bytes."""
    if type(value) not in (tuple, list, dict):
        return type(value) in _PLAIN
    items = value.values() if type(value) is dict else value
    return _PLAIN.issuperset(map(type, items)) or (
        depth < MAX_RANK and all(is_plain(item, depth + 1) for item in items)
    )


def read_attributes(operator: Operator, given: Attributes) -> dict[str, Any]:
    """Checked, and with tensors as `TensorProto`. A function for a graph stays as it is."""
    schema = operator.schema
    named = (
        given if isinstance(given, Mapping) else dict(zip(schema.attributes, given, strict=False))
    )
    checked = check_attributes(schema, named)
    for name, value in checked.items():
        kind = schema.attributes[name].kind
        if kind == "tensor" and type(value).__name__ != "TensorProto":
            from shapeful.runtime.protos import to_proto

            try:
                data = creation.tensor(value).numpy()
            except TensorTypeError as error:
                raise type(error)(f"{schema.name}: {name}: {error}") from None
            checked[name] = to_proto(data.reshape(-1) if schema.name == "ConstantOfShape" else data)
    return checked


def read_operands(operator: Operator, inputs: Sequence[object]) -> list[Operand]:
    """The inputs in normal form, without the Nones at their end."""
    schema = operator.schema
    operands = list(inputs)
    while operands and operands[-1] is None and not _holds_optional(schema, len(operands) - 1):
        operands.pop()
    if operands and not schema.inputs:
        raise ShapeError(f"{schema.name}: takes no inputs, not {len(operands)}")
    for at, each in enumerate(operands):
        if each is None or isinstance(each, Tensor):
            continue
        parameter = schema.input_at(at)
        if len(operands) == 1 and parameter.option == "variadic" and _lists_tensors(each):
            # It would be stacked into one input, and give a result of another shape.
            raise TensorTypeError(
                f"{schema.name}: pass the tensors one by one, as in {schema.name}(*tensors)"
            )
        # `x / np.sqrt(d)`: an np.float64 is a Python float too, and beside a tensor acts as one.
        weak = type(each) is np.float64 and any(
            isinstance(other, Tensor | np.ndarray) for other in inputs
        )
        try:
            operands[at] = float(each) if weak else _operand(parameter, each)  # type: ignore[arg-type]
        except TensorTypeError as error:
            raise type(error)(f"{schema.name}: {parameter.name}: {error}") from None
    for at, each in enumerate(operands):
        if needs_an_axis(operator, at, each):
            operands[at] = creation.tensor(each).reshape(1)
    return operands


def needs_an_axis(operator: Operator, at: int, operand: object) -> bool:
    """Whether it is a scalar, which the engine must get as a list of one."""
    found = operand._type.type if isinstance(operand, Tensor) else None
    return operator.as_list(at, found) is not found


def _lists_tensors(value: object) -> bool:
    return isinstance(value, list | tuple) and any(
        isinstance(x, Tensor | np.ndarray) for x in value
    )


def _holds_optional(schema: Schema, at: int) -> bool:
    """Whether None is an empty optional there, and not an input that is left out."""
    parameter = schema.input_at(at) if schema.inputs else None
    return bool(parameter and parameter.option != "optional" and "optional" in parameter.allowed)


def _operand(parameter: Parameter, value: Any) -> Operand:
    kinds = parameter.allowed
    if isinstance(value, np.ndarray | np.generic):
        return wrap(np.asanyarray(value))
    if isinstance(value, Mapping) and "map" in kinds:
        return {_literal(key): _literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and "seq" in kinds:
        if all(isinstance(item, Tensor | np.ndarray) for item in value):
            return [creation.tensor(item) for item in value]
        if "tensor" not in kinds:
            raise DTypeError("a sequence is a list of Tensors or ndarrays")
    if hasattr(value, "__array__"):
        return creation.tensor(value)
    literal = _literal(value)
    return creation.assemble(literal) if nested_lists.holds(literal, Tensor) else literal


def _literal(value: Any, depth: int = 0) -> Operand:
    """Nested tuples of exact Python types. Any Tensors among them stay."""
    if type(value) in _SCALARS or isinstance(value, Tensor | Expr):
        return value
    if isinstance(value, np.ndarray):
        return wrap(value)
    if isinstance(value, np.generic):
        return _literal(value.item())
    if isinstance(value, str | bytes):
        return creation.tensor(value).item()
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if not isinstance(value, Sequence):
        raise DTypeError(f"{type(value).__name__} is not a tensor, a number or a string")
    if depth == MAX_RANK:
        raise ShapeError(f"a nested list has more than {MAX_RANK} axes")
    return tuple([_literal(item, depth + 1) for item in value])


def operand_type(operand: Operand, with_value: bool = False) -> ValueType | None:
    if isinstance(operand, Tensor):
        found = operand._type.type
        if with_value and type(operand) is Tensor and operand._data.size <= MAX_READ:
            return found._replace(value=tuple(operand._data.ravel().tolist()))
        return found
    if isinstance(operand, list):
        items = tuple(item._type.type for item in operand)
        element = join(items) if items else TensorType()
        if items and len(element.dtype) > 1:
            raise DTypeError(f"a sequence mixes {dtypes.describe(element.dtype)}")
        return SequenceType(element, len(items), items)
    if isinstance(operand, dict):
        keys, values = (literal_type(tuple(part)) for part in (operand, operand.values()))
        return MapType(
            dtypes.STRING if keys.dtype == dtypes.STRING else dtypes.INT64,
            TensorType(dtypes.STRING if values.dtype == dtypes.STRING else dtypes.FLOAT32, ()),
        )
    return None if operand is None else literal_type(operand)


def check(
    operator: Operator,
    opset: int,
    operands: Sequence[Operand],
    attributes: Mapping[str, Any],
    outputs: int | None,
    *,
    all_values: bool = False,
    follow_values: bool = False,
) -> Call:
    """Apply the operator's rule. Raises the `TensorTypeError` of a call that is wrong."""
    schema = operator.schema
    if outputs is not None and type(outputs) is not int:
        raise TensorTypeError(f"{schema.name}: outputs must be an integer, not {outputs!r}")
    try:
        types = [
            OptionalType(TensorType())
            if each is None and _holds_optional(schema, at)
            else operand_type(each, all_values or operator.reads_value(at))
            for at, each in enumerate(operands)
        ]
    except TensorTypeError as error:
        raise type(error)(f"{schema.name}: {error}") from None
    if schema.name == "Loop" and hasattr(attributes.get("body"), "input"):
        for at, declared in enumerate(attributes["body"].input[: len(types)]):
            types[at] = graph_support.load().as_declared(types[at], declared.type)
    for_rule = rule_attributes(operator, opset, attributes)
    results = operator.infer(types, for_rule, outputs, values=follow_values)
    if not results:
        raise ShapeError(
            f"{schema.name}: the outputs cannot be counted. Say how many with outputs="
        )
    return Call(operator, opset, tuple(operator.settle(types).inputs), attributes, results)


def rule_attributes(
    operator: Operator, opset: int, attributes: Mapping[str, Any]
) -> dict[str, Any]:
    """Protos in the form that rules take."""
    found = dict(attributes)
    for name, value in attributes.items():
        kind = operator.schema.attributes[name].kind
        if kind == "tensor":
            from shapeful.runtime.protos import from_proto

            found[name] = operand_type(from_proto(value), with_value=True)
        elif kind in ("graph", "sparse_tensor", "type_proto") and not callable(value):
            opsets = DEFAULT_OPSETS | {operator.schema.domain: opset}
            found[name] = graph_support.load().rule_attribute(kind, value, opsets)
    return found


def attributes_key(attributes: Mapping[str, Any]) -> bytes:
    """Equal only for the same checked attributes."""
    plain = {
        name: value.SerializeToString() if hasattr(value, "SerializeToString") else value
        for name, value in attributes.items()
    }
    return marshal.dumps(plain, 2)
