"""`# type: ignore` comments, with the meaning that they have in mypy.

y = a @ b  # type: ignore[shape]    silences the codes that it lists
y = a @ b  # type: ignore           silences every code

A comment on any line of an expression counts, and one above the first statement silences the file.
mypy's options for one file count too, such as `# mypy: disable-error-code="shape"`.
"""

import io
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Final

from shapeful.analysis.verdicts import Finding, Span
from shapeful.workspace.settings import Settings

_IGNORE: Final = re.compile(r"#\s*type:\s*ignore\s*(?:\[([^]#]*)\])?\s*(?:#.*)?")
_FILE_OPTIONS: Final = re.compile(r"^# mypy: (.*)", re.MULTILINE)


def reported(findings: Iterable[Finding], text: str, settings: Settings) -> list[Finding]:
    """The findings in a file's `text` that neither the settings nor its comments silence."""
    options = " ".join(_FILE_OPTIONS.findall(text)).replace("_", "-")
    enabled, disabled = _codes_in(options, "enable"), _codes_in(options, "disable")
    if re.search(r"(?<!-)ignore-errors(?! *= *[fF0])", options):
        return [each for each in findings if each.code == "syntax"]
    settings = replace(
        settings, ignore=settings.ignore | disabled, enable=settings.enable | enabled
    )
    wanted = [each for each in findings if settings.reports(each.code)]
    if not wanted:
        return []
    comments = IgnoreComments(text)
    return [each for each in wanted if not comments.silence(each.span, each.code)]


def _codes_in(options: str, verb: str) -> set[str]:
    lists = re.findall(rf'{verb}-error-code *= *("[^"]*"|[\w-]+)', options)
    return {code for each in lists for code in re.findall(r"[\w-]+", each)}


class IgnoreComments:
    def __init__(self, text: str) -> None:
        self._codes: dict[int, list[str]] = {}
        """By line. An empty list is for every code."""
        self._covers_file = False
        if "type:" in text:
            with suppress(tokenize.TokenError, SyntaxError):
                self._read(text)

    def _read(self, text: str) -> None:
        is_at_top = True
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            if token.type != tokenize.COMMENT:
                is_at_top &= token.type == tokenize.NL
            elif found := _IGNORE.fullmatch(token.string):
                self._codes[token.start[0]] = (found[1] or "").replace(",", " ").split()
                self._covers_file |= is_at_top

    def silence(self, span: Span, code: str) -> bool:
        if code == "syntax":
            return False
        lines = range(span.line, span.end_line + 1)
        listed = (self._codes[line] for line in lines if line in self._codes)
        return self._covers_file or any(not codes or code in codes for codes in listed)
