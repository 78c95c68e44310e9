"""A loaded model or a fused function, called inside a trace, becomes part of its graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapeful.algebra.comparison import put_in
from shapeful.algebra.size import UNKNOWN, Expr, Size, symbol
from shapeful.algebra.types import (
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    map_sizes,
    tensor_in,
)
from shapeful.errors import ShapeError
from shapeful.graph.loading import Source, read_model, read_outline
from shapeful.graph.proofs import prove, with_labels
from shapeful.graph.protos import opsets_of
from shapeful.models.feeds import Ports
from shapeful.runtime import creation, nested_lists
from shapeful.runtime.arguments import calls
from shapeful.runtime.checks.matching import Found
from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.blueprint import Blueprint, of_kind
from shapeful.tracing.from_onnx import Importer
from shapeful.tracing.guards import Requirement
from shapeful.tracing.traced_numbers import Condition, Real
from shapeful.tracing.traced_tensors import Traced
from shapeful.tracing.tracer import running_trace


def is_traced(values: Sequence[Any]) -> bool:
    return nested_lists.holds(values, (Traced, StandIn))


def _hold(found: Found, port: Any, x: Any) -> None:
    if isinstance(x, Tensor) and isinstance(type := x._type.type, TensorType):
        # Exporters declare a scalar where they feed one element, and engines let it pass.
        shape = () if not port.declared.type.shape and set(type.shape) == {1} else type.shape
        labels = type.labels[: len(shape)]
        found.add(
            port.name, (port.declared, type.dtype, len(shape), labels, type.denotation), shape
        )


def _operand(value: Any, declared: ValueType) -> Any:
    if isinstance(declared, OptionalType):
        return _operand(value, declared.element)
    if isinstance(declared, SequenceType) and isinstance(value, list | tuple):
        return [_operand(item, declared.element) for item in value]
    dtype = tensor_in(declared).dtype
    adapts = len(dtype) == 1 and not nested_lists.holds(value, (Tensor, np.ndarray, np.generic))
    return creation.tensor(value, min(dtype) if adapts else None)


def inline_model(
    source: Source, ports: Ports, outputs: Sequence[str], feed: Mapping[str, Any]
) -> list[Any]:
    """The model's outputs with these names."""
    trace = running_trace()
    operands = {name: _operand(value, ports.inputs[name].type) for name, value in feed.items()}
    given = Found({}, {})
    for name, x in operands.items():
        _hold(given, ports.inputs[name], x)
    given.verify()
    types: dict[str, Any] = {name: calls.operand_type(x) for name, x in operands.items()}
    names = {name: trace.name_of(x, types[name]) for name, x in operands.items()}
    # A model file can spell only plain names for sizes.
    aliases: dict[Expr, Size] = {}
    spelt = {
        name: map_sizes(type, lambda size: aliases.setdefault(size, symbol(f"s{len(aliases)}")))
        for name, type in types.items()
    }
    proof = prove(read_outline(source), spelt)
    if proof.faults:
        raise ShapeError(proof.faults[0])
    sizes = {str(alias): size for size, alias in aliases.items()}
    model, scope = read_model(source), trace.scope
    importer = Importer(trace.recording, opsets_of(model), source, model.functions)
    scope.graph.nodes += importer.nodes(model.graph, names)
    results, made = [], given.blank()
    for name, port in zip(outputs, ports.outputs, strict=True):
        type = map_sizes(proof.outputs[name], lambda size: put_in(size, sizes))
        if isinstance(type, TensorType) and isinstance(port.type, TensorType):
            if type.variadic_at is not None and port.type.variadic_at is None:
                type = type.with_dims([UNKNOWN] * port.type.rank)
            type = with_labels(type, port.type)
        results.append(scope.result(scope.emit("Identity", (names[name],), type), type))
        _hold(made, port, results[-1])
    if ports.from_stub:
        made.verify(given)
    if nested_lists.holds([*feed.values()], Tensor):
        return results
    return [of_kind(x, np.ndarray) if x.__class__ is Traced else x for x in results]


def inline_blueprint(
    blueprint: Blueprint, values: Sequence[Tensor], sizes: Mapping[str, Size]
) -> Any:
    """`values` are the inputs, and `sizes` what they make of the blueprint's symbols."""
    trace = running_trace()
    inner, outer, scope = blueprint.recording, trace.recording, trace.scope
    names = dict(zip(inner.graph.inputs, map(trace.name_of, values), strict=True))
    names |= {name: outer.constant(array) for name, array in inner.constants.items()}

    def sized(type: ValueType) -> ValueType:
        return map_sizes(type, lambda size: put_in(size, sizes))

    def rename(name: str) -> str:
        if name not in names:
            names[name] = outer.new_name(name.rpartition(".")[0] or name)
            if name in inner.types:
                outer.types[names[name]] = sized(inner.types[name])
        return names[name]

    graph = inner.graph.renamed(rename)
    scope.graph.nodes += graph.nodes
    outputs = blueprint.outputs
    scalars = zip(blueprint.measured, graph.outputs[len(outputs) :], strict=True)
    sizes = {**sizes, **{name: scope.new_symbol((value, None)) for name, value in scalars}}
    for guard in (*blueprint.guards, *blueprint.late_guards):
        guard.check(sizes)
        trace.require(theirs := guard.given(sizes))
        if isinstance(theirs, Requirement) and len(theirs.options) == 1:
            scope.assume(theirs.options[0])
    results = []
    for name, (kind, type) in zip(graph.outputs, outputs, strict=False):
        x = scope.result(name, sized(type))
        if kind is int:
            results.append(trace.size_held_by(x))
        elif kind in (float, bool):
            results.append(Real(trace, x) if kind is float else Condition(trace, x))
        else:
            results.append(of_kind(x, kind))
    return blueprint.packed(results)
