"""`shapeful lsp`: the language server, over standard input and output."""

import argparse
from importlib.util import find_spec

from shapeful.cli import SOUND, UNUSABLE, print_error, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    show.add_checking_arguments(parser)
    # Many clients add this by themselves.
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if find_spec("pygls") is None:
        print_error("the language server needs pygls: install shapeful with its extra [lsp]")
        return UNUSABLE
    from shapeful_mypy.lsp.server import serve

    serve(args.python, args.all_errors)
    return SOUND
