"""Problems, hints and fixes as the Language Server Protocol has them."""

import re
from pathlib import Path
from typing import Final

from lsprotocol import types

from shapeful.terminal import printable
from shapeful_mypy import codes
from shapeful_mypy.lsp import shapes
from shapeful_mypy.lsp.fixes import return_annotation
from shapeful_mypy.lsp.module import Problem
from shapeful_mypy.lsp.text import Position, Span
from shapeful_mypy.lsp.workspace import View

_HERE: Final = Path(__file__).parent
_INSTALLED_PAGE: Final = _HERE / "errors.md"
_PAGE: Final = _INSTALLED_PAGE if _INSTALLED_PAGE.exists() else _HERE.parents[2] / "docs/errors.md"


class Answers:
    """About one file, in the code units that the editor counts columns in."""

    def __init__(self, view: View, encoding: str) -> None:
        self._view, self._encoding = view, encoding

    def diagnostics(self, everything: bool) -> list[types.Diagnostic]:
        problems = self._view.problems()
        return [self._diagnostic(each) for each in problems if everything or each.about_tensors]

    def hints(self) -> list[types.InlayHint]:
        lines = self._view.lines
        moved = [(lines.forward(hint.span), hint.label) for hint in shapes.hints(self._view.module)]
        return [
            types.InlayHint(
                self._place(span.end), printable(label), types.InlayHintKind.Type, padding_left=True
            )
            for span, label in moved
            if span
        ]

    def hover(self, at: types.Position, markdown: bool) -> types.Hover | None:
        view, lines = self._view, self._view.lines
        position = lines.back(view.text.from_editor(at.line, at.character, self._encoding))
        hint = position and shapes.hover(view.module, position)
        span = hint and lines.forward(hint.span)
        if not hint or not span:
            return None
        text, kind = printable(hint.label), types.MarkupKind.PlainText
        if markdown:
            fence = "``" + max(re.findall("`+", text), key=len, default="") + "`"
            text, kind = f"{fence}python\n{text}\n{fence}", types.MarkupKind.Markdown
        return types.Hover(types.MarkupContent(kind, text), self._range(span))

    def fixes(self, uri: str, at: types.Range) -> list[types.CodeAction]:
        view = self._view
        fix = None if view.blockers else return_annotation(view.module, at.start.line + 1)
        if fix is None:
            return []
        answered = [
            self._diagnostic(each)
            for each in view.problems()
            if each.code in codes.BY_NAME and each.span.end in [span.end for span in fix.returns]
        ]
        edits = [
            types.TextEdit(self._range(span), text.replace("\n", view.text.newline))
            for span, text in fix.edits
        ]
        return [
            types.CodeAction(
                f"Declare the result as {printable(fix.annotation)}",
                types.CodeActionKind.QuickFix,
                answered or None,
                edit=types.WorkspaceEdit({uri: edits}),
            )
        ]

    def _diagnostic(self, problem: Problem) -> types.Diagnostic:
        severity = types.DiagnosticSeverity
        link = types.CodeDescription(f"{_PAGE.as_uri()}#{problem.code}")
        return types.Diagnostic(
            range=self._range(problem.span),
            message=printable(problem.message),
            severity=severity.Information if problem.is_note else severity.Error,
            code=problem.code,
            code_description=link if problem.code in codes.BY_NAME else None,
            source="shapeful" if problem.about_tensors else "mypy",
        )

    def _range(self, span: Span) -> types.Range:
        return types.Range(*map(self._place, span))

    def _place(self, position: Position) -> types.Position:
        return types.Position(*self._view.text.to_editor(position, self._encoding))
