"""The quick fix that writes a function's return annotation."""

import ast
import re
import tokenize
from typing import Final, NamedTuple, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Size, Variadic, symbols_of
from shapeful.algebra.types import Dim
from shapeful.analysis.report import Held, Other, Seen
from shapeful.analysis.syntax import own_nodes, parameters
from shapeful.lsp.shapes import describe, says_something
from shapeful.lsp.text import Position, Range, Text
from shapeful.lsp.view import Problem, View

_Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
_ARRAYS: Final = {
    "Tensor": ("shapeful", "Tensor"),
    "np.ndarray": ("numpy", "ndarray"),
    "torch.Tensor": ("torch", "Tensor"),
}
_OUR_MARKERS: Final = ("String", "Float4e2m1fn", "Float6e2m3fn", "Float6e3m2fn", "Float8e8m0fnu")
"""The others come from jaxtyping, and shapeful has them too."""


class Edit(NamedTuple):
    place: Range
    text: str


class Fix(NamedTuple):
    annotation: str
    edits: list[Edit]
    errors: list[Problem]
    """Those that it answers."""


def return_annotation(view: View, line: int) -> Fix | None:
    """For a line of a function's signature or of one of its `return` statements."""
    text, tree = view.text, view.text.tree
    around = [
        node
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, _Function) and node.lineno <= line <= Range.of(node).end[0]
    ]
    if tree is None or not around:
        return None
    function = around[-1]
    inside = list(own_nodes(function.body))
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in inside):
        return None
    returns = [node for node in inside if isinstance(node, ast.Return)]
    places, result = [Range.of(each) for each in returns], _result_place(text, function)
    signature = Range((function.lineno, 0), result.end)
    if not any(start[0] <= line <= end[0] for start, end in (signature, *places)):
        return None
    ends = [each.end for each in places]
    errors = [each for each in view.problems if each.code and each.place.end in ends]
    if not errors and _is_exact(text.within(result)):
        return None
    held = [value for each in returns for value in _returned(view, each)]
    held += [Other("None")] * _may_fall_through(function.body)
    writer = _Writer(text, tree, around)
    annotation = describe(held, writer.array)
    is_same = text.within(result).split() == ["->", *(annotation or "").split()]
    if annotation is None or is_same or not any(map(says_something, held)):
        return None
    return Fix(annotation, [*writer.imports(), Edit(result, f" -> {annotation}")], errors)


def _is_exact(annotation: str) -> bool:
    """Whether it has shape strings, and they leave no axis open."""
    strings = re.findall(r"""\[.*?["'](.*?)["']""", annotation, re.DOTALL)
    return bool(strings) and not {"_", "..."} & set(" ".join(strings).split())


def _returned(view: View, statement: ast.Return) -> list[Held]:
    """For any caller, so what particular ones give it does not count."""
    if statement.value is None:
        return [Other("None")]
    found = (each for each in view.contents if Range.of(each.span) == Range.of(statement))
    return [held for each in found for held in each.by_caller.get(None, ())] or [Other("")]


def _may_fall_through(body: list[ast.stmt]) -> bool:
    match body[-1] if body else None:
        case ast.Return() | ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
            return False
        case ast.While(test=ast.Constant(value=True)) as loop:
            return any(isinstance(each, ast.Break) for each in ast.walk(loop))
        case ast.If() as branch:
            blocks = [branch.body, branch.orelse]
        case ast.With(body=block) | ast.AsyncWith(body=block):
            blocks = [block]
        case ast.Try() as attempt:
            blocks = [attempt.orelse or attempt.body, *(each.body for each in attempt.handlers)]
        case ast.Match(cases=[*_, ast.match_case(ast.MatchAs(None), None)] as cases):
            blocks = [each.body for each in cases]
        case _:
            return True
    return any(map(_may_fall_through, blocks))


def _result_place(text: Text, function: _Function) -> Range:
    """From the end of the parameters to the colon."""

    def position(row: int, column: int) -> Position:
        line = function.lineno + row - 1
        return line, len(text.line(line)[:column].encode())

    lines = (line + "\n" for line in text.lines[function.lineno - 1 :])
    depth, start = 0, None
    for token in tokenize.generate_tokens(lines.__next__):
        if token.type != tokenize.OP:
            continue
        depth += (token.string in "([{") - (token.string in ")]}")
        if depth == 0 and token.string == ")" and start is None:
            start = position(*token.end)
        elif depth == 0 and token.string == ":" and start is not None:
            return Range(start, position(*token.start))
    raise AssertionError(f"{function.name} has no colon")


