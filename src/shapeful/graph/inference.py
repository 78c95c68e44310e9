"""The rules, applied to whole graphs: every value's type, and what is wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Final, NamedTuple

from shapeful.algebra.comparison import Comparison, Sizes
from shapeful.algebra.size import UNKNOWN, Size, symbols_of, terms_of
from shapeful.algebra.types import TensorType, ValueType
from shapeful.graph.condition_finder import ConditionFinder
from shapeful.graph.declarations import (
    bound,
    contradiction,
    input_types,
    metadata_of,
    signature_of,
)
from shapeful.graph.graph_facts import without_data_sizes
from shapeful.graph.node_rules import OLDEST_OPSET
from shapeful.graph.position_tables import lookups
from shapeful.graph.problems import Findings, Problem, quoted
from shapeful.graph.refusals import refusals
from shapeful.graph.structure import read_functions, read_graph, refuse_runaway_calls
from shapeful.graph.walk import Scope, Subgraph, Walk
from shapeful.onnx_files.protos import declared_outputs, opsets_of, text_of
from shapeful.rules.registry import Body
from shapeful.signatures.conditions import Condition, required_by_export
from shapeful.signatures.signature import axes_of, names_in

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
    refusals: Callable[[], Iterable[Problem]]
    """Finds what else keeps onnxruntime from loading the model. Another engine may take it."""
    problems: list[Problem]
    notes: list[Problem]
    conditions: tuple[Condition, ...]

    def with_refusals(self) -> Report:
        """With those among the problems, but for nodes that have one already."""
        faulty = {each.where.partition(", called by ")[0] for each in self.problems} - {""}
        added = [each for each in self.refusals() if each.where not in faulty]
        return self._replace(problems=[*self.problems, *added])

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
    inputs, sizes = input_types(model, given or {})
    report = check_with(model, inputs, sizes, one_case=bool(given))
    if given and not report.problems:
        report.problems.extend(_broken_conditions(model, inputs))
    return report


def _broken_conditions(model: onnx.ModelProto, inputs: Mapping[str, ValueType]) -> list[Problem]:
    """On numbers, the rules pass what only symbols show to be wrong, such as a short table."""
    stated = tuple(each for each in check_model(model).conditions if each.kind == "stated")
    signature = signature_of(model)._replace(conditions=stated)
    feed = {name: x for name, x in inputs.items() if isinstance(x, TensorType)}
    sizes = signature.sizes_for(feed)
    broken = signature.broken_condition(feed, sizes)
    return [Problem("shape", "", str(signature.refusal(broken, sizes)))] if broken else []


def check_with(
    model: onnx.ModelProto, inputs: Mapping[str, ValueType], sizes: Sizes, *, one_case: bool
) -> Report:
    """Check a model on inputs of these types, which give its symbols the `sizes`.

    With `one_case`, the inputs need only fit one branch of an If.
    """
    findings = Findings()
    graph, functions = read_graph(model.graph, findings), read_functions(model, findings)
    refuse_runaway_calls(graph, functions)
    for name in inputs.keys() & graph.constants.keys():
        _check_default(name, inputs[name], graph.constants[name], findings)
    # IR versions 1 and 2 have no list of opsets.
    scope = Scope(opsets_of(model) or {"": 1})
    walk = Walk(functions, findings, ConditionFinder(inputs, findings), one_case=one_case)
    found = walk.graph(graph, scope, inputs)
    for need, node in lookups(graph, found, scope.known.facts):
        walk.finder.add(need, need.size - need.other, node)
    if requires := metadata_of(model).get("requires"):
        for each in required_by_export(requires, signature_of(model).inputs):
            walk.finder.state(each)

    finished: dict[ValueType, ValueType] = {}
    for value in set(found.values()):
        if value:
            finished[value] = without_data_sizes(scope.known.data.resolved(value))
    undefined = set(graph.outer)
    values = {name: finished[v] for name, v in found.items() if v and name not in undefined}

    def settled(where: str, declared: Size, size: Size) -> bool:
        if scope.known.facts.equal(declared, size) or walk.finder.settled(declared, size):
            return True
        if is_total := _names_a_total(declared, size, inputs):
            total = Condition((Comparison(declared, "==", size),), where, "stated")
            walk.finder.state(total, where)
        return is_total

    symbols = names_in(each for each in inputs.values() if isinstance(each, TensorType))
    for name, declared in declared_outputs(model.graph).items():
        where = f"output {quoted(name)}"
        if name in values and (
            text := contradiction(
                bound(declared, sizes), values[name], symbols, partial(settled, where)
            )
        ):
            findings.add(Problem("output", where, text))
    if walk.unknown:
        findings.add(_unknown_operators(list(walk.unknown), scope.opsets))
    inner = {name: value for name, value in walk.inner.items() if name not in values}
    notes = [*walk.finder.notes(), *findings.notes]
    refused = partial(refusals, model, graph, functions, values, inner)
    return Report(values, inner, refused, findings.faults, notes, walk.finder.conditions)


def _names_a_total(declared: Size, size: Size, inputs: Mapping[str, ValueType]) -> bool:
    """Whether an output calls `past + new` by the name of an axis that is meant to be their sum.

    Any other name is more likely to be an exporter's slip, and must not stop calls.
    """
    name, parts = str(declared), symbols_of(size)
    is_sum = len(parts) > 1 and terms_of(size) == {(part,): 1 for part in parts}
    if not is_sum or name not in symbols_of(declared) - parts:
        return False
    owner = axes_of(inputs)[name][0].lower()
    return "total" in name.lower() or ("mask" in owner and "enc" not in owner)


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
        walk = Walk({}, findings, ConditionFinder({}, findings), one_case=True)
        scope = Scope(opsets, outer=outer or {})
        with findings.raising():
            return Subgraph(walk, read_graph(graph, findings), scope)(inputs)

    return body
