"""`a, b = b, a`. mypy assigns one name at a time, and so would give both the old shape of b."""

from collections.abc import Iterable

from mypy import nodes
from mypy.server.subexpr import get_subexpressions


def make_simultaneous(statement: nodes.AssignmentStmt) -> None:
    """Hide the display as `((b, a),)[0]`, so that mypy works out all of it first."""
    targets, display = statement.lvalues[0], statement.rvalue
    if type(targets) is not nodes.TupleExpr or type(display) is not nodes.TupleExpr:
        return
    assigned: set[str] = set()
    for target, value in zip(targets.items, display.items, strict=False):
        if assigned and assigned.intersection(_names(get_subexpressions(value))):
            outer, first = nodes.TupleExpr([display]), nodes.IntExpr(0)
            statement.rvalue = nodes.IndexExpr(outer, first)
            for each in (outer, first, statement.rvalue):
                each.set_line(display)
            return
        assigned.update(_names([target]))


def make_all_simultaneous(block: nodes.Block) -> None:
    for statement in block.body:
        if type(statement) is nodes.AssignmentStmt:
            make_simultaneous(statement)
        elif type(statement) not in (nodes.ReturnStmt, nodes.ExpressionStmt):
            for part in ("body", "else_body", "handlers", "finally_body", "bodies"):
                found = getattr(statement, part, None)
                for inner in found if isinstance(found, list) else filter(None, [found]):
                    make_all_simultaneous(inner)


def _names(expressions: Iterable[nodes.Expression]) -> list[str]:
    return [
        each.name if isinstance(each, nodes.NameExpr) else f".{each.name}"
        for each in expressions
        if isinstance(each, nodes.NameExpr | nodes.MemberExpr)
    ]
