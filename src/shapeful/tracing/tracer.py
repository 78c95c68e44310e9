"""The tracer, which takes each operator call in place of the engine, and decides what it needs.

op.Range(0, 4, 1)    # Of constants alone, so it is computed now.
op.Loop(..., body=f) # Has a Python function, which `control_flow` traces into a subgraph.
op.ReduceSum(ints)   # One that the engine gets wrong, so its workaround is traced.
x @ w                # Any other is recorded as a node.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from shapeful.algebra.size import UNKNOWN, Expr
from shapeful.algebra.types import MAX_VALUES, TensorType
from shapeful.errors import EngineError
from shapeful.runtime import eager, nested_lists, workarounds
from shapeful.runtime.arguments import calls
from shapeful.runtime.stand_ins import plain
from shapeful.runtime.tensor import Tensor, wrap
from shapeful.tracing import control_flow
from shapeful.tracing.recorder import Recorder
from shapeful.tracing.source_lines import (
    refuse,
)
from shapeful.tracing.traced_tensors import Traced


class Trace(Recorder):
    """One run of a function on symbols."""

    def __call__(
        self, callee: str, inputs: Sequence[Any], given: calls.Attributes, outputs: int | None, /
    ) -> Any:
        if self._trials:
            self._trials.went_on()
        operator, opset = calls.resolve(callee)
        schema = operator.schema
        attributes = calls.read_attributes(operator, plain(given))
        if control_flow.takes_functions(attributes):
            return control_flow.record(self, operator, opset, inputs, attributes, outputs)
        operands = self.operands(operator, inputs)
        if "seed" in attributes and _draws(schema.name, operands):
            return _drawn_once(callee, operands, attributes, outputs)
        known = None
        if "seed" not in schema.attributes and not nested_lists.holds([*attributes.values()], Expr):
            known = _computed(callee, operands, attributes, outputs)
        parts = known if isinstance(known, tuple | list) else (known,)
        if known is not None and all(getattr(each, "size", 0) <= MAX_VALUES for each in parts):
            return known
        call = self.checked(operator, opset, operands, attributes, outputs)
        route = workarounds.route_for(call)
        if route is not None:
            found = route(*operands)
            if isinstance(found, tuple):
                return tuple(map(_as_ruled, found, call.results))
            return _as_ruled(found, call.results[0])
        for name, value in attributes.items():
            if nested_lists.holds(value, Expr):
                refuse(
                    f"{schema.name}: the attribute {name} must be a number, but is {value}. Fix "
                    "that size in the annotation, or with functools.partial"
                )
        return self.record(call, operands, parts if known is not None else ())


def running_trace() -> Trace:
    trace = eager.TRACER.get()
    assert isinstance(trace, Trace)
    return trace


def _computed(
    callee: str, operands: Sequence[Any], attributes: Mapping[str, Any], outputs: int | None
) -> Any:
    """The eager result of a call on constants alone. None for any other."""

    def known(operand: Any) -> Any:
        if isinstance(operand, list):
            return list(map(known, operand))
        value = getattr(operand, "_known", None)
        return operand if value is None else value._retyped(operand._type.type._replace(value=None))

    constants = list(map(known, operands))
    if nested_lists.holds(constants, (Traced, Expr)):
        return None
    # An engine that lacks the kernel is not the only one that may run an exported graph.
    with eager.tracing(None), suppress(EngineError):
        return eager.call(callee, constants, attributes, outputs)
    return None


def _draws(name: str, operands: Sequence[Any]) -> bool:
    if name != "Dropout":
        return True
    training = operands[2] if len(operands) > 2 else False
    return isinstance(training, Traced) or bool(training)


def _drawn_once(
    callee: str, operands: Sequence[Any], attributes: Mapping[str, Any], outputs: int | None
) -> Any:
    """A seed gives the same numbers at every eager call, but a graph would draw on from it."""
    if "Like" in callee and Expr not in map(type, (x := operands[0]._type.type).shape):
        operands = [wrap(np.zeros(x.shape, operands[0].dtype), x)]
    found = _computed(callee, operands, attributes, outputs)
    if found is None:
        refuse(
            "with seed=, every eager call gives the same numbers, but a graph would give others at "
            "its second call. Leave out the seed, or pass the random numbers as an argument"
        )
    return found


def _as_ruled(found: Tensor, ruled: TensorType) -> Tensor:
    """A workaround's result, with the rule's labels, and its sizes where it knows them."""
    if not isinstance(found, Traced):
        return found._retyped(found._type.type._replace(labels=ruled.labels))
    own = found._type.type
    if ruled.variadic_at is not None or own.rank != ruled.rank:
        return found
    shape = tuple(a if b is UNKNOWN else b for a, b in zip(own.shape, ruled.shape, strict=True))
    return found._retyped(ruled._replace(shape=shape))
