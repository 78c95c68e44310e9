"""Writing a recording in the operators of one opset, older or newer than those of its nodes.

ReduceMean takes its axes as an input from opset 18, and as an attribute before. Most such changes
can be read from the two schemas. `opset_rewrites` has the rest. An operator that the opset lacks
gives way to the body of its ONNX function, if it has one.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

import numpy as np
import onnx

from shapeful.algebra import dtypes
from shapeful.algebra.types import SequenceType, TensorType, tensor_in
from shapeful.errors import TensorTypeError, TraceError
from shapeful.graph.graph_facts import GraphFacts
from shapeful.graph.node_rules import OLDEST_OPSET as OLDEST_READ
from shapeful.graph.node_rules import call_rule, operator_for
from shapeful.onnx_files.protos import write_type
from shapeful.rules import UnknownOperator
from shapeful.rules.choices import choices_of
from shapeful.rules.schema import DEFAULT_OPSETS, Parameter, Schema, find_schema, versions_of
from shapeful.runtime.arguments.attributes import is_default
from shapeful.runtime.arguments.calls import rule_attributes
from shapeful.runtime.execution.one_node import NEWEST_OPSETS
from shapeful.signatures.signature import nesting
from shapeful.tracing.from_onnx import Importer
from shapeful.tracing.node_builder import Blocked, NodeBuilder
from shapeful.tracing.opset_rewrites import REWRITES
from shapeful.tracing.recording import Graph, Node, Recording
from shapeful.tracing.safeguards import Safeguards
from shapeful.tracing.to_onnx import attribute_protos

OLDEST_OPSET: Final = 13
NEWEST_OPSET: Final = onnx.defs.onnx_opset_version()
PREFERRED_OPSET: Final = 21
"""The newest at which onnxruntime runs every operator that it has."""
_LATER: Final = "needs a later opset"
_FIRST_CHOSEN: Final[Mapping[tuple[str, str], int]] = {
    ("Pad", "wrap"): 19,
    ("Resize", "half_pixel_symmetric"): 19,
    **{(op, way): 18 for op in ("ScatterElements", "ScatterND") for way in ("max", "min")},
}
"""The values of attributes that came later than the attributes."""


def converted(recording: Recording, opset: int | None) -> tuple[Recording, dict[str, int]]:
    """The recording at one version of each domain, and those versions.

    With no opset, it is the first from the preferred one that has every operator, if there is one.
    """
    if opset is not None:
        return Converter(recording, opset, expands=True).result()
    names = {node.op for node in recording.graph.all_nodes()}
    newest = min([DEFAULT_OPSETS[""], *(NEWEST_OPSETS[n] for n in names if n in NEWEST_OPSETS)])
    for each in range(PREFERRED_OPSET, newest + 1):
        with suppress(TraceError):
            return Converter(recording, each, expands=False).result()
    return converted(recording, newest)


def _schema(node: Node) -> Schema | None:
    operator = operator_for(node.domain, node.op, node.opset)
    return find_schema(node.op, node.domain, operator.schema.version) if operator else None


class Converter(NodeBuilder):
    def __init__(self, recording: Recording, opset: int, *, expands: bool) -> None:
        super().__init__(recording)
        self.opset: Final = opset
        self._expands = expands
        """Whether an operator that the opset lacks may give way to its function's body."""
        self._nodes: list[Node] = []
        self._safeguards = Safeguards(self)
        self._versions = {"": opset}
        for node in self.recording.graph.all_nodes():
            if node.domain:
                least = schema.version if (schema := _schema(node)) else node.opset
                self._versions[node.domain] = max(least, self._versions.get(node.domain, 1))

    def result(self) -> tuple[Recording, dict[str, int]]:
        try:
            with GraphFacts().in_force():
                return self.recording.with_graph(self._graph(self.recording.graph)), self._versions
        finally:
            self.recording.release()

    def _graph(self, graph: Graph) -> Graph:
        outer, self._nodes = self._nodes, []
        try:
            for node in graph.nodes:
                start = len(self._nodes)
                self.add(self._safeguards.applied(node))
                self._nodes[start:] = [
                    each._replace(line=node.line, owner=node.owner) for each in self._nodes[start:]
                ]
            return Graph(graph.inputs, self._nodes, graph.outputs)
        finally:
            self._nodes = outer

    def add(self, node: Node) -> None:
        if any(node.graphs()):
            self._type_arguments(node)
            node = node.with_graphs(self._graph)
        self._infer(node)
        version = self._versions[node.domain]
        try:
            if (source := _schema(node)) is None:
                if node.domain and node.opset != version:
                    self.block(f"the graph has versions {node.opset} and {version} of its domain")
                if not node.domain and node.opset < OLDEST_READ:
                    self.block(f"it comes from opset {node.opset}, which is too old to convert")
                self._nodes.append(node)
                return
            for applies, rewrite in () if node.domain else REWRITES.get(node.op, ()):
                if applies(source.version, version) and (other := rewrite(self, node)) is not None:
                    return self.add(other)
            self._nodes.append(self._restated_or_dated(node, source, version))
        except Blocked as reason:
            if not (self._expands and self._expand(node)):
                raise TraceError(f"{node.op} prevents opset {self.opset}: {reason}") from None

    def _type_arguments(self, node: Node) -> None:
        """The subgraphs in ONNX's functions do not declare their inputs."""
        types = self.recording.types
        for graph in node.graphs():
            for inner, outer in zip(graph.inputs[::-1], node.inputs[::-1], strict=False):
                if inner not in types and isinstance(found := types.get(outer), TensorType):
                    types[inner] = TensorType(found.dtype)

    def _infer(self, node: Node) -> None:
        """Type the results of a node that no trace has typed."""
        types = self.recording.types
        if all(name in types for name in node.outputs if name):
            return
        found: Any = ()
        if graph := next(node.graphs(), None):
            declared = graph.outputs[-len(node.outputs) :]
            found = [TensorType(self.recording.tensor_type(name).dtype) for name in declared]
        elif operator := operator_for(node.domain, node.op, node.opset):
            inputs = [types.get(name, TensorType()) if name else None for name in node.inputs]
            while inputs and inputs[-1] is None:
                inputs.pop()
            given = {
                name: () if isinstance(value, onnx.AttributeProto) else value
                for name, value in node.attributes.items()
                if name in operator.schema.attributes
            }
            with suppress(TensorTypeError):  # A branch may be one that these shapes never take.
                attributes = rule_attributes(operator, node.opset, given)
                found = call_rule(operator, inputs, attributes, len(node.outputs))
        types.update((n, each) for n, each in zip(node.outputs, found, strict=False) if n)

    def _restated_or_dated(self, node: Node, source: Schema, version: int) -> Node:
        try:
            return self._restated(node, source, version)
        except Blocked as reason:
            for later in range(version + 1, source.version + 1):
                with suppress(Blocked):
                    self._restated(node, source, later)
                    break
            else:
                raise
            self.block(str(reason).replace(_LATER, f"needs opset {later}"))

    def _restated(self, node: Node, source: Schema, version: int) -> Node:
        """Between versions, inputs and attributes change places, and defaults change."""
        try:
            target = find_schema(node.op, node.domain, version)
        except UnknownOperator:
            self.block(f"it {_LATER}")
        assert target is not None
        if target is source:
            return node
        if target.deprecated:
            self.block(f"ONNX has withdrawn its version {target.version}")
        needs = _LATER if source.version > version else "needs an earlier opset"
        defaults = {name: each.default for name, each in source.attributes.items()}
        given: dict[str, Any] = {
            n: x for n, x in (defaults | node.attributes).items() if x is not None
        }
        inputs, attributes = list(node.inputs), {}
        places = {each.name.lower(): at for at, each in enumerate(target.inputs)}
        while len(inputs) > len(target.inputs) and target.inputs[-1].option != "variadic":
            name, last = source.input_at(len(inputs) - 1).name, inputs.pop()
            items = self.contents(last) if last else ()
            if last and (name not in target.attributes or items is None):
                self.block(f"the {'computed ' * (name in target.attributes)}input {name} {needs}")
            if items:
                given[name] = items if target.attributes[name].kind == "ints" else items[0]
        for name, value in given.items():
            if name in target.attributes:
                choices = choices_of(target, name)
                if choices and value not in choices and value in choices_of(source, name):
                    self.block(f"{name}={value!r} {needs}")
                if choices and version < (first := _FIRST_CHOSEN.get((node.op, value), 0)):
                    self.block(f"{name}={value!r} needs opset {first}")
                if not is_default(target.attributes[name], value):
                    attributes[name] = value
            elif name in places and name in source.attributes:
                inputs += [""] * (places[name] + 1 - len(inputs))
                inputs[places[name]] = self._as_input(node, name, value)
            elif name not in source.attributes or not _is_neutral(source, name, value):
                self.block(f"{name}={value!r:.60} {needs}")
        for side, names in ((target.input_at, inputs), (target.output_at, node.outputs)):
            for at, name in enumerate(names):
                self._require_type(side(at), name, needs)
        return node._replace(inputs=tuple(inputs), attributes=attributes, opset=version)

    def _as_input(self, node: Node, name: str, value: Any) -> str:
        if node.op == "Clip":
            return self.like(value, node.inputs[0])
        items = () if isinstance(value, onnx.AttributeProto) else (value,) if name == "k" else value
        return self.name(np.array(items, np.float32 if isinstance(value, float) else np.int64))

    def _require_type(self, parameter: Parameter, name: str, needs: str) -> None:
        found = self.recording.types.get(name)
        if found is None or found == TensorType():
            return
        kinds = {TensorType: "tensor", SequenceType: "seq"}
        allowed = parameter.allowed.get(kinds.get(type(found), ""))
        if type(found) in kinds and not tensor_in(found).dtype & (allowed or frozenset()):
            what = " ".join((*nesting(found), dtypes.describe(tensor_in(found).dtype)))
            self.block(f"{what} for {parameter.name} {needs}")

    def _expand(self, node: Node) -> bool:
        """Put the body of the operator's function in its place, if ONNX gives one."""
        if (
            node.domain
            or not onnx.defs.has(node.op)
            or node.opset < versions_of(node.op)[0].version
        ):
            return False
        schema: Any = onnx.defs.get_schema(node.op, node.opset)
        graphs = {name: x for name, x in node.attributes.items() if isinstance(x, Graph)}
        defaults = [x.default_value for x in schema.attributes.values() if x.default_value.name]
        attributes = {x.name: x for x in (*defaults, *attribute_protos(node, self.recording))}
        if graphs or not (schema.has_function or schema.has_context_dependent_function):
            return False
        if schema.has_context_dependent_function:
            if any(len(self.recording.tensor_type(name).dtype) > 1 for name in node.inputs if name):
                return False
            call = onnx.helper.make_node(node.op, node.inputs, node.outputs)
            call.attribute.extend(attributes.values())
            types = [
                write_type(self.recording.types.get(name, TensorType()))
                if name
                else onnx.TypeProto()
                for name in node.inputs
            ]
            body = schema.get_context_dependent_function_with_opset_version(
                schema.context_dependent_function_opset_versions[0],
                call.SerializeToString(),
                [each.SerializeToString() for each in types],
            )
        else:
            body = schema.get_function_with_opset_version(schema.function_opset_versions[0])
        function = onnx.FunctionProto.FromString(body)
        importer = Importer(self.recording, {"": node.opset})
        nodes = importer.call(function, node.inputs, node.outputs, attributes.values())
        try:
            for each in Graph([], nodes, [*node.outputs]).pruned(set()).nodes:
                self.add(each)
        except TraceError:
            return False
        return bool(nodes)


def _is_neutral(schema: Schema, name: str, value: Any) -> bool:
    """Whether a version without the attribute does the same."""
    if name == "dilations":
        return set(value) == {1}
    # These two matter only for dtypes that came with them.
    return name in ("saturate", "round_mode") or is_default(schema.attributes[name], value)
