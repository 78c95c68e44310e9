"""What is known of an expression that mypy has already checked."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, Final

from mypy import nodes
from mypy.nodes import Expression, MemberExpr, NameExpr, RefExpr, Var
from mypy.types import (
    Instance,
    LiteralType,
    NoneType,
    ProperType,
    TupleType,
    Type,
    TypeVarType,
    UnionType,
    UnpackType,
    get_proper_type,
)

from shapeful.algebra import dtypes
from shapeful.algebra.facts import larger, smaller
from shapeful.algebra.size import UNKNOWN, Expr, Size, Variadic, product, symbol, total
from shapeful.algebra.types import TensorType, join
from shapeful_mypy import python_values as python
from shapeful_mypy.encoding import is_array
from shapeful_mypy.flow import Assignment
from shapeful_mypy.nested import alternatives
from shapeful_mypy.python_values import is_sequence, is_size
from shapeful_mypy.values import OPAQUE, DTypeOf, Many, Value

if TYPE_CHECKING:
    from shapeful_mypy.scope import Scope

_MAX_CHAIN: Final = 60
_CONSTANTS: Final[dict[str, Value]] = {
    "builtins.True": True, "builtins.False": False, "builtins.None": None,
    "builtins.Ellipsis": ..., "numpy.newaxis": None,
    "builtins.float": DTypeOf(dtypes.FLOAT64), "builtins.int": DTypeOf(dtypes.INT64),
    "builtins.bool": DTypeOf(dtypes.BOOL), "builtins.str": DTypeOf(dtypes.STRING),
    "builtins.complex": DTypeOf(dtypes.BY_NAME["complex128"]), "sys.maxsize": 2**63 - 1,
    "numpy.bool_": DTypeOf(dtypes.BOOL), "numpy.str_": DTypeOf(dtypes.STRING),
}  # fmt: skip
_PROTO_NAMES: Final = {"float": "float32", "double": "float64"} | {
    name.replace("_", ""): name for name in dtypes.ONNX_NUMBERS
}
_OF_CLASS: Final[dict[str, Value]] = {
    "builtins.int": UNKNOWN, "builtins.float": math.nan, "builtins.complex": complex(math.nan),
    "builtins.range": Many(UNKNOWN),
}  # fmt: skip
_SEQUENCES: Final = ("builtins.list", "builtins.tuple", "typing.Sequence")


class Evaluator:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._followed: dict[int, Value] = {}
        self._depth = 0

    def value(self, expression: Expression) -> Value:
        kind = type(expression)
        if kind in _LITERALS:
            return expression.value  # type: ignore[attr-defined,no-any-return]
        typ = self.type_of(expression)
        if is_array(typ):
            return self._scope.codec.read(typ)
        found = _HANDLERS[kind](self, expression) if kind in _HANDLERS else OPAQUE
        if (found is OPAQUE or found is UNKNOWN) and typ is not None:
            general = self.of_type(typ)
            return found if general is OPAQUE else general
        return found

    def items(self, expressions: Sequence[Expression], starred: Sequence[bool]) -> Value:
        """The tuple that these arguments or items of a display make."""
        parts: list[Value] = []
        for expression, star in zip(expressions, starred, strict=True):
            value = self.value(expression)
            parts.append(value if star else (value,))
        return python.concatenated(parts)

    def type_of(self, expression: Expression) -> ProperType | None:
        if type(expression) is nodes.TempNode:
            return get_proper_type(expression.type)
        return get_proper_type(self._scope.checker.lookup_type_or_none(expression))

    def of_type(self, typ: Type) -> Value:
        proper = get_proper_type(typ)
        codec = self._scope.codec
        if isinstance(proper, Instance):
            name = proper.type.fullname
            if proper.last_known_value is not None:
                return self.of_type(proper.last_known_value)
            if is_array(proper):
                return codec.read(proper)
            if name in _SEQUENCES:
                return Many(self.of_type(proper.args[0]))
            if name == "numpy.dtype":
                return DTypeOf(codec.read_dtype(proper))
            if proper.type.has_base("numpy.number") or name == "numpy.bool":
                return TensorType(codec.read_dtype(proper), ())
            return _OF_CLASS.get(name, OPAQUE)
        if isinstance(proper, LiteralType):
            plain = isinstance(proper.value, int | str) and not proper.is_enum_literal()
            return proper.value if plain and isinstance(proper.value, int | str) else OPAQUE
        if isinstance(proper, TupleType):
            if any(isinstance(item, UnpackType) for item in proper.items):
                return Many(OPAQUE)
            return tuple(map(self.of_type, proper.items))
        if isinstance(proper, TypeVarType):
            bound = self.of_type(proper.upper_bound)
            sized = bound is UNKNOWN or proper.name in codec.declared
            return codec.read_size(proper, codec.resolve_here) if sized else bound
        if isinstance(proper, UnionType):
            return self._of_union(proper)
        return None if isinstance(proper, NoneType) else OPAQUE

    def of_parameter(self, path: str, typ: Type) -> Value:
        """An int that is given to the function is a size with a name: `{heads}`."""
        value = self.of_type(typ)
        if type(value) is tuple:
            return tuple(
                symbol(f"{{{path}[{index}]}}") if item is UNKNOWN else item
                for index, item in enumerate(value)
            )
        return symbol("{" + path + "}") if value is UNKNOWN else value

    def _of_union(self, union: UnionType) -> Value:
        values = [self.of_type(item) for item in alternatives(union)]
        tensors = [each for each in values if isinstance(each, TensorType)]
        if tensors and len(tensors) + sum(each is None for each in values) == len(values):
            return join(tensors)
        return python.joined(values)

    def _reference(self, expression: RefExpr) -> Value:
        if expression.fullname in _CONSTANTS:
            return _CONSTANTS[expression.fullname]
        module, _, name = expression.fullname.rpartition(".")
        if name in dtypes.BY_NAME and module.partition(".")[0] in ("numpy", "ml_dtypes"):
            return DTypeOf(dtypes.BY_NAME[name])
        node = expression.node
        if not isinstance(node, Var):
            return OPAQUE
        if isinstance(node.final_value, int | float | str):
            return node.final_value
        flow = self._scope.flow
        found = flow.assignment_to(expression) if isinstance(expression, NameExpr) else None
        if found is None:
            return OPAQUE
        if isinstance(found.value, nodes.Argument):
            typ = self.type_of(expression) or node.type
            return OPAQUE if typ is None else self.of_parameter(name, typ)
        value = self._follow(found)
        return OPAQUE if isinstance(value, list) and flow.may_change(node) else value

    def _follow(self, assignment: Assignment) -> Value:
        source = assignment.value
        if not isinstance(source, Expression) or self._depth > _MAX_CHAIN:
            return OPAQUE
        if id(source) not in self._followed:
            self._depth += 1
            try:
                self._followed[id(source)] = self.value(source)
            finally:
                self._depth -= 1
        value = self._followed[id(source)]
        if not self._depth:
            # The types in a loop change from one pass to the next.
            self._followed.clear()
        for step in assignment.path:
            value = python.unpacked(value, *step)
        return OPAQUE if isinstance(value, TensorType) else value

    def _member(self, expression: MemberExpr) -> Value:
        name = expression.name
        base = expression.expr
        if isinstance(base, RefExpr) and base.fullname.endswith(".TensorProto"):
            return dtypes.ONNX_NUMBERS.get(_PROTO_NAMES.get(name.lower(), ""), UNKNOWN)
        if expression.kind is not None:
            return self._reference(expression)
        if name in ("shape", "ndim", "size", "dtype"):
            array = self.value(base)
            if isinstance(array, TensorType):
                definite = array.variadic_at is None
                if name == "dtype":
                    return DTypeOf(array.dtype)
                if name == "shape":
                    return array.shape
                if definite:
                    return array.rank if name == "ndim" else product(array.shape)
                return UNKNOWN
        typ = self.type_of(expression)
        path = self.path_of(expression)
        return OPAQUE if path is None or typ is None else self.of_parameter(path, typ)

    def path_of(self, expression: Expression) -> str | None:
        """`self.heads`, if that names the same thing throughout the function."""
        flow = self._scope.flow
        if isinstance(expression, NameExpr):
            found = flow.assignment_to(expression)
            return expression.name if found and isinstance(found.value, nodes.Argument) else None
        if (
            not isinstance(expression, MemberExpr)
            or (base := self.path_of(expression.expr)) is None
        ):
            return None
        # A method that this one calls may change what any method but `__init__` stores.
        return None if expression.name in flow.changing_attributes else f"{base}.{expression.name}"

    def _display(self, expression: nodes.TupleExpr | nodes.ListExpr) -> Value:
        items = expression.items
        if nodes.StarExpr not in map(type, items):
            found: Value = tuple(map(self.value, items))
        else:
            found = self.items(
                [item.expr if isinstance(item, nodes.StarExpr) else item for item in items],
                [isinstance(item, nodes.StarExpr) for item in items],
            )
        return list(found) if type(expression) is nodes.ListExpr and is_sequence(found) else found

    def _unary(self, expression: nodes.UnaryExpr) -> Value:
        operand = self.value(expression.expr)
        if expression.op in "+-" and isinstance(operand, int | Expr | float):
            return -operand if expression.op == "-" else operand
        return not operand if expression.op == "not" and isinstance(operand, int) else OPAQUE

    def _binary(self, expression: nodes.OpExpr) -> Value:
        if self._depth > _MAX_CHAIN:
            return OPAQUE
        self._depth += 1
        try:
            left, right = self.value(expression.left), self.value(expression.right)
        finally:
            self._depth -= 1
        if not self._depth:
            self._followed.clear()
        return python.computed(expression.op, left, right)

    def _index(self, expression: nodes.IndexExpr) -> Value:
        return python.subscripted(self.value(expression.base), self.value(expression.index))

    def _slice(self, expression: nodes.SliceExpr) -> Value:
        parts = (expression.begin_index, expression.end_index, expression.stride)
        return slice(*(None if part is None else self.value(part) for part in parts))

    def _conditional(self, expression: nodes.ConditionalExpr) -> Value:
        return python.joined([self.value(expression.if_expr), self.value(expression.else_expr)])

    def _call(self, expression: nodes.CallExpr) -> Value:
        callee = expression.callee
        name = callee.fullname if isinstance(callee, RefExpr) else ""
        if name not in _FUNCTIONS or any(kind != nodes.ARG_POS for kind in expression.arg_kinds):
            return OPAQUE
        values = [self.value(argument) for argument in expression.args]
        path = self.path_of(expression.args[0]) if name == "builtins.len" and values else None
        found = _FUNCTIONS[name](*values) if values else OPAQUE
        unknown = found is UNKNOWN or found is OPAQUE
        if unknown and path and f"{{len({path})}}" in self._scope.mentioned:
            return symbol(f"{{len({path})}}")
        return found


def length(value: Value, *_: Value) -> Value:
    if isinstance(value, TensorType):
        return value.shape[0] if value.rank and value.variadic_at != 0 else UNKNOWN
    counted = is_sequence(value) and not any(isinstance(item, Variadic) for item in value)
    return len(value) if counted and is_sequence(value) else UNKNOWN


def _of_sizes(combine: Callable[[list[Size]], Size]) -> Callable[..., Value]:
    def apply(*values: Value) -> Value:
        items = values[0] if len(values) == 1 and is_sequence(values[0]) else values
        sizes = [item for item in items if is_size(item)]
        return combine(sizes) if sizes and len(sizes) == len(items) else OPAQUE

    return apply


def _int(value: Value, *rest: Value) -> Value:
    if isinstance(value, TensorType) and value.value and len(value.value) == 1:
        value = value.value[0]
    if isinstance(value, float) and math.isfinite(value):
        return int(value)
    return value + 0 if is_size(value) and not rest else OPAQUE


def _range(*values: Value) -> Value:
    numbers = [each for each in values if isinstance(each, int) and abs(each) <= 64]
    return (
        tuple(range(*numbers))
        if len(numbers) == len(values) <= 3 and numbers[2:] != [0]
        else OPAQUE
    )


_FUNCTIONS: Final[dict[str, Callable[..., Value]]] = {
    "builtins.len": length,
    "builtins.int": _int,
    "builtins.range": _range,
    "builtins.min": _of_sizes(lambda sizes: reduce(smaller, sizes)),
    "builtins.max": _of_sizes(lambda sizes: reduce(larger, sizes)),
    "builtins.sum": _of_sizes(total),
    "math.prod": _of_sizes(product),
    "builtins.divmod": lambda a, b=OPAQUE, *_: tuple(python.computed(s, a, b) for s in ("//", "%")),
    "builtins.tuple": lambda value, *_: tuple(value) if is_sequence(value) else OPAQUE,
    "builtins.list": lambda value, *_: list(value) if is_sequence(value) else OPAQUE,
    "builtins.reversed": lambda value, *_: tuple(value)[::-1] if is_sequence(value) else OPAQUE,
    "builtins.slice": lambda *values: slice(*values[:3]),
    "numpy.dtype": lambda value, *_: value if isinstance(value, DTypeOf | str) else OPAQUE,
}
_LITERALS: Final = frozenset((nodes.IntExpr, nodes.FloatExpr, nodes.StrExpr, nodes.ComplexExpr))
_HANDLERS: Final[dict[type, Callable[[Evaluator, Any], Value]]] = {
    NameExpr: Evaluator._reference,
    MemberExpr: Evaluator._member,
    nodes.TupleExpr: Evaluator._display,
    nodes.ListExpr: Evaluator._display,
    nodes.UnaryExpr: Evaluator._unary,
    nodes.OpExpr: Evaluator._binary,
    nodes.IndexExpr: Evaluator._index,
    nodes.SliceExpr: Evaluator._slice,
    nodes.ConditionalExpr: Evaluator._conditional,
    nodes.CallExpr: Evaluator._call,
    nodes.EllipsisExpr: lambda evaluator, expression: ...,
}
