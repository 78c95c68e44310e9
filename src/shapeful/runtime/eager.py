"""The one point through which every operator call goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from marshal import dumps
from typing import Any, Final, Protocol

from shapeful.rules import Operator
from shapeful.runtime import calls, plans
from shapeful.runtime.kernels import Table
from shapeful.runtime.tensor import Tensor

_PLANS: Final[Table[tuple[object, ...], plans.Plan]] = Table(8192)
_NO_PLANS: Final[dict[tuple[object, ...], plans.Plan]] = {}
_find_plan = _PLANS.get
_new: Final = object.__new__


class Tracer(Protocol):
    """Takes calls in place of the engine, with inputs and attributes in normal form.

    `calls.check` types such a call, and `detours.route_for` says if it must be rewritten.
    """

    def __call__(
        self,
        operator: Operator,
        opset: int,
        operands: list[calls.Operand],
        attributes: dict[str, Any],
        outputs: int | None,
        /,
    ) -> Any: ...


TRACER: Final[ContextVar[Tracer | None]] = ContextVar("tracer", default=None)


def call(
    callee: str,
    inputs: Sequence[Any],
    attributes: calls.Attributes = (),
    outputs: int | None = None,
) -> Any:
    """Check and run `Conv`, `ai.onnx.ml:Scaler` or `Add@7`. A repeat is one look-up."""
    # marshal tells 1 from 1.0 and True, and 0.0 from -0.0, at C speed.
    try:
        parts = [callee, outputs, attributes and dumps(attributes, 2)]  # type: ignore[arg-type]
        for each in inputs:
            parts.append(each._type if type(each) is Tensor else dumps(each, 2))
    except ValueError:
        return _call_in_normal_form(callee, inputs, attributes, outputs)
    plan = _find_plan(tuple(parts))
    if plan is None:
        return _call_in_normal_form(callee, inputs, attributes, outputs)
    return plan.run(inputs)


apply: Final[Callable[..., Tensor]] = call
"""`call`, for an operator that gives one Tensor."""


def _call_in_normal_form(
    callee: str, inputs: Sequence[Any], attributes: calls.Attributes, outputs: int | None
) -> Any:
    operator, opset = calls.resolve(callee)
    operands = calls.read_operands(operator, inputs)
    checked = calls.read_attributes(operator, attributes)
    if tracer := TRACER.get():
        return tracer(operator, opset, operands, checked, outputs)
    return plans.Plan(calls.check(operator, opset, operands, checked, outputs), "onnxruntime").run(
        operands
    )


def _callee(name: str, domain: str, opset: int | None) -> str:
    return f"{domain}:{name}" if opset is None else f"{domain}:{name}@{opset}"


def call_op(
    name: str,
    /,
    *inputs: object,
    opset: int | None = None,
    domain: str = "",
    outputs: int | None = None,
    **attributes: object,
) -> Any:
    """Check and run any operator, at any version.

    >>> call_op("Unsqueeze", x, opset=11, axes=(0,))

    One output comes back bare and several as a tuple. Split always gives a tuple.
    """
    return call(_callee(name, domain, opset), inputs, attributes or (), outputs)
