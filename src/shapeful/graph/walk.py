"""Carrying types through a graph, its subgraphs and the functions that it calls.

The walk visits the nodes in order, and gives each one's rule the types of its inputs:

    x: "n 3 h w"  ->  c = Conv(x, k): "n 8 h-2 w-2"  ->  y = Add(c, z): "n 8 h-2 w-2"

A rule that fails is a fault, and its outputs are unknown from then on. A rule that passes only if
two sizes are equal leaves a `Need`, which later nodes may rely on. The rules of If, Loop and Scan
get their graphs as functions (`Subgraph`) that call back into the walk.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, NamedTuple

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.algebra.types import TensorType, ValueType, join
from shapeful.errors import ModelError, TensorTypeError
from shapeful.graph.condition_finder import ConditionFinder
from shapeful.graph.empty_tensors import WINDOWED, as_engine_reads, with_filled
from shapeful.graph.graph_facts import DataSizes, GraphFacts, Need, without_data_sizes
from shapeful.graph.node_attributes import Attribute
from shapeful.graph.node_rules import (
    ANYTHING,
    MalformedNode,
    call_rule,
    operator_for,
    plain_attributes,
)
from shapeful.graph.problems import Findings, Problem, quoted
from shapeful.graph.structure import (
    MAX_INLINED_NODES,
    MAX_NESTING,
    TOO_DEEP,
    TOO_LARGE,
    Function,
    Graph,
    Node,
    OperatorName,
)
from shapeful.rules.families.control_flow import GOING, TURN

_POSITIONAL: Final = ("If", "Loop", "Scan", "SequenceMap", "Split")
"""Their outputs count even when they have no name."""
_FEED_THEIR_GRAPHS: Final = ("If", "Loop", "Scan", "SequenceMap")
"""Any other operator's graph, as in a search, is checked on the inputs that it declares."""


class _Result(NamedTuple):
    outputs: Sequence[ValueType]
    needs: Sequence[Need] = ()
    open: bool = False
    """Some axis is unknown."""


@dataclass
class Knowledge:
    """What holds wherever control has got to. A subgraph that may not run has its own."""

    facts: GraphFacts = field(default_factory=GraphFacts)
    data: DataSizes = field(default_factory=DataSizes)
    results: dict[Hashable, _Result] = field(default_factory=dict)
    filled: tuple[Size, ...] = ()
    """Sizes that count the positions of a window, and so are not 0."""
    guarded: bool = False
    """In one branch of an If, whose condition may be just what makes the branch fit."""
    in_subgraph: bool = False


@dataclass
class Scope:
    opsets: Mapping[str, int]
    known: Knowledge = field(default_factory=Knowledge)
    outer: Mapping[str, ValueType] = field(default_factory=dict)
    arguments: Mapping[str, Attribute] | None = None
    """The attributes of the function call that we are in."""


