"""mypy's errors about functions whose signatures differ only in their shapes."""

from mypy import errorcodes, message_registry, nodes
from mypy.errors import ErrorInfo
from mypy.maptype import map_instance_to_supertype
from mypy.server.subexpr import get_subexpressions
from mypy.subtypes import find_member, is_subtype
from mypy.types import CallableType, Instance, get_proper_type
from mypy.typevars import fill_typevars

from shapeful.algebra.size import symbol, variadic
from shapeful.algebra.types import Dim
from shapeful.errors import TensorTypeError
from shapeful_mypy.encoding import SIZES, erase_shapes, has_shapes
from shapeful_mypy.flow import start_of
from shapeful_mypy.matching import Match
from shapeful_mypy.scope import Scope


def is_needless(scope: Scope, info: ErrorInfo) -> bool:
    here = nodes.Context(info.line, info.column)
    statement = scope.flow.place_of(here).statement
    if info.code == errorcodes.OVERRIDE:
        return isinstance(statement, nodes.FuncDef | nodes.Decorator) and _may_override(
            scope, statement.name, statement.info
        )
    if info.message == message_registry.FUNCTION_PARAMETER_CANNOT_BE_COVARIANT.value:
        # It was we who made the class's sizes covariant.
        classes = [each for each in scope.checker.scope.stack if isinstance(each, nodes.TypeInfo)]
        return any(SIZES in each.metadata for each in classes)
    type_of = scope.evaluator.type_of
    for call in get_subexpressions(statement):
        match call:
            case nodes.CallExpr(callee=nodes.RefExpr(fullname="functools.reduce"), args=[step, *_]):
                # Each step may change the shape.
                if info.code != errorcodes.OPERATOR and isinstance(step, nodes.LambdaExpr):
                    inside = start_of(here) in (start_of(step), start_of(step.expr()))
                    if inside and "Tensor[" in info.message:
                        return True
            case nodes.CallExpr() if info.code == errorcodes.OPERATOR and call.line == info.line:
                # mypy joins functions over different shapes as just `function`.
                callee = type_of(call.callee)
                if isinstance(callee, Instance) and callee.type.fullname == "builtins.function":
                    with scope.checker.msg.filter_errors():
                        return any(
                            map(has_shapes, map(scope.checker.expr_checker.accept, call.args))
                        )
    return False


def _may_override(scope: Scope, name: str, info: nodes.TypeInfo) -> bool:
    """A subclass's layer may take fewer shapes than its base's, if it treats those alike."""
    instance = fill_typevars(info) if info else None
    if not isinstance(instance, Instance):
        return False
    own = get_proper_type(find_member(name, instance, instance))
    for base in (each for each in info.mro[1:] if name in each.names):
        inherited = find_member(name, map_instance_to_supertype(instance, base), instance)
        if not isinstance(own, CallableType) or inherited is None or not has_shapes(own):
            return False
        if not is_subtype(erase_shapes(own), erase_shapes(inherited)):
            return False
        match = Match(scope, [own], lambda _: True)
        for each in match.free_names:
            if each[0] == "*":
                match.binding.variadics[each] = (Dim(variadic(each[1:])),)
            else:
                match.binding.sizes[each] = symbol(each)
        try:
            match.hold([(name, own, inherited, None)])
        except TensorTypeError:
            return False
    return True
