"""Items of lists and dicts, and Python's functions over them, where mypy knows only the join."""

from mypy import nodes
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import CallableType, Type, get_proper_type

from shapeful.algebra.types import TensorType
from shapeful_mypy.encoding import is_array, is_shaped
from shapeful_mypy.mutation import without_sizes
from shapeful_mypy.scope import Scope


def item(scope: Scope, ctx: MethodContext) -> Type:
    """`weights[0]` or `weights["key"]`, of a container whose items are all in sight."""
    default = get_proper_type(ctx.default_return_type)
    if not is_array(default) or not isinstance(ctx.context, nodes.IndexExpr):
        return default
    found = scope.evaluator.item(ctx.context)
    if not isinstance(found, TensorType) or found == TensorType() or not is_shaped(default):
        return default
    return scope.codec.write(found, default.type.fullname)


def reduce(scope: Scope, ctx: FunctionContext) -> Type:
    """The shape lasts only if each step keeps it."""
    default = ctx.default_return_type
    step = get_proper_type(ctx.arg_types[0][0]) if ctx.arg_types and ctx.arg_types[0] else None
    if isinstance(step, CallableType) and step.arg_types[:1] == [step.ret_type] == [default]:
        return default
    return without_sizes(scope, default)