class Walk:
    def __init__(
        self,
        functions: Mapping[OperatorName, Function],
        findings: Findings,
        finder: ConditionFinder,
        *,
        one_case: bool,
    ) -> None:
        self.one_case = one_case
        """The inputs' sizes are one case of many, so they need only fit one branch of an If."""
        self.functions, self.findings, self.finder = functions, findings, finder
        self.inner: dict[str, ValueType] = {}
        """The values in subgraphs: what is true of them on every visit."""
        self.unknown: dict[str, None] = {}
        """The operators met that we do not know."""
        self._depth = self._inlined = 0

    def graph(
        self, graph: Graph, scope: Scope, inputs: Mapping[str, ValueType | None]
    ) -> dict[str, ValueType | None]:
        """The type of every name that the graph uses. None is an input that was left out."""
        self._depth += 1
        self._inlined += len(graph.nodes) * (scope.arguments is not None)
        if self._depth > MAX_NESTING + 1 or self._inlined > MAX_INLINED_NODES:
            raise ModelError(TOO_DEEP if self._depth > MAX_NESTING else TOO_LARGE)
        values: dict[str, ValueType | None] = {
            **{name: scope.outer[name] for name in graph.outer if name in scope.outer},
            **graph.constants,
            **inputs,
            "": None,
        }
        for node in graph.nodes:
            outputs = () if node.broken else self._node(node, scope, values)
            for at, name in enumerate(node.outputs):
                if name:
                    values[name] = outputs[at] if at < len(outputs) else ANYTHING
        for name, declared in graph.declared_dtypes.items():
            if isinstance(x := values.get(name), TensorType) and not x.dtype & declared:
                said, found = dtypes.describe(declared), dtypes.describe(x.dtype)
                text = f"declared as {said}, but the graph gives {found}"
                self.findings.add(Problem("dtype", f"value {quoted(name)}{graph.within}", text))
        for name in graph.outputs:
            if name not in values:
                text = "no node, input or initializer defines it"
                self.findings.add(Problem("graph", f"output {quoted(name)}{graph.within}", text))
                values[name] = ANYTHING
        self._depth -= 1
        return values

    def _node(
        self, node: Node, scope: Scope, values: dict[str, ValueType | None]
    ) -> Sequence[ValueType]:
        for name in node.inputs:
            if name not in values:
                text = f"no node, input or initializer defines its input {quoted(name)}"
                self.findings.add(node.problem("graph", text), name)
                values[name] = ANYTHING
        inputs = [values[name] for name in node.inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = node.attributes
        if node.graphs or scope.arguments is not None:
            attributes = self._bound(node, scope, values, inputs)
        try:
            if function := self.functions.get(node.operator):
                return self._call(function, node, scope, inputs, attributes)
            if node.graphs and node.operator[1] not in _FEED_THEIR_GRAPHS:
                for each in attributes.values():
                    if each.kind == "graph":
                        each.value.check_alone()
            return self._apply(node, scope, inputs, attributes)
        except TensorTypeError as error:
            self.findings.add(node.problem(error.code, str(error)), node)
            return ()

    def _bound(
        self,
        node: Node,
        scope: Scope,
        values: Mapping[str, ValueType | None],
        inputs: Sequence[ValueType | None],
    ) -> dict[str, Attribute]:
        """The attributes, with references looked up and graphs closed over their outer values."""
        bound = {}
        for name, attribute in node.attributes.items():
            if attribute.kind == "graph":
                graph = attribute.value
                resolved = scope.known.data.resolved
                outer = {each: resolved(x) for each in graph.outer if (x := values.get(each))}
                within = replace(scope, outer=outer)
                guarded = node.operator[1] == "If" and not (inputs and _is_decided(inputs[0]))
                bound[name] = Attribute("graph", Subgraph(self, graph, within, guarded))
            elif attribute.kind != "reference":
                bound[name] = attribute
            elif scope.arguments and attribute.value in scope.arguments:
                bound[name] = scope.arguments[attribute.value]
        return bound

    def _call(
        self,
        function: Function,
        node: Node,
        scope: Scope,
        inputs: Sequence[ValueType | None],
        attributes: Mapping[str, Attribute],
    ) -> Sequence[ValueType]:
        graph = function.graph
        for side, given, most in (
            ("inputs", inputs, graph.inputs),
            ("outputs", node.outputs, graph.outputs),
        ):
            if len(given) > len(most):
                name = quoted(node.operator[1])
                raise MalformedNode(f"function {name} has {len(most)} {side}, not {len(given)}")
        defaults = {n: each for n, each in function.defaults.items() if each.kind != "graph"}
        arguments = ChainMap(dict(attributes), defaults)
        within = Scope(function.opsets, scope.known, {}, arguments)
        passed = dict.fromkeys(graph.inputs) | dict(zip(graph.inputs, inputs, strict=False))
        with self.findings.called_by(node.where):
            values = self.graph(graph, within, passed)
        return [values[name] or ANYTHING for name in graph.outputs]

    def _apply(
        self,
        node: Node,
        scope: Scope,
        inputs: Sequence[ValueType | None],
        attributes: Mapping[str, Attribute],
    ) -> Sequence[ValueType]:
        known, count = scope.known, len(node.outputs)
        while count > 1 and not node.outputs[count - 1] and node.operator[1] not in _POSITIONAL:
            count -= 1
        opset = scope.opsets.get(node.operator[0])
        key = (node.operator, opset, count, *inputs, *attributes.items())
        result = known.results.get(key)
        if result is None:
            result = self._infer(node, known, opset, inputs, attributes, count)
            if not node.graphs:
                known.results[key] = result._replace(needs=())
        for need in result.needs:
            self._meet(need, node, known)
        outputs = list(map(known.data.named, result.outputs)) if result.open else result.outputs
        if node.operator[1] in WINDOWED:
            known.filled = with_filled(known.filled, outputs)
        return outputs

    def _infer(
        self,
        node: Node,
        known: Knowledge,
        opset: int | None,
        inputs: Sequence[ValueType | None],
        attributes: Mapping[str, Attribute],
        count: int,
    ) -> _Result:
        domain, name, _ = node.operator
        operator = operator_for(domain, name, opset)
        if operator is None or operator.rule is None:
            self.unknown[f"{domain}.{name}" if domain else name] = None
        if operator is None:
            return _Result(())
        plain = plain_attributes(operator, attributes, opset)
        inputs = [each and known.data.resolved(each) for each in inputs]
        try:
            with known.facts.for_rule().in_force() as facts:
                read = as_engine_reads(name, inputs, plain, facts, known.filled)
                outputs = call_rule(operator, read, plain, count)
        except TensorTypeError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # The rest of the model can still be checked, and the user is told what was not.
            text = f"{name}: not checked, because of a bug in shapeful ({error!r})"
            self.findings.add(node.problem("note", text), node)
            return _Result(())
        unsized = any(isinstance(each, TensorType) and UNKNOWN in each.shape for each in outputs)
        if any(isinstance(each, TensorType) and each.variadic_at is not None for each in inputs):
            # The rule has tried several ranks, and what it asked for may hold for only one.
            return _Result(outputs, (), unsized)
        if facts.has_room():
            known.facts = facts
        return _Result(outputs, facts.needs, unsized)

    def _meet(self, need: Need, node: Node, known: Knowledge) -> None:
        gap = known.facts.gap(need)
        if isinstance(gap, Expr) and gap.vague and need.relation == "==":
            if need.is_news:
                known.data.learn(gap)
        elif gap != 0:
            if not known.guarded:
                self.finder.add(need, gap, node, in_subgraph=known.in_subgraph)
            if need.is_news and known.facts.has_room():
                known.facts = known.facts.copy()
                known.facts.assume_equal(gap, 0)


def _is_decided(condition: ValueType | None) -> bool:
    return isinstance(condition, TensorType) and condition.value in ((True,), (False,))


class Subgraph:
    """A graph attribute as rules call it: a `Body`."""

    def __init__(self, walk: Walk, graph: Graph, scope: Scope, guarded: bool = False) -> None:
        self._walk, self._graph, self._scope, self._guarded = walk, graph, scope, guarded

    def __call__(self, inputs: Sequence[ValueType], /) -> Sequence[ValueType]:
        graph = self._graph
        names = [name for name in graph.inputs if name not in graph.constants]
        if not len(names) <= len(inputs) <= len(graph.inputs):
            raise MalformedNode(f"its subgraph takes {len(names)} inputs, not {len(inputs)}")
        names = names if len(names) == len(inputs) else graph.inputs
        passed = dict(zip(names, inputs, strict=False))
        for name in graph.vectors:
            # onnxruntime gives a Loop's counter and condition the rank that the graph declares.
            if isinstance(each := passed.get(name), TensorType) and each in (TURN, GOING):
                passed[name] = each._replace(shape=(1,))
        if not (self._guarded and self._walk.one_case):
            return self._outputs(passed)
        with self._walk.findings.raising():
            return self._outputs(passed)

    def check_alone(self) -> None:
        graph = self._graph
        declared = zip(graph.inputs, graph.declared_inputs, strict=True)
        self._outputs({name: x for name, x in declared if name not in graph.constants})

    def _outputs(self, inputs: dict[str, ValueType]) -> Sequence[ValueType]:
        around, graph = self._scope.known, self._graph
        data = around.data.branch()
        guarded = around.guarded or self._guarded
        known = Knowledge(
            around.facts, data, filled=around.filled, guarded=guarded, in_subgraph=True
        )
        named = {name: data.named(each) for name, each in inputs.items()}
        values = self._walk.graph(graph, replace(self._scope, known=known), named)
        if self._scope.arguments is None:
            inner = self._walk.inner
            for name in (*graph.inputs, *(name for node in graph.nodes for name in node.outputs)):
                if value := values.get(name):
                    value = without_data_sizes(data.resolved(value))
                    inner[name] = _either(inner.get(name, value), value)
        return [data.outside(values[name] or ANYTHING) for name in graph.outputs]


def _either(a: ValueType, b: ValueType) -> ValueType:
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        with GraphFacts().in_force():
            return join((a, b))
    return a if a == b else ANYTHING
