"""NumPy's functions, methods and operators, typed by `numpy_calls`."""

from collections.abc import Sequence
from typing import Final, TypeAlias

from mypy import nodes
from mypy.operators import op_methods
from mypy.plugin import AttributeContext, FunctionContext, MethodContext
from mypy.plugins.default import int_pow_callback, tuple_mul_callback
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, Instance, ProperType, TupleType, Type, UnionType, get_proper_type

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.libraries import numpy as numpy_calls
from shapeful.rules.indexing import indexed
from shapeful_mypy.arguments import Arguments, read_arguments
from shapeful_mypy.encoding import ANY, NDARRAY, is_array, is_shaped
from shapeful_mypy.mutation import forget_shape
from shapeful_mypy.nested import alternatives, rewrite
from shapeful_mypy.python_values import is_sequence, joined
from shapeful_mypy.results import (
    check_broadcast,
    check_lost,
    check_reshape,
    simplified,
    with_batch_sizes,
)
from shapeful_mypy.scope import Scope
from shapeful_mypy.tensor_methods import check_unpacking, left_to_tensor, on_every_turn, row_of

Context: TypeAlias = FunctionContext | MethodContext | AttributeContext

_RANDOM_SOURCES: Final = ("Generator", "RandomState")
_KINDS: Final = (dtypes.INTEGER, dtypes.FLOAT, dtypes.COMPLEX)
_INDEX_TRICKS: Final = "numpy.lib._index_tricks_impl."


def numpy_call(fullname: str, scope: Scope, ctx: Context) -> Type:
    default = (
        ctx.default_attr_type if isinstance(ctx, AttributeContext) else ctx.default_return_type
    )
    if isinstance(ctx, MethodContext) and (deferred := left_to_tensor(fullname, scope, ctx)):
        return deferred
    if not scope.flow.opted_in:
        return _forgotten(scope, default, only_ours=True)
    found = _read(fullname, scope, ctx)
    if found is None:
        return _forgotten(scope, default)
    name, call = found
    node = ctx.context
    if (unchanged := _in_dead_branch(scope, node)) is not None:
        return unchanged
    if name == "ndarray.__iter__":
        x = call.positional[0]
        check_unpacking(scope, node, x)
        item = _row(scope, x)
        return scope.codec.instance("typing.Iterator", item) if item else _forgotten(scope, default)
    if name == "ndarray.resize":
        forget_shape(scope, call.expressions[0])
    if name not in numpy_calls.NAMES or not call.complete or call.rest:
        return _forgotten(scope, default)
    result = _result(scope, node, name, call)
    if name == "ndarray.__getitem__" and isinstance(result, TensorType) and UNKNOWN in result.shape:
        x = call.positional[0]
        with scope.facts_at(node).in_force():
            sharper = isinstance(x, TensorType) and on_every_turn(scope, x, call.expressions[1])
        result = sharper or result
    if result is OPAQUE and isinstance(node, nodes.OpExpr) and _scales_an_array(call):
        # The stubs give Any for `np.asarray(image) / 255`, and nothing after it would be checked.
        return scope.codec.write(TensorType(), NDARRAY)
    if result is OPAQUE and isinstance(node, nodes.OpExpr) and _meets_a_stranger(scope, call):
        return ANY
    if name in dtypes.BY_NAME and isinstance(result, TensorType) and _given_an_array(scope, call):
        # The stubs call `np.float32(image)` a scalar.
        default = scope.codec.write(TensorType(), NDARRAY)
    if isinstance(node, nodes.OperatorAssignmentStmt) and isinstance(ctx, MethodContext):
        return ctx.type if is_array(ctx.type) else default
    statement = scope.flow.place_of(node).statement
    if isinstance(result, list) and isinstance(statement, nodes.AssignmentStmt):
        unpacked = all(isinstance(target, nodes.TupleExpr) for target in statement.lvalues)
        result = tuple(result) if unpacked and statement.rvalue is node else result
    written = _written(scope, result, get_proper_type(default)) or _forgotten(scope, default)
    spoken = numpy_calls.spoken(name)
    check_lost(scope, node, spoken, call.expressions, scope.evaluator.of_type(written))
    return written


