"""Whether a file can come to hold an array, judged from import lines alone.

Most of a large project has nothing to do with arrays, and is not worth interpreting.

    views.py:   import scoring     can, since scoring.py can
    scoring.py: import some_ocr    can, since that installed package imports NumPy
    urls.py:    import json        cannot

A wrong "can" costs only time, so the lines are found by a pattern and nothing is parsed.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from shapeful.caching import stamp_of
from shapeful.libraries import ARRAY_PACKAGES
from shapeful.workspace.environment import is_installed

_IMPORT: Final = r"(?:from[ \t]*([\w.]+)[ \t]*)?import\b[ \t]*(\((?:#.*|[^)#])*|(?:\\\n|[^\n;#])*)"
_ANY_IMPORT: Final = re.compile(rf"(?:^|[;:])[ \t]*{_IMPORT}", re.MULTILINE)
_TOP_IMPORT: Final = re.compile(rf"\n(?=[fi]){_IMPORT}")
_HEAD_LENGTH: Final = 16_000
"""How far into an installed file its imports are looked for."""
_COMPUTED_IMPORT: Final = re.compile(r"""import(?:_module|__)\(\s*f?["']""")
"""Of a name that is at least partly written out, and so may be followed."""


class _Imports(NamedTuple):
    """Those of one of the user's files, or of a whole installed package."""

    has_arrays: bool
    paths: set[str]
    """Each place where an imported module might be."""


class Reach:
    def __init__(self, search_path: Sequence[str]) -> None:
        self._search_path = search_path
        self._imports: dict[tuple[str, str], _Imports] = {}
        self._candidates: dict[tuple[str, str], list[str]] = {}
        self._places: dict[tuple[str, str], list[str]] = {}

    def rules_out_arrays(self, file: str) -> set[str] | None:
        """The paths that show that the file can hold no array, or None if it may."""
        home = os.path.dirname(file)
        while os.path.isfile(os.path.join(home, "__init__.py")) and home != os.path.dirname(home):
            home = os.path.dirname(home)
        seen, waiting = {file}, [file]
        while waiting:
            key = waiting.pop(), home
            if key not in self._imports:
                self._imports[key] = self._imports_of(*key)
            has_arrays, paths = self._imports[key]
            if has_arrays:
                return None
            waiting += paths - seen
            seen |= paths
        return seen

    def _imports_of(self, path: str, home: str) -> _Imports:
        if path.endswith(".py") or os.path.isfile(path):
            text = _text_of(path)
            if _COMPUTED_IMPORT.search(text):
                return _Imports(True, set())
            names = set(_modules(_ANY_IMPORT.findall(text)))
        elif is_installed(path):
            # An import in a function or a `try` is of an extra, as pytest's of NumPy is.
            texts = (
                _text_of(os.path.join(folder, name), _HEAD_LENGTH)
                for folder, _, files in os.walk(path)
                for name in files
                if name.endswith(".py")
            )
            found = [each for text in texts for each in _TOP_IMPORT.findall(f"\n{text}")]
            names = {each.partition(".")[0] for each in _modules(found)} - {""}
        else:
            names = set()
        if any(name.partition(".")[0] in ARRAY_PACKAGES for name in names):
            return _Imports(True, set())
        return _Imports(False, {each for name in names for each in self._paths(name, path, home)})

    def _paths(self, name: str, importer: str, home: str) -> list[str]:
        parts = name.lstrip(".").split(".")
        if level := len(name) - len(name.lstrip(".")):
            folder = os.path.normpath(os.path.join(importer, *[os.pardir] * level))
            return [os.path.join(folder, "__init__.py"), *_files_along(folder, parts)]
        if (name, home) not in self._candidates:
            found = self._candidates[name, home] = []
            for folder in self._folders_for(parts[0], home):
                top = os.path.join(folder, parts[0])
                is_whole = folder != home and is_installed(top)
                found += (top, f"{top}.py") if is_whole else _files_along(folder, parts)
        return self._candidates[name, home]

    def _folders_for(self, top: str, home: str) -> list[str]:
        """Those that are searched for a top-level name, up to the first that has it."""
        if (top, home) not in self._places:
            folders = self._places[top, home] = []
            for folder in [home] if top in sys.stdlib_module_names else [home, *self._search_path]:
                folders.append(folder)
                if any(map(stamp_of, _files_along(folder, [top]))):
                    break
        return self._places[top, home]


def _modules(statements: list[tuple[str, str]]) -> Iterator[str]:
    """`from a import b` may import the module `a.b`."""
    for package, names in statements:
        prefix = package if package.endswith(".") or not package else f"{package}."
        if package:
            yield package
        for name in re.findall(r"#.*|\bas\s+\w+|([\w.]+)", names):
            if name:
                yield prefix + name


def _files_along(folder: str, parts: list[str]) -> Iterator[str]:
    for part in filter(None, parts):
        folder = os.path.join(folder, part)
        yield from (f"{folder}.py", os.path.join(folder, "__init__.py"))
        if not os.path.isdir(folder):
            return


def _text_of(path: str, length: int = -1) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(length)
    except OSError:
        return ""
