"""Finding the files that a program reads, such as its models and its settings.

A relative path is tried from the working folder, then the project's root, then the folder of the
user's file that is running. Only regular files count, and nothing is downloaded.
"""

import os
from pathlib import PurePath

from shapeful.analysis.run import Run
from shapeful.analysis.values import Class, Unknown, Value, primitive


class Contents(Unknown):
    """All the text or bytes of a known file. They are read only if something needs them."""

    __slots__ = ("path",)

    def __init__(self, path: str, cls: Class) -> None:
        super().__init__("outside", None, cls)
        self.path = path


def path_text(value: Value) -> str | None:
    value = primitive(value)
    return os.fspath(value) if isinstance(value, str | PurePath) else None


def places_of(run: Run, value: Value) -> list[str]:
    """The absolute paths that it may mean. There are none if the program may have written it."""
    text = path_text(value)
    if not text or run.may_have_written(text):
        return []
    own = [os.path.dirname(e.source.path) for e in run.frame.chain() if not e.source.installed]
    folders = (os.getcwd(), str(run.root), *own[:1])
    return [os.path.normpath(os.path.join(folder, text)) for folder in folders]


def find_file(run: Run, value: Value) -> str | None:
    """The absolute path. The result of the analysis then rests on each place that was tried."""
    return next((path for path in places_of(run, value) if is_file(run, path)), None)


def is_file(run: Run, path: str) -> bool:
    run.log.read.add(path)
    return os.path.isfile(path)


def head_of(path: str, length: int) -> bytes:
    """Up to this many bytes, or none if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return file.read(length)
    except OSError:
        return b""


def unknown_file(run: Run, what: str) -> Unknown:
    return run.unknown(f"the {what} is not known, or is not there to be read", "outside")