def _scales_an_array(call: Arguments) -> bool:
    numbers = [each for each in call.positional if isinstance(each, int | float)]
    return len(numbers) == 1 and TensorType() in call.positional


def _given_an_array(scope: Scope, call: Arguments) -> bool:
    return any(is_array(scope.evaluator.type_of(each)) for each in call.expressions)


def _meets_a_stranger(scope: Scope, call: Arguments) -> bool:
    """Another library's array may take the operator over, though the stubs promise an ndarray."""
    types = [each for each in map(scope.evaluator.type_of, call.expressions) if each is not None]
    return any(map(is_shaped, types)) and any(
        isinstance(each, Instance)
        and not is_array(each)
        and each.type.has_readable_member("__array__")
        and not each.type.has_base("numpy._ArrayOrScalarCommon")
        for each in types
    )


def _row(scope: Scope, x: Value) -> Type | None:
    if not isinstance(x, TensorType) or not x.shape or x.shape == (ANY_AXES,):
        return None
    row = indexed(x, [UNKNOWN])
    return _written(scope, TensorType(row.dtype, row.shape, literal=not row.shape), ANY) or ANY


def iterating(scope: Scope, ctx: FunctionContext) -> Type:
    """`enumerate(x)`, `zip(x, y)` and the like go through a protocol, which calls no hook."""
    found, node = get_proper_type(ctx.default_return_type), ctx.context
    if not (isinstance(found, Instance) and found.args and isinstance(node, nodes.CallExpr)):
        return found
    if not scope.flow.opted_in or any(kind.is_star() for kind in node.arg_kinds):
        return found
    types = map(scope.evaluator.type_of, node.args)
    rows = [
        _row(scope, scope.codec.read(each))
        if is_array(each) and each.type.fullname == NDARRAY
        else row_of(scope, each)
        for each in types
    ]
    item = get_proper_type(found.args[0])
    if found.type.fullname != "builtins.zip":
        return found.copy_modified(args=[rows[0]]) if rows and rows[0] else found
    if not isinstance(item, TupleType) or not any(rows):
        return found
    items = [row or old for old, row in zip(item.items, rows, strict=False)]
    return found.copy_modified(args=[item.copy_modified(items=items)])


def _in_dead_branch(scope: Scope, node: nodes.Context) -> Type | None:
    """`if x.ndim == 2: x = x[None]` leaves an x of three axes as it was."""
    match scope.flow.place_of(node).statement:
        case nodes.AssignmentStmt(
            lvalues=[nodes.NameExpr(node=nodes.Var() as variable) as name], rvalue=source
        ) if source is node and scope.facts_at(node).impossible:
            current = get_proper_type(scope.checker.binder.get(name) or variable.type)
            return current if is_array(current) else None
    return None


def _read(fullname: str, scope: Scope, ctx: Context) -> tuple[str, Arguments] | None:
    """The call's name in the table, and its arguments."""
    owner, _, member = fullname.rpartition(".")
    # In `for x in a * b`, mypy gives `__iter__` the product as its context.
    node = None if member == "__iter__" else ctx.context
    implied = member.startswith("__") and member != "__call__"
    callee = node.callee if isinstance(node, nodes.CallExpr) and not implied else None
    receiver = None if isinstance(ctx, FunctionContext) else get_proper_type(ctx.type)
    method = ""
    if isinstance(callee, nodes.RefExpr) and callee.fullname.startswith("numpy."):
        name = numpy_calls.public_name(callee.fullname)
    elif isinstance(receiver, Instance) and receiver.type.name in _RANDOM_SOURCES:
        name = f"random.{receiver.type.name}.{member}"
    elif "ufunc" in owner.lower() and isinstance(callee, nodes.MemberExpr):
        base = callee.expr.fullname if isinstance(callee.expr, nodes.RefExpr) else ""
        name = f"{numpy_calls.public_name(base)}.{member}"
    elif isinstance(node, nodes.IndexExpr) and owner.startswith(_INDEX_TRICKS):
        base = node.base.fullname if isinstance(node.base, nodes.RefExpr) else ""
        key = _unlabelled(scope.value(node.index))
        return f"{numpy_calls.public_name(base)}.{member}", Arguments([node.index], [key], {})
    elif owner == NDARRAY or is_array(receiver) or _is_scalar(receiver):
        method = member
        name = f"ndarray.{_as_written(node, member)}"
    else:
        return None
    call = read_arguments(scope, ctx, method)
    if call is None:
        return None
    positional = [_unlabelled(each) for each in call.positional]
    if isinstance(node, nodes.OpExpr):
        pairs = zip(call.expressions, positional, strict=True)
        positional = [True if _is_a(scope, each, "builtins.bool") else x for each, x in pairs]
    elif isinstance(node, nodes.IndexExpr) and _is_a(scope, node.index, "builtins.list"):
        # A list is one index, where a tuple of unknown length would be many.
        positional[1] = (positional[1],)
    return name, call._replace(
        positional=positional,
        keywords={key: _unlabelled(each) for key, each in call.keywords.items()},
    )


