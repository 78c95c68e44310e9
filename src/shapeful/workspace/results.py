"""What is kept of a file's analysis, and the cache that keeps it between runs."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from shapeful.analysis.verdicts import Finding, Loss, Span, Subject, Visit
from shapeful.caching import digest, write_entry


class Result(NamedTuple):
    """The first three are as in a `Report`."""

    findings: list[Finding]
    visits: list[Visit]
    called: list[str]
    stamps: dict[str, int]
    """The result holds while each of these paths has this stamp."""


class ResultCache:
    """One JSON file for each source file. It is not a pickle, since loading one can run code.

    With no folder, results are kept in memory.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._memory: dict[tuple[str, str], Result] = {}

    def has(self, file: str) -> bool:
        """Whether any result for the file is on disk, even one that is out of date."""
        return self._folder is not None and os.path.exists(self._entry(file))

    def load(self, file: str, context: str) -> Result | None:
        """None unless it was saved with this `context`. A damaged entry counts as missing."""
        if self._folder is None:
            return self._memory.get((file, context))
        with suppress(OSError, ValueError, TypeError), open(self._entry(file), "rb") as entry:
            saved_context, findings, visits, called, stamps = json.load(entry)
            if saved_context == context:
                return Result(
                    [Finding(Span(*span), *rest) for span, *rest in findings],
                    [_visit(*each) for each in visits],
                    list(called),
                    dict(stamps),
                )
        return None

    def save(self, file: str, context: str, result: Result) -> None:
        if self._folder is None:
            self._memory[file, context] = result
            return
        write_entry(Path(self._entry(file)), json.dumps([context, *result]))

    def _entry(self, file: str) -> str:
        return f"{self._folder}{os.sep}{digest(file)}.json"


def _visit(subject: Any, entry: str, loss: Any, is_counted: bool) -> Visit:
    return Visit(Subject(*subject), entry, loss and Loss(Span(*loss[0]), *loss[1:]), is_counted)
