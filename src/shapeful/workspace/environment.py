"""Where a project's imports are found.

An environment is read, never run: its interpreter and its `.pth` files could run anything.
"""

import ast
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from shapeful.workspace.settings import SettingsError, enclosing_folders

_PACKAGE_FOLDERS: Final = (
    "lib*/python3*/site-packages",
    "Lib/site-packages",
    "local/lib/python3*/dist-packages",
    "lib/python3/dist-packages",
)


def search_path(root: Path, python: str | None = None) -> list[Path]:
    """The project's folders, then its environment's packages, then those beside shapeful.

    The environment is the first of: `python`, which is an interpreter or an environment's folder,
    the active virtual environment, and the nearest `.venv`.
    """
    if python == sys.executable:
        prefix: Path | None = None
    else:
        prefix = _prefix_of(python) if python else _default_prefix(root)
    folders = [root, root / "src"]
    folders += [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    folders.append(Path(sysconfig.get_path("stdlib")))
    if prefix and prefix != Path(sys.prefix):
        folders += _packages_in(prefix)
    # The first entry is the folder of the script that started us.
    for each in map(Path, sys.path[0 if sys.flags.safe_path else 1 :]):
        folders += [each, *_editable_folders(each)]
    return [each for each in dict.fromkeys(map(absolute, folders)) if each.is_dir()]


def absolute(path: str | Path) -> Path:
    """With no `..` in it. Links stay as they are, since a module is named by where it is found."""
    return Path(os.path.abspath(path))


def is_installed(file: str) -> bool:
    """Whether this absolute path is in an environment's packages, and so is not the user's."""
    return f"{os.sep}site-packages{os.sep}" in file or f"{os.sep}dist-packages{os.sep}" in file


def _default_prefix(root: Path) -> Path | None:
    # pre-commit activates an environment that has nothing but shapeful.
    active = os.environ.get("VIRTUAL_ENV")
    if active and not ("PRE_COMMIT" in os.environ and active == sys.prefix):
        return absolute(active)
    nearby = (folder / ".venv" for folder in enclosing_folders(root))
    return next(filter(Path.is_dir, nearby), None)


def _prefix_of(python: str) -> Path:
    given = os.path.expanduser(python)
    place = absolute(given if os.path.exists(given) else shutil.which(given) or given)
    if place.exists():
        for prefix in (place, *place.parents[:2]):
            if prefix.is_dir() and any(_packages_in(prefix)):
                return prefix
    raise SettingsError(f"{python} is not a Python interpreter or an environment's folder")


def _packages_in(prefix: Path) -> Iterator[Path]:
    for pattern in _PACKAGE_FOLDERS:
        for folder in sorted(prefix.glob(pattern)):
            yield folder
            for file in sorted(folder.glob("*.pth")):
                lines = map(str.strip, file.read_text("utf-8-sig", "replace").splitlines())
                yield from (folder / each for each in lines if os.path.isdir(folder / each))
            yield from _editable_folders(folder)


def _editable_folders(folder: Path) -> Iterator[Path]:
    """setuptools lists an editable install's packages in a Python file, not in a `.pth` file."""
    if folder.name.endswith("-packages"):
        for finder in sorted(folder.glob("__editable__*_finder.py")):
            if found := re.search(r"^MAPPING\b.*?= (\{.*\})$", finder.read_text("utf-8"), re.M):
                yield from (Path(each).parent for each in ast.literal_eval(found[1]).values())
