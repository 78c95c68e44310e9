"""A graph as checking walks it: read out of its protobuf once, with its nodes in order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Final, TypeAlias

from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import TensorType, ValueType, map_sizes
from shapeful.errors import ModelError, TensorTypeError
from shapeful.graph.node_attributes import Attribute, constant_type, read_attribute, sparse_type
from shapeful.graph.problems import Findings, Problem, quoted
from shapeful.onnx_files.protos import domain_of, opsets_of, read_dtype, read_type, text_of

if TYPE_CHECKING:
    import onnx

MAX_NESTING: Final = 48
"""How deeply subgraphs and calls of local functions may nest, counted together."""
MAX_INLINED_NODES: Final = 1_000_000
"""How many nodes the calls of local functions may add to a model."""
TOO_DEEP: Final = f"nests subgraphs and function calls more than {MAX_NESTING} deep"
TOO_LARGE: Final = f"has function calls that expand to more than {MAX_INLINED_NODES:,} nodes"

OperatorName: TypeAlias = tuple[str, str, str]
"""Domain, name and overload."""


@dataclass(eq=False, slots=True)
class Node:
    name: str
    operator: OperatorName
    inputs: list[str]
    outputs: list[str]
    within: str
    """The subgraphs or the function that hold it, in words."""
    attributes: dict[str, Attribute] = field(default_factory=dict)
    graphs: tuple[Graph, ...] = ()
    broken: bool = False
    """Its fault is already reported, so its outputs are unknown."""

    @property
    def where(self) -> str:
        if self.name or not self.outputs:
            return f"node {quoted(self.name or self.operator[1])}{self.within}"
        return f"node for {quoted(self.outputs[0])}{self.within}"

    def problem(self, code: str, message: str) -> Problem:
        return Problem(code, self.where, message, self.name or next(iter(self.outputs), None))

    def needs(self) -> list[str]:
        """Its inputs, and the outer values that its subgraphs use."""
        return self.inputs + [name for graph in self.graphs for name in graph.outer]


@dataclass(eq=False, slots=True)
class Graph:
    inputs: list[str]
    constants: dict[str, ValueType]
    nodes: list[Node]
    outputs: list[str]
    within: str
    outer: list[str] = field(default_factory=list)
    """The names that it uses and does not define."""
    vectors: Sequence[str] = ()
    """Those of its first two inputs that are declared with one axis."""
    declared_inputs: Sequence[ValueType] = ()
    """For a subgraph, the types that it declares for its inputs, with numbers as the only sizes."""
    declared_dtypes: Mapping[str, DType] = field(default_factory=dict)
    """What the file says of values other than the model's own inputs and outputs."""


@dataclass(eq=False, slots=True)
class Function:
    graph: Graph
    opsets: dict[str, int]
    defaults: dict[str, Attribute]


def _names(names: Iterable[str | bytes]) -> list[str]:
    return list(map(text_of, names))


def read_graph(proto: onnx.GraphProto, findings: Findings, within: str = "") -> Graph:
    constants: dict[str, ValueType] = {
        text_of(sparse.values.name): sparse_type(sparse) for sparse in proto.sparse_initializer
    }
    for tensor in proto.initializer:
        name = text_of(tensor.name)
        try:
            found = constant_type(tensor)
        except TensorTypeError as error:
            findings.add(Problem(error.code, f"initializer {quoted(name)}{within}", str(error)))
            found = TensorType()
        # onnxruntime takes one of two initializers with the same name.
        constants[name] = found if constants.get(name, found) == found else TensorType()
    nodes = [_read_node(node, findings, within) for node in proto.node]
    inputs, outputs = (_names(each.name for each in side) for side in (proto.input, proto.output))
    vectors = _names(e.name for e in proto.input[:2] if len(e.type.tensor_type.shape.dim) == 1)
    graph = Graph(inputs, constants, nodes, outputs, within, vectors=vectors)
    ends = {*inputs, *outputs, *constants}
    described = [each for each in proto.value_info if each.name not in ends]
    described += [*proto.input, *proto.output] if within else []
    graph.declared_dtypes = {
        text_of(each.name): read_dtype(each.type.tensor_type.elem_type) for each in described
    }
    if within:
        types = (read_type(each.type) for each in proto.input)
        graph.declared_inputs = [map_sizes(each, lambda _: UNKNOWN) for each in types]
    return _arranged(graph, findings)


