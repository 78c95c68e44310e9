"""Keeping the findings up to date under dmypy.

At each step of an update, dmypy forgets all errors. It then checks the module that changed, the
functions that use a changed interface, and those that had errors. That is too little for us: an
edit to a helper's body can change the findings in its callers. So once the errors have been
forgotten, the first call from dmypy adds those of all modules again.
"""

import os
from collections.abc import Callable
from typing import ClassVar, Final

from mypy.errors import ErrorInfo, Errors
from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext
from mypy.types import Type

from shapeful.analysis.verdicts import Finding
from shapeful_mypy.findings import Found
from shapeful_mypy.reporting import ReportingPlugin, add_errors

_WAKE_UP_TARGET: Final = "abc.get_cache_token"
"""Any small annotated function that every build has."""


class DaemonPlugin(ReportingPlugin):
    """Outside the daemon it adds nothing to its base."""

    running: ClassVar["DaemonPlugin | None"] = None

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._is_daemon = options.fine_grained_incremental
        self._checked: dict[str, Options] = {}
        """The modules that are reported on."""
        self._shown: dict[str, list[Found]] = {}
        self._step: object = None
        """mypy's table of errors, which is a new one at each step."""
        self._pending: list[str] = []
        """The modules whose findings that table lacks."""

    def get_additional_deps(self, file: MypyFile) -> list[tuple[int, str, int]]:
        """Adds none. dmypy looks for unused ignores before it says that a module is checked."""
        errors = self._errors
        if self._is_daemon and errors and self._step is not None:
            self._notice_step(errors)
            if file.ignored_lines and self._is_reported_on(file.path):
                options = self._checked.get(file.fullname, self.options)
                findings = self._findings.of(file.path)
                add_errors(
                    errors, file, options, [x for x in findings if _is_ignored(x.finding, file)]
                )
        return []

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if self._errors is None:
            return super().get_type_analyze_hook(fullname)
        if self._step is not None:
            self._notice_step(self._errors)
            if self._errors.current_target() == _WAKE_UP_TARGET:
                self._report_pending(self._errors)
        return None

    def _report(self, errors: Errors, file: MypyFile, options: Options) -> None:
        if self._is_daemon:
            DaemonPlugin.running = self
            self._checked[file.fullname] = options
            self._shown[file.path] = self._findings.of(file.path)
            if self._step is None:
                self._step = errors.error_info_map
                _ask_to_be_woken(errors)
        super()._report(errors, file, options)

    def _notice_step(self, errors: Errors) -> None:
        if errors.error_info_map is not self._step:
            self._step, self._pending = errors.error_info_map, list(self._checked)
            self._findings.refresh()

    def _report_pending(self, errors: Errors) -> None:
        modules = self._modules or {}
        while self._pending:
            name = self._pending.pop(0)
            if name in modules and self._is_reported_on(modules[name].path):
                self._report(errors, modules[name], self._checked[name])
        _ask_to_be_woken(errors)

    def has_missed_a_change(self) -> bool:
        """Whether findings have changed with a file that dmypy does not watch, such as a model."""
        self._findings.refresh()
        watched = {os.path.abspath(each.path) for each in (self._modules or {}).values()}

        def is_missed(path: str) -> bool:
            changed = self._findings.changed_files(path)
            is_seen = bool(changed) and watched.issuperset(changed)
            return not is_seen and self._findings.of(path) != self._shown[path]

        return any(is_missed(path) for path in self._shown if os.path.abspath(path) in watched)


def _is_ignored(finding: Finding, file: MypyFile) -> bool:
    lines = range(finding.span.line, finding.span.end_line + 1)
    listed = (file.ignored_lines[line] for line in lines if line in file.ignored_lines)
    return any(not codes or finding.code in codes for codes in listed)


def _ask_to_be_woken(errors: Errors) -> None:
    """An update ends by checking each function that had a message, even one that is not shown."""
    note = ErrorInfo(
        import_ctx=[],
        local_ctx=(None, None),
        line=1,
        column=0,
        end_line=1,
        end_column=0,
        severity="note",
        message="",
        code=None,
        blocker=False,
        only_once=False,
        module=None,
        target=_WAKE_UP_TARGET,
    )
    note.hidden = True
    errors.error_info_map[__name__] = [note]
