"""Turning an operator call into a node: its inputs get names, and its rule types its results.

For `x @ w`, the array `w` becomes a constant, MatMul's rule gives the result's shape, and whatever
the rule could not tell about the symbols is kept as a guard.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import SequenceType, TensorType, ValueType, map_sizes
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.ndarrays import onnx_number, to_numpy_dtype
from shapeful.rules import Operator
from shapeful.runtime import creation, nested_lists, workarounds
from shapeful.runtime.arguments import calls
from shapeful.runtime.stand_ins import plain
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.from_onnx import imported_graph
from shapeful.tracing.guards import Replay, Requirement, symbols_in
from shapeful.tracing.recording import Node, checksum, location
from shapeful.tracing.scope import TraceState
from shapeful.tracing.size_nodes import literal_name
from shapeful.tracing.source_lines import (
    dotted,
    place,
    refuse,
)
from shapeful.tracing.traced_ndarrays import apply_ufunc, unwrapped
from shapeful.tracing.traced_numbers import Real
from shapeful.tracing.traced_tensors import Traced, new_result, new_value, traced


class Recorder(TraceState):
    def apply_ufunc(self, *arguments: Any, **options: Any) -> Any:
        return apply_ufunc(*arguments, **options)

    def lifted(self, x: Tensor) -> Traced:
        """Any Tensor as a value of the graph."""
        if isinstance(x, Traced):
            if not x._scope.closed and x._scope.trace is self and x._name not in self.exposed:
                return x
            if x._known is None:
                refuse(f"{x!r} was kept from another trace, or from a body that has ended")
        name = self.recording.constant(x._elements())
        if path := self.paths.get(location(x._elements())):
            self.recording.labels.setdefault(name, dotted(path))
        known = self.recording.tensor_type(name).value
        return traced(self.main, name, x._type.type._replace(value=known), x)

    def name_of(self, operand: calls.Operand, type: ValueType | None = None) -> str:
        """`type` is what the rule made of an operand that is not a Tensor."""
        if operand is None:
            return ""
        if isinstance(operand, Tensor):
            return self.lifted(operand)._name
        if isinstance(type, TensorType):
            return literal_name(self.scope, type)
        if not isinstance(type, SequenceType) or not isinstance(type.element, TensorType):
            refuse("a graph cannot hold a dict as a constant")
        if operand:
            return self.scope.emit("SequenceConstruct", [*map(self.name_of, operand)], type)
        return self.scope.emit("SequenceEmpty", (), type, dtype=onnx_number(type.element.dtype))

    def operands(self, operator: Operator, inputs: Sequence[Any]) -> list[calls.Operand]:
        """The inputs in normal form. A traced float takes the dtype that a Python one would."""
        trial = plain(inputs, lambda each: 1.0 if isinstance(each, Real) else unwrapped(each))
        if not nested_lists.holds(inputs, Real):
            return calls.read_operands(operator, trial)
        operands = calls.read_operands(operator, trial)
        with suppress(TensorTypeError):  # The full check words it.
            settled = operator.settle([*map(calls.operand_type, operands)]).inputs
            for at, (each, type) in enumerate(zip(inputs, settled, strict=False)):
                if nested_lists.holds(each, Real) and isinstance(type, TensorType):
                    operands[at] = creation.tensor(each, to_numpy_dtype(type.dtype))
        return operands

    def checked(
        self,
        operator: Operator,
        opset: int,
        operands: Sequence[calls.Operand],
        attributes: Mapping[str, Any],
        outputs: int | None,
    ) -> calls.Call:
        """Apply the rule, and keep what it could not tell for each call to check."""
        facts, schema = self.scope.facts, operator.schema
        assumed = len(facts.equations)
        self._doubted, self._asking = False, True
        check = partial(calls.check, operator, opset, operands, attributes, outputs)
        try:
            try:
                call = check(follow_values=True)
            except ShapeError:
                if not facts.example:
                    raise
                facts.is_lenient = True
                call = check(follow_values=True)
        finally:
            self._asking = facts.is_lenient = False
        learnt = facts.equations[assumed:]
        doubtful = self._doubted or bool(learnt) or schema.name in workarounds.ROUTES
        for_rule = calls.rule_attributes(operator, opset, attributes)
        if symbols_in(call.inputs) and not any(map(callable, for_rule.values())):
            inputs = tuple(
                each._replace(value=None)
                if isinstance(each, TensorType) and not (each.literal or operator.reads_value(at))
                else each
                for at, each in enumerate(call.inputs)
            )
            parts = inputs, tuple(for_rule.items()), call.results
            self.require(Replay(schema.name, schema.domain, opset, *parts, (), doubtful))
        for equation in learnt:
            self.require(Requirement((equation,), f"for {schema.name}, at {place()}"))
        return call

    def record(
        self, call: calls.Call, operands: Sequence[calls.Operand], known: Sequence[Any] = ()
    ) -> Any:
        """Add the call's node, and give what the eager call would."""
        schema, scope, types = call.operator.schema, self.scope, list(call.inputs)
        if schema.name == "SequenceInsert" and isinstance(operands[0], list) and not operands[0]:
            types[0] = SequenceType(TensorType(types[1].dtype))
        inputs = tuple(map(self.name_of, operands, types))
        names = tuple(self.recording.new_name(schema.name) for _ in call.results)
        attributes = dict(call.attributes)
        for name, value in attributes.items():
            if type(value).__name__ == "GraphProto":
                attributes[name] = imported_graph(self.recording, value, call.opset)
        node = Node(schema.name, inputs, names, attributes, call.opset, schema.domain)
        scope.add(node)
        if len(known) == len(names) and all(isinstance(each, Tensor) for each in known):
            types = [each._type.type for each in known]
            self.known_values.update(
                zip(names, (checksum(x._elements()) for x in known), strict=True)
            )
            results = list(map(partial(new_value, scope), names, types, known))
        else:
            results = list(map(partial(new_result, scope), names, call.results))
        return results[0] if len(results) == 1 and schema.name != "Split" else tuple(results)

    def outside(self, value: ValueType) -> ValueType:
        """A body's result, without the sizes that hold for only one run of the body."""
        visible = self.scope.sources.keys()
        return map_sizes(value, lambda size: size if size.symbols <= visible else UNKNOWN)
