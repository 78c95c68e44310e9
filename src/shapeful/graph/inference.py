"""The rules, applied to whole graphs: every value's type, and what is wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from shapeful.algebra.size import UNKNOWN, Size, symbols_of
from shapeful.algebra.types import TensorType, ValueType
from shapeful.graph.assumptions import without_data_sizes
from shapeful.graph.calls import OLDEST_OPSET
from shapeful.graph.declarations import bound, contradiction, input_types
from shapeful.graph.demands import Demands
from shapeful.graph.problems import Findings, Problem, quoted
from shapeful.graph.protos import declared_outputs, opsets_of, text_of
from shapeful.graph.structure import read_functions, read_graph, refuse_runaway_calls
from shapeful.graph.walk import Scope, Subgraph, Walk
from shapeful.rules.registry import Body

if TYPE_CHECKING:
    import onnx

_MAX_LISTED: Final = 10


class Report(NamedTuple):
    """Sizes are numbers, expressions of the inputs' sizes, or `UNKNOWN`.

    An input's axis that has no name of its own is called as in `x.shape[0]`.
    """

    values: dict[str, ValueType]
    """The main graph's inputs, initializers and nodes' outputs."""
    inner: dict[str, ValueType]
    """The values in subgraphs, but for those whose name the main graph has too."""
    problems: list[Problem]
    notes: list[Problem]

    def resolved(self, model: onnx.ModelProto) -> tuple[int, int]:
        """How many outputs of the main graph's nodes have every size known, and of how many."""
        made = [self.values[text_of(n)] for node in model.graph.node for n in node.output if n]
        tensors = [x for x in made if isinstance(x, TensorType) and x.variadic_at is None]
        return sum(UNKNOWN not in x.shape for x in tensors), len(made)


def check_model(model: onnx.ModelProto, given: Mapping[str, Sequence[int]] | None = None) -> Report:
    """Check a model, with the `given` shapes for some inputs.

    Raises `ModelError`, with a text to put after the model's name, if it is past a limit or does
    not take those shapes.
    """
    findings = Findings()
    inputs, sizes = input_types(model, given or {})
    graph, functions = read_graph(model.graph, findings), read_functions(model, findings)
    refuse_runaway_calls(graph, functions)
    for name in inputs.keys() & graph.constants.keys():
        _check_default(name, inputs[name], graph.constants[name], findings)
    # IR versions 1 and 2 have no list of opsets.
    scope = Scope(opsets_of(model) or {"": 1})
    walk = Walk(functions, findings, Demands(inputs, findings), one_case=bool(given))
    found = walk.graph(graph, scope, inputs)

    finished: dict[ValueType, ValueType] = {}
    for value in set(found.values()):
        if value:
            finished[value] = without_data_sizes(scope.known.data.resolved(value))
    undefined = set(graph.outer)
    values = {name: finished[v] for name, v in found.items() if v and name not in undefined}

    def settled(a: Size, b: Size) -> bool:
        return bool(scope.known.facts.equal(a, b)) or walk.demands.settled(a, b)

    shapes = [each.shape for each in inputs.values() if isinstance(each, TensorType)]
    symbols = {name for shape in shapes for size in shape for name in symbols_of(size)}
    for name, declared in declared_outputs(model.graph).items():
        if name in values and (
            text := contradiction(bound(declared, sizes), values[name], symbols, settled)
        ):
            findings.add(Problem("output", f"output {quoted(name)}", text))
    if walk.unknown:
        findings.add(_unknown_operators(list(walk.unknown), scope.opsets))
    inner = {name: value for name, value in walk.inner.items() if name not in values}
    return Report(values, inner, findings.faults, findings.notes)


def _check_default(name: str, declared: ValueType, stored: ValueType, findings: Findings) -> None:
    if text := contradiction(declared, stored, frozenset(), lambda a, b: a == b):
        findings.add(Problem("graph", f"input {quoted(name)} and its initializer", text))


def _unknown_operators(names: list[str], opsets: Mapping[str, int]) -> Problem:
    listed = ", ".join(map(quoted, names[:_MAX_LISTED]))
    if len(names) > _MAX_LISTED:
        listed += f" and {len(names) - _MAX_LISTED} more"
    if opsets.get("", OLDEST_OPSET) < OLDEST_OPSET:
        listed += f" before opset {OLDEST_OPSET}"
    return Problem("note", "", f"there is no rule for {listed}, so the results are unknown")


def body_of(
    graph: onnx.GraphProto,
    opsets: Mapping[str, int],
    outer: Mapping[str, ValueType] | None = None,
) -> Body:
    """A graph as the attribute of If, Loop or Scan. Calling it raises its first fault."""

    def body(inputs: Sequence[ValueType], /) -> Sequence[ValueType]:
        findings = Findings()
        walk = Walk({}, findings, Demands({}, findings), one_case=True)
        scope = Scope(opsets, outer=outer or {})
        with findings.raising():
            return Subgraph(walk, read_graph(graph, findings), scope)(inputs)

    return body
