"""`assert x.shape == (n, 3)` and its like, on a tensor whose sizes are not known."""

from mypy import nodes
from mypy.plugin import AttributeContext
from mypy.types import Type

from shapeful.algebra.size import ANY_AXES, UNKNOWN, Size, is_vague
from shapeful.algebra.types import Dim, TensorType
from shapeful_mypy.encoding import TENSOR, is_array
from shapeful_mypy.python_values import is_sequence, is_size
from shapeful_mypy.scope import Scope


def ndim_attribute(scope: Scope, ctx: AttributeContext) -> Type:
    if isinstance(ctx.context, nodes.MemberExpr):
        narrow_by_assert(scope, ctx.context, ctx.type)
    return ctx.default_attr_type


def narrow_by_assert(scope: Scope, member: nodes.MemberExpr, owner: Type) -> None:
    """`member` is `x.shape` or `x.ndim`."""
    statement = scope.flow.place_of(member).statement
    typ = scope.evaluator.type_of(member.expr)
    if not isinstance(statement, nodes.AssertStmt) or not isinstance(member.expr, nodes.NameExpr):
        return
    x = scope.codec.read(owner) if is_array(typ) and typ.type.fullname == TENSOR else None
    test = statement.expr
    while isinstance(test, nodes.OpExpr) and test.op == "and":
        test = test.left
    if x is None or not isinstance(test, nodes.ComparisonExpr) or test.operators != ["=="]:
        return
    if test.operands[0] is not member:
        return
    with scope.checker.msg.filter_errors():
        scope.checker.expr_checker.accept(test.operands[1])
    other = scope.value(test.operands[1])
    sizes: list[Size] | None = None
    if member.name == "ndim" and isinstance(other, int) and 0 <= other <= 64:
        sizes = [UNKNOWN] * other
    elif member.name == "shape" and is_sequence(other):
        sizes = [each if is_size(each) else UNKNOWN for each in other]
    if sizes is not None and (narrowed := _with_sizes(x, sizes)) != x:
        scope.checker.binder.put(member.expr, scope.codec.write(narrowed))


def _with_sizes(x: TensorType, sizes: list[Size]) -> TensorType:
    dims, at = list(x.dims), x.variadic_at
    if at is not None and x.shape[at] == ANY_AXES:
        dims[at : at + 1] = [Dim(UNKNOWN)] * (len(sizes) - x.rank + 1)
    elif at is not None:
        return x
    if len(dims) != len(sizes) or TensorType(shape=tuple(sizes)).variadic_at is not None:
        return x
    return x.with_dims(
        Dim(size if is_vague(old.size) and size is not UNKNOWN else old.size, old.label)
        for old, size in zip(dims, sizes, strict=True)
    )
