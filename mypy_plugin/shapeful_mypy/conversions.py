"""Whether a function that takes and returns `Float` gives back the dtype that it was given.

Callers see only the signature, so a function whose body shows no conversion is marked there.
"""

from typing import Final

from mypy.nodes import (
    CallExpr,
    Expression,
    FuncDef,
    MemberExpr,
    NameExpr,
    RefExpr,
    TypeInfo,
    Var,
)
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType

from shapeful.algebra import dtypes
from shapeful.algebra.size import symbol
from shapeful_mypy.encoding import NDARRAY, Codec, as_written, is_array
from shapeful_mypy.nested import within

KEEPS_DTYPE: Final = symbol("keeps_dtype")
"""Stands among the signature's type variables as the mark."""

_CONVERTERS: Final = frozenset(
    "Cast CastLike BitCast DequantizeLinear astype view expect call_op tensor".split()  # noqa: SIM905
)
_MAKERS: Final = frozenset(
    (  # noqa: SIM905
        "Constant ConstantOfShape Range RandomNormal RandomUniform zeros ones full empty array "
        "asarray arange linspace eye identity tri random"
    ).split()
)


def keeps_dtype(function: FuncDef, codec: Codec) -> bool:
    signature = function.type
    assert isinstance(signature, CallableType)
    results = [part for part in within(signature.ret_type) if is_array(part)]
    tensors = [codec.read_with(part, as_written) for part in results]
    if function.is_trivial_body or not any(each and len(each.dtype) > 1 for each in tensors):
        return False
    promotes = any(part.type.fullname == NDARRAY for part in results)
    return not any(_converts(each, promotes) for each in get_subexpressions(function.body))


def _converts(expression: Expression, promotes: bool) -> bool:
    if isinstance(expression, CallExpr):
        callee = expression.callee
        name = callee.name if isinstance(callee, NameExpr | MemberExpr) else ""
        copies_dtype = any(getattr(arg, "name", "") == "dtype" for arg in expression.args)
        if name in _CONVERTERS or (name in _MAKERS and promotes):
            return not copies_dtype
        if isinstance(callee, RefExpr) and callee.fullname.startswith("numpy."):
            # `np.sqrt(d)` of a Python number is a float64, which wins over a float32 array.
            return promotes and name == "sqrt" and _has_no_array(expression)
        home = callee.fullname.partition(".")[0] if isinstance(callee, RefExpr) else "?"
        return home not in ("", "shapeful", "builtins", "math")
    if isinstance(expression, MemberExpr) and isinstance(expression.expr, NameExpr):
        base = expression.expr.node
        if isinstance(base, Var) and base.is_self:
            return promotes
    if isinstance(expression, NameExpr | MemberExpr):
        node = expression.node
        if expression.name in dtypes.FLOAT or isinstance(node, TypeInfo):
            return expression.name in dtypes.FLOAT or expression.name == "float"
        return promotes and isinstance(node, Var) and node.type is None and "." in node.fullname
    return False


def _has_no_array(call: CallExpr) -> bool:
    """Whether the arguments reduce no array, as `np.sqrt(x.var() + 1e-5)` does."""
    return not any(
        isinstance(part, CallExpr) and isinstance(part.callee, MemberExpr)
        for arg in call.args
        for part in get_subexpressions(arg)
    )
