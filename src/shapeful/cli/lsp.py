"""`shapeful lsp`: the language server, over standard input and output."""

import argparse
import gc
import sys
from contextlib import redirect_stdout

from shapeful.cli import show
from shapeful.lsp.connection import Connection
from shapeful.lsp.server import Server


def add_arguments(parser: argparse.ArgumentParser) -> None:
    show.add_checking_arguments(parser)
    # Many clients add this by themselves.
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    # Python cannot exit while a thread waits on `sys.stdin`, so the reader gets its own.
    source = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    connection = Connection(source, sys.stdout.buffer)
    # What is imported stays, and an analysis makes many objects that soon go.
    gc.freeze()
    gc.set_threshold(50_000, 2, 2)
    # Nothing that is printed may land among the messages.
    with redirect_stdout(sys.stderr):
        return connection.serve(Server(connection, args.python, args.all_errors))
