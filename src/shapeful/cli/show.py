"""`shapeful show`: Python source with each line's shapes beside it."""

import argparse
import json
import os
import tokenize
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from shapeful.algebra.size import UNKNOWN, Size, symbols_of
from shapeful.algebra.types import TensorType
from shapeful.analysis.report import Report
from shapeful.cli import FAULTS, SOUND, UNUSABLE, print_error
from shapeful.lsp.mypy_errors import MypyError, mypy_errors
from shapeful.lsp.shapes import hints
from shapeful.lsp.text import Text
from shapeful.lsp.view import Problem, View, combined
from shapeful.project import Project
from shapeful.terminal import printable
from shapeful.workspace.environment import absolute, search_path
from shapeful.workspace.settings import SettingsError, find_root, load_settings

_WIDEST: Final = 72
"""A longer line does not push the others' shapes to the right."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a Python file")
    parser.add_argument("--json", action="store_true", help="print every shape and error as JSON")
    add_checking_arguments(parser)


def add_checking_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        metavar="PATH",
        # mypy is run from the project's root.
        type=lambda path: os.path.abspath(path) if os.path.exists(path) else path,
        help="the project's interpreter or virtual environment (default: the active one, or .venv)",
    )
    parser.add_argument("--all-errors", action="store_true", help="report mypy's errors too")


def run(args: argparse.Namespace) -> int:
    try:
        with tokenize.open(args.file) as file:
            text = Text(file.read())
    except (OSError, SyntaxError, UnicodeError) as error:
        print_error(f"{args.file} cannot be read: {getattr(error, 'strerror', None) or error}")
        return UNUSABLE
    path = absolute(args.file)
    try:
        settings = load_settings(root := find_root(path))
        places, texts = search_path(root, args.python), {str(path): text.source}
        project = Project(
            places, root=root, models=settings.models, texts=texts, with_contents=not args.json
        )
        report = project.analyse(path)
        for finding in report.findings:
            if finding.code == "syntax":
                print_error(f"{args.file}:{finding.span.line}: {finding.message}")
                return UNUSABLE
        view = View.of(str(path), text, report, settings)
        if args.all_errors:
            said = mypy_errors(str(path), text, root, args.python)
            view = view._replace(problems=combined(view.problems, said))
    except (SettingsError, MypyError) as error:
        print_error(str(error))
        return UNUSABLE
    errors = [each for each in view.problems if not each.is_note]
    for line in [json.dumps(_as_json(str(path), report, errors))] if args.json else _listing(view):
        print(line)
    return FAULTS if errors else SOUND


def _as_json(path: str, report: Report, errors: list[Problem]) -> dict[str, object]:
    # Two statements on one line may assign the same name.
    types: dict[tuple[str, int, str], list[dict[str, object]]] = defaultdict(list)
    for site in report.values:
        anything = [TensorType()] if site.also_unknown and site.types else []
        for tensor in [*(seen.type for seen in site.types), *anything]:
            known = types[site.span.file, site.line, site.name]
            if (entry := _type_as_json(tensor)) not in known:
                known.append(entry)
    return {
        "values": [
            {"file": file, "line": line, "name": name, "types": types[file, line, name]}
            for file, line, name in sorted(types)
        ],
        "problems": [
            {"file": path, "line": each.place.start[0], "code": each.code, "message": each.message}
            for each in errors
        ],
    }


def _type_as_json(tensor: TensorType) -> dict[str, object]:
    return {
        "dtype": min(tensor.dtype) if len(tensor.dtype) == 1 else None,
        "shape": list(map(_size_as_json, tensor.shape)) if tensor.variadic_at is None else None,
    }


def _size_as_json(size: Size) -> int | str | None:
    if isinstance(size, int):
        return size
    is_declared = size is not UNKNOWN and not any("?" in name for name in symbols_of(size))
    # `#n` is either n or 1.
    return size.text if is_declared and "#" not in size.text else None


def _listing(view: View) -> Iterator[str]:
    text = view.text
    labels: dict[int, list[str]] = defaultdict(list)
    below = defaultdict(list)
    for hint in hints(view, returns=True):
        labels[hint.place.end[0]] += hint.lines
    for problem in view.problems:
        below[problem.place.start[0]].append(problem)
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
