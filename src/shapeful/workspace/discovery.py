"""The files to check in a folder, and the kind of each."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final

_SOURCE_SUFFIXES: Final = (".py", ".pyw", ".ipynb")
_NOT_THE_USERS: Final = ("__pycache__", "node_modules", "site-packages", "dist-packages")
_ENVIRONMENT_MARKS: Final = ("pyvenv.cfg", "conda-meta")
_COPIES: Final = ("build", "dist")


def files_in(folder: str, is_excluded: Callable[[str], bool]) -> Iterator[str]:
    """Python files, notebooks and models. Links to folders are not followed."""

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        inside = (os.path.join(parent, name) for name in sorted(folders))
        folders[:] = [
            os.path.basename(each)
            for each in inside
            if not _is_skipped(each) and not is_excluded(each)
        ]
        for name in sorted(names):
            path = os.path.normpath(os.path.join(parent, name))
            is_wanted = name.lower().endswith((*_SOURCE_SUFFIXES, ".onnx")) and name[0] != "."
            if is_wanted and os.path.isfile(path) and not is_excluded(path):
                yield path


def is_source(path: str) -> bool:
    """A Python file, a notebook or a script. Any other file is taken for a model."""
    suffix = Path(path).suffix.lower()
    if suffix or not os.path.isfile(path):
        return suffix in (*_SOURCE_SUFFIXES, ".pyi")
    with open(path, "rb") as file:
        return file.read(2) == b"#!"


def _is_skipped(folder: str) -> bool:
    name = os.path.basename(folder)
    return (
        name.startswith(".")
        or name in _NOT_THE_USERS
        or (name in _COPIES and not os.path.exists(os.path.join(folder, "__init__.py")))
        or any(os.path.exists(os.path.join(folder, mark)) for mark in _ENVIRONMENT_MARKS)
    )
