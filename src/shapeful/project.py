"""Analysing files: the interpreter, joined to the libraries.

    project = Project([Path("src")], root=Path("."))
    for finding in project.analyse(Path("src/app.py")).findings:
        print(finding.span.line, finding.code, finding.message)

These are all the findings. `workspace` applies the settings and the ignore comments.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shapeful.analysis import checking, imports
from shapeful.analysis.interpreter import Interpreter
from shapeful.analysis.report import Listener, Report
from shapeful.analysis.sources import Sources, module_name
from shapeful.libraries import library_for


class Project:
    """Files that share a search path. They share syntax trees, and installed modules once imported.

    `texts` replaces the text of files, as an editor's unsaved buffers do. `with_contents`
    fills in `Report.contents`, which takes time.
    """

    def __init__(
        self,
        search_path: Sequence[Path],
        *,
        root: Path,
        models: Mapping[str, str] | None = None,
        texts: Mapping[str, str] | None = None,
        with_contents: bool = False,
    ) -> None:
        self._search_path = [str(each) for each in search_path]
        self._sources = Sources(self._search_path, texts or {})
        self._root, self._models = root, models or {}
        self._with_contents = with_contents
        self._last_file = ""
        self._runs: dict[str, Interpreter] = {}
        """By the folder that is searched first, since that decides what an import means."""

    def analyse(
        self, path: Path, lines: Sequence[int] | None = None, listener: Listener | None = None
    ) -> Report:
        """With `lines`, the only functions that are checked are those at these lines."""
        file = os.path.abspath(path)
        name, folder = module_name(file)
        sources = self._sources
        if sources.is_installed(file):
            package = os.path.join(folder, name.partition(".")[0])
            sources.checked_packages.add(package + os.sep if os.path.isdir(package) else file)
            self._runs.clear()
            sources.forget_all()
        first = (
            []
            if folder in self._search_path and sources.is_installed(folder + os.sep)
            else [folder]
        )
        sources.search_path = [*first, *self._search_path]
        if file != self._last_file:
            # Another file's top level may have changed the modules that it imports.
            self._forget_own_modules()
        self._last_file = file
        if folder not in self._runs:
            self._runs[folder] = Interpreter(
                sources, library_for, self._root, self._models, self._with_contents
            )
        run = self._runs[folder]
        return checking.check_module(run, imports.module_at(run, file, name), lines, listener)

    def changed(
        self, paths: Iterable[Path | str] = (), texts: Mapping[str, str] | None = None
    ) -> None:
        """Read the project's own modules again. Installed ones are kept, unless among `paths`."""
        files = [os.path.abspath(each) for each in paths]
        self._sources.texts = dict(texts or {})
        if any(map(self._sources.is_installed, files)):
            self._runs.clear()
        self._sources.forget(files)
        self._forget_own_modules()

    def _forget_own_modules(self) -> None:
        self._runs = {folder: run for folder, run in self._runs.items() if run.is_reusable}
        for run in self._runs.values():
            run.forget_own_modules()
