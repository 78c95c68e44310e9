"""What a call gives to each of a function's parameters, for `{heads}` and for shape functions."""

import ast
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

from mypy import nodes
from mypy.nodes import Expression
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import AnyType, CallableType, TupleType, Type, get_proper_type

from shapeful.algebra.parser import parse_expression
from shapeful.algebra.size import UNKNOWN, Size
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.rules import shape_functions
from shapeful_mypy.annotations import shape_call_in
from shapeful_mypy.encoding import has_shapes
from shapeful_mypy.python_functions import length
from shapeful_mypy.python_values import is_sequence, is_size, subscripted
from shapeful_mypy.scope import Scope

Passed: TypeAlias = list[tuple[Type, Expression | None]]


class Parameters:
    def __init__(
        self, scope: Scope, ctx: FunctionContext | MethodContext, signature: CallableType
    ) -> None:
        self._scope, self._ctx, self._signature = scope, ctx, signature
        self._passed: list[Passed] = []
        taken: dict[Expression, int] = {}
        for name, types, kinds, expressions in zip(
            ctx.callee_arg_names, ctx.arg_types, ctx.arg_kinds, ctx.args, strict=True
        ):
            if name is not None and name not in signature.arg_names:
                continue
            passed: Passed = []
            for typ, kind, expression in zip(types, kinds, expressions, strict=True):
                whole = scope.evaluator.type_of(expression) or get_proper_type(typ)
                if not kind.is_star():
                    passed.append((whole, expression))
                elif kind == nodes.ARG_STAR and isinstance(whole, TupleType):
                    taken[expression] = at = taken.get(expression, -1) + 1
                    passed += [(item, None) for item in whole.items[at : at + 1]]
            self._passed.append(passed)

    def each(self) -> Iterator[tuple[str, Type, Passed]]:
        signature = self._signature
        for index, passed in enumerate(self._passed):
            name = signature.arg_names[index] or f"argument {index + 1}"
            yield name, signature.arg_types[index], passed

    def has_opaque_array(self) -> bool:
        starred = any(kind.is_star() for kinds in self._ctx.arg_kinds for kind in kinds)
        return starred or any(
            isinstance(get_proper_type(typ), AnyType)
            for _, declared, passed in self.each()
            for typ, _ in passed
            if has_shapes(declared)
        )

    def size(self, path: str) -> Size:
        value = self.value(path)
        return value if is_size(value) else UNKNOWN

    def value(self, path: str) -> Value:
        """Of `heads`, `x.shape[0]`, `len(names)` or `config.width`."""
        return self._evaluate(parse_expression(path))

    def _evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(id=name) if name in self._signature.arg_names:
                return self._argument(self._signature.arg_names.index(name))
            case ast.Name(id=name) if self._is_local():
                scope = self._scope
                return scope.value(scope.flow.name_at(name, self._ctx.context, scope.functions))
            case ast.Call(args=[inner]):
                return length(self._evaluate(inner))
            case ast.Subscript(value=inner, slice=index):
                return subscripted(self._evaluate(inner), ast.literal_eval(index))
            case ast.Attribute(value=inner, attr=name):
                base = self._evaluate(inner)
                if isinstance(base, TensorType):
                    return base.shape if name == "shape" else OPAQUE
                holder = self._written(inner)
                return OPAQUE if holder is None else self._scope.evaluator.attribute(holder, name)
        return OPAQUE

    def _is_local(self) -> bool:
        """Whether the callee is defined in the calling function, and so sees its variables."""
        # An older dmypy loses the signature's definition after an edit.
        call, scope = self._ctx.context, self._scope
        callee = call.callee if isinstance(call, nodes.CallExpr) else None
        body = scope.functions[-1].body.body if scope.functions else []
        named = callee.node if isinstance(callee, nodes.NameExpr) else None
        return any(
            function in (each, getattr(each, "func", each))
            for function in (named, self._signature.definition)
            for each in body
        )

    def _written(self, node: ast.expr) -> Expression | None:
        """`self.config` as the caller would write it."""
        if isinstance(node, ast.Attribute) and (base := self._written(node.value)):
            return nodes.MemberExpr(base, node.attr)
        return self._source(node.id) if isinstance(node, ast.Name) else None

    def _source(self, name: str) -> Expression | None:
        names, call = self._signature.arg_names, self._ctx.context
        if name in names:
            return next((expression for _, expression in self._passed[names.index(name)]), None)
        if name != "self" or not isinstance(call, nodes.CallExpr):
            return None
        method = (self._signature.name or "").partition(" ")[0]
        callee = call.callee
        return (
            callee.expr
            if isinstance(callee, nodes.MemberExpr) and callee.name == method
            else callee
        )

    def _argument(self, index: int) -> Value:
        evaluator = self._scope.evaluator
        values = [
            evaluator.value(expression) if expression else evaluator.of_type(typ)
            for typ, expression in self._passed[index]
        ]
        if any(kind.is_star() for kinds in self._ctx.arg_kinds for kind in kinds) and (
            not values or self._signature.arg_kinds[index] == nodes.ARG_STAR
        ):
            return OPAQUE
        if self._signature.arg_kinds[index] == nodes.ARG_STAR:
            return tuple(values)
        return values[0] if values else self._default(index)

    def _default(self, index: int) -> Value:
        function = self._signature.definition
        function = function.func if isinstance(function, nodes.Decorator) else function
        name = self._signature.arg_names[index]
        for argument in getattr(function, "arguments", None) or ():
            here = self._scope.flow.assignments_to(argument.variable)
            if argument.variable.name == name and argument.initializer and here:
                return self._scope.value(argument.initializer)
        marks = (variable.name.partition("=") for variable in self._signature.variables)
        return next((int(value) for marked, _, value in marks if marked == name and value), OPAQUE)


def shape_call_result(declared: TensorType, value: Callable[[str], Value]) -> TensorType | None:
    """What a shape function declares, given the parameters' values. None if it is not one."""
    found = shape_call_in(declared)
    if found is None:
        return None
    arguments = {path: _plain(value(path)) for path in shape_functions.paths_used(*found)}
    return shape_functions.evaluate(*found, arguments)


def _plain(value: Value) -> object:
    if is_sequence(value):
        return tuple(map(_plain, value))
    if isinstance(value, float):
        return UNKNOWN if math.isnan(value) else value
    return (
        value if value is None or is_size(value) or isinstance(value, TensorType | str) else UNKNOWN
    )
