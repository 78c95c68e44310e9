"""The `shapeful` command.

`shapeful check .` imports the module `check`, and only that one, so that it starts quickly. That
passes Python files to `check_sources`, and models to `check_model_file`.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Final, TextIO

from shapeful import __version__
from shapeful.errors import ModelError
from shapeful.terminal import printable

SOUND: Final = 0
FAULTS: Final = 1
UNUSABLE: Final = 2
_INTERRUPTED: Final = 130
_PIPE_CLOSED: Final = 141

_COMMANDS: Final = {
    "inspect": "show a model's signature, opsets, operators and parameters",
    "check": "find impossible shapes and dtypes in Python files, notebooks and models",
    "stub": "write a typed Python class for a model",
    "show": "print Python source with each line's shapes beside it",
    "lsp": "run the language server, which shows shapes in an editor",
}
"""Each is a module of this package, with `add_arguments(parser)` and `run(args) -> int`."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and give its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except ModelError as error:
        print_error(str(error))
        _flush_or_discard(sys.stdout)
        return UNUSABLE
    except BrokenPipeError:
        _discard(sys.stdout)
        return _PIPE_CLOSED
    except OSError as error:
        print_error(f"{error.filename or 'the output cannot be written'}: {error.strerror}")
        _flush_or_discard(sys.stdout)
        return UNUSABLE
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _discard(stream: TextIO) -> None:
    """Python flushes once more as it exits, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _flush_or_discard(stream: TextIO, text: str = "") -> None:
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        _discard(stream)


def print_error(text: str) -> None:
    """Say in one line why an input is unusable."""
    _flush_or_discard(sys.stderr, f"shapeful: {printable(text)}\n")


def _run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="shapeful",
        description="Find wrong shapes, layouts and dtypes in Python code and ONNX models.",
        epilog="Exit status: 0 sound, 1 faults found, 2 unusable input.",
    )
    parser.add_argument("--version", action="version", version=f"shapeful {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    try:
        args = parser.parse_args(argv)
    except SystemExit as stop:
        return UNUSABLE if stop.code else SOUND
    return int(args.run(args))
