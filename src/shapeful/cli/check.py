"""`shapeful check MODEL...`"""

from __future__ import annotations

import argparse
import gc
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import MAX_RANK, TensorType, ValueType
from shapeful.cli import FAULTS, SOUND, UNUSABLE, print_error
from shapeful.cli.terminal import printable
from shapeful.errors import ModelError
from shapeful.graph.annotate import annotate
from shapeful.graph.inference import Report, check_model
from shapeful.graph.loading import read_model, read_outline
from shapeful.graph.saving import write_whole

if TYPE_CHECKING:
    import onnx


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
        "--annotate", metavar="OUT", help="write a copy of the model with the shapes in it"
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
    status = SOUND
    for path in args.models:
        try:
            status = max(status, _check(path, args))
        except ModelError as error:
            print_error(str(error))
            status = UNUSABLE
    return status


def _check(path: str, args: argparse.Namespace) -> int:
    model = read_outline(path) if args.annotate is None else read_model(path)
    try:
        report = check_uncollected(model, dict(args.input))
    except ModelError as error:
        raise ModelError(f"{path} {error}") from None
    for note in report.notes:
        print(printable(f"{path}: note: {note}"), file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(_as_json(report)))
    else:
        for fault in report.problems:
            print(printable(f"{path}: error: {fault}  [{fault.code}]"))
        print(printable(f"{path}: {_summary(model, report)}"))
    if args.annotate is not None:
        _write_annotated(model, report, path, args)
    return FAULTS if report.problems else SOUND


def _summary(model: onnx.ModelProto, report: Report) -> str:
    known, made = report.resolved(model)
    count = len(report.problems)
    faults = "no faults" if not count else "1 fault" if count == 1 else f"{count} faults"
    return f"{faults}; the shapes of {known} of {made} values are known"


def _as_json(report: Report) -> dict[str, object]:
    return {
        "values": {name: _type_as_json(x) for name, x in (report.values | report.inner).items()},
        "problems": [
            {"code": fault.code, "node": fault.node, "message": str(fault)}
            for fault in report.problems
        ],
    }


def _type_as_json(value: ValueType) -> dict[str, object]:
    if not isinstance(value, TensorType):
        return {"dtype": None, "shape": None}
    sizes = [s if isinstance(s, int) else None if s is UNKNOWN else str(s) for s in value.shape]
    return {
        "dtype": min(value.dtype) if len(value.dtype) == 1 else None,
        "shape": sizes if value.variadic_at is None else None,
    }


def _write_annotated(
    model: onnx.ModelProto, report: Report, path: str, args: argparse.Namespace
) -> None:
    if os.path.exists(args.annotate) and os.path.samefile(path, args.annotate):
        raise ModelError(f"--annotate writes a copy, so it needs a name other than {path}")
    annotate(model, report, inputs=bool(args.input))
    write_whole(args.annotate, model.SerializeToString())


def check_uncollected(model: onnx.ModelProto, given: Mapping[str, Sequence[int]]) -> Report:
    """Nearly all that a check makes is kept, so looking in it for cycles would double the time."""
    gc.disable()
    try:
        return check_model(model, given)
    finally:
        gc.enable()
