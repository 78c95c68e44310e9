"""If, Loop, Scan and SequenceMap with Python functions, recorded as subgraphs.

    op.Loop(3, True, x, body=step)

The operator's rule asks what `step` gives for arguments of some types. To answer, `step` is traced
in a `Scope` of its own. The rule asks again if a carried value changes its shape, and the last
trace becomes the body.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from shapeful.algebra.comparison import Comparison
from shapeful.algebra.size import UNKNOWN, Expr
from shapeful.algebra.types import SequenceType, TensorType, ValueType, map_sizes, map_tensors
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.rules import Operator
from shapeful.runtime import creation, eager
from shapeful.runtime.arguments import calls
from shapeful.runtime.execution.python_bodies import body_results
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.failing_nodes import after_checks
from shapeful.tracing.python_state import Snapshot
from shapeful.tracing.recorder import Recorder
from shapeful.tracing.recording import Graph
from shapeful.tracing.scope import Scope
from shapeful.tracing.source_lines import refuse
from shapeful.tracing.traced_numbers import Condition
from shapeful.tracing.traced_tensors import Container, Traced, new_result, new_value


class _Body(NamedTuple):
    graph: Graph
    results: Sequence[ValueType]
    packed: Any
    """What the function returned."""
    guards: dict[Any, None]


def takes_functions(attributes: Mapping[str, Any]) -> bool:
    return any(map(callable, attributes.values()))


def _type_of(value: Any) -> ValueType:
    found = calls.operand_type(value)
    assert found is not None
    return found


def _trace_body(
    trace: Recorder,
    function: Callable[..., Any],
    inputs: Sequence[ValueType],
    name: str,
    when: Comparison | bool = True,
) -> _Body:
    """`when` is the condition of a branch: a comparison of sizes, or False if data decides."""
    scope, before = Scope(trace, trace.scope), trace.guards
    if isinstance(when, Comparison):
        scope.unless += (when.opposite(),)
        scope.assume(when)
    scope.may_not_run |= when is False
    trace.guards = dict(before)
    with trace.running(scope):
        scope.graph.inputs = [trace.recording.new_name("argument") for _ in inputs]
        around = Snapshot({"": function}, large_arrays=False)
        packed = function(*map(partial(new_result, scope), scope.graph.inputs, inputs))
        for change in around.changes():
            if not change.is_addition:
                around.restore()
                refuse(
                    f"{name}: the function changes {change.path}, but it is traced whether or not "
                    "it runs, and not once for each turn. Return the value from the function"
                )
        results = body_results(name, packed)
        types = list(map(_type_of, results))
        needs = [each for each in scope.unchecked if each.symbols <= scope.sources.keys()]
        results = after_checks(trace, needs, results)
        # A subgraph must make each of its outputs itself.
        scope.graph.outputs = [
            scope.emit("Identity", (trace.name_of(each, type),), type)
            for each, type in zip(results, types, strict=True)
        ]
    guards, trace.guards = trace.guards, before
    return _Body(scope.graph, list(map(trace.outside, types)), packed, guards)


def record(
    trace: Recorder,
    operator: Operator,
    opset: int,
    inputs: Sequence[Any],
    attributes: Mapping[str, Any],
    outputs: int | None,
) -> Any:
    name = operator.schema.name
    if name == "Loop":
        limit, going, *carried = (*inputs, None, None)[: max(len(inputs), 2)]
        inputs = (limit, True if going is None else going, *carried)
    test = inputs[0].test if inputs and isinstance(inputs[0], Condition) else None
    operands = trace.operands(operator, inputs)
    if name == "If" and operands and (chosen := _decided(trace, operands[0], test)) is not None:
        with eager.tracing(None):
            branches = {key: partial(_in_trace, trace, each) for key, each in attributes.items()}
            return eager.call("If", (chosen,), branches, outputs)
    bodies: dict[str, _Body] = {}

    def body(key: str, types: Sequence[ValueType]) -> Sequence[ValueType]:
        when: Comparison | bool = name != "If"
        if name == "If" and isinstance(test, Comparison):
            when = test if key == "then_branch" else test.opposite()
        if name != "If":
            types = _loosened(name, types)
        if key not in bodies or name != "If":
            bodies[key] = _trace_body(trace, attributes[key], types, name, when)
        return bodies[key].results

    rule_bodies = {key: partial(body, key) for key, each in attributes.items() if callable(each)}
    if name == "If":
        # The rule would pass over a branch that is faulty.
        for run in rule_bodies.values():
            run(())
    checked = [_uncounted(trace, each) for each in operands[:2]] if name == "Loop" else []
    checked += operands[len(checked) :]
    call = calls.check(operator, opset, checked, {**attributes, **rule_bodies}, outputs)
    for each in bodies.values():
        trace.guards |= each.guards
    graphs = {key: each.graph for key, each in bodies.items()}
    if name == "Loop":
        call = _with_dtypes_of_empty_lists(trace, call, bodies["body"])
    results = trace.record(call._replace(attributes={**attributes, **graphs}), checked)
    if name == "If":
        return _packed_as(results, *(each.packed for each in bodies.values()))
    if name == "Loop":
        return _with_true_shapes(results, len(operands) - 2)
    return results


def _in_trace(trace: Recorder, function: Callable[[], Any]) -> Any:
    with eager.tracing(trace):
        return function()


def _decided(trace: Recorder, cond: Any, test: object) -> Any:
    """The condition of an If, where the trace knows it."""
    if isinstance(test, Comparison):
        return trace.known(test)
    if isinstance(cond, Traced):
        return cond._known
    return None if isinstance(cond, Expr) else cond


def _uncounted(trace: Recorder, operand: Any) -> Any:
    """A count or a condition by which a Loop never runs, as one that the rule cannot read."""
    found = operand is not None and calls.operand_type(operand, with_value=True)
    value = found.value if isinstance(found, TensorType) else None
    if not value or isinstance(value[0], Expr | str) or value[0] > 0:
        return operand
    x = trace.lifted(creation.tensor(operand))
    type = x._type.type._replace(value=None)
    return new_value(trace.scope, trace.scope.emit("Identity", (x._name,), type), type)


def _loosened(name: str, types: Sequence[ValueType]) -> list[ValueType]:
    """What a body may assume of its arguments: no contents, since those change between turns."""
    kept = 2 * (name == "Loop")
    return [
        *types[:kept],
        *(map_tensors(t, lambda x: x._replace(value=None)) for t in types[kept:]),
    ]


def _with_dtypes_of_empty_lists(trace: Recorder, call: calls.Call, body: _Body) -> calls.Call:
    inputs = list(call.inputs)
    for at, each in enumerate(inputs):
        if isinstance(each, SequenceType) and each.length == 0:
            typed = map_sizes(body.results[at - 1], lambda _: UNKNOWN)
            inputs[at] = trace.recording.types[body.graph.inputs[at]] = typed
    return call._replace(inputs=tuple(inputs))


def _packed_as(results: Any, first: Any, second: Any) -> Any:
    """An If gives its results in the kind of tuple that its branches do."""
    if isinstance(first, tuple) != isinstance(second, tuple):
        raise TensorTypeError("If: one branch returns a tuple, and the other does not")
    if not isinstance(first, tuple):
        return results
    return tuple.__new__(type(first), results if isinstance(results, tuple) else (results,))


def _with_true_shapes(results: Any, carried: int) -> Any:
    """After no turns, an engine makes up the other axes of a stacked output."""
    if not isinstance(results, tuple):
        return _with_true_shapes((results,), carried)[0]
    stacked = []
    for x in results[carried:]:
        if not isinstance(x, Tensor) or isinstance(x, Container):
            raise ShapeError("Loop: only a tensor can be stacked")
        found = x._type.type
        if found.variadic_at is None and Expr in map(type, found.shape[1:]):
            x = eager.apply("Reshape", (x, found.shape), {"allowzero": 1})._retyped(found)
        stacked.append(x)
    return (*results[:carried], *stacked)
