"""`x.shape`. Its items stay plain ints; `evaluation` knows their values."""

from mypy import nodes
from mypy.plugin import AttributeContext
from mypy.server.subexpr import get_subexpressions
from mypy.types import Type

from shapeful.algebra.types import TensorType
from shapeful_mypy import codes
from shapeful_mypy.encoding import ANY, NDARRAY, has_shapes, is_array, is_shaped
from shapeful_mypy.mutation import forget_shape
from shapeful_mypy.narrowing import narrow_by_assert
from shapeful_mypy.scope import Scope


def shape_attribute(scope: Scope, ctx: AttributeContext) -> Type:
    node, default = ctx.context, ctx.default_attr_type
    if isinstance(node, nodes.MemberExpr):
        narrow_by_assert(scope, node, ctx.type)
    if not isinstance(node, nodes.MemberExpr) or not (is_shaped(ctx.type) or has_shapes(ctx.type)):
        return default
    codec = scope.codec
    ints = codec.instance("builtins.tuple", codec.instance("builtins.int"))
    if ctx.is_lvalue:
        forget_shape(scope, node.expr)
        return ints
    x = scope.value(node.expr)
    use = _use_of(scope, node)
    # NumPy's stubs let an ndarray's shape pass for a tuple of fixed length.
    passes = is_array(ctx.type) and ctx.type.type.fullname == NDARRAY
    if not isinstance(x, TensorType) or x.variadic_at is not None:
        if passes and not _is_taken_apart(scope, node, use):
            return codec.instance("builtins.tuple", ANY)
        return ints
    if isinstance(use, nodes.IndexExpr):
        index = scope.value(use.index)
        if isinstance(index, int) and not -x.rank <= index < x.rank:
            scope.report(use, f"shape: {x} has no axis {index}", codes.SHAPE)
        if not isinstance(index, slice):
            return ints
    elif isinstance(use, nodes.TupleExpr | nodes.ListExpr):
        starred = any(isinstance(item, nodes.StarExpr) for item in use.items)
        count = len(use.items) - starred
        if count > x.rank or (count < x.rank and not starred):
            text = f"shape: {x} has {x.rank} axes, but is unpacked into {count} names"
            scope.report(node, text, codes.SHAPE)
        return ints
    return codec.tuple_of([ints.args[0]] * x.rank) if passes else ints


def _is_taken_apart(scope: Scope, shape: nodes.MemberExpr, use: nodes.Expression | None) -> bool:
    if isinstance(use, nodes.IndexExpr) and not isinstance(use.index, nodes.SliceExpr):
        return True
    statement = scope.flow.place_of(shape).statement
    return (
        isinstance(statement, nodes.AssignmentStmt)
        and statement.rvalue in (shape, use)
        and isinstance(statement.lvalues[0], nodes.TupleExpr | nodes.ListExpr)
    )


def _use_of(scope: Scope, shape: nodes.MemberExpr) -> nodes.Expression | None:
    """The subscript that is taken of the shape, or the names that it is unpacked into."""
    statement = scope.flow.place_of(shape).statement
    if isinstance(statement, nodes.AssignmentStmt) and statement.rvalue is shape:
        return statement.lvalues[0]
    subscripts = (each for each in get_subexpressions(statement) if type(each) is nodes.IndexExpr)
    return next((each for each in subscripts if each.base is shape), None)
