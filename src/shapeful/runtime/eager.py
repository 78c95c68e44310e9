"""The one point through which every operator call goes.

A call is looked up three ways, from the cheapest:

1. As it was written, by its tensors' types: the plan is ready.
2. By its family, which leaves sizes out: only the bare rule has to run.
3. Not at all: the attributes, the dtypes and then the sizes are checked.

Keys are made with `marshal`, which tells 1 from 1.0 and True, and 0.0 from -0.0, at C speed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from marshal import dumps
from typing import Any, Final, TypeAlias

import numpy as np

from shapeful import engines
from shapeful.errors import DTypeError, EngineError, TensorTypeError
from shapeful.ndarrays import NUMPY_OWN
from shapeful.rules import Operator, UnknownOperator
from shapeful.rules.registry import on_new_rule
from shapeful.runtime import dispatch
from shapeful.runtime.arguments import calls
from shapeful.runtime.dispatch import TRACER as TRACER
from shapeful.runtime.dispatch import Tracer
from shapeful.runtime.execution import one_node, plans, python_bodies
from shapeful.runtime.execution.kernels import Table, clear_cache
from shapeful.runtime.tensor import Tensor, wrap

_Key: TypeAlias = tuple[object, ...]

_PLANS: Final[Table[_Key, plans.Plan]] = Table(8192)
_SEEN_ONCE: Final[Table[int, None]] = Table(8192)
_FAMILIES: Final[Table[_Key, plans.Family]] = Table(2048)
_ATTRIBUTES: Final[Table[_Key, tuple[dict[str, Any], bytes]]] = Table(2048)
_LITERALS: Final = frozenset((int, float, bool, str, tuple, list))
_ARRAYS: Final = frozenset((np.ndarray, *(np.dtype(name).type for name in NUMPY_OWN - {"float64"})))
"""What stands for a Tensor as it is. An np.float64 may act as a Python float."""
_BYTES_PER_ELEMENT: Final = 64
_FIRST_INPUT: Final = 4
"""Its place in the key of a call as written."""

on_new_rule(clear_cache)

_new: Final = object.__new__


_tracer: Final = TRACER.get


@contextmanager
def tracing(tracer: Tracer | None) -> Iterator[None]:
    """Hand this thread's calls to the tracer, or with None to the engine again."""
    token = TRACER.set(tracer)
    try:
        yield
    finally:
        TRACER.reset(token)


_ENGINE: Final = ContextVar("engine", default="onnxruntime")
current_engine: Final = _ENGINE.get


@contextmanager
def using(engine: str) -> Iterator[None]:
    """Run the eager calls of this thread or task on another engine.

    >>> with using("openvino"):
    ...     y = op.Relu(x)

    Models and fused functions keep the engine that they were made with.
    """
    engines.load(engine)
    token = _ENGINE.set(engine)
    try:
        yield
    finally:
        _ENGINE.reset(token)


def call(
    callee: str, inputs: Sequence[Any], attributes: Any = (), outputs: int | None = None
) -> Any:
    """Check and run `Conv`, `ai.onnx.ml:Scaler` or `Add@7`. See `calls.Attributes`."""
    try:
        parts: list[object] = [
            callee,
            current_engine(),
            dumps(attributes, 2) if attributes else None,
            outputs and dumps(outputs, 2),
        ]
        for each in inputs:
            if type(each) is Tensor:
                parts.append(each._type)
            elif each is None:
                parts.append(None)
            elif type(each) in _LITERALS:
                parts.append(dumps(each, 2))
            else:
                raise ValueError  # As marshal does for what it cannot write.
    except ValueError:
        plan = written = None
    else:
        written = None if _tracer() else tuple(parts)
        plan = _PLANS.get(written)  # type: ignore[arg-type]
    if plan is None:
        return _call_anew(written, callee, inputs, attributes, outputs)
    key = plan.key
    if key is None:
        return plan.run(inputs)
    feeds = plan.constants.copy()
    for name, at in plan.fed:
        feeds[name] = inputs[at]._data
    result = _new(Tensor)
    try:
        result._data = plan.kernel.run(feeds)[0]
    except EngineError as error:
        raise plan.explained(error, inputs) from None
    result._lent = None
    result._type = key
    return result


apply: Final[Callable[..., Tensor]] = call
"""`call`, for an operator that gives one Tensor."""
dispatch.apply = call


