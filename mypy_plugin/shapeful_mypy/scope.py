"""The function that mypy is checking: its names, its facts, and the errors reported in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Final, TypeAlias

from mypy import errorcodes
from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.errors import ErrorInfo
from mypy.nodes import (
    AssertStmt,
    Context,
    Expression,
    FuncItem,
    LambdaExpr,
    MypyFile,
    OpExpr,
    TypeInfo,
    WhileStmt,
)
from mypy.types import CallableType, Type, TypeVarLikeType

from shapeful.errors import TensorTypeError
from shapeful_mypy import codes
from shapeful_mypy.conditions import FunctionFacts, learn
from shapeful_mypy.encoding import Codec, has_shapes, names_in, owner_of
from shapeful_mypy.evaluation import Evaluator
from shapeful_mypy.flow import Condition, Flow, Position, end_of, opts_in, start_of
from shapeful_mypy.swaps import make_simultaneous

_Types: TypeAlias = dict[Expression, Type]


class Scope:
    def __init__(self, checker: TypeChecker, flow: Flow, kept: _Types | None = None) -> None:
        self.checker: Final = checker
        self.flow: Final = flow
        self.lookup_type: Final[Callable[[Expression], Type | None]] = (
            checker.lookup_type_or_none if kept is None else partial(self._lookup_or_recall, kept)
        )
        stack = checker.scope.stack
        self.functions: Final = [
            each for each in stack if isinstance(each, FuncItem) and type(each) is not LambdaExpr
        ]
        signatures = [each.type for each in self.functions if isinstance(each.type, CallableType)]
        variables: list[TypeVarLikeType] = [
            *(v for each in stack if isinstance(each, TypeInfo) for v in each.defn.type_vars),
            *(v for each in signatures for v in each.variables if owner_of(v) is None),
        ]
        declared = {variable.name: variable for variable in variables}
        self.codec: Final = Codec(checker.modules, checker.tscope.current_full_target(), declared)
        self.bound: Final = frozenset(declared).union(
            *(names_in(argument) for each in signatures for argument in each.arg_types)
        )
        """The names that have a value once the function is called."""
        self.has_batch: Final = any(name[0] == "*" for name in self.bound)
        self.mentioned: Final = self.bound.union(*(names_in(each.ret_type) for each in signatures))
        self.annotated: Final = any(map(has_shapes, signatures))
        self.evaluator: Final = Evaluator(self)
        self.value: Final = self.evaluator.value
        self._conditions = sorted(
            (
                condition
                for function in (*self.functions,) or (None,)
                for condition in flow.conditions.get(function, ())
            ),
            key=lambda condition: condition.start,
        )
        self.signatures: Final[dict[Context, list[CallableType]]] = {}
        """For each call, the signatures whose shapes were hidden from mypy."""
        self.is_trying = False
        """While it is set, a fault is raised and not reported, and nothing is learnt."""
        self.last_operation: OpExpr | None = None
        """The `x + y` that mypy last made up for an `x += y`, or any that came after."""
        self._no_facts = FunctionFacts(self.mentioned, self.annotated)
        self._facts: dict[tuple[object, ...], FunctionFacts] = {}
        self._learnt: list[tuple[Position, Position, FunctionFacts]] = []
        self._reported: dict[tuple[object, ...], ErrorInfo] = {}
        for condition in flow.invariants_for(self.functions[0]) if self.functions else ():
            with self._no_facts.in_force():
                learn(self._no_facts, condition.test, condition.holds, self.evaluator)

    def _lookup_or_recall(self, kept: _Types, expression: Expression) -> Type | None:
        """A daemon checks a function again alone, when it has dropped the types around it."""
        typ = self.checker.lookup_type_or_none(expression)
        own = self.functions[0] if self.functions else None
        if own is None or expression.line < 0 or own.line <= expression.line <= end_of(own)[0]:
            return typ
        if typ is not None:
            kept[expression] = typ
        return kept.get(expression)

    def facts_at(self, node: Context) -> FunctionFacts:
        """Shared: copy them before a rule can add to them."""
        if not self._conditions and not self._learnt:
            return self._no_facts
        here = start_of(node)
        statement = start_of(self.flow.place_of(node).statement)
        since, facts = (-1, -1), self._no_facts
        for start, end, learnt in self._learnt:
            if since <= start <= statement and here < end:
                since, facts = start, learnt
        for condition in self._conditions:
            if since < condition.start <= here < condition.end:
                facts = self._given(facts, condition)
        return facts

    def _given(self, facts: FunctionFacts, condition: Condition) -> FunctionFacts:
        # In a loop the sizes in a condition may be known on the first pass alone.
        if (
            self.flow.place_of(Context(*condition.start)).loops
            or (facts, condition) not in self._facts
        ):
            more = facts.copy()
            with more.in_force():
                learn(more, condition.test, condition.holds, self.evaluator)
            self._facts[facts, condition] = more
        return self._facts[facts, condition]

    def establish(self, node: Context, facts: FunctionFacts) -> None:
        """The facts hold from this statement to the end of its block."""
        place = self.flow.place_of(node)
        start = start_of(place.statement)
        here = start_of(node)
        branching = any(start < each.start <= here < each.end for each in self._conditions)
        if not branching and not self.is_trying:
            self._learnt.append((start, place.block_end, facts))

    @contextmanager
    def checking(self, node: Context) -> Iterator[FunctionFacts]:
        """Put the node's facts in force, report a fault raised within, and keep what is learnt."""
        before = self.facts_at(node)
        facts = before.copy()
        try:
            with facts.in_force():
                yield facts
        except TensorTypeError as error:
            self.report(node, str(error), codes.BY_NAME[error.code])
        else:
            self.passed(node)
            if facts.key() != before.key():
                self.establish(node, facts)

    def report(self, node: Context, message: str, code: ErrorCode, note: bool = False) -> None:
        """One message for each place, though mypy visits a loop or an overload many times."""
        if self.is_trying:
            if code in (codes.SHAPE, codes.DTYPE, codes.DENOTATION):
                raise TensorTypeError(message)
            return
        checker, errors = self.checker, self.checker.msg.errors
        key = (node.line, node.column, node.end_line, node.end_column, code is codes.UNKNOWN_SHAPE)
        if checker.binder.is_unreachable():
            return
        if checker.current_node_deferred or (not note and self.facts_at(node).impossible):
            return
        if note:
            self._withdraw(key)
        elif key in self._reported or (*key[:-1], False) in self._reported:
            return
        if code is codes.DTYPE and (logged := errors.error_info_map.get(errors.file)):
            # NumPy's stubs refuse some of the same calls, in far more words.
            logged[:] = [
                info
                for info in logged
                if (info.line, info.column, info.code) != (node.line, node.column, errorcodes.MISC)
            ]
        # mypy would take the error to mean that an overload does not match, and try the next.
        # Only a lambda's parameters depend on which is tried.
        watchers = errors._watchers
        trying = checker.expr_checker.in_lambda_expr
        errors._watchers = watchers if trying else []
        try:
            info = errors.report(
                node.line,
                node.column,
                message,
                code=None if note else code,
                severity="note" if note else "error",
                origin_span=range(node.line, (node.end_line or node.line) + 1),
                end_line=node.end_line,
                end_column=node.end_column,
            )
        finally:
            errors._watchers = watchers
        if not trying:
            self._reported[key] = info

    def has_reported_on(self, other: ErrorInfo) -> bool:
        """Whether a dtype error of ours already stands where mypy has found one."""
        return any(
            (info.line, info.column, info.code) == (other.line, other.column, codes.DTYPE)
            for info in self._reported.values()
        )

    def passed(self, node: Context) -> None:
        """A branch in a loop may not run on the first turn, the only one with the first shapes."""
        if not self._reported or not (place := self.flow.place_of(node)).loops:
            return
        loop, here = place.loops[-1][0], start_of(node)
        if place.conditional or any(
            loop < each.start <= here < each.end and not self._is_required(each)
            for each in self._conditions
        ):
            self._withdraw((node.line, node.column, node.end_line, node.end_column, False))

    def _is_required(self, condition: Condition) -> bool:
        statement = self.flow.place_of(condition.test).statement
        return isinstance(statement, AssertStmt | WhileStmt)

    def _withdraw(self, key: tuple[object, ...]) -> None:
        errors = self.checker.msg.errors
        logged = errors.error_info_map.get(errors.file, [])
        if (info := self._reported.pop(key, None)) in logged:
            logged.remove(info)


