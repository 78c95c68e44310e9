"""The expressions that a hooked call or operator was given."""

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from mypy import nodes
from mypy.nodes import ARG_STAR, ARG_STAR2, Expression
from mypy.plugin import AttributeContext, FunctionContext, MethodContext

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Many, Value
from shapeful_mypy.encoding import is_array
from shapeful_mypy.python_values import is_sequence
from shapeful_mypy.scope import Scope


class Arguments(NamedTuple):
    """As written, with a method's object first."""

    expressions: Sequence[Expression]
    positional: Sequence[Value]
    keywords: dict[str, Value]
    rest: Many | None = None
    """Positional arguments of unknown number, which take the place of all from the first `*`."""
    complete: bool = True
    """False if `**keywords` may hold more."""


_FLOAT64: Final = TensorType(dtypes.FLOAT64, ())


def with_plain_floats(scope: Scope, call: Arguments) -> Arguments:
    """`np.sqrt(d)` is a Python float too, and so takes the dtype of the tensor that it meets."""
    values = call.positional
    if _FLOAT64 not in values or not any(type(x) is TensorType and x != _FLOAT64 for x in values):
        return call
    evaluator = scope.evaluator
    if any(
        is_array(evaluator.type_of(each)) and evaluator.value(each) == _FLOAT64
        for each in call.expressions
    ):
        return call
    return call._replace(positional=[math.nan if each == _FLOAT64 else each for each in values])


def read_call(scope: Scope, call: nodes.CallExpr, receiver: Expression | None = None) -> Arguments:
    value = scope.value
    positional = [] if receiver is None else [value(receiver)]
    keywords: dict[str, Value] = {}
    rest, complete = None, True
    kinds = call.arg_kinds
    for index, (argument, kind, name) in enumerate(zip(call.args, kinds, call.arg_names)):  # noqa: B905
        if name is not None:
            keywords[name] = value(argument)
        elif kind == ARG_STAR2:
            given = scope.evaluator.objects.items(argument)
            keywords |= given or {}
            complete &= given is not None
        elif rest is not None:
            continue
        elif kind != ARG_STAR:
            positional.append(value(argument))
        elif is_sequence(items := value(argument)):
            positional += items
        else:
            later = [i for i in range(index, len(kinds)) if kinds[i].is_positional(star=True)]
            found = scope.evaluator.items(
                [call.args[i] for i in later], [kinds[i] == ARG_STAR for i in later]
            )
            assert isinstance(found, Many)
            rest = found
    expressions = call.args if receiver is None else [receiver, *call.args]
    return Arguments(expressions, positional, keywords, rest, complete)


def read_arguments(
    scope: Scope, ctx: FunctionContext | MethodContext | AttributeContext, method: str = ""
) -> Arguments | None:
    """The operands of an operator come in the order written, whichever of them mypy asked.

    They are read from the expressions, since mypy calls a hook once for each item of a union.
    None if the call is not the one that is written there, as when `map` makes it.
    """
    node = ctx.context
    operands: Sequence[Expression]
    if method == "__iter__" and isinstance(ctx, MethodContext):
        return Arguments((), [scope.evaluator.of_type(ctx.type)], {})
    if isinstance(ctx, AttributeContext):
        if not isinstance(node, nodes.MemberExpr):
            return None
        operands = [node.expr]
    elif isinstance(node, nodes.CallExpr):
        callee = node.callee
        if not method:
            return read_call(scope, node)
        if isinstance(callee, nodes.MemberExpr) and callee.name == method:
            return read_call(scope, node, callee.expr)
        return None
    elif isinstance(node, nodes.OpExpr):
        operands, scope.last_operation = [node.left, node.right], node
    elif isinstance(node, nodes.ComparisonExpr) and len(node.operands) == 2:
        operands = node.operands
    elif isinstance(node, nodes.UnaryExpr):
        operands = [node.expr]
    elif isinstance(node, nodes.IndexExpr):
        operands = [node.base, node.index, *(ctx.args[1] if method == "__setitem__" else ())]
    elif isinstance(node, nodes.OperatorAssignmentStmt):
        operands = [node.lvalue, node.rvalue]
    else:
        return None
    return Arguments(operands, [scope.value(each) for each in operands], {})
