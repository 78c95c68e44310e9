"""The facts that an `assert` or an `if` establishes about sizes."""

from typing import Final

from mypy import nodes
from mypy.nodes import Expression

from shapeful.algebra.facts import Facts
from shapeful.algebra.size import UNKNOWN, Size, Variadic, atoms_of, symbols_of
from shapeful.analysis.plain import DTypeOf, Value
from shapeful_mypy.evaluation import Evaluator
from shapeful_mypy.iteration import turns
from shapeful_mypy.python_values import is_sequence, is_size
from shapeful_mypy.syntax import is_rank

_OPPOSITE: Final = {"==": "!=", "<": ">=", ">": "<=", "in": "not in", "is": "is not"}
_OPPOSITE.update({right: left for left, right in _OPPOSITE.items()})


class FunctionFacts(Facts):
    """Facts within one function, whose annotations mention the given names."""

    def __init__(self, mentioned: frozenset[str], annotated: bool) -> None:
        super().__init__()
        self._mentioned = frozenset(name for name in mentioned if name[0] == "{")
        self._annotated = annotated
        self.impossible = False
        """Whether the code cannot be reached with these shapes."""
        self.rank_tested = False
        """Whether a condition has asked which axes, or how many, a `*batch` has."""

    def key(self) -> object:
        return super().key(), self._mentioned, self._annotated

    def reconcile(self, a: Size, b: Size) -> bool:
        """An int parameter that no annotation mentions may well be the size that it meets."""
        if super().reconcile(a, b):
            return True
        difference = a - b
        names = symbols_of(difference)
        atoms = set(atoms_of(difference))
        if sum("." in name for name in names) > 1 and (len(names) > 2 or atoms != names):
            # An object's sizes may be tied when it is made, as a width is to its heads.
            return True
        if self._annotated:
            names &= atoms
        return any(name[0] == "{" for name in names - self._mentioned)


def learn(facts: FunctionFacts, test: Expression, holds: bool, evaluator: Evaluator) -> None:
    value = evaluator.value
    match test:
        case nodes.NameExpr() if source := _test_in(test, evaluator):
            with evaluator.deeper() as allowed:
                if allowed:
                    learn(facts, source, holds, evaluator)
        case nodes.CallExpr(
            callee=nodes.NameExpr(fullname="builtins.all" | "builtins.any", name=word),
            args=[nodes.GeneratorExpr(indices=[target], sequences=[items], condlists=[[]]) as loop],
        ) if holds == (word == "all"):
            for variables in turns(evaluator, target, items) or ():
                with evaluator.given(variables):
                    learn(facts, loop.left_expr, holds, evaluator)
        case nodes.UnaryExpr(op="not", expr=inner):
            learn(facts, inner, not holds, evaluator)
        case nodes.OpExpr(op="and" | "or" as word, left=left, right=right):
            if holds == (word == "and"):
                learn(facts, left, holds, evaluator)
                learn(facts, right, holds, evaluator)
                return
            # One side or the other: it says something only where one is ruled out.
            trials = [facts.copy(), facts.copy()]
            for trial, side in zip(trials, (left, right), strict=True):
                learn(trial, side, holds, evaluator)
            if trials[0].impossible or trials[1].impossible:
                learn(facts, right if trials[0].impossible else left, holds, evaluator)
        case nodes.ComparisonExpr() if holds or len(test.operators) == 1:
            for sign, left, right in test.pairwise():
                facts.rank_tested |= is_rank(left) or is_rank(right)
                _compare(facts, sign if holds else _OPPOSITE[sign], value(left), value(right))
        case nodes.ComparisonExpr():
            pass
        case _:
            _compare(facts, "!=" if holds else "==", value(test), 0)


def _test_in(name: nodes.NameExpr, evaluator: Evaluator) -> Expression | None:
    """For `same = a == b` and then `if same:`."""
    found = evaluator.flow.assignment_to(name)
    match found.value if found and not found.path else None:
        case (
            nodes.ComparisonExpr()
            | nodes.UnaryExpr(op="not")
            | nodes.OpExpr(op="and" | "or") as test
        ):
            return test
    return None


def _compare(facts: FunctionFacts, sign: str, left: Value, right: Value) -> None:
    if is_size(left) and is_size(right):
        _compare_sizes(facts, sign, left, right)
    elif isinstance(left, DTypeOf) and isinstance(right, DTypeOf):
        if sign == "==":
            facts.impossible |= not left.dtype & right.dtype
        elif sign == "!=":
            facts.impossible |= left == right and len(left.dtype) == 1
    elif is_size(left) and is_sequence(right) and sign == "in":
        facts.impossible |= all(is_size(each) and _differ(left, each) for each in right)
    elif is_sequence(left) and is_sequence(right) and sign in ("==", "!="):
        if any(isinstance(each, Variadic) for each in (*left, *right)):
            facts.rank_tested = True
            return
        if sign == "!=":
            facts.impossible |= left == right and all(is_size(s) and s is not UNKNOWN for s in left)
        elif len(left) != len(right):
            facts.impossible = True
        else:
            for pair in zip(left, right, strict=True):
                _compare(facts, sign, *pair)


def _differ(a: Size, b: Size) -> bool:
    return isinstance(difference := a - b, int) and difference != 0


def _compare_sizes(facts: FunctionFacts, sign: str, left: Size, right: Size) -> None:
    if sign in ("<", "<="):
        sign, left, right = sign.replace("<", ">"), right, left
    if sign == ">":
        sign, right = ">=", right + 1
    if sign == ">=":
        facts.impossible |= facts.at_least(left, right) is False
        facts.assume_at_least(left, right)
    elif sign == "==":
        facts.impossible |= False in (facts.at_least(left, right), facts.at_least(right, left))
        facts.assume_equal(left, right)
    elif sign == "!=":
        facts.impossible |= facts.equal(left, right) is True
        if facts.at_least(left, right):
            facts.assume_at_least(left, right + 1)
            if facts.at_least(right + 1, left):
                facts.assume_equal(left, right + 1)
        elif facts.at_least(right, left) and facts.at_least(left + 1, right):
            facts.assume_equal(left + 1, right)
