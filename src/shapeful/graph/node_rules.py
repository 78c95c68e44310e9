"""One node's call of its rule, as a model file has it: any opset, and attributes of any kind."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Final

from shapeful.algebra.facts import current_facts
from shapeful.algebra.size import UNKNOWN, Size, product
from shapeful.algebra.types import Dim, TensorType, ValueType
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.graph.graph_facts import GraphFacts
from shapeful.graph.node_attributes import Attribute
from shapeful.graph.problems import quoted
from shapeful.rules import Operator, UnknownOperator, find_operator
from shapeful.rules.engine_differences import engine_may_differ
from shapeful.rules.registry import on_new_rule
from shapeful.rules.schema import DEFAULT_OPSETS, find_schema, versions_of

OLDEST_OPSET: Final = 7
ANYTHING: Final = TensorType()
"""A value of which nothing is known, not even that it is a tensor."""
_MAX_SIZE: Final = 2**63 - 1

_EARLY_IN_ONNXRUNTIME: Final = (
    "LayerNormalization",
    "MeanVarianceNormalization",
    "ThresholdedRelu",
)
"""It runs these at opsets that do not have them, and with attributes of its own."""
_ANY_RANK_LISTS: Final = ("Unsqueeze", "Expand")
"""It takes a scalar for their list of axes or sizes, and ONNX's own functions rely on that."""
RECURRENT: Final = ("GRU", "LSTM")
"""It aborts when their input is empty."""
FATAL: Final = "on which onnxruntime would kill the process"


class MalformedNode(TensorTypeError):
    """The node does not fit its operator's schema."""

    code = "graph"


def _has_schema(domain: str, name: str) -> bool:
    return find_schema(name, domain, sys.maxsize) is not None


@lru_cache(maxsize=4096)
def operator_for(domain: str, name: str, opset: int | None) -> Operator | None:
    """None for an operator that we do not know."""
    if not _has_schema(domain, name):
        try:
            return find_operator(name, domain, opset)
        except UnknownOperator:
            return None
    if opset is None and not domain:
        raise MalformedNode(f"{name}: the model imports no opset of ONNX's own operators")
    if name in _EARLY_IN_ONNXRUNTIME and opset is not None:
        opset = max(opset, versions_of(name, domain)[0].version)
    try:
        operator = find_operator(name, domain, opset)
    except UnknownOperator as error:
        raise MalformedNode(str(error)) from None
    if not domain and opset is not None and opset < OLDEST_OPSET:
        return operator if operator.schema == find_schema(name, domain, OLDEST_OPSET) else None
    return operator


on_new_rule(operator_for.cache_clear)


def plain_attributes(
    operator: Operator, attributes: Mapping[str, Attribute], opset: int | None
) -> dict[str, Any]:
    """The values, once their kinds are seen to be the schema's."""
    schema, values = operator.schema, {}
    for name, (kind, value) in attributes.items():
        if (wanted := schema.attributes.get(name)) is not None:
            if wanted.kind != kind:
                raise MalformedNode(
                    f"{schema.name}: attribute {name} must be of type {wanted.kind}, not {kind}"
                )
            values[name] = value
        elif not _has_schema(schema.domain, schema.name):
            values[name] = value
        elif not (
            schema.domain
            or name.startswith("__")
            or schema.name.endswith(_EARLY_IN_ONNXRUNTIME)
            or (opset or 0) > DEFAULT_OPSETS[""] + 1
        ):
            raise MalformedNode(
                f"{schema.name}: there is no attribute {quoted(name)} at opset {opset}"
            )
    return values


def call_rule(
    operator: Operator,
    inputs: Sequence[ValueType | None],
    attributes: Mapping[str, Any],
    count: int,
) -> Sequence[ValueType]:
    """Exactly `count` outputs, with no size that onnxruntime might not give."""
    schema = operator.schema
    if schema.name in _ANY_RANK_LISTS and len(inputs) == 2:
        inputs = [inputs[0], _as_list(inputs[1])]
    doubtful = engine_may_differ(schema.name, inputs, attributes)
    try:
        outputs: Sequence[ValueType] = operator.infer(inputs, attributes, count, in_file=True)
    except ShapeError:
        if not doubtful:
            raise
        outputs = ()
    if outputs and len(outputs) != count:
        raise MalformedNode(f"{schema.name}: gives {len(outputs)} outputs, not {count}")
    if schema.name in RECURRENT and isinstance(inputs[0], TensorType):
        _require_nonempty(schema.name, inputs[0], attributes)
    if doubtful:
        outputs = [_undisputed(schema.name, inputs[0], each) for each in outputs]
    for each in outputs:
        if isinstance(each, TensorType) and any(map(_out_of_range, each.shape)):
            raise ShapeError(f"{schema.name}: no tensor can have the result's shape, {each}")
    return outputs or (ANYTHING,) * count


def _require_nonempty(name: str, x: TensorType, attributes: Mapping[str, Any]) -> None:
    if x.rank != 3 or x.variadic_at is not None:
        return
    facts = current_facts()
    for size in x.shape if name == "GRU" else (x.shape[0 if attributes.get("layout") else 1],):
        if size == 0:
            raise ShapeError(f"{name}: X {x} is empty, {FATAL}")
        if isinstance(facts, GraphFacts):
            facts.require_nonempty(size)


def _as_list(x: ValueType | None) -> ValueType | None:
    if not isinstance(x, TensorType) or x.variadic_at is not None:
        return x
    return TensorType(x.dtype, (product(x.shape),), value=x.value)


def _out_of_range(size: Size) -> bool:
    return isinstance(size, int) and not 0 <= size <= _MAX_SIZE


def _undisputed(name: str, x: ValueType | None, result: ValueType) -> ValueType:
    """The rank, and the axes that the operator leaves alone."""
    if not isinstance(result, TensorType) or result.variadic_at is not None:
        return TensorType(result.dtype) if isinstance(result, TensorType) else result
    old = x.shape[: None if name == "Slice" else 2] if isinstance(x, TensorType) else ()
    return result.with_dims(
        Dim(size if old[axis : axis + 1] == (size,) else UNKNOWN, label)
        for axis, (size, label) in enumerate(result.dims)
    )
