"""The quick fix that writes a function's return annotation."""

import tokenize
from typing import Final, NamedTuple

from mypy import nodes
from mypy.types import Instance, NoneType, Type, get_proper_type

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Size, Variadic, symbols_of
from shapeful.algebra.types import Dim, TensorType
from shapeful_mypy.encoding import NDARRAY, TENSOR
from shapeful_mypy.lsp.module import Module, Scopes
from shapeful_mypy.lsp.shapes import describe, enclosing
from shapeful_mypy.lsp.syntax import children, statements
from shapeful_mypy.lsp.text import Position, Span, Text
from shapeful_mypy.scope import Scope

_PLAIN: Final = ("int", "float", "bool", "str", "bytes")
_JAXTYPING: Final = "jaxtyping._indirection"


class Edit(NamedTuple):
    span: Span
    text: str


class Fix(NamedTuple):
    annotation: str
    edits: list[Edit]
    returns: list[Span]
    """The statements whose errors it answers."""


def return_annotation(module: Module, line: int) -> Fix | None:
    """For a line of a function's signature or of one of its `return` statements."""
    around = enclosing(module, module.text.whole_line(line).start)
    function = around[-1] if around else None
    if not isinstance(function, nodes.FuncDef) or function.is_generator:
        return None
    returns = [
        statement
        for statement, inside in statements(function.body.body)
        if isinstance(statement, nodes.ReturnStmt) and not inside
    ]
    place = _result_place(module.text, function)
    spans = [Span.of(each) for each in returns]
    if not any(s[0] <= line <= e[0] for s, e in (((function.line, 0), place.end), *spans)):
        return None
    found = [module.types.get(each.expr) if each.expr else NoneType() for each in returns]
    types: list[Type] = [typ for typ in found if typ is not None]
    if len(types) < len(found):
        return None
    if _may_fall_through(function.body.body):
        types.append(NoneType())
    writer = _Writer(module, Scopes(module).inside(around), around[0])
    annotation = describe(writer.scope, types, writer.array, _plain)
    if annotation is None or _source(module.text, place).split() == ["->", *annotation.split()]:
        return None
    return Fix(annotation, [*writer.imports(), Edit(place, f" -> {annotation}")], spans)


def _plain(typ: Type) -> str | None:
    proper = get_proper_type(typ)
    is_builtin = isinstance(proper, Instance) and proper.type.module_name == "builtins"
    name = proper.type.name if isinstance(proper, Instance) and is_builtin else None
    return name if name in _PLAIN else None


def _may_fall_through(body: list[nodes.Statement]) -> bool:
    def falls(*blocks: nodes.Block | None) -> bool:
        return any(block is None or _may_fall_through(block.body) for block in blocks)

    match body[-1] if body else None:
        case nodes.ReturnStmt() | nodes.RaiseStmt():
            return False
        case nodes.AssertStmt(expr=nodes.NameExpr(name="False")):
            return False
        case nodes.WhileStmt(expr=nodes.NameExpr(name="True")) as loop:
            return any(type(each) is nodes.BreakStmt for each, _ in statements(children(loop)))
        case nodes.IfStmt() as branch:
            return falls(*branch.body, branch.else_body)
        case nodes.WithStmt(body=block):
            return falls(block)
        case nodes.TryStmt() as attempt:
            return falls(attempt.else_body or attempt.body, *attempt.handlers)
        case nodes.MatchStmt(patterns=[*_, last], guards=[*_, None], bodies=blocks):
            return getattr(last, "pattern", last) is not None or falls(*blocks)
    return True


def _result_place(text: Text, function: nodes.FuncDef) -> Span:
    """From the end of the parameters to the colon."""

    def position(row: int, column: int) -> Position:
        line = function.line + row - 1
        return line, len(text.line(line)[:column].encode())

    lines = (line + "\n" for line in text.lines[function.line - 1 :])
    depth, start = 0, None
    for token in tokenize.generate_tokens(lines.__next__):
        if token.type != tokenize.OP:
            continue
        depth += (token.string in "([{") - (token.string in ")]}")
        if depth == 0 and token.string == ")" and start is None:
            start = position(*token.end)
        elif depth == 0 and token.string == ":" and start is not None:
            return Span(start, position(*token.start))
    raise AssertionError(f"{function.name} has no colon")


def _source(text: Text, span: Span) -> str:
    lines = [*text.lines[span.start[0] - 1 : span.end[0] - 1], text.before(span.end)]
    return "\n".join(lines)[len(text.before(span.start)) :]


class _Writer:
    """Writes annotations in the names that a module has, and imports those that it lacks."""

    def __init__(self, module: Module, scope: Scope, definition: nodes.Statement) -> None:
        self.scope: Final = scope
        self._tree, self._definition = module.tree, definition
        self._text = module.text
        self._needed: dict[str, None] = {}

    def array(self, tensor: TensorType, is_tensor: bool) -> str:
        shape = tensor.with_dims(Dim(self._declarable(size), label) for size, label in tensor.dims)
        marker = dtypes.marker_of(tensor.dtype)
        if marker in self.scope.checker.modules[_JAXTYPING].names:
            marker = self._name(f"{_JAXTYPING}.{marker}", "jaxtyping")
        else:
            marker = self._name(f"shapeful.annotations.{marker}", "shapeful")
        array = self._name(TENSOR, "shapeful") if is_tensor else self._name(NDARRAY, "numpy")
        if tensor.denotation:
            literal = self._name("typing.Literal", "typing")
            array += f"[{literal}[{_quoted(tensor.denotation)}]]"
        return f"{marker}[{array}, {_quoted(shape.shape_text())}]"

    def imports(self) -> list[Edit]:
        above = [
            each.end_line or each.line
            for each in self._tree.defs
            if isinstance(each, nodes.ImportBase) and each.line < self._definition.line
        ]
        end = self._text.whole_line(max(above, default=1)).end
        lines = "\n".join(self._needed)
        if above:
            return [Edit(Span(end, end), "\n" + lines)] * bool(lines)
        return [Edit(Span((1, 0), (1, 0)), lines + "\n")] * bool(lines)

    def _declarable(self, size: Size) -> Size:
        """A name that no parameter binds would mean nothing to a caller."""
        if isinstance(size, Variadic):
            return size if size.text in self.scope.bound else ANY_AXES
        known = all(name[0] == "{" or name in self.scope.bound for name in symbols_of(size))
        return size if known else UNKNOWN

    def _name(self, fullname: str, home: str) -> str:
        name, names = fullname.rpartition(".")[2], self._tree.names
        for alias, symbol in names.items():
            if symbol.fullname == fullname:
                return alias
        for alias, symbol in names.items():
            held = symbol.node.names.get(name) if isinstance(symbol.node, nodes.MypyFile) else None
            if held and held.fullname == fullname and not held.module_hidden and alias[0] != "_":
                return f"{alias}.{name}"
        if name in names:
            self._needed[f"import {home}"] = None
            return f"{home}.{name}"
        self._needed[f"from {home} import {name}"] = None
        return name


def _quoted(text: str) -> str:
    return f'"{text}"' if text.isprintable() and not {'"', "\\"} & set(text) else repr(text)
