"""`shapeful show`: Python source with each line's shapes beside it."""

import argparse
import os
import tokenize
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

from shapeful.cli import FAULTS, SOUND, UNUSABLE, print_error
from shapeful.terminal import printable

if TYPE_CHECKING:
    from shapeful_mypy.lsp.module import Module, Problem

_WIDEST: Final = 72
"""A longer line does not push the others' shapes to the right."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a Python file")
    add_checking_arguments(parser)


def add_checking_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        metavar="PATH",
        # mypy is run from the project's root.
        type=lambda path: (
            os.path.abspath(os.path.expanduser(path)) if os.path.exists(path) else path
        ),
        help="the project's interpreter or virtual environment (default: the active one, or .venv)",
    )
    parser.add_argument("--all-errors", action="store_true", help="report mypy's other errors too")


def run(args: argparse.Namespace) -> int:
    from shapeful_mypy.lsp.project import UnusableError, Warnings, log
    from shapeful_mypy.lsp.workspace import Workspace, key_for

    try:
        with tokenize.open(args.file) as file:
            source = file.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        print_error(f"{args.file} cannot be read: {getattr(error, 'strerror', None) or error}")
        return UNUSABLE
    log.addHandler(Warnings(print_error))
    path, start = key_for(args.file), os.getcwd()
    workspace = Workspace(args.python)
    workspace.hold({path: source})
    try:
        view = workspace.view(path)
    except UnusableError as error:
        print_error(f"{args.file} cannot be checked: {error}")
        return UNUSABLE
    finally:
        os.chdir(start)
    if view.blockers:
        print_error(f"{args.file}:{view.blockers[0].span.start[0]}: {view.blockers[0].message}")
        return UNUSABLE
    problems = [each for each in view.problems() if args.all_errors or each.about_tensors]
    for line in _listing(view.module, problems):
        print(line)
    return SOUND if all(each.is_note for each in problems) else FAULTS


def _listing(module: "Module", problems: "list[Problem]") -> Iterator[str]:
    from shapeful_mypy.lsp.shapes import hints

    text = module.text
    labels, below = defaultdict(list), defaultdict(list)
    for hint in hints(module, returns=True):
        labels[hint.span.end[0]].append(hint.label)
    for problem in problems:
        below[problem.span.start[0]].append(problem)
    widths = (_width(text.line(number)) for number in labels)
    margin = max((width for width in widths if width <= _WIDEST), default=0)
    for number, line in enumerate(text.source.removesuffix("\n").split("\n"), 1):
        beside = printable("; ".join(labels[number]))
        yield _shown(line) + (" " * (margin - _width(line)) + f"  # {beside}") * bool(beside)
        for (start, end), message, code, is_note, _ in below[number]:
            indent = _width(text.before(start))
            stop = _width(text.before(end) if end[0] == number else line)
            verdict = f"note: {message}" if is_note else f"error: {message}  [{code}]"
            yield f"{' ' * indent}{'^' * max(stop - indent, 1)} {printable(verdict)}"


def _shown(line: str) -> str:
    return printable(line.expandtabs(4))


def _width(line: str) -> int:
    """In a terminal's cells."""
    return sum(
        0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF")
        for each in _shown(line)
    )
