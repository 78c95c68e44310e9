"""Whether a function that takes and returns `Float` gives back the dtype that it was given.

Callers see only the signature, and may be checked before the body is. So the body is run ahead of
mypy on dtypes alone, and the signature is marked if each `return` surely has the arguments' dtype.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Final

from mypy import nodes
from mypy.operators import op_methods, unary_op_methods
from mypy.server.subexpr import get_subexpressions
from mypy.traverser import all_return_statements
from mypy.types import CallableType, Instance, NoneType, Type, get_proper_type

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, symbol
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many, Value
from shapeful.errors import TensorTypeError
from shapeful.libraries import numpy as numpy_calls
from shapeful.rules.schema import find_schema
from shapeful_mypy.encoding import NDARRAY, Codec, as_written, is_array
from shapeful_mypy.flow import Assignment, Flow
from shapeful_mypy.nested import alternatives, within
from shapeful_mypy.python_values import is_sequence, is_size, joined

KEEPS_DTYPE: Final = symbol("keeps_dtype")
"""Stands among the signature's type variables as the mark."""

_PROBES: Final = frozenset(
    ("bool", "uint8", "uint64", "int8", "int64", "float16", "float64", "complex64", "complex128")
)
"""The narrowest and widest of each kind: whatever converts changes one of them."""
_NUMBERS: Final[Mapping[str, Value]] = {
    "builtins.int": UNKNOWN, "builtins.len": UNKNOWN, "builtins.float": math.nan,
    "builtins.True": True, "builtins.False": False, "builtins.None": None,
    "numpy.pi": math.nan, "numpy.e": math.nan, "numpy.inf": math.nan, "numpy.nan": math.nan,
}  # fmt: skip
_ARITHMETIC: Final = ("+", "-", "*", "/", "//", "%", "@", "**")


def keeps_dtype(function: nodes.FuncDef, codec: Codec) -> bool:
    signature = function.type
    assert isinstance(signature, CallableType)
    families = {dtype for dtype in _dtypes_in([signature.ret_type], codec) if len(dtype) > 1}
    families = families and families & _dtypes_in(signature.arg_types, codec)
    if not families or function.is_generator:
        return False
    results = [each.expr for each in all_return_statements(function) if each.expr]
    flow = Flow(nodes.MypyFile([function], []))
    for family in families:
        for probe in family & _PROBES:
            run = _Run(function, flow, codec, {family: frozenset([probe])})
            if not all(_has(run.value(each), probe, family) for each in results):
                return False
    return bool(results)


def _dtypes_in(types: Sequence[Type], codec: Codec) -> set[DType]:
    arrays = (codec.read_with(part, as_written) for typ in types for part in within(typ))
    return {each.dtype for each in arrays if each is not None}


def _has(value: Value, probe: str, family: DType) -> bool:
    if isinstance(value, TensorType):
        return value.dtype & family <= {probe}
    if is_sequence(value):
        return all(_has(item, probe, family) for item in value)
    return _has(value.item, probe, family) if isinstance(value, Many) else value is not OPAQUE


