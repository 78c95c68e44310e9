"""Questions that a statement or an expression answers by its form alone."""

from typing import Final

from mypy import nodes
from mypy.nodes import Expression, NameExpr, Statement
from mypy.types import CallableType, UninhabitedType, get_proper_type

_EXITS: Final = (nodes.RaiseStmt, nodes.ReturnStmt, nodes.ContinueStmt, nodes.BreakStmt)


def is_rank(expression: Expression) -> bool:
    """Whether it is `x.ndim` or `len(x.shape)`."""
    if type(expression) is nodes.CallExpr and getattr(expression.callee, "name", "") == "len":
        return [getattr(each, "name", "") for each in expression.args] == ["shape"]
    return type(expression) is nodes.MemberExpr and expression.name == "ndim"


def insists(statement: Statement, holds: bool) -> bool:
    """Whether the statement raises unless its test comes out so."""
    match statement:
        case nodes.IfStmt(body=[nodes.Block(body=[*_, nodes.RaiseStmt()])]):
            return not holds
        case _:
            return isinstance(statement, nodes.AssertStmt)


def leaves(block: nodes.Block | None) -> bool:
    """Whether the code after the block is never reached through it."""
    match block.body[-1] if block and block.body else None:
        case nodes.ExpressionStmt(expr=nodes.CallExpr(callee=nodes.RefExpr(node=function))):
            signature = getattr(function, "type", None)
            result = signature.ret_type if isinstance(signature, CallableType) else None
            return isinstance(get_proper_type(result), UninhabitedType)
        case nodes.AssertStmt(expr=NameExpr(name="False")):
            return True
        case nodes.IfStmt(body=[body], else_body=otherwise):
            return leaves(body) and leaves(otherwise)
        case last:
            return isinstance(last, _EXITS)
