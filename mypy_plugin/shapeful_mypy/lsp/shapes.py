"""The shapes to show: after assignments, and for whatever is under the cursor."""

from collections.abc import Callable, Iterator
from typing import Final, NamedTuple, TypeAlias

from mypy import nodes
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType, Instance, NoneType, TupleType, Type, get_proper_type

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, Expr
from shapeful.algebra.types import TensorType, join, size_text
from shapeful_mypy.encoding import TENSOR, has_shapes, is_array, is_shaped
from shapeful_mypy.lsp.module import Module, Scopes
from shapeful_mypy.lsp.syntax import Definition, Enclosing, children, statements
from shapeful_mypy.lsp.text import Position, Span
from shapeful_mypy.nested import alternatives
from shapeful_mypy.scope import Scope

Spell: TypeAlias = Callable[[TensorType, bool], str]
"""Writes an array's type, given whether it is a Tensor rather than an ndarray."""
_SEQUENCES: Final = {"builtins.list": "list[{}]", "builtins.tuple": "tuple[{}, ...]"}
_Target: TypeAlias = nodes.NameExpr | nodes.MemberExpr


class Hint(NamedTuple):
    span: Span
    """What it describes. It is shown at the end."""
    label: str


def as_annotation(tensor: TensorType, is_tensor: bool) -> str:
    return tensor.annotation("Tensor" if is_tensor else "np.ndarray")


def as_hint(tensor: TensorType, is_tensor: bool) -> str:
    words = (dtypes.marker_of(tensor.dtype), tensor.denotation, f'"{tensor.shape_text()}"')
    return " ".join(filter(None, words))


def describe(
    scope: Scope, types: list[Type], spell: Spell, other: Callable[[Type], str | None] | None = None
) -> str | None:
    """What is true of all the types, if they are arrays or hold some. `other` writes the rest."""
    items = [item for typ in types for item in alternatives(typ)]
    given = [item for item in items if not isinstance(item, NoneType)]
    optional = " | None" * (len(given) < len(items))
    arrays = [item for item in given if is_array(item)]
    tuples = [item for item in given if isinstance(item, TupleType)]
    names = {item.type.fullname if isinstance(item, Instance) else "" for item in given}
    if arrays and len(arrays) == len(given) and len(names) == 1:
        # Elsewhere, all that is known of an ndarray is what NumPy's stubs guess.
        if names != {TENSOR} and not scope.flow.opted_in and not all(map(is_shaped, arrays)):
            return None
        tensors = [each for each in map(scope.codec.read, arrays) if each is not None]
        return spell(join(tensors), names == {TENSOR}) + optional
    if tuples and len(tuples) == len(given) and len({len(each.items) for each in tuples}) == 1:
        if any(each.partial_fallback.type.is_named_tuple for each in tuples):
            return None
        columns = [list(column) for column in zip(*(each.items for each in tuples), strict=True)]
        found = [describe(scope, column, spell, other) for column in columns]
        parts = [
            text or (other(column[0]) if other and len(set(column)) == 1 else None)
            for text, column in zip(found, columns, strict=True)
        ]
        if any(found) and all(parts):
            return f"tuple[{', '.join(filter(None, parts))}]{optional}"
    elif len(names) == 1 and (form := _SEQUENCES.get(*names)):
        contents = [item.args[0] for item in given if isinstance(item, Instance)]
        inner = describe(scope, contents, spell, other)
        return inner and form.format(inner) + optional
    return None


def hints(module: Module, returns: bool = False) -> list[Hint]:
    """One for each statement that assigns arrays, and with `returns` for each that returns some."""
    reader, found = _Reader(module), []
    for statement, around in statements(module.tree.defs):
        if returns and isinstance(statement, nodes.ReturnStmt):
            typ = statement.expr and module.types.get(statement.expr)
            if label := typ and describe(reader.scopes.inside(around), [typ], as_hint):
                found.append(Hint(Span.of(statement), label))
        targets = list(reader.targets(statement))
        labels: dict[str, list[str]] = {}
        for target, typ in targets:
            if label := typ and describe(reader.scopes.inside(around), [typ], as_hint):
                labels.setdefault(label, []).append(target.name)
        if not labels:
            continue
        label = "; ".join(f"{', '.join(names)}: {text}" for text, names in labels.items())
        if isinstance(statement, nodes.ForStmt):
            span = Span(Span.of(statement).start, Span.of(statement.index).end)
        else:
            span = Span.of(statement)
        found.append(Hint(span, label if len(targets) > 1 else next(iter(labels))))
    for expression in get_subexpressions(module.tree):
        if isinstance(expression, nodes.AssignmentExpr) and expression.value in module.types:
            scope = reader.scopes.inside(enclosing(module, Span.of(expression).start))
            if label := describe(scope, [module.types[expression.value]], as_hint):
                found.append(Hint(Span.of(expression), label))
    return sorted(found, key=lambda hint: hint.span.end)


