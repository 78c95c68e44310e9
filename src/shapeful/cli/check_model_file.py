"""What `shapeful check` does with one model file: check it, print the result, and annotate it."""

from __future__ import annotations

import filecmp
import gc
import json
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import TensorType, ValueType
from shapeful.cli import FAULTS, SOUND
from shapeful.errors import ModelError
from shapeful.graph.annotate import annotated_copy, is_annotated_copy
from shapeful.graph.inference import Report, check_model
from shapeful.graph.saving import write_whole
from shapeful.onnx_files.loading import all_tensors, external_span, read_model, read_outline
from shapeful.terminal import printable

if TYPE_CHECKING:
    import onnx


class ModelOptions(NamedTuple):
    input_shapes: Mapping[str, Sequence[int]]
    ignored_codes: Collection[str] = ()
    as_json: bool = False
    annotate_to: str | None = None
    force: bool = False


def check_model_file(path: str, options: ModelOptions) -> int:
    """The exit status. Raises `ModelError` if the file or the options are unusable."""
    target = options.annotate_to
    model = read_outline(path) if target is None else read_model(path)
    if target is not None:
        _require_replaceable(target, path, options.force)
        _require_no_other_weights(target, path, model)
    try:
        found = check_uncollected(model, options.input_shapes)
    except ModelError as error:
        raise ModelError(f"{path} {error}") from None
    kept = [fault for fault in found.problems if fault.code not in options.ignored_codes]
    report = found._replace(problems=kept)
    for note in report.notes:
        print(printable(f"{path}: note: {note}"), file=sys.stderr if options.as_json else None)
    if options.as_json:
        print(json.dumps(_as_json(report)))
    else:
        for fault in report.problems:
            print(printable(f"{path}: error: {fault}  [{fault.code}]"))
        print(printable(f"{path}: {_summary(model, report, len(found.problems) - len(kept))}"))
    if target is not None:
        write_whole(target, annotated_copy(model, report, inputs=bool(options.input_shapes)))
    return FAULTS if report.problems else SOUND


def check_uncollected(model: onnx.ModelProto, given: Mapping[str, Sequence[int]]) -> Report:
    """Nearly all that a check makes is kept, so looking in it for cycles would double the time."""
    gc.disable()
    try:
        return check_model(model, given).with_refusals()
    finally:
        gc.enable()


def _require_replaceable(target: str, path: str, force: bool) -> None:
    if not os.path.isfile(target):
        return
    if os.path.samefile(path, target):
        raise ModelError(f"--annotate writes a copy, so it needs a name other than {path}")
    if not force and os.path.getsize(target) and not is_annotated_copy(target):
        raise ModelError(
            f"{target} exists, and is not as --annotate wrote it. Choose another name, or replace "
            "it with --force"
        )


def _require_no_other_weights(target: str, path: str, model: onnx.ModelProto) -> None:
    """The copy looks for external data in its own folder, where another model's may lie."""
    outside = (each for each in all_tensors(model) if each.data_location == each.EXTERNAL)
    for location in {external_span(each)[0] for each in outside}:
        ours, theirs = (Path(each).parent / location for each in (path, target))
        if theirs == Path(target) or (theirs.is_file() and not filecmp.cmp(ours, theirs)):
            raise ModelError(f"{target} would take {theirs} for its weights. Choose another place")


def _summary(model: onnx.ModelProto, report: Report, ignored: int) -> str:
    known, made = report.resolved(model)
    count = len(report.problems)
    faults = "no faults" if not count else "1 fault" if count == 1 else f"{count} faults"
    faults += f" ({ignored} ignored)" if ignored else ""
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