def _is_a(scope: Scope, expression: nodes.Expression, fullname: str) -> bool:
    typ = scope.evaluator.type_of(expression)
    return isinstance(typ, Instance) and typ.type.fullname == fullname


def _is_scalar(typ: ProperType | None) -> bool:
    return isinstance(typ, Instance) and typ.type.has_base("numpy.generic")


def _as_written(node: nodes.Context | None, method: str) -> str:
    """The operands come in the order written, so the method must be the left one's."""
    if isinstance(node, nodes.OpExpr):
        return op_methods.get(node.op, method)
    if isinstance(node, nodes.ComparisonExpr):
        return op_methods.get(node.operators[0], method)
    return method


def _unlabelled(value: Value) -> Value:
    if isinstance(value, TensorType):
        return TensorType(value.dtype, value.shape, literal=not value.shape)
    if isinstance(value, Many):
        return Many(_unlabelled(value.item), value.count)
    if is_sequence(value):
        items = map(_unlabelled, value)
        return list(items) if isinstance(value, list) else tuple(items)
    return value


def _result(scope: Scope, node: nodes.Context, name: str, call: Arguments) -> Value:
    count = len(call.positional)

    def apply(values: Sequence[Value]) -> Value:
        keywords = dict(zip(call.keywords, values[count:], strict=True))
        return numpy_calls.call(name, values[:count], keywords)

    if name in ("ndarray.reshape", "ndarray.transpose") and count > 2:
        call, count = call._replace(positional=[call.positional[0], tuple(call.positional[1:])]), 2
    with scope.checking(node):
        result = with_batch_sizes(apply, [*call.positional, *call.keywords.values()])
        spoken = numpy_calls.spoken(name)
        if name in numpy_calls.RESHAPING and count:
            check_reshape(scope, node, spoken, call.positional[0], result)
        if name in numpy_calls.BROADCASTING and check_broadcast(
            scope, node, spoken, call.positional[:2]
        ):
            return TensorType()
        return _simplified(scope, node, result)
    return TensorType()


