"""`shapeful check MODEL...`: its arguments, and the files that they name."""

import argparse
import re

from shapeful.algebra.types import MAX_RANK
from shapeful.cli import SOUND, UNUSABLE, print_error
from shapeful.cli.check_model_file import ModelOptions, check_model_file
from shapeful.errors import ModelError
from shapeful.graph.problems import FAULT_CODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="an .onnx file")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=_given_shape,
        metavar="NAME=1,3,224,224",
        help="try this shape for an input; may be repeated",
    )
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        choices=FAULT_CODES,
        metavar="CODE",
        help="let faults with this code pass; may be repeated. One of %(choices)s",
    )
    parser.add_argument(
        "--annotate", metavar="OUT", help="write a copy of the model with the shapes in it"
    )
    parser.add_argument(
        "--force", action="store_true", help="let --annotate replace a file that it did not write"
    )
    parser.add_argument(
        "--json", action="store_true", help="print every value's type and the faults as JSON"
    )


def _given_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    parts = sizes.split(",") if sizes else []
    if not name or not all(re.fullmatch(r" *[0-9]{1,18} *", part) for part in parts):
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=1,3,224,224")
    if len(parts) > MAX_RANK:
        raise argparse.ArgumentTypeError(f"{name!r} is given more than {MAX_RANK} axes")
    return name, tuple(map(int, parts))


def run(args: argparse.Namespace) -> int:
    if args.annotate is not None and len(args.models) > 1:
        raise ModelError("--annotate takes one model, since it names one file to write")
    if len(dict(args.input)) < len(set(args.input)):
        raise ModelError("--input gives one input two different shapes")
    options = ModelOptions(dict(args.input), args.ignore, args.json, args.annotate, args.force)
    status = SOUND
    for path in args.models:
        try:
            status = max(status, check_model_file(path, options))
        except ModelError as error:
            print_error(str(error))
            status = UNUSABLE
    return status
