"""Problems, hints and fixes as the Language Server Protocol has them."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Final

from shapeful.analysis.report import Contents
from shapeful.lsp import shapes
from shapeful.lsp.fixes import return_annotation
from shapeful.lsp.text import LineMap, Position, Range
from shapeful.lsp.view import Problem, View
from shapeful.lsp.wire import Json
from shapeful.lsp.workspace import Document
from shapeful.terminal import printable
from shapeful.workspace.settings import CODES

_HERE: Final = Path(__file__).parent
_INSTALLED_PAGE: Final = _HERE / "errors.md"
_PAGE: Final = _INSTALLED_PAGE if _INSTALLED_PAGE.exists() else _HERE.parents[2] / "docs/errors.md"
_ERROR, _INFORMATION = 1, 3
_TYPE_HINT: Final = 1


class Answers:
    """About one file as it is now, in the code units that the editor counts columns in."""

    def __init__(self, document: Document, encoding: str) -> None:
        self._document, self._text, self._encoding = document, document.text, encoding
        self._view = document.view or View(document.text, [], [])

    @cached_property
    def _lines(self) -> LineMap:
        return LineMap(self._view.text, self._text)

    def diagnostic(self, problem: Problem) -> Json:
        found = {
            "range": self._range(problem.place),
            "message": printable(problem.message),
            "severity": _INFORMATION if problem.is_note else _ERROR,
            "source": problem.source,
        }
        if problem.code:
            found["code"] = problem.code
        if problem.code in CODES:
            found["codeDescription"] = {"href": f"{_PAGE.as_uri()}#{problem.code}"}
        return found

    def hints(self, from_callers: Iterable[Contents]) -> list[Json]:
        return [
            {
                "position": self._position(place.end),
                "label": printable(*hint.lines),
                "kind": _TYPE_HINT,
                "paddingLeft": True,
            }
            for hint in shapes.hints(self._view, from_callers)
            if (place := self._lines.forward(hint.place))
        ]

    def hover(self, at: Json, from_callers: Iterable[Contents], markdown: bool) -> Json | None:
        now = self._text.from_editor(at["line"], at["character"], self._encoding)
        position = self._lines.back(now)
        hint = position and shapes.hover(self._view, position, from_callers)
        place = hint and self._lines.forward(hint.place)
        if not hint or not place:
            return None
        text, kind = "\n".join(map(printable, hint.lines)), "plaintext"
        if markdown:
            fence = "``" + max(re.findall("`+", text), key=len, default="") + "`"
            text, kind = f"{fence}python\n{text}\n{fence}", "markdown"
        return {"contents": {"kind": kind, "value": text}, "range": self._range(place)}

    def fixes(self, line: int) -> list[Json]:
        view = self._view
        fix = return_annotation(view, line + 1) if view.text is self._text else None
        if fix is None:
            return []
        edits = [
            {"range": self._range(place), "newText": text.replace("\n", self._text.newline)}
            for place, text in fix.edits
        ]
        action = {
            "title": f"Declare the result as {printable(fix.annotation)}",
            "kind": "quickfix",
            "diagnostics": list(map(self.diagnostic, fix.errors)),
            "edit": {"changes": {self._document.uri: edits}},
        }
        return [action]

    def _range(self, place: Range) -> Json:
        return {"start": self._position(place.start), "end": self._position(place.end)}

    def _position(self, position: Position) -> Json:
        line, character = self._text.to_editor(position, self._encoding)
        return {"line": line, "character": character}
