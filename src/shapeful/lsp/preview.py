"""Errors that are shown before a long analysis has finished.

An edit most likely breaks its own function, or one that calls it. So those are checked first, on
their own, and then the whole file is. An error is shown as soon as either pass finds it.
"""

import ast
from collections.abc import Callable, Collection, Iterator

from shapeful.analysis.report import Finding
from shapeful.lsp.text import LineMap, Range, Text
from shapeful.lsp.view import Problem, View, moved, problems_in
from shapeful.workspace.settings import Settings


class Preview:
    """It lasts from one finished analysis to the next, over any number of edits."""

    def __init__(
        self, last: View, settings: Settings, show: Callable[[list[Problem]], object]
    ) -> None:
        self._last, self._settings, self._show = last, settings, show
        self._text, self._problems = last.text, last.problems
        self._count_shown = len(last.problems)
        self._edited: set[Range] = set()
        """The functions that have been edited, as they stood in the last analysis."""
        self._starts: set[int] = set()
        """The lines at which they start now."""
        self._found: set[Finding] = set()

    def begin(self, text: Text) -> list[int]:
        """Move on to this text, and give the lines of the functions to check first."""
        self._text, self._problems = text, moved(self._problems, self._text, text)
        self._found = set()
        lines = LineMap(self._last.text, text)
        self._edited.update(
            each
            for each in _functions(self._last.text)
            # A line that is added at a function's end comes after its last.
            if lines.edited and lines.edited[0] - 1 <= each.end[0]
            if each.start[0] <= lines.edited[-1]
        )
        own = sorted(each.start[0] for each in self._edited)
        inside = {line for start, end in self._edited for line in range(start[0], end[0] + 1)}
        callers = {
            caller[1]
            for span, _, by_caller in self._last.contents
            if span.line in inside
            for caller in by_caller
            if caller and caller[0] == span.file
        }
        self._starts = set(map(lines.near, own))
        return [*map(lines.near, [*own, *sorted(callers)])]

    def add(self, findings: Collection[Finding]) -> None:
        if self._found.issuperset(findings):
            return
        self._found.update(findings)
        taken = {(each.place.start[0], each.code) for each in self._problems}
        # Whether a shape counts as lost depends on the rest of the file.
        errors = (each for each in findings if each.code != "unknown-shape")
        found = problems_in(self._text, errors, self._settings)
        if new := [each for each in found if (each.place.start[0], each.code) not in taken]:
            self._problems += new
            self._publish()

    def withdraw_mended(self) -> None:
        """After the first pass: an edited function's errors that were not found again are gone."""
        edited = [each for each in _functions(self._text) if each.start[0] in self._starts]
        found = {(each.span.line, each.code) for each in self._found}
        self._problems = [
            each
            for each in self._problems
            if each.is_note
            or (each.place.start[0], each.code) in found
            or not any(function.holds(each.place.start) for function in edited)
        ]

    def flush(self) -> None:
        """Show what has been withdrawn, here or by an edit to its line."""
        if len(self._problems) != self._count_shown:
            self._publish()

    def _publish(self) -> None:
        self._count_shown = len(self._problems)
        self._show([*self._problems])


def _functions(text: Text) -> Iterator[Range]:
    """Those of the top level, and the methods of its classes."""
    for statement in text.tree.body if text.tree else ():
        for node in statement.body if isinstance(statement, ast.ClassDef) else [statement]:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield Range.of(node)