def _call_anew(
    written: _Key | None,
    callee: str,
    inputs: Sequence[Any],
    attributes: calls.Attributes,
    outputs: int | None,
) -> Any:
    """`written` is the key of the call as it stands, if it has one."""
    if not written and (tracer := _tracer()):
        return tracer(callee, inputs, attributes, outputs)
    if not written and not _ARRAYS.isdisjoint(map(type, inputs)):
        with suppress(DTypeError):  # The full check words it.
            inputs = [wrap(np.asarray(each)) if type(each) in _ARRAYS else each for each in inputs]
        if _ARRAYS.isdisjoint(map(type, inputs)):
            return call(callee, inputs, attributes, outputs)
    values: list[Any] = []
    kin = written and _family_key(written, inputs, values)
    family = _FAMILIES.get(kin) if kin else None
    if written and family and (plan := family.plan_for(inputs, values)):
        # Keeping a plan costs more than making it, and would push out those that are reused.
        if (digest := hash(written)) not in _SEEN_ONCE:
            _SEEN_ONCE.put(digest, None)
        elif not family.read:
            _PLANS.put(written, plan)
        return plan.run(inputs)
    operator, opset = calls.resolve(callee)
    operands = calls.read_operands(operator, inputs)
    given = attributes.values() if isinstance(attributes, Mapping) else attributes
    if not written and operator.runs_graph and any(map(callable, given)):
        checked = calls.read_attributes(operator, attributes)
        return python_bodies.run(operator, opset, operands, checked, outputs)
    checked, attributes_key = _read_attributes(operator, attributes)
    parts = [_normal_part(each, operator.reads_value(at)) for at, each in enumerate(operands)]
    normal = (operator, opset, current_engine(), attributes_key, repr(outputs), *parts)
    plan = _PLANS.get(normal)
    if plan is None:
        found = calls.check(operator, opset, operands, checked, outputs)
        plan = plans.Family(found, current_engine(), outputs).first_plan()
        _PLANS.put(normal, plan, _weight(plan, normal))
    if written and _is_plain(plan, inputs, attributes):
        weight = _weight(plan, normal)
        if not plan.family.read:
            _PLANS.put(written, plan, weight)
        if kin and not family and weight < 4096 and _may_be_resized(plan.family):
            _FAMILIES.put(kin, plan.family)
    return plan.run(operands)


def _weight(plan: plans.Plan, key: _Key) -> int:
    """Roughly the bytes that the plan's literals, sequences and attributes hold."""
    contents = (
        getattr(each, "value", ()) or getattr(each, "items", ()) for each in plan.family.call.inputs
    )
    written = sum(len(part) for part in key if isinstance(part, bytes))
    return _BYTES_PER_ELEMENT * sum(map(len, filter(None, contents))) + 4 * written


def _family_key(written: _Key, inputs: Sequence[Any], values: list[Any]) -> _Key | None:
    """What it leaves out of each literal goes to `values`."""
    parts, at = list(written), _FIRST_INPUT
    for each in inputs:
        if type(each) is Tensor:
            parts[at] = each._type.family
        elif each is not None:
            literal = plans.small_literal(each, parts[at])
            if literal is None:
                return None
            parts[at] = literal[:2]
            values.append(literal.value)
        at += 1
    return tuple(parts)


def _read_attributes(operator: Operator, given: calls.Attributes) -> tuple[dict[str, Any], bytes]:
    key = (operator, dumps(given, 2)) if calls.is_plain(given) else None  # type: ignore[arg-type]
    found = _ATTRIBUTES.get(key) if key else None
    if found is None:
        checked = calls.read_attributes(operator, given)
        found = checked, calls.attributes_key(checked)
        if key:
            _ATTRIBUTES.put(key, found, 8 * len(found[1]))
    return found


def _normal_part(operand: calls.Operand, reads_value: bool) -> object:
    if isinstance(operand, Tensor):
        # Reading the elements refuses a tensor that was kept from a trace.
        if operand._elements().size > calls.MAX_READ or not reads_value:
            return operand._type
        return operand._type, dumps(operand._data.tolist(), 2)
    if isinstance(operand, list):
        return tuple([item._type for item in operand])
    return calls.operand_type(operand) if isinstance(operand, dict) else dumps(operand, 2)


def _is_plain(plan: plans.Plan, inputs: Sequence[Any], attributes: object) -> bool:
    """Whether the key of the call as written tells all of it but the tensors' contents."""
    return (
        plan.family.all_tensors
        and calls.is_plain(attributes)
        and all(type(each) is Tensor or calls.is_plain(each) for each in inputs)
        and not any(calls.needs_an_axis(plan.family.call.operator, *x) for x in enumerate(inputs))
    )


def _may_be_resized(family: plans.Family) -> bool:
    call = family.call
    if family.read and (not family.native or call.operator.schema.name == "Split"):
        return False  # Split's input decides how many outputs there are.
    return calls.is_plain(call.attributes) and call.operator.schema.name not in one_node.NEED_SHAPES


def _callee(name: str, domain: str, opset: int | None) -> str:
    if not isinstance(name, str) or not name.isidentifier() or "@" in domain:
        raise UnknownOperator(f"there is no operator {name!r} in {domain or 'ai.onnx'!r}")
    if opset is None:
        return f"{domain}:{name}"
    if type(opset) is not int:
        raise TensorTypeError(f"{name}: opset must be an integer, not {opset!r}")
    return f"{domain}:{name}@{opset}"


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

    >>> call_op("Unsqueeze", shapeful.ones(3), opset=11, axes=(0,)).shape
    (1, 3)

    One output comes back bare and several as a tuple. Split always gives a tuple.
    """
    return call(_callee(name, domain, opset), inputs, attributes, outputs)


def op_model(
    name: str,
    /,
    *inputs: object,
    opset: int | None = None,
    domain: str = "",
    outputs: int | None = None,
    **attributes: object,
) -> bytes:
    """The one-node ONNX model of `call_op` with these arguments. It is checked, but not run.

    The graph's inputs are named `input_0`, `input_1`... by their places in the call.
    """
    operator, version = calls.resolve(_callee(name, domain, opset))
    operands = calls.read_operands(operator, inputs)
    checked = calls.read_attributes(operator, attributes)
    if any(map(callable, checked.values())):
        raise TensorTypeError(
            f"{name}: op_model takes an onnx.GraphProto. Use export for functions"
        )
    found = calls.check(operator, version, operands, checked, outputs)
    return one_node.model_of(found, complete=True)
