"""`{HEADS}` in a shape string, where that names a constant or a variable and not an argument."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from mypy import nodes
from mypy.constant_fold import constant_fold_expr
from mypy.semanal import SemanticAnalyzer
from mypy.types import CallableType, TypeVarType

from shapeful.algebra.size import Variadic, substitute, symbol, symbols_of
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.errors import ShapeError
from shapeful_mypy.encoding import Codec, names_in
from shapeful_mypy.flow import Flow
from shapeful_mypy.python_values import computed, is_size, unpacked


def with_values(declared: TensorType, value_of: Callable[[str], Value]) -> TensorType:
    """Put in each `{name}` that is known to be a size."""
    names = {name for size in declared.shape for name in symbols_of(size) if name[0] == "{"}
    found = {name: value_of(name[1:-1]) for name in names if name[1:-1].isidentifier()}
    sizes = {name: value for name, value in found.items() if is_size(value)}
    shape = (size if type(size) is Variadic else substitute(size, sizes) for size in declared.shape)
    return declared._replace(shape=tuple(shape))


def constant(semantic: SemanticAnalyzer, name: str) -> Value:
    """The value of a global, while mypy is still analysing the annotation that mentions it."""
    statement = semantic.statement
    function = statement.func if isinstance(statement, nodes.Decorator) else statement
    if name in getattr(function, "arg_names", ()):
        return OPAQUE
    found = semantic.lookup(name, semantic.cur_mod_node, suppress_errors=True)
    if found is None or found.kind != nodes.GDEF or not isinstance(found.node, nodes.Var):
        return OPAQUE
    if isinstance(found.node.final_value, int):
        return found.node.final_value
    return _constants(semantic.cur_mod_node).get(name, OPAQUE)


def check_mentioned(semantic: SemanticAnalyzer, declared: TensorType, more: Iterable[str]) -> None:
    """Each `{name}` in a signature must be a parameter or a variable, as at run time."""
    statement = semantic.statement
    function = statement.func if isinstance(statement, nodes.Decorator) else statement
    if not isinstance(function, nodes.FuncDef):
        return
    paths = [name for size in declared.shape for name in symbols_of(size) if name[0] == "{"]
    for name in (*more, *(re.split(r"\W", path[1:].removeprefix("len("))[0] for path in paths)):
        if name in function.arg_names or semantic.lookup(name, function, suppress_errors=True):
            continue
        tree = semantic.cur_mod_node
        later = name in _constants(tree) or any(getattr(d, "name", "") == name for d in tree.defs)
        if not later and not semantic.function_stack:
            raise ShapeError(f"an annotation mentions {name}, which is no parameter")


def default_marks(function: nodes.FuncDef, codec: Codec) -> list[TypeVarType]:
    """mypy's cache keeps no defaults, so those that shapes need stand among the type variables."""
    marks = []
    for argument in function.arguments:
        default = argument.initializer and constant_fold_expr(argument.initializer, "")
        if isinstance(default, int) and isinstance(function.type, CallableType):
            name = argument.variable.name
            if any(name in each for each in names_in(function.type) if not each.isidentifier()):
                marks.append(codec.write_size(symbol(f"{name}={default:d}")))
    return [each for each in marks if isinstance(each, TypeVarType)]


@lru_cache(maxsize=1)
def _constants(tree: nodes.MypyFile) -> dict[str, Value]:
    values: dict[str, Value] = {}

    def fold(expression: object) -> Value:
        match expression:
            case nodes.IntExpr(value=number):
                return number
            case nodes.NameExpr(name=name):
                return values.get(name, OPAQUE)
            case nodes.OpExpr(op=sign, left=left, right=right):
                return computed(sign, fold(left), fold(right))
            case nodes.TupleExpr(items=items) if nodes.StarExpr not in map(type, items):
                return tuple(map(fold, items))
        return OPAQUE

    for name, (only, *others) in Flow(tree).global_assignments.items():
        value = OPAQUE if others else fold(only.value)
        for step in only.path:
            value = unpacked(value, *step)
        values[name] = value if isinstance(value, int | tuple) else OPAQUE
    return values
