"""Telling a check from a branch, when Python asks for the truth of a condition on symbolic sizes.

    assert h % 2 == 0                 # Answer True, and have each call check that it is.
    if h > 9 and w > 9: raise ...     # Answer True, then False: calls check `h <= 9 or w <= 9`.
    if h > 9: x = -x                  # A branch, which one graph cannot hold.

The running statement is looked up in the source, and read as a series of tests that each lead to
another test, to a `raise` or onwards. What this cannot read is left to `trials`.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from types import FrameType
from typing import Any, Final, NamedTuple, TypeAlias

_RELATIONS: Final[dict[type, tuple[str, ...]]] = {
    ast.Eq: ("==",), ast.NotEq: ("!=", "=="), ast.In: ("==",), ast.NotIn: ("==",),
    ast.Lt: ("<", ">"), ast.Gt: ("<", ">"), ast.LtE: ("<=", ">="), ast.GtE: ("<=", ">="),
}  # fmt: skip
"""What each operator may ask of sizes. Tuples are compared by `==` on their items."""
_ASK_FOR_THEMSELVES: Final = ("min", "max", "sorted")

Place: TypeAlias = tuple[int, int, int]
"""A test's line and column, and its place among those of one comparison."""


class Check(NamedTuple):
    answer: bool
    """What the trace takes the condition to be."""
    raises: type[Exception] | None = None
    """What the other answer leads to. None for `a` in `assert a or b`, where it passes."""
    place: Place = (0, 0, 0)
    rest: frozenset[Place] = frozenset()
    """The tests that the other answer would skip, such as `b`."""


@dataclass(eq=False)
class _Test:
    expression: ast.expr
    operator: ast.cmpop | None
    number: int
    if_true: _Step
    if_false: _Step

    @property
    def place(self) -> Place:
        return self.expression.lineno, self.expression.col_offset, self.number


_Step: TypeAlias = _Test | ast.stmt | None
"""A test, a `raise`, a failed `assert`, a statement that does something, or None for the end."""


def read_check(frame: FrameType, offset: int, relation: str, last: Place | None) -> Check | None:
    """None if the source does not show a check.

    The instruction at `offset` made the condition. `last` is the test that the frame asked before.
    """
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    statement = _statements(source).get(frame.f_lineno)
    if statement is None or any(
        _callee(x) in _ASK_FOR_THEMSELVES for x in ast.walk(statement.test)
    ):
        return None
    start = _statement(statement, None)
    inside = set(ast.walk(statement.test))
    tests = [
        each
        for each in sorted(_tests_from(start), key=lambda test: test.place)
        if each.expression in inside
        and relation in _RELATIONS.get(type(each.operator), (relation,))
    ]
    # pytest gives all the parts of an assert the same position, so then the order must tell.
    position = next(islice(frame.f_code.co_positions(), offset // 2, None))
    tests = [each for each in tests if _position(each.expression) == position] or tests
    later = [each for each in tests if last and each.place > last]
    return _check(frame, (later or tests)[0], relation) if tests else None


def _check(frame: FrameType, test: _Test, relation: str) -> Check | None:
    steps = {True: test.if_true, False: test.if_false}
    if isinstance(test.operator, ast.NotEq) and relation == "==":
        steps = {True: test.if_false, False: test.if_true}
    for answer, step in steps.items():
        if isinstance(step, ast.Raise | ast.Assert):
            raises = _exception(frame, step)
            return Check(not answer, raises, test.place) if _settles(test, answer) else None
    for answer, step in steps.items():
        landing = steps[not answer]
        rest = list(_tests_from(step, landing))
        ends = {x for each in rest for x in (each.if_true, each.if_false)} - {*rest, landing}
        if ends and all(isinstance(each, ast.Raise | ast.Assert) for each in ends):
            return Check(answer, None, test.place, frozenset(each.place for each in rest))
    return None


def _settles(test: _Test, answer: bool) -> bool:
    """Whether the answer decides the whole test, which may be about many sizes."""
    expression = test.expression
    if callee := _callee(expression):
        return {"all": not answer, "any": answer}.get(callee, True)
    if not isinstance(expression, ast.Compare):
        return True
    if isinstance(test.operator, ast.In | ast.NotIn):
        return answer or isinstance(expression.comparators[0], ast.Tuple | ast.List)
    if isinstance(test.operator, ast.Eq | ast.NotEq) and answer:
        sides = expression.left, *expression.comparators
        return any(isinstance(each, ast.Constant | ast.BinOp) for each in sides)
    return True


@lru_cache(maxsize=16)
def _statements(source: str) -> dict[int, ast.Assert | ast.If]:
    """Each `assert` and `if`, by the lines of its test."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return {}
    return {
        line: each
        for each in nodes
        if isinstance(each, ast.Assert | ast.If)
        for line in range(each.lineno, (each.test.end_lineno or 0) + 1)
    }


def _statement(statement: ast.stmt, then: _Step) -> _Step:
    if isinstance(statement, ast.Assert):
        return _condition(statement.test, then, statement)
    if isinstance(statement, ast.If):
        return _condition(
            statement.test, _block(statement.body, then), _block(statement.orelse, then)
        )
    return then if isinstance(statement, ast.Pass) else statement


def _block(statements: Sequence[ast.stmt], then: _Step) -> _Step:
    for each in reversed(statements):
        # What comes just before a `raise` does not matter.
        if not (isinstance(then, ast.Raise) and isinstance(each, ast.Expr | ast.Assign)):
            then = _statement(each, then)
    return then


def _condition(expression: ast.expr, if_true: _Step, if_false: _Step) -> _Step:
    match expression:
        case ast.UnaryOp(ast.Not(), operand):
            return _condition(operand, if_false, if_true)
        case ast.BoolOp(ast.And(), values):
            for each in reversed(values):
                if_true = _condition(each, if_true, if_false)
            return if_true
        case ast.BoolOp(ast.Or(), values):
            for each in reversed(values):
                if_false = _condition(each, if_true, if_false)
            return if_false
        case ast.Compare(_, [ast.In() | ast.NotIn() as operator], [among]):
            found, missing = (if_true, if_false)[:: 1 if isinstance(operator, ast.In) else -1]
            for number in reversed(range(len(getattr(among, "elts", [among])))):
                missing = _Test(expression, operator, number, found, missing)
            return missing
        case ast.Compare(_, operators):
            for number in reversed(range(len(operators))):
                if_true = _Test(expression, operators[number], number, if_true, if_false)
            return if_true
    return _Test(expression, None, 0, if_true, if_false)


def _tests_from(start: _Step, stop: _Step = None) -> Iterator[_Test]:
    seen, waiting = {stop}, [start]
    while waiting:
        step = waiting.pop()
        if isinstance(step, _Test) and step not in seen:
            seen.add(step)
            waiting += step.if_true, step.if_false
            yield step


def _position(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def _callee(node: ast.AST) -> str:
    return getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""


def _exception(frame: FrameType, statement: ast.Raise | ast.Assert) -> type[Exception]:
    def value_of(node: ast.expr | None) -> Any:
        match node:
            case ast.Call(function):
                return value_of(function)
            case ast.Attribute(owner, name):
                return getattr(value_of(owner), name, None)
            case ast.Name(name):
                return {**frame.f_builtins, **frame.f_globals, **frame.f_locals}.get(name)

    found = AssertionError if isinstance(statement, ast.Assert) else value_of(statement.exc)
    return found if isinstance(found, type) and issubclass(found, Exception) else Exception