def read_functions(model: onnx.ModelProto, findings: Findings) -> dict[OperatorName, Function]:
    functions = {}
    for proto in model.functions:
        within = f" in function {quoted(proto.name)}"
        nodes = [_read_node(node, findings, within) for node in proto.node]
        graph = Graph(_names(proto.input), {}, nodes, _names(proto.output), within)
        defaults = Node("", ("", text_of(proto.name), ""), [], [], within)
        _read_attributes(proto.attribute_proto, defaults, findings)
        functions[domain_of(proto), text_of(proto.name), text_of(proto.overload)] = Function(
            _arranged(graph, findings), opsets_of(model) | opsets_of(proto), defaults.attributes
        )
    return functions


def _read_node(proto: onnx.NodeProto, findings: Findings, within: str) -> Node:
    operator = domain_of(proto), text_of(proto.op_type), text_of(proto.overload)
    node = Node(text_of(proto.name), operator, _names(proto.input), _names(proto.output), within)
    if attributes := proto.attribute:
        _read_attributes(attributes, node, findings)
    return node


def _read_attributes(protos: Iterable[onnx.AttributeProto], node: Node, findings: Findings) -> None:
    for proto in protos:
        name = text_of(proto.name)
        if name in node.attributes:
            text = f"{node.operator[1]}: attribute {quoted(name)} is given twice"
            _break(node, "graph", text, findings)
        try:
            attribute = read_attribute(proto)
        except TensorTypeError as error:
            text = f"{node.operator[1]}: attribute {quoted(name)} is damaged: {error}"
            _break(node, error.code, text, findings)
            continue
        if attribute.kind == "graph":
            graph = read_graph(attribute.value, findings, f" in {name} of {node.where}")
            attribute = Attribute("graph", graph)
            node.graphs += (graph,)
        node.attributes[name] = attribute


def _break(node: Node, code: str, message: str, findings: Findings) -> None:
    node.broken = True
    findings.add(node.problem(code, message), node)


def _arranged(graph: Graph, findings: Findings) -> Graph:
    """Find the outer names and the names defined twice, and sort the nodes if they need it."""
    makers: dict[str, Node | None] = dict.fromkeys(("", *graph.inputs, *graph.constants))
    if len(set(graph.inputs)) < len(graph.inputs):
        findings.add(Problem("graph", f"inputs{graph.within}", "two of them have the same name"))
    early: dict[str, Node | None] = {}
    for node in graph.nodes:
        for name in node.needs() if node.graphs else node.inputs:
            if name not in makers:
                early.setdefault(name, node)
        for name in node.outputs:
            if name not in makers:
                makers[name] = node
            elif name:
                _break(node, "graph", f"its output {quoted(name)} is already defined", findings)
    graph.outer = [name for name in dict.fromkeys([*early, *graph.outputs]) if name not in makers]
    for name, user in early.items():
        if user and name in makers:
            if _sort(graph, makers, findings):
                text = f"it comes before the node that makes {quoted(name)}. ONNX wants them sorted"
                findings.add(user.problem("note", text))
            break
    return graph


def _sort(graph: Graph, makers: Mapping[str, Node | None], findings: Findings) -> bool:
    """False if there is a cycle. The nodes in it and after it then give unknown."""
    sorter = TopologicalSorter(
        {node: [maker for n in node.needs() if (maker := makers.get(n))] for node in graph.nodes}
    )
    try:
        sorter.prepare()
    except CycleError as error:
        _break(error.args[1][0], "graph", "it depends on its own output", findings)
    ordered: dict[Node, None] = {}
    while ready := sorter.get_ready():
        ordered.update(dict.fromkeys(ready))
        sorter.done(*ready)
    stuck = [node for node in graph.nodes if node not in ordered]
    for node in stuck:
        node.broken = True
    graph.nodes = [*ordered, *stuck]
    return not stuck


def refuse_runaway_calls(graph: Graph, functions: Mapping[OperatorName, Function]) -> None:
    """Raises `ModelError` for functions that call themselves, or expand past the limits."""
    added: dict[Graph, int] = {}

    def nodes_added(graph: Graph, callers: Sequence[Graph]) -> int:
        if graph in callers:
            raise ModelError(f"has a recursive call{graph.within}, which ONNX does not allow")
        if len(callers) > MAX_NESTING:
            raise ModelError(TOO_DEEP)
        if graph not in added:
            called = [functions[n.operator].graph for n in graph.nodes if n.operator in functions]
            inner = called + [each for node in graph.nodes for each in node.graphs]
            added[graph] = sum(len(each.nodes) for each in called) + sum(
                nodes_added(each, (*callers, graph)) for each in inner
            )
        return added[graph]

    if functions and nodes_added(graph, ()) > MAX_INLINED_NODES:
        raise ModelError(TOO_LARGE)
