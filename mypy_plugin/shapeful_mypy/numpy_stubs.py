"""NumPy's stubs refuse some valid calls, such as `np.stack(array)`, once they are told the type."""

from typing import Final

from mypy import errorcodes, nodes
from mypy.errors import ErrorInfo
from mypy.operators import op_methods
from mypy.server.subexpr import get_subexpressions
from mypy.types import AnyType, Instance, NoneType, Type, TypeOfAny

from shapeful.algebra.types import TensorType
from shapeful.errors import TensorTypeError
from shapeful_mypy import numpy_calls
from shapeful_mypy.encoding import NDARRAY, has_shapes, is_array
from shapeful_mypy.flow import end_of, start_of
from shapeful_mypy.nested import within
from shapeful_mypy.scope import Scope

_OF_CALLS: Final = (errorcodes.ARG_TYPE, errorcodes.CALL_OVERLOAD, errorcodes.TYPE_VAR)


def refuse_only_our_types(scope: Scope, info: ErrorInfo) -> bool:
    """Whether the error is one that the stubs would not give if they knew less of the arrays."""
    if info.code not in (*_OF_CALLS, errorcodes.OPERATOR) or not scope.flow.opted_in:
        return False
    here = nodes.Context(info.line, info.column)
    span = start_of(here), (info.end_line, info.end_column)
    for part in get_subexpressions(scope.flow.place_of(here).statement):
        if isinstance(part, nodes.CallExpr) and info.code in _OF_CALLS:
            places = part.args if info.code == errorcodes.ARG_TYPE else [part]
            if start_of(here) in map(start_of, places) and _passes_without_shapes(scope, part):
                return True
        elif isinstance(part, nodes.OpExpr) and (start_of(part), end_of(part)) == span:
            return info.code == errorcodes.OPERATOR and _is_defined(scope, part)
    return False


def _is_defined(scope: Scope, operation: nodes.OpExpr) -> bool:
    """Whether the table knows the operation on arrays to be valid."""
    name = f"ndarray.{op_methods.get(operation.op)}"
    operands = [scope.value(operation.left), scope.value(operation.right)]
    if name not in numpy_calls.NAMES or not any(isinstance(x, TensorType) for x in operands):
        return False
    types = (scope.evaluator.type_of(each) for each in (operation.left, operation.right))
    if not all(each and _is_numpys_alone(each) for each in types):
        return False
    try:
        result = numpy_calls.call(name, operands, {})
    except TensorTypeError:
        return False
    return isinstance(result, TensorType) and len(result.dtype) == 1 and bool(result.shape)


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
        function = checker.expr_checker.accept(callee, is_callee=True)
        args = [_unless_shaped(scope, each) for each in call.args]
        with checker.msg.filter_errors() as watcher:
            checker.expr_checker.check_call(function, args, call.arg_kinds, call, call.arg_names)
        return args != call.args and not watcher.has_new_errors()


def _unless_shaped(scope: Scope, argument: nodes.Expression) -> nodes.Expression:
    scope.checker.expr_checker.accept(argument)
    typ = scope.evaluator.type_of(argument)
    if typ is not None and has_shapes(typ) and _is_numpys_alone(typ):
        return nodes.TempNode(AnyType(TypeOfAny.explicit), context=argument)
    return argument
