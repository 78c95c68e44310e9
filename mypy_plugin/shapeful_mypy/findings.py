"""The analysis's findings for the files that mypy checks."""

import os
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from mypy.modulefinder import mypy_path
from mypy.options import Options

from shapeful.analysis.verdicts import Finding, Span
from shapeful.caching import stamp_of
from shapeful.workspace.checkers import Checkers
from shapeful.workspace.environment import absolute
from shapeful.workspace.results import Result, ResultCache
from shapeful.workspace.settings import SettingsError


class Found(NamedTuple):
    finding: Finding
    is_enabled: bool
    """Whether `[tool.shapeful]` turns its code on."""


class Findings:
    """Paths are as mypy gives them, and may be relative."""

    def __init__(self, options: Options) -> None:
        is_cached = options.cache_dir != os.devnull and not options.fine_grained_incremental
        self._checkers = Checkers(
            ResultCache(absolute(options.cache_dir) / "shapeful" if is_cached else None),
            options.python_executable,
            # mypy also looks for imports in the working folder.
            [*map(absolute, [*mypy_path(), *options.mypy_path, os.curdir])],
            {
                os.path.abspath(source): decode_source(Path(shadow).read_bytes())
                for source, shadow in options.shadow_file or ()
                if os.path.isfile(shadow)
            },
        )
        self._results: dict[str, Result] = {}

    def were_sought_before(self, path: str) -> bool:
        """Whether an earlier run of mypy reported on this file, and so this one is likely to."""
        return self._checkers.cache.has(os.path.abspath(path))

    def of(self, path: str) -> list[Found]:
        """Those that `# type: ignore` silences are included, so that mypy sees it being used."""
        file = os.path.abspath(path)
        try:
            checker = self._checkers.of(file)
        except SettingsError as error:
            return [Found(Finding(Span(file, 1, 0, 1, 0), "", str(error)), False)]
        settings = checker.settings
        result = checker.recall(file) or checker.analyse(file, wants_syntax_errors=False)
        self._results[path] = result
        kept = (each for each in result.findings if each.code not in settings.ignore)
        return [Found(each, each.code in settings.enable) for each in kept]

    def changed_files(self, path: str) -> list[str]:
        """Those that the last findings for `path` rested on."""
        stamps = self._results[path].stamps if path in self._results else {}
        return [each for each, stamp in stamps.items() if stamp_of(each) != stamp]

    def refresh(self) -> None:
        self._checkers.refresh()
