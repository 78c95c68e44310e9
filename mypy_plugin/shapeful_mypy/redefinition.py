"""Undoing what mypy's `allow_redefinition`, which the plugin needs, does to code without shapes."""

from typing import Final

from mypy import errorcodes, nodes
from mypy.errors import ErrorInfo
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, CallableType, NoneType, get_proper_type

from shapeful_mypy.flow import start_of
from shapeful_mypy.scope import Scope

FROM_NARROWING: Final = frozenset(
    (
        errorcodes.UNION_ATTR, errorcodes.ATTR_DEFINED, errorcodes.INDEX, errorcodes.OPERATOR,
        errorcodes.ARG_TYPE, errorcodes.CALL_OVERLOAD, errorcodes.ASSIGNMENT, errorcodes.MISC,
        errorcodes.RETURN_VALUE, errorcodes.TYPE_VAR,
    )
)  # fmt: skip
"""The errors that a variable of type Any never gets."""


def is_about_an_any(scope: Scope, info: ErrorInfo) -> bool:
    """Whether the error is about a variable that would have stayed Any, whatever it was given."""
    start, end = (info.line, info.column), (info.end_line, info.end_column)
    statement = scope.flow.place_of(nodes.Context(*start)).statement
    return any(
        isinstance(part, nodes.NameExpr)
        and start <= start_of(part) < end
        and isinstance(part.node, nodes.Var)
        and _began_as_any(scope, part.node)
        for part in get_subexpressions(statement)
    )


def _began_as_any(scope: Scope, variable: nodes.Var) -> bool:
    assignments = scope.flow.assignments_to(variable)
    if len(assignments) < 2 or isinstance(get_proper_type(variable.type), AnyType):
        return False
    first, function = assignments[0].value, assignments[0].place.function
    if isinstance(first, nodes.Argument) and function is not None:
        if not isinstance(function.type, CallableType):
            return True
        declared = function.type.arg_types[function.arguments.index(first)]
        return isinstance(get_proper_type(declared), AnyType)
    return (
        variable.is_inferred
        and isinstance(first, nodes.Expression)
        and isinstance(scope.evaluator.type_of(first), AnyType)
    )


def is_placeholder(variable: nodes.Var) -> bool:
    """`session = None` in a class body, whose type mypy would have taken from a method."""
    return (
        variable.is_inferred
        and variable.is_initialized_in_class
        and not (variable.is_final or variable.is_property)
        and isinstance(get_proper_type(variable.type), NoneType)
    )
