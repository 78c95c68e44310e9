"""The `GraphSupport` of eager calls that take a graph, or a function in place of one."""

from collections.abc import Mapping
from typing import Any

from shapeful.algebra.types import OptionalType, SequenceType, ValueType
from shapeful.graph.inference import body_of
from shapeful.graph.node_attributes import sparse_type
from shapeful.onnx_files.protos import read_type
from shapeful.tracing.empty_loops import results_of_no_turns as results_of_no_turns
from shapeful.tracing.inlining import inline_model as inline_model
from shapeful.tracing.inlining import is_traced as is_traced


def rule_attribute(kind: str, proto: Any, opsets: Mapping[str, int]) -> object:
    if kind == "graph":
        return body_of(proto, dict(opsets))
    return read_type(proto) if kind == "type_proto" else sparse_type(proto)


def as_declared(found: ValueType | None, declaration: Any) -> ValueType | None:
    """A value cannot show that it is optional, nor an empty list its dtype. A loop's body can."""
    declared = read_type(declaration)
    if isinstance(declared, OptionalType):
        if found is None or isinstance(found, OptionalType):
            return declared
        inner = as_declared(found, declaration.optional_type.elem_type)
        return OptionalType(inner or declared.element)
    if isinstance(declared, SequenceType) and isinstance(found, SequenceType) and found.length == 0:
        return found._replace(element=declared.element)
    return found
