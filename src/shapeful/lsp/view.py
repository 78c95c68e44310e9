"""What the analysis found in one file, in the form that hints, hovers and fixes are made from."""

from collections.abc import Iterable
from typing import NamedTuple

from shapeful.analysis.report import Contents, Finding, Report
from shapeful.lsp.text import LineMap, Range, Text
from shapeful.workspace.ignores import reported
from shapeful.workspace.settings import CODES, Settings


class Problem(NamedTuple):
    place: Range
    message: str
    code: str
    is_note: bool = False
    source: str = "shapeful"


class View(NamedTuple):
    text: Text
    """The text that was analysed, which all positions here refer to."""
    problems: list[Problem]
    contents: list[Contents]

    @staticmethod
    def of(path: str, text: Text, report: Report, settings: Settings) -> "View":
        problems = problems_in(text, report.findings, settings)
        return View(text, problems, [each for each in report.contents if each.span.file == path])


def problems_in(text: Text, findings: Iterable[Finding], settings: Settings) -> list[Problem]:
    """Those that neither the settings nor a comment silences."""
    return [
        Problem(Range.of(span), message, code, severity == "note")
        for span, code, message, severity in reported(findings, text.source, settings)
    ]


def moved(problems: Iterable[Problem], checked: Text, now: Text) -> list[Problem]:
    """The problems whose lines are untouched, where those lines are now."""
    if checked is now:
        return list(problems)
    lines = LineMap(checked, now)
    return [each._replace(place=at) for each in problems if (at := lines.forward(each.place))]


def combined(ours: list[Problem], from_mypy: Iterable[Problem]) -> list[Problem]:
    """If the project lists our plugin, mypy repeats what we say."""
    said = {each.message for each in ours}
    return ours + [
        each for each in from_mypy if each.message not in said and each.code not in CODES
    ]
