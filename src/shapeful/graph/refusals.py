"""What makes onnxruntime refuse a model whatever its input sizes are.

The rules follow shapes through the branches that can run. onnxruntime looks at every node as it
loads a model, and so does this module. A misspelt operator is a `graph` fault: no engine takes
it. A float64 Conv is valid ONNX that the CPU provider cannot run, and is an `engine` fault.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING, Final

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType, ValueType
from shapeful.graph.node_rules import ANYTHING, MalformedNode, operator_for, plain_attributes
from shapeful.graph.problems import Problem, quoted
from shapeful.graph.structure import Function, Graph, Node, OperatorName
from shapeful.onnx_files.protos import opsets_of
from shapeful.rules.choices import choices_of
from shapeful.rules.engine_limits import LIMITS, cpu_kernels, missing_kernel
from shapeful.rules.registry import on_new_rule
from shapeful.rules.schema import DEFAULT_OPSETS, Schema, find_schema, operator_names

if TYPE_CHECKING:
    import onnx

_FREE_ATTRIBUTES: Final = (
    "BiasDropout", "BitmaskBiasDropout", "BitmaskDropout", "EPContext",
    "QOrderedLayerNormalization", "Snpe",
)  # fmt: skip
"""The operators of com.microsoft that take attributes which their schemas do not list."""


def refusals(
    model: onnx.ModelProto,
    graph: Graph,
    functions: Mapping[OperatorName, Function],
    types: Mapping[str, ValueType],
    inner_types: Mapping[str, ValueType],
) -> Iterator[Problem]:
    """At most one fault for each node. The types are those that the rules have worked out."""
    opsets = opsets_of(model) or {"": 1}
    yield from _versions_too_new(model, opsets)
    for each in model.graph.input:
        if not each.type.WhichOneof("value") and each.name not in graph.constants:
            yield Problem("graph", f"input {quoted(each.name)}", "it has no type")
    # Sibling subgraphs may use one name for values of different types.
    uses = Counter(name for each in _subgraphs(graph) for name in _defined(each))
    inner = {name: x for name, x in inner_types.items() if uses[name] == 1}
    yield from _Loader(opsets, functions, inner).graph(graph, types, {})
    for function in _called(graph, functions):
        yield from _Loader(function.opsets, functions, {}).graph(function.graph, {}, {})


def _versions_too_new(model: onnx.ModelProto, opsets: Mapping[str, int]) -> Iterator[Problem]:
    release, ir_version, _ = cpu_kernels()
    stamps = [("IR version", model.ir_version, ir_version)] + [
        (f"{domain} opset".strip(), opsets.get(domain, 0), DEFAULT_OPSETS[domain])
        for domain in ("", "ai.onnx.ml")
    ]
    for what, version, newest in stamps:
        if version > newest:
            text = f"the model has {what} {version}, and onnxruntime {release} stops at {newest}"
            yield Problem("engine", "", text)


def _defined(graph: Graph) -> list[str]:
    return [*graph.inputs, *graph.constants, *(n for node in graph.nodes for n in node.outputs)]


def _subgraphs(graph: Graph) -> Iterator[Graph]:
    for node in graph.nodes:
        for each in node.graphs:
            yield each
            yield from _subgraphs(each)


def _called(graph: Graph, functions: Mapping[OperatorName, Function]) -> list[Function]:
    found: dict[Function, None] = {}
    waiting = [graph] if functions else []
    while waiting:
        for node in waiting.pop().nodes:
            waiting += node.graphs
            if (function := functions.get(node.operator)) and function not in found:
                found[function] = None
                waiting.append(function.graph)
    return list(found)


class _Loader:
    def __init__(
        self,
        opsets: Mapping[str, int],
        functions: Mapping[OperatorName, Function],
        inner_types: Mapping[str, ValueType],
    ) -> None:
        self._opsets, self._functions, self._inner_types = opsets, functions, inner_types

    def graph(
        self, graph: Graph, types: Mapping[str, ValueType], outer: Mapping[str, None]
    ) -> Iterator[Problem]:
        """`outer` has the names that the graphs around this one define before it."""
        named: set[str] = set()
        defined = dict.fromkeys((*graph.inputs, *graph.constants))
        for node in graph.nodes:
            if node.name in named:
                yield node.problem("graph", "an earlier node has the same name")
            elif outer and (again := [name for name in node.outputs if name and name in outer]):
                yield node.problem("graph", f"its output {quoted(again[0])} is already defined")
            elif not node.broken and node.operator not in self._functions:
                try:
                    if reason := self._engine_limit(node, types):
                        engine = f"the CPU provider of onnxruntime {cpu_kernels().release}"
                        yield node.problem("engine", f"{node.operator[1]}: {engine} {reason}")
                except MalformedNode as error:
                    yield node.problem("graph", str(error))
            if node.name:
                named.add(node.name)
            for subgraph in node.graphs:
                yield from self._subgraph(subgraph, types, {**outer, **defined})
            for name in node.outputs:
                defined[name] = None

    def _subgraph(
        self, graph: Graph, types: Mapping[str, ValueType], outer: Mapping[str, None]
    ) -> Iterator[Problem]:
        for name in graph.outer:
            if name in graph.outputs and name in outer:
                text = "it is a value of an outer graph, which must pass through an Identity"
                yield Problem("graph", f"output {quoted(name)}{graph.within}", text)
        for node in graph.nodes:
            for name in set(graph.outer).intersection(node.inputs) - outer.keys():
                text = f"no node, input or initializer defines its input {quoted(name)}"
                yield node.problem("graph", text)
        own = {name: self._inner_types.get(name, ANYTHING) for name in _defined(graph)}
        used = {name: types[name] for name in graph.outer if name in types}
        yield from self.graph(graph, used | own | graph.constants, outer)

    def _engine_limit(self, node: Node, types: Mapping[str, ValueType]) -> str | None:
        """Why the CPU provider refuses the node. Raises `MalformedNode` if any engine would."""
        domain, name, _ = node.operator
        opset = self._opsets.get(domain)
        schema = _schema_for(domain, name, opset)
        if schema is None:
            return None
        given = _checked_attributes(node, schema, opset) if node.attributes else {}
        for at, output in enumerate(schema.outputs):
            if output.option == "single" and not any(node.outputs[at : at + 1]):
                raise MalformedNode(f"{name}: output {output.name} is missing")
        inputs, outputs = ([types.get(n) for n in side] for side in (node.inputs, node.outputs))
        if name in LIMITS:
            tensors = {
                at: x if isinstance(x, TensorType) else ANYTHING
                for at, x in enumerate(inputs)
                if node.inputs[at]
            }
            if reason := LIMITS[name](tensors, given | {"version": schema.version}):
                return reason
        opset = max(opset or DEFAULT_OPSETS[domain], schema.version)
        return missing_kernel(domain, name, opset, _dtypes(inputs), _dtypes(outputs))


def _dtypes(values: Sequence[ValueType | None]) -> tuple[dtypes.DType, ...]:
    return tuple([x.dtype if isinstance(x, TensorType) else dtypes.ANY for x in values])


@lru_cache(maxsize=4096)
def _schema_for(domain: str, name: str, opset: int | None) -> Schema | None:
    """None for an operator that another library may bring."""
    operator = operator_for(domain, name, opset)
    if domain not in DEFAULT_OPSETS:
        return None
    if find_schema(name, domain, sys.maxsize) is None:
        if operator is None:
            _refuse_unknown(domain, name, opset)
        return None
    schema = operator.schema if operator else find_schema(name, domain, opset)
    if schema and schema.deprecated and name != "GroupNormalization":
        raise MalformedNode(f"{name} was withdrawn at opset {schema.version}, and this is {opset}")
    return schema


on_new_rule(_schema_for.cache_clear)


def _refuse_unknown(domain: str, name: str, opset: int | None) -> None:
    if (opset or 0) > DEFAULT_OPSETS[domain]:
        return
    homes = [each for each in DEFAULT_OPSETS if name in operator_names(each)]
    similar = get_close_matches(name[:100], operator_names(domain), 1, 0.8)
    # com.microsoft grows with each release, by names such as MatMulNBitsMlp, and keeps its opset.
    if domain == "com.microsoft" and not homes and all(each in name for each in similar):
        return
    hint = f". Did you mean {similar[0]}?" if similar else ""
    hint = f". It is in {homes[0] or 'ai.onnx'}" if homes else hint
    raise MalformedNode(f"{domain or 'ai.onnx'} has no operator {quoted(name)}{hint}")


def _checked_attributes(node: Node, schema: Schema, opset: int | None) -> dict[str, object]:
    given = {name: each for name, each in node.attributes.items() if each.kind != "reference"}
    operator = operator_for(schema.domain, schema.name, opset)
    values = plain_attributes(operator, given, opset) if operator else {}
    for name, (kind, value) in given.items():
        if name not in schema.attributes:
            if schema.domain and schema.name not in _FREE_ATTRIBUTES and name[:2] != "__":
                raise MalformedNode(f"{schema.name}: there is no attribute {quoted(name)}")
        elif (opset or 0) > DEFAULT_OPSETS[schema.domain]:
            continue
        elif kind == "string" and value and value not in (choices_of(schema, name) or (value,)):
            listed = ", ".join(map(repr, choices_of(schema, name)))
            raise MalformedNode(
                f"{schema.name}: {name} must be one of {listed}, not {quoted(value)}"
            )
    return values
