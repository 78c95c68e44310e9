"""What happens around every rule's result: the checks that only mypy makes, and `*batch` sizes."""

from collections.abc import Callable, Sequence
from typing import Final

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.constant_fold import constant_fold_expr
from mypy.nodes import Context, Expression
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, UnionType

from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Variadic, is_vague, stretched
from shapeful.algebra.types import TensorType, ValueType
from shapeful.analysis.plain import Many, Value
from shapeful.rules.ranks import Inputs, over_ranks
from shapeful.rules.suspicions import misordered_reshape, outer_broadcast
from shapeful_mypy import codes
from shapeful_mypy.encoding import ANY, erase_shapes, has_shapes, is_array
from shapeful_mypy.flow import end_of, start_of
from shapeful_mypy.nested import alternatives
from shapeful_mypy.python_values import is_sequence
from shapeful_mypy.scope import Scope

EXPECT: Final = "shapeful.runtime.expect.expect"
_WRITES_AN_AXIS: Final = frozenset(
    ("None", "newaxis", "Unsqueeze", "expand_dims", "Reshape", "reshape")
)


def with_batch_sizes(apply: Callable[[Sequence[Value]], Value], values: Sequence[Value]) -> Value:
    """`apply(values)`, where a tuple such as `(*x.shape[:-1], 4)` may hold a `*batch`."""
    stars = [
        size for each in values if is_sequence(each) for size in each if isinstance(size, Variadic)
    ]
    stars += [each for each in values if isinstance(each, Variadic)]
    if not stars:
        return apply(values)
    star = stars[0]

    def without(value: Value) -> Value:
        starred = is_sequence(value) and any(isinstance(size, Variadic) for size in value)
        return Many(UNKNOWN) if starred else value

    if star == ANY_AXES or any(each != star for each in stars):
        return apply([without(each) for each in values])
    tensors = [each if isinstance(each, TensorType) else None for each in values]

    def apply_to_ranks(inputs: Inputs) -> Sequence[ValueType]:
        *expanded, run = inputs
        assert isinstance(run, TensorType)
        result = apply(
            [
                tuple(new for size in each for new in (run.shape if size == star else [size]))
                if is_sequence(each)
                else (tensor if isinstance(tensor, TensorType) else each)
                for each, tensor in zip(values, expanded, strict=True)
            ]
        )
        if not isinstance(result, TensorType):
            raise CannotTell
        return [result]

    try:
        found = over_ranks(apply_to_ranks, [*tensors, TensorType(shape=(star,))])[0]
    except CannotTell:
        return apply([without(each) for each in values])
    assert isinstance(found, TensorType)
    return found


def simplified(scope: Scope, node: Context, tensor: TensorType) -> TensorType:
    facts = scope.facts_at(node)
    if facts.impossible:
        return TensorType(tensor.dtype)
    if not facts.has_equations:
        return tensor
    shape = tuple(size if type(size) is Variadic else facts.simplify(size) for size in tensor.shape)
    return tensor._replace(shape=shape)


def check_reshape(scope: Scope, node: Context, name: str, x: Value, result: Value) -> None:
    if isinstance(x, TensorType) and isinstance(result, TensorType):
        with scope.facts_at(node).in_force():
            text = misordered_reshape(x, result)
        if text:
            scope.report(node, f"{name}: {text}", codes.RESHAPE_ORDER)


def check_broadcast(scope: Scope, node: Context, name: str, operands: Sequence[Value]) -> bool:
    """Whether it reported `(n, 1)` meeting `(n,)`, or one `*name` meeting another."""
    tensors = [each for each in operands if isinstance(each, TensorType) and not each.literal]
    runs: dict[int, TensorType] = {}
    for x in tensors:
        if (at := x.variadic_at) is not None and str(x.shape[at])[1:].isidentifier():
            other = runs.setdefault(at - x.rank, x)
            a, b = other.shape[at - x.rank], x.shape[at]
            if a != b and {str(a), str(b)} <= scope.bound and not scope.facts_at(node).rank_tested:
                scope.report(node, f"{name}: {other} has {a}, but {x} has {b}", codes.SHAPE)
                return True
    for column in tensors:
        for vector in tensors if column.shape[1:] == (1,) else ():
            text = outer_broadcast(column, vector)
            if text and isinstance(node, nodes.Node) and not _writes_an_axis(node):
                scope.report(node, f"{name}: {text}", codes.OUTER_BROADCAST)
                return True
    return False


def _writes_an_axis(node: nodes.Node) -> bool:
    return any(
        (isinstance(part, nodes.NameExpr | nodes.MemberExpr) and part.name in _WRITES_AN_AXIS)
        or (isinstance(part, nodes.CallExpr) and _keeps_dims(part))
        for part in get_subexpressions(node)
    )


def _keeps_dims(call: nodes.CallExpr) -> bool:
    keywords = dict(zip(call.arg_names, call.args, strict=True))
    return "keepdims" in keywords and constant_fold_expr(keywords["keepdims"], "") != 0


def is_lost(value: Value) -> bool:
    if isinstance(value, TensorType):
        for size in value.shape:
            if isinstance(size, int) or not size.vague:
                continue
            if size == ANY_AXES or (type(size) is not Variadic and is_vague(stretched(size))):
                return True
        return False
    if isinstance(value, Many):
        return is_lost(value.item)
    return is_sequence(value) and any(map(is_lost, value))


def check_lost(
    scope: Scope, node: Context, name: str, arguments: Sequence[Expression], result: Value
) -> None:
    """`unknown-shape`: report the first call that loses a size, unless it is restated."""
    errors = scope.checker.msg.errors
    if not errors.is_error_code_enabled(codes.UNKNOWN_SHAPE) or not is_lost(result):
        return
    if any(_lost_before(scope, each) for each in arguments) or _is_restored(scope, node):
        return
    while not isinstance(result, TensorType):
        assert isinstance(result, Many) or is_sequence(result)
        result = result.item if isinstance(result, Many) else next(filter(is_lost, result))
    scope.report(
        node,
        f"{name}: the result is {result}, with sizes that are not known. State them with sf.expect",
        codes.UNKNOWN_SHAPE,
    )


def _lost_before(scope: Scope, argument: Expression) -> bool:
    """Whether an earlier call lost the argument's shape, or an annotation says `_`."""
    typ, value = scope.evaluator.type_of(argument), scope.value(argument)
    if isinstance(typ, UnionType | AnyType) or not is_lost(value):
        return False
    declared = scope.evaluator.path_of(argument) is not None
    return not (declared and isinstance(value, TensorType) and value.shape == (ANY_AXES,))


def _is_restored(scope: Scope, node: Context) -> bool:
    statement = scope.flow.place_of(node).statement
    if isinstance(statement, nodes.AssignmentStmt) and statement.unanalyzed_type is not None:
        return True
    return any(
        isinstance(part, nodes.CallExpr)
        and isinstance(part.callee, nodes.RefExpr)
        and part.callee.fullname == EXPECT
        and start_of(part) <= start_of(node) < end_of(part)
        for part in get_subexpressions(statement)
    )


def forget_expected_shape(checker: TypeChecker) -> None:
    """mypy would push the shape that a result must have back onto the arguments."""
    expected = checker.expr_checker.type_context
    if expected[-1] is not None and has_shapes(expected[-1]):
        expected[-1] = erase_shapes(expected[-1])
    choices = alternatives(expected[-1]) if expected[-1] is not None else []
    if any(is_array(each) and all(arg is ANY for arg in each.args) for each in choices):
        # The Any of an erased shape would solve the callee's variables, and let any argument pass.
        expected[-1] = None
