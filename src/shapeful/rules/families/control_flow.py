"""Operators that run a graph: If, Loop, Scan and SequenceMap.

A graph attribute is a `Body`, or `UNKNOWN` where only the call's text is known.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, current_facts, larger, unify
from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Expr, product, symbols_of
from shapeful.algebra.types import (
    Dim,
    Element,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    join,
    map_tensors,
    sequence_of,
    size_text,
    tensor_of,
)
from shapeful.errors import DTypeError, ShapeError, TensorTypeError
from shapeful.rules.guards import axis_index, same_dim
from shapeful.rules.ranks import Inputs, over_ranks
from shapeful.rules.registry import AnyRank, Body, Known, rule

_ROUNDS: Final = (4, 3, 1)
"""How often a Loop's body is tried for a fixed point, by the number of Loops around it."""
_depth: Final = ContextVar("depth", default=0)
TURN: Final = TensorType(dtypes.INT64, ())
GOING: Final = TensorType(dtypes.BOOL, (), value=(True,))
"""With `TURN`, what a Loop gives its body before the carried values."""


def _single(x: TensorType) -> Element:
    """The one element of a condition or a count, which may have any number of axes."""
    if x.variadic_at is None and unify(product(x.shape), 1) is None:
        raise ShapeError(f"{x} must hold a single element")
    return x.value[0] if x.value else UNKNOWN


def _run(body: Body, inputs: Sequence[ValueType], count: int | None) -> Sequence[ValueType]:
    results = body(
        [map_tensors(each, lambda x: x._replace(name="", literal=False)) for each in inputs]
    )
    if count is not None and len(results) != count:
        raise ShapeError(f"the graph gives {len(results)} outputs, but must give {count}")
    return results


def _shapeless(value: ValueType) -> ValueType:
    if isinstance(value, TensorType):
        return TensorType(value.dtype)
    element = _shapeless(value.element)
    return (
        SequenceType(element)
        if isinstance(value, SequenceType)
        else value._replace(element=element)
    )


def _either(a: ValueType, b: ValueType, what: str) -> ValueType:
    """What is true of both. They must be the same kind of value, with the same dtype."""
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        if not a.dtype & b.dtype:
            raise DTypeError(
                f"{what} is {dtypes.describe(a.dtype)} and then {dtypes.describe(b.dtype)}"
            )
        return join(
            [each._replace(dtype=a.dtype & b.dtype, name="", literal=False) for each in (a, b)]
        )
    if TensorType() in (a, b):
        return _shapeless(b if a == TensorType() else a)
    if isinstance(a, OptionalType) or isinstance(b, OptionalType):
        a, b = (each.element if isinstance(each, OptionalType) else each for each in (a, b))
        return OptionalType(_either(a, b, what))
    if isinstance(a, TensorType) or isinstance(b, TensorType) or type(a) is not type(b):
        raise DTypeError(f"{what} is not the same kind of value each time")
    element = _either(a.element, b.element, what)
    if not (isinstance(a, SequenceType) and isinstance(b, SequenceType)):
        return a._replace(element=element)
    if a.items and b.items and a.length == b.length:
        return sequence_of([join(pair) for pair in zip(a.items, b.items, strict=True)])
    if 0 in (a.length, b.length):
        element = b.element if a.length == 0 else a.element
    return SequenceType(element, a.length if a.length == b.length else UNKNOWN)


@rule("If")
def if_(
    cond: AnyRank | Known,
    *,
    then_branch: Body | Expr,
    else_branch: Body | Expr,
    outputs: int | None,
) -> Sequence[ValueType]:
    chosen = _single(cond)
    if isinstance(then_branch, Expr) or isinstance(else_branch, Expr):
        raise CannotTell
    if not isinstance(chosen, Expr):
        return _run(then_branch if chosen else else_branch, (), outputs)
    sound, faults = [], []
    for branch in (then_branch, else_branch):
        try:
            # What one branch needs of the sizes does not hold outside it.
            with current_facts().copy().in_force():
                sound.append(_run(branch, (), None))
        except TensorTypeError as fault:
            # Exporters guard with an If the very branch that these shapes cannot take.
            faults.append(fault)
    if not sound:
        raise faults[0]
    first, last = sound[0], sound[-1]
    if not len(first) == len(last) == (outputs or len(first)):
        raise ShapeError(
            f"the branches give {len(first)} and {len(last)} outputs, but each must give "
            f"{outputs or len(first)}"
        )
    return [_either(*pair, f"output {at}") for at, pair in enumerate(zip(first, last, strict=True))]


