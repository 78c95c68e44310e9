"""`shapeful stub`: write a typed class for a model, or check that one still fits."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapeful.cli import FAULTS, SOUND
from shapeful.errors import ModelError
from shapeful.graph.saving import write_whole
from shapeful.onnx_files.loading import read_outline
from shapeful.stubs.fitting import differences
from shapeful.stubs.writing import class_name_for, is_as_written, is_class_name, write_stub
from shapeful.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an .onnx file")
    parser.add_argument(
        "--name", type=_class_name, help="the class's name (default: from the file's name)"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="the module to write (default: standard output)"
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="write nothing, and fail if the stub in FILE does not fit the model",
    )
    parser.add_argument("--force", action="store_true", help="replace FILE even if it was edited")


def _class_name(text: str) -> str:
    if not is_class_name(text):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be the name of a stub's class")
    return text


def run(args: argparse.Namespace) -> int:
    return _check(args) if args.check else _write(args)


@contextmanager
def _about(path: str) -> Iterator[None]:
    """Graph checking leaves it to us to say which model is past a limit."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{path} {error}") from None


def _write(args: argparse.Namespace) -> int:
    model, path = read_outline(args.model), Path(args.model)
    with _about(args.model):
        source = write_stub(model, args.name or class_name_for(path.stem), path.name).encode()
    if args.output is None:
        sys.stdout.buffer.write(source)
    elif os.path.exists(args.output) and path.samefile(args.output):
        raise ModelError(f"{args.output} is the model itself: give -o the name of a .py file")
    elif not args.force and _holds_work(args.output):
        raise ModelError(
            f"{args.output} was edited or written by hand. Hold it against the model with "
            "--check, or replace it with --force"
        )
    else:
        write_whole(args.output, source)
    return SOUND


def _holds_work(path: str) -> bool:
    try:
        text = Path(path).read_text("utf-8", "replace") if os.path.isfile(path) else ""
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}") from None
    return bool(text) and not is_as_written(text)


def _check(args: argparse.Namespace) -> int:
    from shapeful.stubs.from_source import read_stubs

    if args.output is None:
        raise ModelError("--check needs the stub's file: add -o FILE")
    model, stubs = read_outline(args.model), read_stubs(args.output, args.name)
    if len(stubs) > 1:
        raise ModelError(f"{args.output} has the stubs {', '.join(stubs)}: choose one with --name")
    ((name, stub),) = stubs.items()
    with _about(args.model):
        found = differences(stub, model, thorough=True)
    verdict = "does not fit" if found else "fits"
    print(printable(f"{args.model} {verdict} {name} in {args.output}" + ":" * bool(found)))
    for line in found:
        print(f"  {printable(line)}")
    return FAULTS if found else SOUND
