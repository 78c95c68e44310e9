"""A blueprint as an ONNX model: for the engine of a fused function, or for a file.

A fused function checks each call itself. A file must carry the checks along, in two ways:

    assert x.shape[0] % 2 == 0      # In the metadata: `requires` is "n%2 == 0".
    assert x[x > 0].shape[0] == 2   # Only a run can tell, so the graph has a node that fails.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from shapeful.algebra.comparison import Comparison, Sizes, put_in
from shapeful.algebra.size import UNKNOWN, Size, symbol
from shapeful.algebra.types import TensorType, ValueType, map_sizes
from shapeful.errors import TraceError
from shapeful.rules.schema import DEFAULT_OPSETS
from shapeful.signatures.names import identifiers
from shapeful.tracing.blueprint import Blueprint
from shapeful.tracing.failing_nodes import after_checks, worded
from shapeful.tracing.guards import Requirement, TraceFacts, symbols_in
from shapeful.tracing.opsets import converted
from shapeful.tracing.recording import Graph, Node, Recording
from shapeful.tracing.requirements import requirements_of
from shapeful.tracing.to_onnx import Draft
from shapeful.tracing.traced_tensors import new_value
from shapeful.tracing.tracer import Trace


def draft_for_engine(blueprint: Blueprint) -> Draft:
    """Its outputs are the results, and then the measured sizes."""
    names = _spellings(blueprint, _stated(blueprint))
    return _draft(blueprint, blueprint.recording, None, names, {})


def draft_for_file(blueprint: Blueprint, opset: int | None) -> Draft:
    recording, measured = blueprint.recording, blueprint.measured
    for name, (_, type) in zip(recording.graph.outputs, blueprint.outputs, strict=False):
        if isinstance(type, TensorType) and type.variadic_at is not None:
            raise TraceError(
                f"{blueprint.title}: a model file must say how many axes its output {name!r} has. "
                "Declare them in the function's return annotation"
            )
    guards = [*blueprint.guards, *blueprint.late_guards]
    needs = requirements_of(guards, frozenset((*blueprint.sources, *measured)))
    late = [each for each in needs if not each.symbols.isdisjoint(measured)]
    early = [each for each in needs if each.symbols.isdisjoint(measured)]
    names = _spellings(blueprint, early)
    spelt = [each.given(names) for each in early]
    spelt += _axes_that_ints_fix(blueprint, names)
    clauses = [str(each) for each in spelt if not any(x.verdict() for x in each.options)]
    metadata = {"requires": "; ".join(dict.fromkeys(clauses))} if clauses else {}
    if late:
        metadata["requires_of_data"] = "; ".join(worded(each, recording, names) for each in late)
        recording = _with_checks(blueprint, late, names)
    graph = recording.graph
    results = Graph(graph.inputs, graph.nodes, graph.outputs[: len(blueprint.outputs)])
    return _draft(blueprint, _with_labels(recording.with_graph(results)), opset, names, metadata)


def _draft(
    blueprint: Blueprint,
    recording: Recording,
    opset: int | None,
    names: Mapping[str, Size],
    metadata: Mapping[str, str],
) -> Draft:
    try:
        written, opsets = converted(recording, opset)
    except TraceError as error:
        raise TraceError(f"{blueprint.title}: {error}") from None
    graph = recording.graph
    types = {name: recording.types[name] for name in graph.inputs}
    types.update((n, each.type) for n, each in zip(graph.outputs, blueprint.outputs, strict=False))
    plain = {
        n: size for n, size in names.items() if isinstance(size, int) or size.text.isidentifier()
    }
    declared: dict[str, ValueType] = {
        name: map_sizes(type, lambda size: put_in(size, plain)) for name, type in types.items()
    }
    return Draft(written, opsets, blueprint.title, declared, metadata)


def _with_labels(recording: Recording) -> Recording:
    """With weights named by their paths, unless a name is taken."""
    taken = {*recording.types}
    names = {}
    for name in recording.constants:
        if (label := recording.labels.get(name)) and label not in taken:
            names[name] = label
            taken.add(label)
    return Recording(
        recording.graph.renamed(lambda name: names.get(name, name)),
        {names.get(name, name): type for name, type in recording.types.items()},
        {names.get(name, name): array for name, array in recording.constants.items()},
        recording.count,
    )


def _stated(blueprint: Blueprint) -> list[Requirement]:
    return [each for each in blueprint.guards if isinstance(each, Requirement)]


def _spellings(blueprint: Blueprint, needs: Sequence[Requirement]) -> dict[str, Size]:
    """What a file calls each symbol: `n`, `example_n`, `{k}`, `x.shape[1]`, or its only value."""
    recording = blueprint.recording
    in_shapes = symbols_in(recording.types[name] for name in recording.graph.inputs)
    named = sorted(n for n in in_shapes if n.isidentifier() or (n[0] == "?" and "." in n))
    names: dict[str, Size] = dict(zip(named, map(symbol, identifiers(named, "size")), strict=True))
    for name, source in blueprint.sources.items():
        if isinstance(source, tuple) and name not in names:
            value, axis = source
            names[name] = symbol(f"{{{value}}}" if axis is None else f"{value}.shape[{axis}]")
    facts = TraceFacts(lambda _: None)
    for each in needs:
        if len(each.options) == 1:
            each.options[0].teach(facts)
    numbers = {name: facts.number_or_same(symbol(name)) for name in named}
    return names | {name: size for name, size in numbers.items() if isinstance(size, int)}


def _axes_that_ints_fix(blueprint: Blueprint, names: Mapping[str, Size]) -> list[Requirement]:
    """A file cannot declare an axis as `{k}`."""
    recording = blueprint.recording
    return [
        Requirement((Comparison(symbol(f"{name}.shape[{axis}]"), "==", put_in(size, names)),), "")
        for name in recording.graph.inputs
        for axis, size in enumerate(recording.tensor_type(name).shape)
        if "{" in str(size) and put_in(size, names) is not UNKNOWN
    ]


def _with_checks(blueprint: Blueprint, needs: Sequence[Requirement], names: Sizes) -> Recording:
    """The blueprint's graph, traced on so that its results wait for these checks."""
    trace, old, count = Trace(), blueprint.recording, len(blueprint.outputs)
    scope, recording = trace.main, trace.recording
    vars(recording).update(vars(old.with_graph(old.graph)))
    inner = {name: recording.new_name(name) for name in old.graph.outputs}
    recording.types |= {new: recording.types[name] for name, new in inner.items()}
    graph = old.graph.renamed(lambda name: inner.get(name, name))
    scope.graph.nodes += graph.nodes
    scope.sources.update(blueprint.sources)
    measured = zip(blueprint.measured, graph.outputs[count:], strict=True)
    scope.sources.update({name: (value, None) for name, value in measured})
    with trace.running(scope):
        results = [new_value(scope, name, recording.types[name]) for name in graph.outputs[:count]]
        for x, name in zip(after_checks(trace, needs, results, names), inner, strict=False):
            scope.add(Node("Identity", (trace.name_of(x),), (name,), {}, DEFAULT_OPSETS[""]))
    return recording.with_graph(Graph(graph.inputs, scope.graph.nodes, [*inner][:count]))
