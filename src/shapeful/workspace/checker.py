"""Checking a project's files as they are on disk, for mypy and for `shapeful check`.

    checker = Checker(settings, search_path(settings.root), ResultCache(folder), {})
    result = checker.recall(file) or checker.analyse(file)

A result is recalled while no file that it rests on has changed.
"""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final

from shapeful.analysis.verdicts import Finding, Span
from shapeful.caching import digest, own_stamp, stamp_of
from shapeful.workspace.notebooks import NotebookError, is_notebook, read_notebook, syntax_error
from shapeful.workspace.reach import Reach
from shapeful.workspace.results import Result, ResultCache
from shapeful.workspace.settings import Settings

if TYPE_CHECKING:
    from shapeful.analysis.report import Report
    from shapeful.project import Project

OUR_FAULT: Final = "shapeful could not check this file, which is a bug in it"
_CLOCK_TICK_NS: Final = 20_000_000
"""A file's times may lag behind the clock by this much."""


class Checker:
    """Make a new one after any file changes. Files are named by absolute paths."""

    def __init__(
        self,
        settings: Settings,
        search_path: Sequence[Path],
        cache: ResultCache,
        texts: Mapping[str, str],
    ) -> None:
        self.settings, self._search_path = settings, search_path
        self._cache, self._texts = cache, texts
        # A relative path to a model is tried from the working folder.
        inputs = (search_path, settings.root, settings.models, settings.exclude, os.getcwd())
        # Such a folder changes whenever a package is installed or removed.
        packages = [stamp_of(str(each)) for each in search_path if each.name.endswith("-packages")]
        self._context = digest((*inputs, texts, packages, own_stamp()))
        self._started = time.time_ns() - _CLOCK_TICK_NS
        self._stamps: dict[str, int] = {}
        self._reach = Reach(list(map(str, search_path)))
        self._project: Project | None = None
        self._results: dict[str, Result] = {}

    def recall(self, file: str) -> Result | None:
        if file not in self._results:
            result = self._cache.load(file, self._context)
            if result and self._is_current(result):
                self._results[file] = result
        return self._results.get(file)

    def analyse(self, file: str, *, wants_syntax_errors: bool = True) -> Result:
        try:
            result = self._result(Path(file), wants_syntax_errors)
        except Exception as error:
            text = f"{OUR_FAULT}: {type(error).__name__}: {error}"
            result = _only(Finding(_whole_line(file, 1), "", text, "note"))
        result.stamps.update(self._stamps_of([file]))
        self._results[file] = result
        self._cache.save(file, self._context, result)
        return result

    def _result(self, path: Path, wants_syntax_errors: bool) -> Result:
        if self.settings.excludes(path):
            return _only()
        if is_notebook(path):
            return self._of_notebook(path)
        read = None if self._texts else self._reach.rules_out_arrays(str(path))
        if read is not None and not (wants_syntax_errors and syntax_error(path.read_bytes())):
            return Result([], [], [], self._stamps_of(read))
        self._project = self._project or self._new_project(self._texts)
        return self._kept(self._project.analyse(path))

    def _of_notebook(self, path: Path) -> Result:
        try:
            notebook = read_notebook(path)
        except NotebookError as error:
            return _only(Finding(_whole_line(str(path), 1), "syntax", str(error)))
        report = self._new_project({str(path): notebook.text}).analyse(path)
        for line, text in notebook.syntax_errors:
            report.findings.append(Finding(_whole_line(str(path), line), "syntax", text))
        report.findings.sort()
        return self._kept(report)

    def _new_project(self, texts: Mapping[str, str]) -> "Project":
        # Loading the interpreter takes longer than a whole check that is answered from the cache.
        from shapeful.project import Project

        root, models = self.settings.root, self.settings.models
        return Project(self._search_path, root=root, models=models, texts=texts)

    def _kept(self, report: "Report") -> Result:
        stamps = self._stamps_of(report.read)
        return Result(report.findings, report.visits, sorted(report.called), stamps)

    def _is_current(self, result: Result) -> bool:
        """Files rest on many of the same paths, so each is looked at once."""
        for path in result.stamps.keys() - self._stamps.keys():
            self._stamp(path)
        return result.stamps.items() <= self._stamps.items()

    def _stamps_of(self, paths: Iterable[str]) -> dict[str, int]:
        """A file that changed since the start may have been read before, so its stamp is void."""
        stamps = {path: self._stamp(path) for path in paths}
        return {path: stamp if stamp < self._started else -1 for path, stamp in stamps.items()}

    def _stamp(self, path: str) -> int:
        if path not in self._stamps:
            self._stamps[path] = stamp_of(path)
        return self._stamps[path]


def _only(*findings: Finding) -> Result:
    return Result(list(findings), [], [], {})


def _whole_line(file: str, line: int) -> Span:
    return Span(file, line, 0, line, 0)