def _of_any_turn(value: ValueType, before: Sequence[ValueType]) -> ValueType:
    """A size that the body found in its data differs between turns, so items do not share it."""
    outer: set[str] = set()

    def collect(x: TensorType) -> TensorType:
        outer.update(*map(symbols_of, x.shape))
        return x

    def forget(x: TensorType) -> TensorType:
        return x.with_dims(
            Dim(UNKNOWN, dim.label)
            if any(name[0] == "?" for name in symbols_of(dim.size) - outer)
            else dim
            for dim in x.dims
        )

    if isinstance(value, TensorType):
        return value
    for each in before:
        map_tensors(each, collect)
    return map_tensors(value, forget)


@contextmanager
def _inside_loop() -> Iterator[int]:
    """Gives the number of rounds to try, so that nested Loops do not multiply without end."""
    depth = _depth.get()
    token = _depth.set(depth + 1)
    try:
        yield _ROUNDS[depth] if depth < len(_ROUNDS) else 0
    finally:
        _depth.reset(token)


def _turns(
    body: Body, initial: Sequence[ValueType], count: int | None
) -> tuple[Sequence[ValueType], Sequence[ValueType]]:
    """The body's outputs on its first turn, and on any turn."""

    def turn(carried: Sequence[ValueType]) -> Sequence[ValueType]:
        results = _run(body, [TURN, GOING, *carried], count)
        if len(results) <= len(initial):
            raise ShapeError(
                f"the graph gives {len(results)} outputs, but must give a condition and "
                f"{len(initial)} carried values"
            )
        return [_of_any_turn(each, initial) for each in results]

    carried = [_either(each, each, "") for each in initial]
    seen = []
    with _inside_loop() as rounds:
        for _ in range(rounds):
            seen.append(turn(carried))
            wider = [
                _either(each, seen[-1][1 + at], f"carried value {at}")
                for at, each in enumerate(carried)
            ]
            if wider == carried:
                break
            carried = wider
        else:
            seen.append(turn([_shapeless(each) for each in initial]))
    return seen[0], seen[-1]


@rule("Loop")
def loop(
    M: Known | None,
    cond: Known | None,
    *v_initial: AnyRank | SequenceType | OptionalType,
    body: Body | Expr,
    outputs: int | None,
) -> Sequence[ValueType]:
    limit = UNKNOWN if M is None else _single(M)
    most = limit if isinstance(limit, int | Expr) else UNKNOWN
    going = True if cond is None else _single(cond)
    never = going == 0 or at_least(0, most)
    if isinstance(body, Expr):
        if outputs is None:
            raise CannotTell
        stacked = [tensor_of([UNKNOWN, ANY_AXES])] * (outputs - len(v_initial))
        return [*map(_shapeless, v_initial), *stacked]
    count = None if outputs is None else outputs + 1
    if never:
        # onnxruntime makes up the shape of an output to which no turn has added.
        results = _run(body, [TURN, GOING, *map(_shapeless, v_initial)], count)
        return [*v_initial, *map(_shapeless, results[1 + len(v_initial) :])]
    first, last = _turns(body, v_initial, count)
    if not isinstance(last[0], TensorType) or not last[0].dtype & dtypes.BOOL:
        raise DTypeError("the graph's first output is the condition, and must be a bool tensor")
    starts = going == 1 and (M is None or at_least(most, 1))
    finals = []
    for at, before in enumerate(v_initial):
        after = last[1 + at]
        either = _either(before, after, f"carried value {at}")
        if isinstance(either, OptionalType) and not isinstance(after, OptionalType):
            either = either.element
        finals.append(after if starts else either)
    turns = larger(most, 0) if going == 1 and _single(last[0]) == 1 else UNKNOWN
    # Every turn must add a slice of the same shape, so the first turn's is that shape.
    return [*finals, *(_stacked(each, 0, Dim(turns)) for each in first[1 + len(v_initial) :])]


def _tensor(value: ValueType | None) -> TensorType:
    if not isinstance(value, TensorType):
        raise DTypeError("only a tensor can be scanned or stacked")
    return value


def _stacked(part: ValueType, axis: int, dim: Dim) -> ValueType:
    def insert(inputs: Inputs) -> list[TensorType]:
        x = _tensor(inputs[0])
        at = axis_index(x, axis, x.rank + 1)
        return [x.with_dims([*x.dims[:at], dim, *x.dims[at:]])]

    return over_ranks(insert, [part], abs(axis))[0]


