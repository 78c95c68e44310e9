"""What `shapeful check` does with Python files and notebooks: check them and print the result."""

import json
import os
import stat
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from shapeful.analysis.verdicts import Finding
from shapeful.cli import FAULTS, SOUND, UNUSABLE, coverage, print_error
from shapeful.cli.analyse_files import analyse_files
from shapeful.cli.coverage import counted
from shapeful.cli.places import Places
from shapeful.terminal import printable
from shapeful.workspace.checker import OUR_FAULT
from shapeful.workspace.checkers import Checkers
from shapeful.workspace.ignores import reported
from shapeful.workspace.results import Result
from shapeful.workspace.settings import Settings


class SourceOptions(NamedTuple):
    ignored_codes: Collection[str]
    enabled_codes: Collection[str]
    as_json: bool
    wants_coverage: bool
    fail_under: float
    jobs: int | None


def check_sources(paths: Sequence[str], checkers: Checkers, options: SourceOptions) -> int:
    """The exit status."""
    names = {os.path.abspath(path): path for path in paths if _is_readable(path)}
    found = analyse_files(list(names), checkers, options.jobs)
    results, places = {file: found[file] for file in names}, Places(names)
    errors, unusable = 0, len(paths) - len(names)
    for file, result in results.items():
        findings = _shown(file, result, checkers.of(file).settings, places, options)
        _print_findings(file, findings, places, options.as_json)
        errors += sum(each.severity == "error" for each in findings)
        unusable += any(x.code == "syntax" or x.message.startswith(OUR_FAULT) for x in findings)
    is_enough = not options.wants_coverage or _print_coverage(results, places, options)
    if not options.as_json and (names or not paths):
        summary = f"{counted(errors, 'error') if errors else 'No errors'} in "
        summary += counted(len(paths), "file")
        print(summary + f", of which {unusable} could not be checked in full" * bool(unusable))
    return UNUSABLE if unusable else FAULTS if errors or not is_enough else SOUND


def _is_readable(path: str) -> bool:
    """Says why, if it is not."""
    try:
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb"):
                return True
        print_error(f"{path} is not a regular file")
    except OSError as error:
        print_error(f"{path}: {error.strerror}")
    return False


def _shown(
    file: str, result: Result, settings: Settings, places: Places, options: SourceOptions
) -> list[Finding]:
    if not result.findings:
        return []
    ignored = (settings.ignore - {*options.enabled_codes}) | {*options.ignored_codes}
    settings = replace(settings, ignore=ignored, enable=settings.enable | {*options.enabled_codes})
    return [
        each._replace(message=places.reworded(file, each.message))
        for each in reported(result.findings, places.text(file), settings)
    ]


def _print_findings(file: str, findings: list[Finding], places: Places, as_json: bool) -> None:
    for span, code, message, severity in findings:
        if severity == "note" or not as_json:
            text = f"{places.label(file, span.line)}: {severity}: {message}"
            print(
                printable(text + f"  [{code}]" * bool(code)), file=sys.stderr if as_json else None
            )
    if as_json:
        problems = [
            places.as_json(file, each.span.line) | {"code": each.code, "message": each.message}
            for each in findings
            if each.severity == "error"
        ]
        print(json.dumps({"file": file, "problems": problems}))


def _print_coverage(results: dict[str, Result], places: Places, options: SourceOptions) -> bool:
    """Whether it is as high as `--fail-under` asks."""
    measured = coverage.measure(results)
    if options.as_json:
        print(json.dumps({"coverage": coverage.as_json(measured, places)}))
    else:
        print(*map(printable, coverage.describe(measured, places)), sep="\n")
    is_enough = measured.percentage >= options.fail_under
    if not is_enough:
        share = coverage.rounded_down(measured.percentage)
        print_error(f"{share}% of the array lines are known, but {options.fail_under:g}% must be")
    return is_enough
