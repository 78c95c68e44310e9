"""NumPy's stubs refuse some valid calls, such as `np.stack(array)`, once they are told the type."""

from typing import Final

from mypy import errorcodes, nodes
from mypy.errors import ErrorInfo
from mypy.operators import op_methods
from mypy.server.subexpr import get_subexpressions
from mypy.types import Instance, NoneType, Type

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Many
from shapeful.errors import DTypeError, TensorTypeError
from shapeful.libraries import numpy as numpy_calls
from shapeful_mypy import codes
from shapeful_mypy.encoding import ANY, NDARRAY, erase_shapes, has_shapes, is_array
from shapeful_mypy.flow import end_of, start_of
from shapeful_mypy.nested import alternatives, within
from shapeful_mypy.scope import Scope

_OF_CALLS: Final = (errorcodes.ARG_TYPE, errorcodes.CALL_OVERLOAD, errorcodes.TYPE_VAR)
FROM_SHARPER_TYPES: Final = frozenset((*_OF_CALLS, errorcodes.OPERATOR, errorcodes.VAR_ANNOTATED))


def refuse_only_our_types(scope: Scope, info: ErrorInfo) -> bool:
    """Whether the error is one that the stubs would not give if they knew less of the arrays."""
    if info.code not in FROM_SHARPER_TYPES or not scope.flow.opted_in:
        return False
    here = nodes.Context(info.line, info.column)
    parts = get_subexpressions(scope.flow.place_of(here).statement)
    if info.code == errorcodes.VAR_ANNOTATED:
        return _is_filled_from_an_array(scope, here, parts)
    if info.code != errorcodes.OPERATOR:
        calls = (part for part in parts if isinstance(part, nodes.CallExpr))
        return any(
            start_of(here) in map(start_of, places) and _passes_without_shapes(scope, call)
            for call in calls
            for places in [call.args if info.code == errorcodes.ARG_TYPE else [call]]
        )
    # mypy points at the operation or at an operand, which may be an operation too.
    # For an item of a union it gives only the start.
    start, end = start_of(here), (info.end_line, info.end_column)
    only_start = end == (info.line, info.column + 1)
    operations = [
        part
        for part in parts
        if isinstance(part, nodes.OpExpr)
        and any(
            start_of(each) == start and (only_start or end_of(each) == end)
            for each in (part, part.left, part.right)
        )
    ]
    with scope.checker.local_type_map, scope.checker.msg.filter_errors():
        return bool(operations) and all(_is_settled(scope, each) for each in operations)


def _is_filled_from_an_array(
    scope: Scope, here: nodes.Context, parts: list[nodes.Expression]
) -> bool:
    """mypy finds a type for `rows = []` from `rows.extend(x)` only if x is a list or Any."""
    names = [each for each in parts if isinstance(each, nodes.NameExpr)]
    variables = [each.node for each in names if start_of(each) == start_of(here)]
    sources = [item for each in parts if isinstance(each, nodes.ListExpr) for item in each.items]
    for each in get_subexpressions(scope.flow.place_of(here).function or scope.flow.tree):
        match each:
            case nodes.CallExpr(
                callee=nodes.MemberExpr(expr=nodes.NameExpr(node=variable), name="extend")
            ) if variable in variables:
                sources += each.args
    return any(is_array(scope.evaluator.type_of(each)) for each in sources)


def _is_settled(scope: Scope, operation: nodes.OpExpr) -> bool:
    """Whether the table knows the operation to be valid, or has said in fewer words why not."""
    name = f"ndarray.{op_methods.get(operation.op)}"
    for each in (operation.left, operation.right):
        scope.checker.expr_checker.accept(each)
    operands = [scope.value(operation.left), scope.value(operation.right)]
    if name not in numpy_calls.NAMES or not any(isinstance(x, TensorType) for x in operands):
        return False
    types = [scope.evaluator.type_of(each) for each in (operation.left, operation.right)]
    if not all(each and _is_numpys_alone(each) for each in types):
        return False
    if any(each and _is_array_like(each) for each in types):
        return True
    try:
        result = numpy_calls.call(name, operands, {})
    except DTypeError as error:
        scope.report(operation, str(error), codes.DTYPE)
        return True
    except TensorTypeError:
        return False
    return isinstance(result, TensorType) and len(result.dtype) == 1 and bool(result.shape)


def _is_array_like(typ: Type) -> bool:
    """`npt.ArrayLike` admits strings, for which the stubs refuse all arithmetic."""
    return any(
        isinstance(each, Instance) and each.type.name == "_NestedSequence"
        for each in alternatives(typ)
    )


def _is_numpys_alone(typ: Type) -> bool:
    """With no Tensor in it, and no None."""
    return not any(
        isinstance(part, NoneType) or (is_array(part) and part.type.fullname != NDARRAY)
        for part in within(typ)
    )


def _passes_without_shapes(scope: Scope, call: nodes.CallExpr) -> bool:
    checker, callee = scope.checker, call.callee
    with checker.local_type_map, checker.msg.filter_errors():
        name = callee.fullname if isinstance(callee, nodes.RefExpr) else ""
        if not name and isinstance(callee, nodes.MemberExpr):
            checker.expr_checker.accept(callee.expr)
            receiver = scope.evaluator.type_of(callee.expr)
            name = receiver.type.fullname if isinstance(receiver, Instance) else ""
        if not name.startswith("numpy."):
            return False
        if name.removeprefix("numpy.") in dtypes.BY_NAME and call.args:
            # `np.float32([1, 2])` is an array.
            checker.expr_checker.accept(call.args[0])
            if type(scope.value(call.args[0])) in (list, tuple, Many):
                return True
        function = checker.expr_checker.accept(callee, is_callee=True)
        # What the table maps, it checks better than the stubs, which want a list for an array.
        mapped = numpy_calls.public_name(name) in numpy_calls.NAMES
        args = [_vaguer(scope, each, wholly=mapped) for each in call.args]
        with checker.msg.filter_errors() as watcher:
            checker.expr_checker.check_call(function, args, call.arg_kinds, call, call.arg_names)
        return args != call.args and not watcher.has_new_errors()


def _vaguer(scope: Scope, argument: nodes.Expression, *, wholly: bool) -> nodes.Expression:
    scope.checker.expr_checker.accept(argument)
    typ = scope.evaluator.type_of(argument)
    if typ is not None and has_shapes(typ) and _is_numpys_alone(typ):
        return nodes.TempNode(ANY if wholly else erase_shapes(typ), context=argument)
    return argument