def _sliced(inputs: Sequence[ValueType], axes: Sequence[int]) -> tuple[Dim, list[ValueType]]:
    """The axis that the inputs share, and each without it."""
    shared: tuple[TensorType, int] | None = None
    parts = []
    for each, axis in zip(inputs, axes, strict=True):

        def split(inputs: Inputs, axis: int = axis) -> list[TensorType]:
            x = _tensor(inputs[0])
            at = axis_index(x, axis)
            return [tensor_of([x.dims[at]]), x.with_dims(x.dims[:at] + x.dims[at + 1 :])]

        along, part = over_ranks(split, [each], abs(axis))
        parts.append(part)
        # A stand-in that has the scanned axis where the input has it, for the message.
        padding = [Dim(UNKNOWN)] * (abs(axis) - (axis < 0))
        dims = [*_tensor(along).dims, *padding] if axis < 0 else [*padding, *_tensor(along).dims]
        current = tensor_of(dims)._replace(name=str(each)), axis
        dim = same_dim(*shared or current, *current)
        if shared is None or shared[0].dims[shared[1]] != dim:
            dims[axis] = dim
            shared = tensor_of(dims)._replace(name=str(each)), axis
    return dim, parts


def _axes(name: str, axes: Sequence[int] | None, count: int) -> Sequence[int]:
    if axes and len(axes) != count:
        raise ShapeError(f"{name} {axes} must hold {count} axes, one for each")
    return axes or [0] * count


@rule("Scan")
def scan(
    *inputs: AnyRank,
    body: Body | Expr,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None,
    scan_output_axes: Sequence[int] | None,
    outputs: int | None,
) -> Sequence[ValueType]:
    if not 1 <= num_scan_inputs <= len(inputs):
        raise ShapeError(f"num_scan_inputs must be from 1 to {len(inputs)}, not {num_scan_inputs}")
    given, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    states = [each.with_dtype(each.dtype) for each in given]
    steps, slices = _sliced(scanned, _axes("scan_input_axes", scan_input_axes, len(scanned)))
    if not isinstance(body, Expr):
        results = _run(body, [*states, *slices], outputs)
    elif outputs is None:
        raise CannotTell
    else:
        results = [TensorType()] * outputs
    if len(results) < len(states):
        raise ShapeError(f"gives {len(results)} outputs, fewer than its {len(states)} states")
    for at, (before, after) in enumerate(zip(given, results, strict=False)):
        _require_same_state(before, _tensor(after), at)
    parts = results[len(states) :]
    axes = _axes("scan_output_axes", scan_output_axes, len(parts))
    return [*states, *(_stacked(each, at, steps) for each, at in zip(parts, axes, strict=True))]


def _require_same_state(before: TensorType, after: TensorType, at: int) -> None:
    _either(before, after, f"state {at}")
    if before.variadic_at is None and after.variadic_at is None:
        sizes = zip(before.shape, after.shape, strict=False)
        if before.rank != after.rank or any(unify(*pair) is None for pair in sizes):
            raise ShapeError(f"the graph turns the state {before} into {after}")


@rule("Scan", until=8)
def batched_scan(
    sequence_lens: TensorType | None,
    *inputs: AnyRank,
    body: Body | Expr,
    num_scan_inputs: int,
    outputs: int | None,
) -> Sequence[ValueType]:
    """Every input has a batch axis first, and each example is scanned by itself."""
    batched = [*inputs] if sequence_lens is None else [*inputs, sequence_lens]
    batch, examples = _sliced(batched, [0] * len(batched))
    results = scan(
        *map(_tensor, examples[: len(inputs)]),
        body=body,
        num_scan_inputs=num_scan_inputs,
        scan_input_axes=None,
        scan_output_axes=None,
        outputs=outputs,
    )
    return [_stacked(each, 0, batch) for each in results]


@rule("SequenceMap")
def sequence_map(
    input_sequence: SequenceType,
    *additional_inputs: AnyRank | SequenceType,
    body: Body | Expr,
    outputs: int | None,
) -> Sequence[ValueType]:
    inputs, length = [input_sequence, *additional_inputs], input_sequence.length
    for other in additional_inputs:
        if isinstance(other, SequenceType):
            if (both := unify(length, other.length)) is None:
                raise ShapeError(
                    f"one sequence holds {size_text(length)} items, but another holds "
                    f"{size_text(other.length)}"
                )
            length = both
    if isinstance(body, Expr):
        return [SequenceType(TensorType(), length)] * (outputs or 0)
    items = [each.element if isinstance(each, SequenceType) else each for each in inputs]
    results = _run(body, items, outputs)
    return [_of_any_turn(SequenceType(_tensor(each), length), inputs) for each in results]
