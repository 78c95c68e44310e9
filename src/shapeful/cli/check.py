"""`shapeful check PATH...`: its arguments, and the files that they name."""

import argparse
import os
import re
from collections.abc import Iterator, Sequence

from shapeful.caching import user_cache_folder
from shapeful.cli import SOUND, UNUSABLE, print_error
from shapeful.cli.check_sources import SourceOptions, check_sources
from shapeful.errors import ModelError
from shapeful.workspace.checkers import Checkers
from shapeful.workspace.discovery import files_in, is_source
from shapeful.workspace.environment import absolute
from shapeful.workspace.results import ResultCache
from shapeful.workspace.settings import ALL_CODES, OPTIONAL_CODES, SettingsError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a Python file, a notebook, a model or a folder"
    )
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        choices=ALL_CODES,
        metavar="CODE",
        help="let faults with this code pass; may be repeated. One of %(choices)s",
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each file")

    code = parser.add_argument_group("Python files and notebooks")
    code.add_argument(
        "--enable",
        action="append",
        default=[],
        choices=OPTIONAL_CODES,
        help="report this code too, which is off by default",
    )
    code.add_argument(
        "--coverage", action="store_true", help="say what was proved, and where shapes were lost"
    )
    code.add_argument(
        "--fail-under",
        type=_percentage,
        metavar="PERCENT",
        help="fail if fewer of the array lines are known; implies --coverage",
    )
    code.add_argument(
        "--python", metavar="PATH", help="the interpreter or environment that has the packages"
    )
    code.add_argument(
        "--jobs", type=_count, metavar="N", help="the most processes to use (default: all cores)"
    )
    code.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")

    models = parser.add_argument_group("model files")
    models.add_argument(
        "--input",
        action="append",
        default=[],
        type=_given_shape,
        metavar="NAME=1,3,224,224",
        help="try this shape for an input; may be repeated",
    )
    models.add_argument(
        "--annotate", metavar="OUT", help="write a copy of the model with the shapes in it"
    )
    models.add_argument(
        "--force", action="store_true", help="let --annotate replace a file that it did not write"
    )


def _percentage(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]*)?%?", text) or float(text.rstrip("%")) > 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 100")
    return float(text.rstrip("%"))


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 9999")
    return int(text)


def _given_shape(text: str) -> tuple[str, tuple[int, ...]]:
    from shapeful.algebra.types import MAX_RANK

    name, _, sizes = text.rpartition("=")
    parts = sizes.split(",") if sizes else []
    if not name or not all(re.fullmatch(r" *[0-9]{1,18} *", part) for part in parts):
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=1,3,224,224")
    if len(parts) > MAX_RANK:
        raise argparse.ArgumentTypeError(f"{name!r} is given more than {MAX_RANK} axes")
    return name, tuple(map(int, parts))


def run(args: argparse.Namespace) -> int:
    try:
        return _check(args)
    except SettingsError as error:
        print_error(str(error))
        return UNUSABLE


def _check(args: argparse.Namespace) -> int:
    cache = ResultCache(None if args.no_cache else user_cache_folder() / "results")
    checkers = Checkers(cache, args.python)
    named = {os.path.abspath(path): path for path in _files(args.paths, checkers)}
    sources = [path for path in named.values() if is_source(path)]
    models = [path for path in named.values() if not is_source(path)]
    if args.annotate is not None and (len(models) != 1 or len(args.paths) > 1):
        raise ModelError("--annotate takes one model, since it names one file to write")
    if args.input and not models:
        raise ModelError("--input is for model files, and none is given")
    if len(dict(args.input)) < len(set(args.input)):
        raise ModelError("--input gives one input two different shapes")
    wants_coverage = args.coverage or args.fail_under is not None
    if wants_coverage and models and not sources:
        raise ModelError("coverage is for Python files and notebooks, and none is given")
    status = _check_models(models, args, checkers) if models else SOUND
    if sources or not models:
        options = SourceOptions(
            args.ignore, args.enable, args.json, wants_coverage, args.fail_under or 0, args.jobs
        )
        status = max(status, check_sources(sources, checkers, options))
    return status


def _files(paths: Sequence[str], checkers: Checkers) -> Iterator[str]:
    """`exclude` holds for a file that is named too, since pre-commit names every file."""

    def is_excluded(path: str) -> bool:
        return checkers.of(os.path.abspath(path)).settings.excludes(absolute(path))

    for path in paths:
        if os.path.isdir(path):
            if not (found := list(files_in(path, is_excluded))) and not is_excluded(path):
                raise ModelError(f"{path} holds no Python file, notebook or model to check")
            yield from found
        elif not is_excluded(path):
            yield path


def _check_models(paths: Sequence[str], args: argparse.Namespace, checkers: Checkers) -> int:
    # Python files need neither onnx nor NumPy, which take longer to load than most checks take.
    from shapeful.cli.check_model_file import ModelOptions, check_model_file

    status = SOUND
    for path in paths:
        ignored = [*args.ignore, *checkers.of(os.path.abspath(path)).settings.ignore]
        options = ModelOptions(dict(args.input), ignored, args.json, args.annotate, args.force)
        try:
            status = max(status, check_model_file(path, options))
        except ModelError as error:
            print_error(str(error))
            status = UNUSABLE
    return status
