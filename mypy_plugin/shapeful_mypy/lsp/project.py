"""The project that a file belongs to: its root, its mypy configuration and its environment."""

import hashlib
import io
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Final

from mypy.defaults import CONFIG_NAMES, SHARED_CONFIG_NAMES
from mypy.main import process_options
from mypy.modulefinder import get_search_dirs
from mypy.options import Options
from mypy.version import __version__ as mypy_version

CONFIGURATIONS: Final = (*CONFIG_NAMES, *SHARED_CONFIG_NAMES)
_ROOT_MARKS: Final = (*CONFIGURATIONS, ".venv", ".git", ".hg")
_PYTHON: Final = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
log: Final = logging.getLogger("shapeful")


class UnusableError(Exception):
    """A file cannot be checked at all. The text says why."""


class Warnings(logging.Handler):
    """Hands on what the user should see of the log."""

    def __init__(self, show: Callable[[str], object]) -> None:
        super().__init__(logging.WARNING)
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


def root_of(path: str, folders: Sequence[str]) -> str:
    """Where mypy would be run from. `folders` are those that the editor has open."""
    parents = Path(path).parents
    for folder in parents:
        if str(folder) in folders or any(os.path.exists(folder / each) for each in _ROOT_MARKS):
            return str(folder)
    return str(next((each for each in parents if not (each / "__init__.py").exists()), parents[0]))


def options_for(root: str, python: str | None) -> Options:
    """The project's options, less our plugin and all that writes files. Enters the root."""
    if tuple(map(int, mypy_version.split(".")[:2])) < (2, 5):
        raise UnusableError(f"this needs mypy 2.5 or later, but {mypy_version} is installed")
    os.chdir(root)
    get_search_dirs.cache_clear()
    complaints = io.StringIO()
    try:
        _, options = process_options([], complaints, complaints, require_targets=False)
    except SystemExit:
        raise UnusableError(complaints.getvalue().strip().rpartition("\n")[2]) from None
    if complaints.getvalue():
        log.warning("%s", complaints.getvalue().strip())
    if python is not None:
        options.python_executable = _interpreter(python)
    elif options.python_executable == sys.executable:
        places = (os.environ.get("VIRTUAL_ENV"), os.path.join(root, ".venv"))
        found = (each for each in map(_interpreter, filter(None, places)) if os.path.isfile(each))
        options.python_executable = next(found, sys.executable)
    if options.python_executable and options.python_version == sys.version_info[:2]:
        options.python_version = _version_of(options.python_executable)
    options.plugins = [name for name in options.plugins if _is_wanted(name)]
    options.mypy_path = [os.path.abspath(each) for each in options.mypy_path]
    options.check_untyped_defs |= options.config_file is None
    options.cache_dir = _cache_folder(root, options.python_executable)
    options.incremental = options.cache_fine_grained = options.local_partial_types = True
    options.native_parser = options.raise_exceptions = True
    options.pdb = options.warn_unused_configs = options.skip_cache_mtime_checks = False
    options.output = options.timing_stats = options.line_checking_stats = None
    options.num_workers, options.many_errors_threshold, options.report_dirs = 0, -1, {}
    return options


def _interpreter(place: str) -> str:
    """Of a virtual environment, unless `place` is an interpreter already."""
    place = os.path.expanduser(place)
    if os.path.isdir(place):
        place = os.path.join(place, _PYTHON)
    return os.path.abspath(place) if os.path.dirname(place) else place


@cache
def _version_of(python: str) -> tuple[int, int]:
    if python == sys.executable:
        return sys.version_info[:2]
    command = [python, "-I", "-S", "-c", "import sys; print(*sys.version_info[:2])"]
    try:
        major, minor = map(int, subprocess.check_output(command, stdin=subprocess.DEVNULL).split())
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise UnusableError(f"{python} is not a Python that can be run: {error}") from None
    return major, minor


def _is_wanted(plugin: str) -> bool:
    """The server may be installed apart from the project, and so from its other plugins."""
    package = plugin.partition(":")[0].partition(".")[0]
    if package == "shapeful_mypy":
        return False
    if plugin.partition(":")[0].endswith(".py") or not package.isidentifier() or find_spec(package):
        return True
    log.warning("The mypy plugin %s is not installed beside shapeful, so it is left out", plugin)
    return False


def _cache_folder(root: str, python: str | None) -> str:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return str(home / "shapeful" / hashlib.sha1(os.fsencode(f"{root}\0{python}")).hexdigest()[:16])
