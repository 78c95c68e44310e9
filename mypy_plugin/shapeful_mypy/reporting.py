"""Reporting the analysis's findings as mypy's errors.

The analysis runs apart from mypy, on the source. When mypy has checked a module, that module's
findings are added to its errors, and mypy then applies its own options and `# type: ignore`.

mypy's cache notices a change to what a module imports only if an interface changes. Findings also
rest on the bodies of functions and on model files, so their digest is part of the cache's key.
"""

import os
from collections.abc import Callable, Iterable
from typing import cast

from mypy.errors import Errors
from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext, ReportConfigContext
from mypy.semanal import SemanticAnalyzer
from mypy.typeanal import TypeAnalyser
from mypy.types import Type

from shapeful.caching import digest
from shapeful_mypy import codes
from shapeful_mypy.findings import Findings, Found
from shapeful_mypy.size_parameters import SizeParameterPlugin


class ReportingPlugin(SizeParameterPlugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._findings = Findings(options)
        self._errors: Errors | None = None

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        """Only a hook is shown mypy's errors. Every module has a `__name__: str` to call this."""
        return self._find_errors if not self._errors and fullname == "builtins.str" else None

    def _find_errors(self, ctx: AnalyzeTypeContext) -> Type:
        self._errors = cast(SemanticAnalyzer, cast(TypeAnalyser, ctx.api).api).errors
        return ctx.api.analyze_type(ctx.type)

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        if ctx.path.endswith(".pyi"):
            return None
        # When it reads its cache, mypy does not yet know which modules it will report on.
        is_wanted = not ctx.is_check and self._is_reported_on(ctx.path)
        if is_wanted or self._findings.were_sought_before(ctx.path):
            return digest(self._findings.of(ctx.path))
        return None

    def get_additional_indirect_deps(self, file: MypyFile) -> set[str]:
        """Adds none. It is the one call that mypy makes when it has checked a module."""
        if self._errors and self._is_reported_on(file.path):
            self._report(self._errors, file, self._errors.options)
        return set()

    def _is_reported_on(self, path: str) -> bool:
        """Installed packages are not, nor are stubs, folders and the text of `mypy -c`."""
        is_silenced = not self._errors or path in self._errors.ignored_files
        return not is_silenced and not path.endswith(".pyi") and os.path.isfile(path)

    def _report(self, errors: Errors, file: MypyFile, options: Options) -> None:
        add_errors(errors, file, options, self._findings.of(file.path))


def add_errors(errors: Errors, file: MypyFile, options: Options, findings: Iterable[Found]) -> None:
    """They belong to no function, so dmypy does not drop them when it checks one again."""
    before = errors.file, errors.target_module, errors.options, errors.scope
    errors.set_file(file.path, None, options)
    errors.set_file_ignored_lines(file.path, file.ignored_lines)
    for (span, code, message, severity), is_enabled in findings:
        if code == "syntax":
            # mypy has read it, so it has a parser for a newer Python than the one that runs us.
            message, severity = f"shapeful cannot read this file: {message}", "note"
        errors.report(
            span.line,
            span.column,
            message,
            (codes.ENABLED if is_enabled else codes.DEFAULT).get(code),
            severity=severity,
            origin_span=range(span.line, span.end_line + 1),
            end_line=span.end_line,
            end_column=span.end_column,
        )
    errors.set_file(*before)
