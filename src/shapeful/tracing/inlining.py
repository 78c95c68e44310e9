"""A loaded model or a fused function, called inside a trace, becomes part of its graph.

Its nodes are copied under new names, and its conditions become guards of the trace: if a model
needs `h%32 == 0` and is given `x[1:]`, the outer function needs `(n-1)%32 == 0`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.comparison import Comparison, put_in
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
from shapeful.graph.proofs import prove, with_labels
from shapeful.models.feeds import Ports
from shapeful.onnx_files.loading import Source, read_model, read_outline
from shapeful.onnx_files.protos import opsets_of
from shapeful.runtime import creation, nested_lists
from shapeful.runtime.arguments import calls
from shapeful.runtime.checks.matching import Found
from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Tensor
from shapeful.signatures.signature import Signature
from shapeful.tracing.blueprint import Blueprint, of_kind
from shapeful.tracing.from_onnx import Importer
from shapeful.tracing.guards import Guard, Requirement
from shapeful.tracing.source_lines import owner_among, place
from shapeful.tracing.traced_numbers import Condition, Real, size_held_by
from shapeful.tracing.traced_tensors import Traced, new_result
from shapeful.tracing.tracer import Trace, running_trace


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
    source: Source,
    ports: Ports,
    signature: Signature,
    outputs: Sequence[str],
    feed: Mapping[str, Any],
) -> list[Any]:
    """The model's outputs with these names. `signature` has the conditions of its graph."""
    trace = running_trace()
    operands = {name: _operand(value, ports.inputs[name].type) for name, value in feed.items()}
    given = Found({}, {})
    for name, x in operands.items():
        _hold(given, ports.inputs[name], x)
    given.verify()
    types: dict[str, Any] = {name: calls.operand_type(x) for name, x in operands.items()}
    names = {name: trace.name_of(x, types[name]) for name, x in operands.items()}
    _require_conditions(trace, signature, types, names)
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
            # The proof takes sizes to be at least 1, so `n-1` may be wrong for an empty input.
            for size in (each for each in type.shape if "-" in str(each)):
                trace.insist(Comparison(size, ">=", 0))
        results.append(new_result(scope, scope.emit("Identity", (names[name],), type), type))
        _hold(made, port, results[-1])
    if ports.from_stub:
        made.verify(given)
    if nested_lists.holds([*feed.values()], Tensor):
        return results
    return [of_kind(x, np.ndarray) if x.__class__ is Traced else x for x in results]


def _require_conditions(
    trace: Trace, signature: Signature, types: Mapping[str, Any], names: Mapping[str, str]
) -> None:
    tensors = {name: x for name, x in types.items() if isinstance(x, TensorType)}
    for name, x in tensors.items():
        if x.dtype == dtypes.INT64 and not x.shape and x.value is None:
            tensors[name] = x._replace(value=(trace.scope.new_symbol((names[name], None)),))
    sizes = signature.sizes_for(tensors)
    for each in signature.conditions:
        need = Requirement(each.options, f"for {each.origin}, at {place()}")
        if each.kind != "subgraph" and need.symbols <= sizes.keys():
            _inherit(trace, need, sizes)


def _inherit(trace: Trace, guard: Guard, sizes: Mapping[str, Size]) -> None:
    """Make an inner graph's guard one of the trace."""
    guard.check(sizes)
    ours = guard.given(sizes)
    if isinstance(ours, Requirement):
        if any(each.verdict() or UNKNOWN in each for each in ours.options):
            return
        if len(ours.options) == 1:
            trace.scope.assume(ours.options[0])
    trace.require(ours)


def inline_blueprint(
    blueprint: Blueprint, values: Sequence[Tensor], sizes: Mapping[str, Size]
) -> Any:
    """`values` are the inputs, and `sizes` what they make of the blueprint's symbols."""
    trace = running_trace()
    inner, outer, scope = blueprint.recording, trace.recording, trace.scope
    names = dict(zip(inner.graph.inputs, map(trace.name_of, values), strict=True))
    names |= {name: outer.constant(array) for name, array in inner.constants.items()}
    outer.labels |= {names[name]: path for name, path in inner.labels.items() if name in names}

    def sized(type: ValueType) -> ValueType:
        return map_sizes(type, lambda size: put_in(size, sizes))

    def rename(name: str) -> str:
        if name not in names:
            names[name] = outer.new_name(name.rpartition(".")[0] or name)
            if name in inner.types:
                outer.types[names[name]] = sized(inner.types[name])
        return names[name]

    graph = inner.graph.renamed(rename)
    prefix = owner_among(trace.paths)
    scope.graph.nodes += [
        node._replace(owner=".".join(filter(None, (prefix, node.owner)))) for node in graph.nodes
    ]
    outputs = blueprint.outputs
    scalars = zip(blueprint.measured, graph.outputs[len(outputs) :], strict=True)
    sizes = {**sizes, **{name: scope.new_symbol((value, None)) for name, value in scalars}}
    for guard in (*blueprint.guards, *blueprint.late_guards):
        _inherit(trace, guard, sizes)
    results = []
    for name, (kind, type) in zip(graph.outputs, outputs, strict=False):
        x = new_result(scope, name, sized(type))
        if kind is int:
            results.append(size_held_by(trace, x))
        elif kind in (float, bool):
            results.append(Real(trace, x) if kind is float else Condition(trace, x))
        else:
            results.append(of_kind(x, kind))
    return blueprint.packed(results)
