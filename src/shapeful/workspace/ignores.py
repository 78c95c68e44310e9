"""`# type: ignore` comments, with the meaning that they have in mypy.

y = a @ b  # type: ignore[shape]    silences the codes that it lists
y = a @ b  # type: ignore           silences every code

A comment on any line of an expression counts, and one above the first statement silences the file.
"""

import io
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from shapeful.analysis.report import Finding, Span
from shapeful.workspace.settings import Settings

_IGNORE: Final = re.compile(r"#\s*type:\s*ignore\s*(?:\[([^]#]*)\])?\s*(?:#.*)?")


def reported(findings: Iterable[Finding], text: str, settings: Settings) -> list[Finding]:
    """The findings in a file's `text` that neither the settings nor its comments silence."""
    wanted = [each for each in findings if settings.reports(each.code)]
    if not wanted:
        return []
    comments = IgnoreComments(text)
    return [each for each in wanted if not comments.silence(each.span, each.code)]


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
