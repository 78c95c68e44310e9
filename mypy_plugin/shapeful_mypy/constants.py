"""`{HEADS}` in a shape string, where that names a constant or a variable and not an argument."""

from collections.abc import Callable
from functools import lru_cache

from mypy import nodes
from mypy.semanal import SemanticAnalyzer

from shapeful.algebra.size import Variadic, substitute, symbols_of
from shapeful.algebra.types import TensorType
from shapeful_mypy.flow import Flow
from shapeful_mypy.python_values import computed, is_size, unpacked
from shapeful_mypy.values import OPAQUE, Value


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
