"""If, Loop, Scan and SequenceMap with Python functions, run eagerly.

Python runs the bodies, turn by turn, so that they can be debugged like any other eager code.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any, Final

from shapeful import graph_support
from shapeful.algebra.size import UNKNOWN
from shapeful.errors import DTypeError, ShapeError, TensorTypeError
from shapeful.rules import Operator
from shapeful.runtime import creation, dispatch
from shapeful.runtime.arguments import calls
from shapeful.runtime.tensor import Tensor

_Function = Callable[..., Any]


def body_results(name: str, packed: Any) -> list[Any]:
    """What a function returned, as Tensors and lists of them. Only a tuple is several results."""
    results = packed if isinstance(packed, tuple) else (packed,)
    if not results or any(each is None for each in results):
        raise TensorTypeError(f"{name}: the function must return a Tensor or a tuple of them")
    try:
        return [
            [*map(creation.tensor, each)] if isinstance(each, list) else creation.tensor(each)
            for each in results
        ]
    except TensorTypeError as error:
        raise type(error)(f"{name}: a result of the function: {error}") from None


def run(
    operator: Operator,
    opset: int,
    operands: Sequence[calls.Operand],
    attributes: Mapping[str, Any],
    outputs: int | None,
) -> Any:
    schema = operator.schema
    graphs = [name for name, each in schema.attributes.items() if each.kind == "graph"]
    if not all(callable(attributes.get(name)) for name in graphs):
        raise TensorTypeError(f"{schema.name}: {' and '.join(graphs)} must both be functions")
    if schema.name == "Scan" and schema.version < 9:
        raise TensorTypeError("Scan: a function for the body needs opset 9 or later")
    # Without its graphs, the rule checks the inputs and the other attributes.
    types = [calls.operand_type(each) for each in operands]
    operator.infer(types, {**attributes, **dict.fromkeys(graphs, UNKNOWN)}, values=False)
    values = [x if x is None or isinstance(x, list) else creation.tensor(x) for x in operands]
    if schema.name == "If":
        packed = attributes["then_branch" if values[0] else "else_branch"]()
        results = body_results("If", packed)
    else:
        packed, results = None, _RUNNERS[schema.name](*values, **attributes)
    if results is None:
        results = graph_support.load().results_of_no_turns(operator, opset, operands, attributes)
    if outputs not in (None, len(results)):
        raise ShapeError(f"{schema.name}: gives {len(results)} outputs, not {outputs}")
    if isinstance(packed, tuple):
        return tuple.__new__(type(packed), results)
    return results[0] if len(results) == 1 else tuple(results)


def _turn(name: str, body: _Function, inputs: Sequence[Any], least: int) -> list[Any]:
    results = body_results(name, body(*inputs))
    if len(results) < least:
        what = "a condition and the carried values" if name == "Loop" else "the states"
        raise ShapeError(
            f"{name}: the function gives {len(results)} results, but {what} are {least}"
        )
    return results


def _carry(name: str, before: Sequence[Any], after: Sequence[Any]) -> None:
    for at, (old, new) in enumerate(zip(before, after, strict=True)):
        if isinstance(old, list) != isinstance(new, list):
            raise DTypeError(f"{name}: carried value {at} is not the same kind of value each time")
        if isinstance(old, Tensor) and old.dtype != new.dtype:
            raise DTypeError(f"{name}: carried value {at} is {old.dtype} and then {new.dtype}")
        if name == "Scan" and old.shape != new.shape:
            text = f"{old._type.type} into {new._type.type}"
            raise ShapeError(f"Scan: the function turns the state {text}")


def _columns(name: str, rows: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
    if len(set(map(len, rows))) > 1:
        raise ShapeError(f"{name}: the function does not give as many results each time")
    return list(zip(*rows, strict=True))


def _stack(name: str, parts: Sequence[Any], axis: int) -> Tensor:
    if not all(isinstance(part, Tensor) for part in parts):
        raise DTypeError(f"{name}: only a tensor can be scanned or stacked")
    try:
        return dispatch.apply("ConcatFromSequence", (list(parts),), {"axis": axis, "new_axis": 1})
    except TensorTypeError as error:
        raise type(error)(f"{name}: the turns' results cannot be stacked. {error}") from None


def _loop(
    limit: Tensor | None = None, cond: Tensor | None = None, *carried: Any, body: _Function
) -> list[Any] | None:
    rows = []
    going = True if cond is None else cond.item()
    for turn in count() if limit is None else range(limit.item()):
        if not going:
            break
        inputs = (creation.tensor(turn), creation.tensor(True), *carried)
        again, *results = _turn("Loop", body, inputs, 1 + len(carried))
        if not isinstance(again, Tensor) or again.dtype != bool:
            raise DTypeError("Loop: the function's first result is the condition, so a bool tensor")
        _carry("Loop", carried, results[: len(carried)])
        going, carried = again.item(), tuple(results[: len(carried)])
        rows.append(results[len(carried) :])
    return (
        [*carried, *(_stack("Loop", each, 0) for each in _columns("Loop", rows))] if rows else None
    )


def _scan(
    *inputs: Tensor, body: _Function, num_scan_inputs: int, **options: Any
) -> list[Any] | None:
    def listed(name: str, length: int) -> Sequence[int]:
        given: Sequence[int] = options.get(name) or (0,) * length
        if len(given) != length:
            raise ShapeError(f"Scan: {name} {given} must hold {length} entries, one for each")
        return given

    states, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    axes = listed("scan_input_axes", len(scanned))
    ways = list(zip(scanned, axes, listed("scan_input_directions", len(scanned)), strict=True))
    rows = []
    for step in range(scanned[0].shape[axes[0]]):
        parts = [
            dispatch.apply("Gather", (x, ~step if b else step), {"axis": a}) for x, a, b in ways
        ]
        results = _turn("Scan", body, (*states, *parts), len(states))
        _carry("Scan", states, results[: len(states)])
        states = tuple(results[: len(states)])
        rows.append(results[len(states) :])
    if not rows:
        return None
    columns = _columns("Scan", rows)
    axes, backs = (listed(f"scan_output_{each}", len(columns)) for each in ("axes", "directions"))
    stacks = zip(columns, axes, backs, strict=True)
    return [*states, *(_stack("Scan", each[:: -1 if b else 1], a) for each, a, b in stacks)]


def _map(first: list[Tensor], *others: Any, body: _Function) -> list[Any] | None:
    rows = [
        _turn(
            "SequenceMap", body, (item, *(x[at] if isinstance(x, list) else x for x in others)), 1
        )
        for at, item in enumerate(first)
    ]
    return [*map(list, _columns("SequenceMap", rows))] if rows else None


_RUNNERS: Final[Mapping[str, _Function]] = {"Loop": _loop, "Scan": _scan, "SequenceMap": _map}