def hover(module: Module, position: Position) -> Hint | None:
    """The innermost array or size at the position."""
    around = enclosing(module, position)
    reader = _Reader(module)
    scope = reader.scopes.inside(around)
    typed: dict[nodes.Context, Type | None] = {
        each: module.types.get(each)
        for each in get_subexpressions(around[0] if around else module.tree)
    }
    for statement, _ in statements(around[:1] or module.tree.defs):
        typed.update(reader.targets(statement))
    function = around[-1] if around else None
    if isinstance(function, nodes.FuncDef) and isinstance(function.type, CallableType):
        typed.update(zip(function.arguments, function.type.arg_types, strict=False))
    here = [node for node in typed if Span.of(node).holds(position) and typed[node]]
    here.sort(key=lambda node: Span.of(node).end)
    here.sort(key=lambda node: Span.of(node).start, reverse=True)
    for node in here:
        typ = typed[node]
        assert typ is not None
        if label := describe(scope, [typ], as_annotation, str) or _size(scope, node):
            return Hint(Span.of(node), label)
        # A function's name stands for the call, but any other thing only for itself.
        if not any(isinstance(call, nodes.CallExpr) and _names(call, node) for call in here):
            break
    return None


def _names(call: nodes.CallExpr, node: nodes.Context) -> bool:
    callee = call.callee
    return node is callee or (isinstance(callee, nodes.MemberExpr) and node is callee.expr)


def _size(scope: Scope, node: nodes.Context) -> str | None:
    if not isinstance(node, nodes.Expression) or isinstance(node, nodes.IntExpr):
        return None
    with scope.facts_at(node).copy().in_force():
        value = scope.value(node)
    sizes = value if type(value) is tuple else (value,)
    if not scope.flow.opted_in or not all(type(n) is int or isinstance(n, Expr) for n in sizes):
        return None
    if all(size is UNKNOWN for size in sizes):
        return None
    text = " ".join(map(size_text, sizes))
    return f'sizes "{text}"' if type(value) is tuple else f'size "{text}"'


def enclosing(module: Module, position: Position) -> Enclosing:
    around: list[Definition] = []
    body = module.tree.defs
    while inner := [each for each in body if each.line <= position[0] and each.end_line]:
        statement = max(inner, key=lambda each: (each.line, each.column))
        if isinstance(statement, Definition):
            if isinstance(statement, nodes.FuncDef) and position > Span.of(statement).end:
                break
            around.append(statement)
        body = children(statement)
    return tuple(around)


class _Reader:
    def __init__(self, module: Module) -> None:
        self.scopes: Final = Scopes(module)
        self._types = module.types
        # For `x += y` mypy makes up an `x + y` that is not in the tree.
        self._sums = {each.left: each for each in module.types if type(each) is nodes.OpExpr}

    def targets(self, statement: nodes.Statement) -> Iterator[tuple[_Target, Type | None]]:
        """Each name or attribute that is assigned, with what it then holds."""
        if isinstance(statement, nodes.AssignmentStmt):
            typ = self._types.get(statement.rvalue)
            if statement.unanalyzed_type and not statement.is_final_def:
                typ = statement.type
            if not isinstance(statement.rvalue, nodes.TempNode) and not statement.is_alias_def:
                for target in statement.lvalues:
                    yield from self._unpacked(target, typ, statement.rvalue)
        elif isinstance(statement, nodes.OperatorAssignmentStmt):
            result = self._sums.get(statement.lvalue, statement.lvalue)
            yield from self._unpacked(statement.lvalue, self._types.get(result))
        elif isinstance(statement, nodes.ForStmt):
            yield from self._unpacked(statement.index, statement.inferred_item_type)

    def _unpacked(
        self, target: nodes.Expression, typ: Type | None, source: nodes.Expression | None = None
    ) -> Iterator[tuple[_Target, Type | None]]:
        if isinstance(target, _Target):
            declared = self._types.get(target) if isinstance(target, nodes.MemberExpr) else None
            yield target, typ if has_shapes(typ) or not has_shapes(declared) else declared
        elif isinstance(target, nodes.TupleExpr | nodes.ListExpr):
            count, whole = len(target.items), get_proper_type(typ)
            sources = source.items if isinstance(source, nodes.TupleExpr | nodes.ListExpr) else []
            starred = any(isinstance(each, nodes.StarExpr) for each in (*target.items, *sources))
            for at, item in enumerate(target.items):
                if isinstance(item, nodes.StarExpr):
                    item, part = item.expr, None
                elif len(sources) == count and not starred:
                    yield from self._unpacked(item, self._types.get(sources[at]), sources[at])
                    continue
                elif isinstance(whole, TupleType) and len(whole.items) == count and not starred:
                    part = whole.items[at]
                elif isinstance(whole, Instance) and whole.type.fullname in _SEQUENCES:
                    part = whole.args[0]
                else:
                    part = None
                # Only at its first assignment is a variable's type that of the value.
                if part is None and isinstance(item, _Target) and item.is_inferred_def:
                    part = self._types.get(item)
                yield from self._unpacked(item, part)
