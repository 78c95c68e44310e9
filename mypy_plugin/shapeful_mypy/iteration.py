"""What comprehensions and loops make: how many items, and what each is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final

from mypy import nodes
from mypy.nodes import Expression, NameExpr, Statement, Var

from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, Expr, Size, Variadic, substitute, symbol, symbols_of
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful_mypy import python_values as python
from shapeful_mypy.flow import Assignment, start_of
from shapeful_mypy.python_functions import length
from shapeful_mypy.python_values import is_sequence, is_size

if TYPE_CHECKING:
    from shapeful_mypy.evaluation import Evaluator

_MAX_TURNS: Final = 64


def turns(
    evaluator: Evaluator, target: Expression, iterable: Expression
) -> list[dict[Var, Value]] | None:
    """The loop's variables on each of its turns, if those are few and known."""
    items = evaluator.value(iterable)
    if not is_sequence(items) or len(items) > _MAX_TURNS or Variadic in map(type, items):
        return None
    return [dict(_bound(target, item)) for item in items]


def _bound(target: Expression, value: Value) -> Iterator[tuple[Var, Value]]:
    if isinstance(target, NameExpr) and isinstance(target.node, Var):
        yield target.node, value
    elif isinstance(target, nodes.TupleExpr) and nodes.StarExpr not in map(type, target.items):
        for at, item in enumerate(target.items):
            yield from _bound(item, python.unpacked(value, at, len(target.items), None))


def repeated(
    evaluator: Evaluator, target: Expression, iterable: Expression, items: Sequence[Expression]
) -> Value:
    """The items, once for each turn of `for target in iterable`."""
    each_turn = turns(evaluator, target, iterable)
    if each_turn is None:
        count = length(evaluator.value(iterable))
        item = python.joined([evaluator.value(each) for each in items])
        return Many(item, count * len(items) if is_size(count) else UNKNOWN)
    made: list[Value] = []
    for variables in each_turn:
        with evaluator.given(variables):
            made += map(evaluator.value, items)
    return made


def comprehension(
    evaluator: Evaluator, written: nodes.GeneratorExpr | nodes.ListComprehension
) -> Value:
    loop = written.generator if isinstance(written, nodes.ListComprehension) else written
    return Many(evaluator.value(loop.left_expr)) if any(loop.condlists) else _from(evaluator, loop)


def _from(evaluator: Evaluator, loop: nodes.GeneratorExpr, depth: int = 0) -> Value:
    """The items that the `for` clauses make, from this one inwards."""
    target, iterable = loop.indices[depth], loop.sequences[depth]
    if depth + 1 == len(loop.sequences):
        return repeated(evaluator, target, iterable, [loop.left_expr])
    each_turn = turns(evaluator, target, iterable)
    parts: list[Value] = []
    for variables in each_turn or ():
        with evaluator.given(variables), evaluator.deeper() as allowed:
            parts.append(_from(evaluator, loop, depth + 1) if allowed else Many(OPAQUE))
    found = python.concatenated(parts) if parts else Many(evaluator.value(loop.left_expr))
    return list(found) if is_sequence(found) else found


def grown(evaluator: Evaluator, name: NameExpr, made: Assignment, first: Value) -> Value:
    """The list where the name stands, if only appends and stores that surely run change it."""
    flow = evaluator.flow
    appends = flow.appends_to(name.node) if isinstance(name.node, Var) else None
    here = flow.place_of(name)
    if not appends or here.function is not made.place.function:
        return OPAQUE
    block = made.place.block
    before = [each for each in block if made.since <= start_of(each) <= start_of(here.statement)]
    parts = [first]
    counted: set[Statement] = set()
    for statement in before[:-1]:
        body: Sequence[Statement] = [statement]
        if isinstance(statement, nodes.ForStmt) and statement not in flow.loops_left_early:
            body = statement.body.body
        added = {each: appends[each] for each in body if each in appends}
        counted |= added.keys()
        if any(isinstance(each, nodes.AssignmentStmt) for each in added):
            parts = [_stored(evaluator, python.concatenated(parts), statement)]
        elif added and isinstance(statement, nodes.ForStmt):
            parts.append(repeated(evaluator, statement.index, statement.expr, [*added.values()]))
        elif added:
            parts.append([evaluator.value(added[statement])])
    later = {each for each in block if start_of(each) >= start_of(here.statement)}
    if not before or start_of(name) >= made.place.block_end or appends.keys() - counted - later:
        return OPAQUE
    found = python.concatenated(parts)
    return list(found) if is_sequence(found) else found


def _stored(evaluator: Evaluator, items: Value, statement: Statement) -> Value:
    """After `shape[-1] = 2`."""
    match statement:
        case nodes.AssignmentStmt(lvalues=[nodes.IndexExpr(index=index)]) if is_sequence(items):
            at = evaluator.value(index)
            if isinstance(at, int) and python.subscripted(items, at) is not OPAQUE:
                changed = list(items)
                changed[at] = evaluator.value(statement.rvalue)
                return changed
    return OPAQUE


def at_both_ends(evaluator: Evaluator, index: Expression) -> list[list[Value]] | None:
    """An index such as `i : i + 1` on the first and last turns of the `range` loops around it.

    None unless what is true of the slices' lengths on both turns is true on all between.
    """
    names: dict[Var, Value] = {}
    firsts: dict[str, Size] = {}
    lasts: dict[str, Size] = {}
    for variable, call in evaluator.flow.counters_at(index):
        bounds = [each for each in map(evaluator.value, call.args) if is_size(each)]
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1, 1, 1)[:3]
        if len(bounds) == len(call.args) and step != 0 and at_least(step, 1):
            name = f"turn'{len(names)}"
            names[variable] = symbol(name)
            firsts[name], lasts[name] = start, start + (stop - start - 1) // step * step
    with evaluator.given(names):
        value = evaluator.value(index) if names else OPAQUE
    ends: list[list[Value]] = [[], []]
    for item in value if type(value) is tuple else [value]:
        pair: Sequence[Value] = [UNKNOWN if type(item) is Expr else item] * 2
        if isinstance(item, slice):
            pair = [_slice_on_turn(item, turn) for turn in (firsts, lasts)]
        elif is_sequence(item) or item is OPAQUE or isinstance(item, Variadic | Many):
            return None
        for end, each in zip(ends, pair, strict=True):
            end.append(each)
    return ends


def _slice_on_turn(part: slice, turn: dict[str, Size]) -> slice:
    """Unknown unless it starts further along on each turn, and has one width or no end."""
    start, stop = part.start, part.stop
    moving = [symbols_of(each) & turn.keys() for each in (start, stop, part.step) if is_size(each)]
    if not any(moving):
        return part
    if is_size(start) and len(moving[0]) == 1 and not any(moving[1 + is_size(stop) :]):
        (name,) = moving[0]
        origin, now = substitute(start, {name: 0}), substitute(start, turn)
        steady = start == origin + symbol(name) * (substitute(start, {name: 1}) - origin)
        if steady and at_least(now, 0):
            if stop is None:
                return slice(now, None, part.step)
            if is_size(stop) and not symbols_of(stop - start) & turn.keys():
                return slice(now, now + stop - start, part.step)
    return slice(UNKNOWN, UNKNOWN, UNKNOWN)
