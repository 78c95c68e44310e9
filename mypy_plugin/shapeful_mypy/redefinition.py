"""Undoing what mypy's `allow_redefinition`, which the plugin needs, does to code without shapes."""

import sys
from typing import Final

from mypy import errorcodes, nodes
from mypy.erasetype import remove_instance_last_known_values
from mypy.errors import ErrorInfo, Errors
from mypy.server.subexpr import get_subexpressions
from mypy.subtypes import is_proper_subtype, is_subtype
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    NoneType,
    ProperType,
    TupleType,
    UnionType,
    get_proper_type,
)

from shapeful_mypy.encoding import ANY, has_shapes
from shapeful_mypy.flow import Assignment, start_of
from shapeful_mypy.scope import Scope, Scopes

FROM_NARROWING: Final = frozenset(
    (
        errorcodes.UNION_ATTR, errorcodes.ATTR_DEFINED, errorcodes.INDEX, errorcodes.OPERATOR,
        errorcodes.ARG_TYPE, errorcodes.CALL_OVERLOAD, errorcodes.ASSIGNMENT, errorcodes.MISC,
        errorcodes.RETURN_VALUE, errorcodes.TYPE_VAR,
    )
)  # fmt: skip
"""The errors that a variable of type Any never gets."""
_DISPLAYS: Final = (
    nodes.ListExpr, nodes.SetExpr, nodes.DictExpr, nodes.ListComprehension, nodes.SetComprehension,
    nodes.DictionaryComprehension,
)  # fmt: skip


def comes_of_redefinition(scope: Scope, info: ErrorInfo) -> bool:
    """Whether the error is about a variable that would have kept its first type, unflagged."""
    if info.code not in FROM_NARROWING:
        return False
    start, end = (info.line, info.column), (info.end_line, info.end_column)
    statement = scope.flow.place_of(nodes.Context(*start)).statement
    parts = get_subexpressions(statement)
    about = [part for part in parts if start <= start_of(part) < end]
    if info.code == errorcodes.ASSIGNMENT and isinstance(statement, nodes.AssignmentStmt):
        # For `into[key] = value`, mypy points at the target.
        about += get_subexpressions(statement.rvalue)
    elif info.code == errorcodes.ARG_TYPE:
        about += [
            inner
            for call in parts
            if isinstance(call, nodes.CallExpr) and start in map(start_of, call.args)
            for inner in get_subexpressions(call.callee)
        ]
    return any(isinstance(part, nodes.NameExpr) and _is_redefined(scope, part) for part in about)


def _is_redefined(scope: Scope, name: nodes.NameExpr) -> bool:
    variable = name.node
    if not isinstance(variable, nodes.Var) or isinstance(get_proper_type(variable.type), AnyType):
        return False
    assignments = scope.flow.assignments_to(variable)
    first = _type_given(scope, assignments[0], variable) if len(assignments) > 1 else None
    if first is None:
        return False
    if isinstance(first, AnyType):
        return True
    here = get_proper_type(scope.lookup_type(name))
    # `dict[str, Any] | dict[str, object]` passes for `dict[str, Any]`, but is stricter.
    fits = is_proper_subtype if isinstance(here, UnionType) and not has_shapes(here) else is_subtype
    if here is None or fits(here, first):
        return False
    return all(_kept(scope, each, variable, first) for each in assignments[1:])


def _kept(scope: Scope, assignment: Assignment, variable: nodes.Var, first: ProperType) -> bool:
    """Whether mypy by itself would have let the assignment pass, and left the type as it was."""
    lines = range(assignment.place.statement.line, assignment.since[0] + 1)
    if any(_ignores_assignments(scope.flow.tree, line) for line in lines):
        return True
    given = _type_given(scope, assignment, variable)
    if given is None:
        # It is further on, and so has not been checked yet.
        value = assignment.value
        return isinstance(value, nodes.Expression) and scope.lookup_type(value) is None
    if is_subtype(given, first):
        return True
    # A new list or dict would have been inferred to fit.
    return (
        isinstance(assignment.value, _DISPLAYS)
        and isinstance(given, Instance)
        and isinstance(first, Instance)
        and given.type == first.type
        and all(map(is_subtype, given.args, first.args))
    )


def keep_ignores(scopes: Scopes, tree: nodes.MypyFile, errors: Errors) -> None:
    """Mark as used each `type: ignore` on an assignment that mypy by itself may have refused."""
    lines = [line for line in tree.ignored_lines if _ignores_assignments(tree, line)]
    if not lines or tree.is_stub or tree.path in errors.ignored_files:
        return
    flow = scopes.flow_of(tree)
    for line in lines:
        statement = flow.place_of(nodes.Context(line, sys.maxsize)).statement
        if isinstance(statement, nodes.AssignmentStmt) and any(
            isinstance(part, nodes.NameExpr)
            and not part.is_new_def
            and isinstance(part.node, nodes.Var)
            and (part.node.is_inferred or part.node.is_argument)
            for target in statement.lvalues
            for part in getattr(target, "items", [target])
        ):
            errors.used_ignored_lines[tree.path][line].append(errorcodes.ASSIGNMENT.code)


def _ignores_assignments(tree: nodes.MypyFile, line: int) -> bool:
    ignored = tree.ignored_lines.get(line)
    return ignored is not None and (not ignored or errorcodes.ASSIGNMENT.code in ignored)


def _type_given(scope: Scope, assignment: Assignment, variable: nodes.Var) -> ProperType | None:
    value, function = assignment.value, assignment.place.function
    if isinstance(value, nodes.Argument) and function is not None:
        if not isinstance(function.type, CallableType):
            return ANY
        return get_proper_type(function.type.arg_types[function.arguments.index(value)])
    if not isinstance(value, nodes.Expression) or not (
        variable.is_inferred or variable.is_argument
    ):
        return None
    given = scope.evaluator.type_of(value)
    for step in assignment.path:
        if isinstance(given, TupleType) and step.star is None and len(given.items) == step.of:
            given = get_proper_type(given.items[step.at])
        elif not isinstance(given, AnyType):
            return None
    return given and get_proper_type(remove_instance_last_known_values(given))


def is_placeholder(variable: nodes.Var) -> bool:
    """`session = None` in a class body, whose type mypy would have taken from a method."""
    return (
        variable.is_inferred
        and variable.is_initialized_in_class
        and not (variable.is_final or variable.is_property)
        and isinstance(get_proper_type(variable.type), NoneType)
    )