def _simplified(scope: Scope, node: nodes.Context, value: Value) -> Value:
    if isinstance(value, TensorType):
        return simplified(scope, node, value)
    if is_sequence(value):
        items = [_simplified(scope, node, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _written(scope: Scope, value: Value, default: ProperType) -> Type | None:
    """None to keep what NumPy's stubs say."""
    codec = scope.codec
    if isinstance(value, TensorType):
        if len(value.dtype) > 1 and not any(value.dtype <= kind for kind in _KINDS):
            # The stubs refuse `np.number` for most things that some of its dtypes can do.
            value = value._replace(dtype=dtypes.ANY)
        stub_is_array = any(map(is_array, alternatives(default)))
        if value.shape == (ANY_AXES,) and not all(map(is_array, alternatives(default))):
            # It may be a scalar, as the stubs say of `np.float32(anything)`, and it may not.
            return UnionType([default, ANY]) if _is_scalar(default) else None
        if value.shape or not value.literal:
            return codec.write(TensorType(value.dtype, value.shape), NDARRAY)
        # A scalar's class is worth its stricter checks only where shapes are at stake.
        return codec.write_number(value.dtype) if stub_is_array or scope.annotated else None
    container = "builtins.tuple" if isinstance(default, TupleType) else None
    container = default.type.fullname if isinstance(default, Instance) else container
    if isinstance(value, Many):
        item = _written(scope, value.item, codec.write(TensorType(), NDARRAY))
        plain = container in ("builtins.list", "builtins.tuple")
        return codec.instance(container, item) if item and container and plain else None
    if is_sequence(value):
        stubs = default.items if isinstance(default, TupleType) else []
        stubs = (
            stubs if len(stubs) == len(value) else [codec.write(TensorType(), NDARRAY)] * len(value)
        )
        items = [
            _written(scope, item, get_proper_type(stub)) or _forgotten(scope, stub)
            for item, stub in zip(value, stubs, strict=True)
        ]
        if isinstance(value, list):
            return _as_list(scope, value)
        if isinstance(default, TupleType) and len(default.items) == len(items):
            return default.copy_modified(items=items)
        return codec.tuple_of(items)
    return None


def _as_list(scope: Scope, values: Sequence[Value]) -> Type | None:
    """A list, as `np.split` gives, is typed by what its items share."""
    common = joined(values)
    if not isinstance(common, TensorType):
        return None
    return scope.codec.instance("builtins.list", scope.codec.write(common, NDARRAY))


def _forgotten(scope: Scope, typ: Type, *, only_ours: bool = False) -> Type:
    """NumPy's stubs pass a shape through calls that change it."""
    unknown = scope.codec.instance("builtins.tuple", ANY)

    def replace(part: ProperType) -> Type | None:
        if not isinstance(part, Instance) or not part.type.has_base(NDARRAY):
            return None
        shaped = [isinstance(get_proper_type(arg), TupleType) for arg in part.args]
        if not any(shaped) or (only_ours and is_array(part) and not is_shaped(part)):
            return part
        args = [unknown if is_shape else a for a, is_shape in zip(part.args, shaped, strict=True)]
        return part.copy_modified(args=args)

    return rewrite(typ, replace)


def sequence_times(scope: Scope, ctx: MethodContext) -> Type:
    """`[w, h] * x` multiplies, though an array of ints passes for the count of a repetition."""
    node = ctx.context
    if isinstance(node, nodes.OpExpr) and scope.annotated and _is_a(scope, node.right, NDARRAY):
        default = scope.codec.write(TensorType(), NDARRAY)
        return numpy_call(f"{NDARRAY}.__mul__", scope, ctx._replace(default_return_type=default))
    # Claiming the name has shut out mypy's own hook.
    return tuple_mul_callback(ctx)


def power(scope: Scope, ctx: MethodContext) -> Type:
    """typeshed has `d ** -0.5` as Any, since it may be complex, and `x * Any` is Any too."""
    node = ctx.context
    if scope.annotated and isinstance(node, nodes.OpExpr):
        fractional = any(isinstance(scope.value(each), float) for each in (node.left, node.right))
        untyped = isinstance(get_proper_type(ctx.default_return_type), AnyType)
        if untyped and (fractional or _divides_an_ndarray(scope, node)):
            return scope.codec.instance("builtins.float")
    return ctx.default_return_type


def int_power(scope: Scope, ctx: MethodContext) -> Type:
    return power(scope, ctx._replace(default_return_type=int_pow_callback(ctx)))


def _divides_an_ndarray(scope: Scope, divisor: nodes.OpExpr) -> bool:
    """`x / 2 ** bits` is the same whether the power is an int or a float."""
    return any(
        isinstance(part, nodes.OpExpr)
        and (part.op, part.right) == ("/", divisor)
        and _is_a(scope, part.left, NDARRAY)
        for part in get_subexpressions(scope.flow.place_of(divisor).statement)
    )