class _Run:
    """What a function's expressions may be, in any order of its statements."""

    def __init__(
        self, function: nodes.FuncDef, flow: Flow, codec: Codec, chosen: Mapping[DType, DType]
    ) -> None:
        assert isinstance(function.type, CallableType)
        self._flow, self._codec = flow, codec
        self._promotes = any(
            is_array(part) and part.type.fullname == NDARRAY for part in within(function.type)
        )
        self._values: dict[object, Value] = {
            argument.variable: OPAQUE if argument.kind.is_star() else self._of_type(typ, chosen)
            for argument, typ in zip(function.arguments, function.type.arg_types, strict=True)
        }
        names = (each for each in get_subexpressions(function) if type(each) is nodes.NameExpr)
        assignments = [
            (variable, each)
            for variable in {name.node for name in names if isinstance(name.node, nodes.Var)}
            for each in flow.assignments_to(variable)
            if variable not in self._values or not isinstance(each.value, nodes.Argument)
        ]
        assignments.sort(key=lambda pair: pair[1].since)
        # Values only ever get vaguer, so this ends.
        while sum(self._widen(*each) for each in assignments):
            pass

    def _widen(self, variable: nodes.Var, assignment: Assignment) -> bool:
        source = assignment.value
        value = self.value(source) if isinstance(source, nodes.Expression) else OPAQUE
        for step in assignment.path:
            value = _item(value) if step.star is None else OPAQUE
        if _is_container(value) and (self._flow.may_change(variable) or _is_nested(value)):
            value = OPAQUE
        before = self._values.get(variable, ...)
        self._values[variable] = after = value if before is ... else joined([before, value])
        return repr(after) != repr(before)

    def _of_type(self, typ: Type | None, chosen: Mapping[DType, DType]) -> Value:
        parts = alternatives(typ) if typ else []
        arrays = _dtypes_in([each for each in parts if is_array(each)], self._codec)
        if arrays and all(is_array(each) or isinstance(each, NoneType) for each in parts):
            return joined([TensorType(chosen.get(each, each)) for each in arrays])
        proper = get_proper_type(typ)
        name = proper.type.fullname if isinstance(proper, Instance) else ""
        return _NUMBERS.get(name, OPAQUE)

    def value(self, expression: nodes.Expression) -> Value:
        match expression:
            case nodes.IntExpr(value=number) | nodes.FloatExpr(value=number):
                return UNKNOWN if isinstance(number, int) else math.nan
            case nodes.StrExpr(value=text):
                return text
            case nodes.TupleExpr(items=items):
                return tuple(map(self.value, items))
            case nodes.ListExpr(items=items):
                return list(map(self.value, items))
            case nodes.ConditionalExpr(if_expr=first, else_expr=second):
                return joined([self.value(first), self.value(second)])
            case nodes.IndexExpr(base=base, index=index):
                found = self.value(base)
                if isinstance(found, TensorType) or not isinstance(index, nodes.SliceExpr):
                    return _item(found)
                return Many(_item(found))
            case nodes.UnaryExpr(op=sign, expr=operand) if sign != "not":
                inner = self.value(operand)
                if not isinstance(inner, TensorType):
                    return inner
                return _numpy(f"ndarray.{unary_op_methods[sign]}", [inner], {})
            case nodes.OpExpr(op=sign, left=left, right=right) if sign in _ARITHMETIC:
                return self._computed(sign, self.value(left), self.value(right))
            case nodes.ComparisonExpr():
                return TensorType(dtypes.BOOL)
            case nodes.CallExpr() if not any(kind.is_star() for kind in expression.arg_kinds):
                return self._called(expression)
            case nodes.MemberExpr(expr=base, name=name, kind=None):
                return _member(self.value(base), name)
            case nodes.RefExpr(node=node, fullname=name):
                if name.startswith("math.") or name in _NUMBERS:
                    # `int` and `float` name dtypes here, but give numbers when called.
                    return (
                        OPAQUE if isinstance(node, nodes.TypeInfo) else _NUMBERS.get(name, math.nan)
                    )
                if isinstance(node, nodes.Var) and not self._flow.assignments_to(node):
                    return self._of_type(node.type, {})
                return self._values.get(node, OPAQUE)
        return OPAQUE

    def _computed(self, sign: str, left: Value, right: Value) -> Value:
        if all(is_size(each) or isinstance(each, float) for each in (left, right)):
            whole = is_size(left) and is_size(right) and sign not in ("/", "**")
            return UNKNOWN if whole else math.nan
        arrays = [each for each in (left, right) if isinstance(each, TensorType)]
        if not arrays:
            return OPAQUE
        if self._promotes:
            return _numpy(f"ndarray.{op_methods[sign]}", [left, right], {})
        return OPAQUE if sign == "**" and left is OPAQUE else arrays[0]

    def _called(self, call: nodes.CallExpr) -> Value:
        callee = call.callee
        name = callee.fullname if isinstance(callee, nodes.RefExpr) else ""
        given = list(zip(call.arg_names, map(self.value, call.args), strict=True))
        args = [value for key, value in given if key is None]
        keywords = {key: value for key, value in given if key is not None}
        if name.startswith("math.") or name in _NUMBERS:
            return _NUMBERS.get(name, math.nan)
        if name.startswith("numpy."):
            return _numpy(numpy_calls.public_name(name), args, keywords)
        if name.startswith("shapeful.op."):
            return _operator_result(name.rpartition(".")[2], args, keywords)
        if not isinstance(callee, nodes.MemberExpr):
            return OPAQUE
        receiver = self.value(callee.expr)
        method = f"ndarray.{callee.name}" if isinstance(receiver, TensorType) else ""
        return _numpy(method, [receiver, *args], keywords)


def _is_container(value: Value) -> bool:
    return is_sequence(value) or isinstance(value, Many)


def _is_nested(container: Value) -> bool:
    """`x = (x,)` in a loop would nest without end."""
    return any(map(_is_container, container if is_sequence(container) else [_item(container)]))


def _item(value: Value) -> Value:
    if isinstance(value, TensorType):
        return value
    if is_sequence(value):
        return joined(value)
    return value.item if isinstance(value, Many) else OPAQUE


def _member(base: Value, name: str) -> Value:
    if not isinstance(base, TensorType):
        return OPAQUE
    known: dict[str, Value] = {
        "dtype": DTypeOf(base.dtype), "shape": Many(UNKNOWN), "size": UNKNOWN, "ndim": UNKNOWN,
        "T": base, "mT": base,
    }  # fmt: skip
    return known.get(name, OPAQUE)


def _numpy(name: str, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    try:
        found = numpy_calls.call(name, args, keywords) if name in numpy_calls.NAMES else OPAQUE
    except TensorTypeError:
        return OPAQUE
    if isinstance(found, TensorType):
        return TensorType(found.dtype)
    item = _item(found)
    return Many(TensorType(item.dtype)) if isinstance(item, TensorType) else OPAQUE


def _operator_result(name: str, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    """An input whose dtype the schema ties to that of the only output."""
    schema = find_schema(name, "", None)
    if schema is None or not schema.inputs or "outputs" in keywords:
        return OPAQUE
    if any(each.option != "optional" for each in schema.outputs[1:]):
        return OPAQUE
    first = schema.outputs[0]
    for at, value in enumerate(args):
        tied = first.variable and schema.input_at(at).variable == first.variable
        if tied and isinstance(value, TensorType):
            return value if first.option == "single" else Many(value)
    return OPAQUE
