"""What is known of an expression that mypy has already checked."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, Size, product, symbol
from shapeful.algebra.types import TensorType, join
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many, Value
from shapeful_mypy import python_values as python
from shapeful_mypy.encoding import erase_shapes, is_array
from shapeful_mypy.flow import Assignment, start_of
from shapeful_mypy.iteration import comprehension, grown
from shapeful_mypy.nested import alternatives
from shapeful_mypy.objects import Known, Objects, as_value
from shapeful_mypy.python_functions import FUNCTIONS
from shapeful_mypy.python_values import is_sequence

if TYPE_CHECKING:
    from shapeful_mypy.scope import Scope

_MAX_CHAIN: Final = 60
_MAX_STEPS: Final = 5000
"""For one value, since unrolled loops and followed calls multiply."""
_CONSTANTS: Final[dict[str, Value]] = {
    "builtins.True": True, "builtins.False": False, "builtins.None": None,
    "builtins.Ellipsis": ..., "numpy.newaxis": None,
    "builtins.float": DTypeOf(dtypes.FLOAT64), "builtins.int": DTypeOf(dtypes.INT64),
    "builtins.bool": DTypeOf(dtypes.BOOL), "builtins.str": DTypeOf(dtypes.STRING),
    "builtins.complex": DTypeOf(dtypes.BY_NAME["complex128"]), "sys.maxsize": 2**63 - 1,
    "numpy.bool_": DTypeOf(dtypes.BOOL), "numpy.str_": DTypeOf(dtypes.STRING),
    "numpy.intp": DTypeOf(dtypes.INT64), "numpy.int_": DTypeOf(dtypes.INT64),
    "numpy.intc": DTypeOf(dtypes.INT32), "numpy.half": DTypeOf(dtypes.BY_NAME["float16"]),
    "numpy.single": DTypeOf(dtypes.BY_NAME["float32"]), "numpy.double": DTypeOf(dtypes.FLOAT64),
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
        self._depth = self._steps = 0
        self._foreign = False
        self.flow: Final = scope.flow
        self.objects: Final = Objects(self)
        self.bound: Mapping[Var, Known] = {}
        """The variables of the loops and calls that are being followed."""
        self.counted: Size | None = None
        """The last `*batch` whose sizes or number of axes were asked for."""
        self.run: tuple[Size, ...] | None = None
        """The axes that are being tried in its place."""
        self.sequences: Final[dict[nodes.Context, Value]] = {}
        """The items of the lists that operators have returned."""

    def value(self, expression: Expression) -> Value:
        kind = type(expression)
        if kind in _LITERALS:
            return expression.value  # type: ignore[attr-defined,no-any-return]
        if self.bound and isinstance(expression, NameExpr) and self.is_bound(expression):
            assert isinstance(expression.node, Var)
            held = as_value(self.bound[expression.node])
            if held is not OPAQUE and not isinstance(held, list):
                return held
        typ = self.type_of(expression)
        if is_array(typ):
            array = self._scope.codec.read(typ)
            return array if self.run is None else self._with_run(array)
        found = _HANDLERS[kind](self, expression) if kind in _HANDLERS else OPAQUE
        if (found is OPAQUE or found is UNKNOWN) and typ is not None:
            general = self.of_type(typ)
            return found if general is OPAQUE else general
        return found

    def _with_run(self, x: TensorType | None) -> TensorType | None:
        if x is None or self.run is None or self.counted not in x.shape:
            return x
        at = x.shape.index(self.counted)
        return x.with_dims([*x.dims[:at], *self.run, *x.dims[at + 1 :]])

    @contextmanager
    def deeper(self) -> Iterator[bool]:
        """Says whether it is still worth following."""
        self._depth += 1
        self._steps += 1
        try:
            yield self._depth <= _MAX_CHAIN and self._steps <= _MAX_STEPS
        finally:
            self._depth -= 1
            if not self._depth:
                # The types in a loop change from one pass to the next.
                self._followed.clear()
                self._steps = 0

    @contextmanager
    def given(self, variables: Mapping[Var, Known], foreign: bool = False) -> Iterator[None]:
        """In `foreign` code, another function's, mypy's types say nothing about this call."""
        before = self.bound, self._foreign, self._followed
        self.bound = variables if foreign else {**self.bound, **variables}
        self._foreign, self._followed = foreign or self._foreign, {}
        try:
            yield
        finally:
            self.bound, self._foreign, self._followed = before

    def is_bound(self, name: NameExpr) -> bool:
        if name.node not in self.bound or not isinstance(name.node, Var):
            return False
        found = self.flow.assignment_to(name)
        if found is None:
            return not self.flow.assignments_to(name.node)
        return not isinstance(found.value, Expression)

    def items(self, expressions: Sequence[Expression], starred: Sequence[bool]) -> Value:
        """The tuple that these arguments or items of a display make."""
        parts: list[Value] = []
        for expression, star in zip(expressions, starred, strict=True):
            value = self.value(expression)
            parts.append(value if star else (value,))
        return python.concatenated(parts)

    def type_of(self, expression: Expression) -> ProperType | None:
        if self._foreign:
            return None
        if type(expression) is nodes.TempNode:
            return get_proper_type(expression.type)
        typ = self._scope.lookup_type(expression)
        if typ and type(expression) is NameExpr and self.flow.is_rebound_out_of_sight(expression):
            typ = erase_shapes(typ)
        return get_proper_type(typ)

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
        if found is None or not isinstance(expression, NameExpr):
            return OPAQUE
        if isinstance(found.value, nodes.Argument):
            typ = self.type_of(expression) or node.type
            # A default of -1 shows that it need not be a size.
            signed = isinstance(found.value.initializer, nodes.UnaryExpr)
            if (
                typ is None
                or self._foreign
                or (signed and f"{{{name}}}" not in self._scope.mentioned)
            ):
                return OPAQUE
            return self.of_parameter(name, typ)
        if self.bound and found.place.loops and found.since > start_of(expression):
            return OPAQUE  # It is from an earlier turn.
        value = self.follow(found)
        if isinstance(value, list | Many) and flow.may_change(node):
            with self.deeper() as allowed:
                return grown(self, expression, found, value) if allowed else OPAQUE
        return value

    def follow(self, assignment: Assignment) -> Value:
        source = assignment.value
        with self.deeper() as allowed:
            if not isinstance(source, Expression) or not allowed:
                return OPAQUE
            if id(source) not in self._followed:
                self._followed[id(source)] = self.value(source)
            value = self._followed[id(source)]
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
                if array.variadic_at is not None and name != "dtype" and self.run is None:
                    star = array.shape[array.variadic_at]
                    self.counted = None if star == ANY_AXES else star
                if name == "dtype":
                    return DTypeOf(array.dtype)
                if name == "shape":
                    return array.shape
                if definite:
                    return array.rank if name == "ndim" else product(array.shape)
                return UNKNOWN
        typ = self.type_of(expression)
        return self.attribute(base, name, typ)

    def attribute(self, base: Expression, name: str, typ: Type | None = None) -> Value:
        """Where its type is not given, the attribute is one that a shape string mentions."""
        path = self.path_of(MemberExpr(base, name))
        if f"{{{path}}}" not in self._scope.mentioned:
            found = as_value(self.objects.attribute(base, name))
            # A list may be changed in place, through any name for its object.
            if found is not OPAQUE and found is not UNKNOWN and not isinstance(found, list | Many):
                return found
        if path is None:
            return OPAQUE
        return symbol(f"{{{path}}}") if typ is None else self.of_parameter(path, typ)

    def path_of(self, expression: Expression) -> str | None:
        """`self.heads`, if that names the same thing throughout the function."""
        flow = self._scope.flow
        if self._foreign:
            return None
        if isinstance(expression, NameExpr):
            found = flow.assignment_to(expression)
            if found and isinstance(found.value, MemberExpr) and not found.path:
                with self.deeper() as allowed:
                    return self.path_of(found.value) if allowed else None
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
        with self.deeper() as allowed:
            if not allowed:
                return OPAQUE
            left, right = self.value(expression.left), self.value(expression.right)
        return python.computed(expression.op, left, right)

    def item(self, expression: nodes.IndexExpr) -> Value:
        index = self.value(expression.index)
        if isinstance(index, str):
            found = (self.objects.items(expression.base) or {}).get(index, OPAQUE)
            return OPAQUE if isinstance(found, list | Many) else found
        return python.subscripted(self.value(expression.base), index)

    def _comprehension(self, expression: nodes.GeneratorExpr | nodes.ListComprehension) -> Value:
        with self.deeper() as allowed:
            return comprehension(self, expression) if allowed else OPAQUE

    def _slice(self, expression: nodes.SliceExpr) -> Value:
        parts = (expression.begin_index, expression.end_index, expression.stride)
        return slice(*(None if part is None else self.value(part) for part in parts))

    def _conditional(self, expression: nodes.ConditionalExpr) -> Value:
        return python.joined([self.value(expression.if_expr), self.value(expression.else_expr)])

    def _call(self, expression: nodes.CallExpr) -> Value:
        callee = expression.callee
        name = callee.fullname if isinstance(callee, RefExpr) else ""
        if expression in self.sequences and not self._foreign:
            return self.sequences[expression]
        if name not in FUNCTIONS:
            return self.objects.result(expression)
        given = [
            argument
            for argument, keyword in zip(expression.args, expression.arg_names, strict=True)
            if keyword != "strict"
        ]
        if any(kind != nodes.ARG_POS for kind in expression.arg_kinds[: len(given)]):
            return OPAQUE
        values = [self.value(argument) for argument in given]
        path = self.path_of(expression.args[0]) if name == "builtins.len" and values else None
        found = FUNCTIONS[name](*values) if values else OPAQUE
        unknown = found is UNKNOWN or found is OPAQUE
        if unknown and path and f"{{len({path})}}" in self._scope.mentioned:
            return symbol(f"{{len({path})}}")
        return found


_LITERALS: Final = frozenset((nodes.IntExpr, nodes.FloatExpr, nodes.StrExpr, nodes.ComplexExpr))
_HANDLERS: Final[dict[type, Callable[[Evaluator, Any], Value]]] = {
    NameExpr: Evaluator._reference,
    MemberExpr: Evaluator._member,
    nodes.TupleExpr: Evaluator._display,
    nodes.ListExpr: Evaluator._display,
    nodes.UnaryExpr: Evaluator._unary,
    nodes.OpExpr: Evaluator._binary,
    nodes.IndexExpr: Evaluator.item,
    nodes.GeneratorExpr: Evaluator._comprehension,
    nodes.ListComprehension: Evaluator._comprehension,
    nodes.AssignmentExpr: lambda evaluator, expression: evaluator.value(expression.value),
    nodes.SliceExpr: Evaluator._slice,
    nodes.ConditionalExpr: Evaluator._conditional,
    nodes.CallExpr: Evaluator._call,
    nodes.EllipsisExpr: lambda evaluator, expression: ...,
}
