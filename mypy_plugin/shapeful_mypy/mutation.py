"""Inferred shapes that stop being true: a list that gets other items, an array that is resized."""

from typing import Final

from mypy import nodes
from mypy.literals import literal_hash
from mypy.plugin import MethodSigContext
from mypy.types import CallableType, Instance, ProperType, Type, get_proper_type

from shapeful.algebra.types import TensorType, join
from shapeful_mypy.encoding import (
    erase_shapes,
    has_shapes,
    is_array,
    is_shaped,
    size_places,
)
from shapeful_mypy.flow import ADDERS
from shapeful_mypy.nested import rewrite, within
from shapeful_mypy.scope import Scope

MUTATORS: Final = frozenset(
    f"{container}.{method}"
    for container in (
        "builtins.list", "builtins.dict", "collections.deque", "collections.defaultdict",
        "collections.OrderedDict", "builtins.set",
    )
    for method in (*ADDERS, "__setitem__", "__iadd__")
)  # fmt: skip


def without_sizes(scope: Scope, typ: Type, *, keep_dtype: bool = False) -> Type:
    """For a place that may be given other arrays, whose dtypes may differ too."""

    def replace(part: ProperType) -> Type | None:
        if not is_shaped(part):
            return erase_shapes(part) if size_places(part) else None
        tensor = scope.codec.read(part)
        kept = tensor.dtype if tensor and keep_dtype else TensorType().dtype
        return scope.codec.write(TensorType(kept), part.type.fullname)

    return rewrite(typ, replace)


def inferred_variable(expression: nodes.Expression | None) -> nodes.Var | None:
    node = expression.node if isinstance(expression, nodes.NameExpr) else None
    return node if isinstance(node, nodes.Var) and node.is_inferred else None


def retype(scope: Scope, name: nodes.Expression, typ: Type) -> None:
    """From here on the variable has this type."""
    binder, key = scope.checker.binder, literal_hash(name)
    variable = inferred_variable(name)
    if variable is not None and variable.type is not None and key is not None:
        variable.type = binder.declarations[key] = typ
    if key is not None:
        binder.put(name, typ)


def forget_shape(scope: Scope, array: nodes.Expression) -> None:
    typ = scope.evaluator.type_of(array)
    if typ is not None and isinstance(array, nodes.NameExpr):
        retype(scope, array, without_sizes(scope, typ, keep_dtype=True))


def widen_container(scope: Scope, ctx: MethodSigContext) -> CallableType:
    """`parts = [x]; parts.append(y)`: the items' type becomes what x and y have in common."""
    signature, node = ctx.default_signature, ctx.context
    target = None
    if isinstance(node, nodes.CallExpr) and isinstance(node.callee, nodes.MemberExpr):
        target = node.callee.expr
    elif isinstance(node, nodes.IndexExpr | nodes.OperatorAssignmentStmt):
        target = node.base if isinstance(node, nodes.IndexExpr) else node.lvalue
    root = target
    while isinstance(root, nodes.IndexExpr):
        root = root.base
    if root is None or inferred_variable(root) is None or not has_shapes(ctx.type):
        return signature
    current = scope.evaluator.type_of(root)
    assert current is not None
    with scope.checker.msg.filter_errors():
        added = (
            scope.checker.expr_checker.accept(ctx.args[-1][0]) if ctx.args[-1:] != [[]] else None
        )
    widened = _widened(scope, current, added)
    if widened is not current:
        retype(scope, root, widened)
    hidden = get_proper_type(erase_shapes(signature))
    assert isinstance(hidden, CallableType)
    return hidden


def _widened(scope: Scope, container: Type, added: Type | None) -> Type:
    codec = scope.codec
    old = [part for part in within(container) if is_array(part)]
    new = [codec.read(part) for part in within(added) if is_array(part)] if added else []
    found = [each for each in new if each is not None]
    # Tuples of arrays are joined place by place, and anything else all together.
    placed = iter(found) if len(found) == len(old) else None

    def replace(part: ProperType) -> Type | None:
        if isinstance(part, Instance) and size_places(part):
            return part if added and part in within(added) else erase_shapes(part)
        tensor = codec.read(part) if is_array(part) else None
        if tensor is None or not isinstance(part, Instance):
            return None
        joined = join([tensor, *([next(placed)] if placed else found or [TensorType()])])
        return part if joined == tensor else codec.write(joined, part.type.fullname)

    return rewrite(container, replace)