def is_someone_elses(checker: TypeChecker) -> bool:
    """Whether mypy is in an installed library that has nothing to do with shapes."""
    return checker.errors.file in checker.errors.ignored_files and not opts_in(checker.tree)


class Scopes:
    """Remembers the module and the function that were last asked for."""

    def __init__(self) -> None:
        self._flow: Flow | None = None
        self._scopes: dict[object, Scope] = {}
        self._outermost: object = None
        self._kept: dict[str, tuple[object, _Types]] = {}

    def forget(self) -> None:
        self._flow = self._outermost = None

    def flow_of(self, tree: MypyFile) -> Flow:
        if self._flow is None or self._flow.tree is not tree:
            self._flow, self._outermost = Flow(tree), None
            for statement in self._flow.unpackings if self._flow.opted_in else ():
                make_simultaneous(statement)
        return self._flow

    def current(self, checker: TypeChecker) -> Scope:
        stack = checker.scope.stack
        innermost = stack[-1]
        if type(innermost) is LambdaExpr:
            innermost = next(each for each in reversed(stack) if type(each) is not LambdaExpr)
        outermost = (checker, checker.pass_num, checker.tscope.function)
        if outermost != self._outermost:
            self.flow_of(checker.tree)
            self._outermost, self._scopes = outermost, {}
        scope = self._scopes.get(innermost)
        if scope is None:
            tree = checker.tree
            kept = self._kept_for(tree) if checker.options.fine_grained_incremental else None
            scope = self._scopes[innermost] = Scope(checker, self.flow_of(tree), kept)
        return scope

    def _kept_for(self, tree: MypyFile) -> _Types:
        """The types that a module's functions took from outside them, until it is parsed anew."""
        parse = tree.imports  # mypy keeps the tree's identity over edits, but not this list's.
        if tree.fullname not in self._kept or self._kept[tree.fullname][0] is not parse:
            self._kept[tree.fullname] = parse, {}
        return self._kept[tree.fullname][1]
