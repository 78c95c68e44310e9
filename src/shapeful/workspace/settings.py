"""The project that a file belongs to, and its `[tool.shapeful]` table.

settings = load_settings(find_root(path))
project = Project(search_path(settings.root), root=settings.root, models=settings.models)
if not settings.excludes(path):
    shown = reported(project.analyse(path).findings, text, settings)
"""

import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Final

from shapeful.graph.problems import FAULT_CODES

CODES: Final = {
    "shape": "Check ranks, sizes and axes of tensors",
    "dtype": "Check element types of tensors",
    "denotation": "Check axis labels and denotations",
    "feed": "Check the names of a model's inputs and outputs",
    "layout": "Find channels-last data where channels-first is wanted",
    "reshape-order": "Find a reshape meant as a transpose",
    "outer-broadcast": "Find (n, 1) meeting (n,)",
    "unknown-shape": "Show where a shape is lost",
}
"""The error codes of Python code."""
OPTIONAL_CODES: Final = ("unknown-shape",)
ALL_CODES: Final = tuple(dict.fromkeys([*CODES, *FAULT_CODES]))
"""With those of model files."""

_REPOSITORY_MARKS: Final = (".git", ".hg")
_ROOT_MARKS: Final = (
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "mypy.ini",
    ".mypy.ini",
    ".venv",
    *_REPOSITORY_MARKS,
)


class SettingsError(Exception):
    """The settings or the environment cannot be used. The text says why."""


@dataclass(frozen=True)
class Settings:
    root: Path
    file: Path | None = None
    """The `pyproject.toml` that has the table: the root's, or else the nearest above it."""
    ignore: frozenset[str] = frozenset()
    enable: frozenset[str] = frozenset()
    exclude: tuple[str, ...] = ()
    models: Mapping[str, str] = field(default_factory=dict)
    """The values are absolute paths."""

    def reports(self, code: str) -> bool:
        return code not in self.ignore and (code in self.enable or code not in OPTIONAL_CODES)

    def excludes(self, path: Path) -> bool:
        """Whether a pattern matches this absolute path, or a folder that holds it.

        A pattern with a slash starts at the settings' folder. One without matches at any depth.
        """
        if not self.exclude or not self.file or not path.is_relative_to(self.file.parent):
            return False
        inside = path.relative_to(self.file.parent)
        return any(
            fnmatchcase(each.as_posix(), pattern.removeprefix("./").strip("/"))
            or fnmatchcase(each.name, pattern.removeprefix("**/").rstrip("/"))
            for each in (inside, *inside.parents[:-1])
            for pattern in self.exclude
        )


def find_root(path: Path, folders: Collection[Path] = ()) -> Path:
    """The root of the project of a file or folder. `folders` are those open in an editor."""
    above = [path, *path.parents] if path.is_dir() else list(path.parents)
    for folder in above:
        if folder in folders or any((folder / mark).exists() for mark in _ROOT_MARKS):
            return folder
    return next((each for each in above if not (each / "__init__.py").exists()), above[0])


def enclosing_folders(root: Path) -> Iterator[Path]:
    """The root and the folders above it, up to the top of its repository."""
    for folder in (root, *root.parents):
        yield folder
        if any((folder / mark).exists() for mark in _REPOSITORY_MARKS):
            return


def load_settings(root: Path) -> Settings:
    for folder in enclosing_folders(root):
        file = folder / "pyproject.toml"
        if file.is_file() and (table := _table_in(file)) is not None:
            return _validated(table, root, file)
    return Settings(root)


def _table_in(file: Path) -> Any:
    try:
        tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool")
    except (OSError, ValueError) as error:
        raise SettingsError(f"{file} cannot be read: {error}") from None
    return tools.get("shapeful") if isinstance(tools, dict) else None


def _validated(table: Any, root: Path, file: Path) -> Settings:
    def require(condition: bool, problem: str) -> None:
        if not condition:
            raise SettingsError(f"{file}: [tool.shapeful] {problem}")

    def strings(key: str, choices: Collection[str] = ()) -> list[str]:
        items = table.get(key, [])
        is_list = isinstance(items, list) and all(isinstance(each, str) for each in items)
        require(is_list, f"{key} must be a list of strings")
        for each in items if choices else ():
            require(each in choices, f"{key} has {each!r}, but takes only {', '.join(choices)}")
        return list(items)

    require(isinstance(table, dict), "must be a table")
    keys = ("ignore", "enable", "exclude", "models")
    for key in table:
        require(key in keys, f"has no setting {key!r}. It has {', '.join(keys)}")
    models = table.get("models", {})
    is_table = isinstance(models, dict) and all(isinstance(each, str) for each in models.values())
    require(is_table, "models must be a table of paths. Put quotes around a key that has a dot")
    return Settings(
        root,
        file,
        frozenset(strings("ignore", ALL_CODES)),
        frozenset(strings("enable", OPTIONAL_CODES)),
        tuple(strings("exclude")),
        {key: str(file.parent / path) for key, path in models.items()},
    )