class _Writer:
    """Writes annotations in the names that a module has, and imports those that it lacks."""

    def __init__(self, text: Text, tree: ast.Module, around: list[_Function]) -> None:
        self._text, self._tree = text, tree
        self._imports = [
            each
            for each in tree.body
            if isinstance(each, ast.Import | ast.ImportFrom) and each.lineno < around[0].lineno
        ]
        self._aliases: dict[str, str] = {}
        """The module's name for each thing that it imports, by that thing's full name."""
        self._taken = {name for node in own_nodes(tree.body) if (name := _name_bound_by(node))}
        for statement in self._imports:
            home = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
            for alias in statement.names:
                self._aliases[home + alias.name] = alias.asname or alias.name
        self._declared = _declared_names(text, tree, around)
        self._needed: dict[str, None] = {}

    def array(self, seen: Seen) -> str:
        tensor = seen.type
        shape = tensor.with_dims(Dim(self._declarable(size), label) for size, label in tensor.dims)
        marker = dtypes.marker_of(tensor.dtype)
        homes = ("shapeful",) if marker in _OUR_MARKERS else ("jaxtyping", "shapeful")
        marker = self._name(marker, *homes)
        module, name = _ARRAYS[seen.kind]
        array = self._name(name, module)
        if tensor.denotation:
            array += f"[{self._name('Literal', 'typing')}[{_quoted(tensor.denotation)}]]"
        return f"{marker}[{array}, {_quoted(shape.shape_text())}]"

    def imports(self) -> list[Edit]:
        lines = "\n".join(self._needed)
        above: list[ast.stmt] = [*self._imports] or self._tree.body[:1] * self._has_docstring()
        if not lines:
            return []
        if above:
            end = self._text.whole_line(Range.of(above[-1]).end[0]).end
            return [Edit(Range(end, end), "\n" + lines)]
        return [Edit(Range((1, 0), (1, 0)), lines + "\n")]

    def _has_docstring(self) -> bool:
        return ast.get_docstring(self._tree) is not None

    def _declarable(self, size: Size) -> Size:
        """A name that no parameter binds would mean nothing to a caller."""
        if isinstance(size, Variadic):
            return size if size.text.removeprefix("*") in self._declared else ANY_AXES
        known = symbols_of(size) <= self._declared
        return size if known else UNKNOWN

    def _name(self, name: str, *homes: str) -> str:
        """`homes` are the modules that have it, the best first."""
        for home in homes:
            if alias := self._aliases.get(f"{home}.{name}"):
                return alias
        for home in homes:
            if alias := self._aliases.get(home):
                return f"{alias}.{name}"
        if name in self._taken:
            self._needed[f"import {homes[0]}"] = None
            return f"{homes[0]}.{name}"
        self._needed[f"from {homes[0]} import {name}"] = None
        self._taken.add(name)
        self._aliases[f"{homes[0]}.{name}"] = name
        return name


def _name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name=name, asname=alias):
            return alias or name.partition(".")[0]
    return None


def _declared_names(text: Text, tree: ast.Module, around: list[_Function]) -> set[str]:
    """The names that a size in the result may use.

    They are `{x}` for a parameter `x`, and the words in the parameters' annotations, in the
    class's size parameters, and in the module's aliases that those name.
    """
    aliases = {
        name: statement.value
        for statement in tree.body
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value
        for node in ast.iter_child_nodes(statement)
        if (name := _name_bound_by(node))
    }
    pending = [x.annotation for each in around for x in parameters(each) if x.annotation]
    words = {f"{{{each.arg}}}" for each in parameters(around[-1])}
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and around[-1] in node.body:
            pending += node.bases
            words.update(each.name for each in getattr(node, "type_params", ()))
    while pending:
        words.update(re.findall(r"\w+", text.within(Range.of(pending.pop()))))
        pending += [aliases.pop(word) for word in words & aliases.keys()]
    return words


def _quoted(text: str) -> str:
    return f'"{text}"' if text.isprintable() and not {'"', "\\"} & set(text) else repr(text)
