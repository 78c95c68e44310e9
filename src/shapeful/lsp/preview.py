"""Errors that are shown before a long analysis has finished.

An edit most likely breaks its own function, or one that calls it. So those are checked first, on
their own, and then the whole file is. An error is shown as soon as either pass finds it.
"""

import ast
from collections.abc import Callable, Collection

from shapeful.analysis.report import Finding
from shapeful.lsp.text import LineMap, Range, Text
from shapeful.lsp.view import Problem, View, moved, problems_in
from shapeful.workspace.settings import Settings


def lines_to_check_first(view: View, now: Text) -> list[int]:
    """The edited lines, then the outermost functions whose calls led into the edited ones."""
    lines = LineMap(view.text, now)
    if not lines.edited or view.text.tree is None:
        return []
    functions = [
        Range.of(node)
        for statement in view.text.tree.body
        for node in (statement.body if isinstance(statement, ast.ClassDef) else [statement])
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and node.lineno <= lines.edited[-1]
        # A line that is added at a function's end comes after its last.
        and lines.edited[0] <= Range.of(node).end[0] + 1
    ]
    callers = {
        caller.line
        for span, _, by_caller in view.contents
        if any(start[0] <= span.line <= end[0] for start, end in functions)
        for caller in by_caller
        if caller and caller.file == span.file
    }
    return [*map(lines.near, [*(each.start[0] for each in functions), *sorted(callers)])]


class Preview:
    """The last analysis's problems on the lines that are untouched, and those found since."""

    def __init__(
        self, last: View, text: Text, settings: Settings, show: Callable[[list[Problem]], object]
    ) -> None:
        self._text, self._settings, self._show = text, settings, show
        self._problems = moved(last.problems, last.text, text)
        self._shown = len(last.problems)
        self._known: set[Finding] = set()

    def add(self, findings: Collection[Finding]) -> None:
        if self._known.issuperset(findings):
            return
        self._known.update(findings)
        taken = {(each.place.start[0], each.code) for each in self._problems}
        found = problems_in(self._text, findings, self._settings)
        if new := [each for each in found if (each.place.start[0], each.code) not in taken]:
            self._problems += new
            self._publish()

    def withdraw_mended(self) -> None:
        """After the first pass, the errors of edited lines that were not found again are gone."""
        if len(self._problems) != self._shown:
            self._publish()

    def _publish(self) -> None:
        self._shown = len(self._problems)
        self._show(self._problems)
