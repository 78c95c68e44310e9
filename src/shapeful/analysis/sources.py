"""Finding, reading and parsing Python files. Nothing is imported."""

import ast
import os
import re
import sysconfig
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.util import decode_source
from itertools import islice
from typing import Final

from shapeful.analysis.report import Span

MAX_BYTES: Final = 16 << 20
LARGE_PACKAGE: Final = 200
"""In files. Running all that such a package imports would take longer than any check."""
_INSTALLED: Final = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_IMPORTS_SHAPES: Final = re.compile(r"\b(import|from) +([\w.]+, *)*(jaxtyping|shapeful)\b")
_DECORATED: Final = re.compile(r"\n(@.*)(?=\n(?:(?:def|class) (\w+))?)")
_QUOTED: Final = re.compile(r"[\"']([\w.-]+)[\"']")
_STANDARD: Final = sysconfig.get_path("stdlib") + os.sep


class Source:
    """One file. A package without an `__init__.py` has an empty one."""

    def __init__(self, path: str, text: str | None = None, *, installed: bool = False) -> None:
        self.path, self._text = path, text
        self.installed = installed
        """It is someone else's code: its mistakes matter only where a checked file leads there."""
        self.lazy = installed
        """What its top level defines is worked out only if it is used."""
        self.polyfill = False
        """It is ours, and stands in for compiled code. Messages do not mention it."""
        self.error: SyntaxError | None = None

    @cached_property
    def text(self) -> str:
        if self._text is not None:
            return self._text.removeprefix("\ufeff")
        try:
            if os.path.getsize(self.path) > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
            with open(self.path, "rb") as file:
                return decode_source(file.read())
        except (OSError, SyntaxError, ValueError) as error:
            self.error = SyntaxError(f"cannot be read: {error}")
            return ""

    @cached_property
    def tree(self) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text, self.path)
        except SyntaxError as error:
            self.error = error
        except (ValueError, RecursionError, MemoryError) as error:
            self.error = SyntaxError(f"cannot be parsed: {error}")
        return ast.Module([], [])

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def mentions_shapes(self) -> bool:
        """Whether it imports jaxtyping or shapeful."""
        named = "jaxtyping" in self.text or "shapeful" in self.text
        return named and _IMPORTS_SHAPES.search(self.text) is not None

    @cached_property
    def registered_names(self) -> frozenset[str]:
        """The names of its decorated definitions, and the strings in their decorators."""
        found = _DECORATED.findall(self.text)
        return frozenset(word for line, name in found for word in (name, *_QUOTED.findall(line)))

    @property
    def is_package(self) -> bool:
        return os.path.basename(self.path) == "__init__.py"

    def span(self, node: ast.AST) -> Span:
        line, column = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
        end = getattr(node, "end_lineno", None) or line
        return Span(self.path, line, column, end, getattr(node, "end_col_offset", None) or column)

    def segment(self, node: ast.stmt | ast.expr) -> str:
        """The node's lines, with its decorators."""
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
        return "\n".join(self.lines[first - 1 : node.end_lineno])


class Sources:
    """The files that imports resolve to."""

    def __init__(self, search_path: Sequence[str], texts: Mapping[str, str]) -> None:
        self.search_path = list(search_path)
        self.texts = dict(texts)
        self.checked_packages: set[str] = set()
        """Folders that are being checked, and so count as the user's wherever they are."""
        self._sources: dict[str, Source] = {}
        self._large: dict[str, bool] = {}
        self._listings: dict[str, frozenset[str]] = {}

    def at(self, path: str) -> Source:
        if path not in self._sources:
            text = self.texts.get(path, None if os.path.isfile(path) else "")
            source = self._sources[path] = Source(path, text, installed=self.is_installed(path))
            source.lazy = source.installed or self._is_in_large_package(path)
        return self._sources[path]

    def _is_in_large_package(self, path: str) -> bool:
        name, folder = module_name(path)
        top = os.path.join(folder, name.partition(".")[0])
        if top not in self._large:
            beyond = islice(self._paths_below(top), LARGE_PACKAGE, None)
            self._large[top] = next(beyond, None) is not None
        return self._large[top]

    def forget(self, paths: Sequence[str] = ()) -> None:
        """Read these files and the user's again. One whose text is the same keeps its tree."""
        self._listings.clear()
        for path, old in list(self._sources.items()):
            if path in paths or not old.installed:
                del self._sources[path]
                new = self.at(path)
                if (new.installed, new.text) == (old.installed, old.text):
                    self._sources[path] = old

    def forget_all(self) -> None:
        self._sources.clear()

    def is_installed(self, path: str) -> bool:
        foreign = path.startswith(_STANDARD) or any(part in path for part in _INSTALLED)
        return foreign and not path.startswith(tuple(self.checked_packages))

    def find(self, name: str, folders: Sequence[str], tried: set[str]) -> str | None:
        """The file of a module in the first folder that has it. `tried` gets the misses."""
        namespace = None
        for folder in folders:
            package, listing = os.path.join(folder, name), self._listing(folder)
            marker = os.path.join(package, "__init__.py")
            if name in listing and "__init__.py" in self._listing(package):
                return marker
            if f"{name}.py" in listing or f"{package}.py" in self.texts:
                return f"{package}.py"
            if not self.is_installed(package):
                tried.update((marker, f"{package}.py"))
                if not self._listing(package):
                    tried.add(package)  # It may become a package without an `__init__.py`.
            if name in listing and self._listing(package):
                namespace = namespace or marker
        return namespace

    def mentions(self, name: str) -> bool:
        """Whether any file on the search path may provide the module, compiled or by a link."""
        listed = (each for folder in self.search_path for each in self._listing(folder))
        return any(name.lower() in each.lower() for each in listed)

    def version_of(self, distribution: str) -> str | None:
        for folder in self.search_path:
            for name in self._listing(folder):
                if name.endswith(".dist-info") and name.lower().startswith(f"{distribution}-"):
                    return name.removesuffix(".dist-info").partition("-")[2]
        return None

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

    def below(self, folder: str) -> Iterator[Source]:
        """The files of a package and of the packages in it."""
        return map(self.at, self._paths_below(folder))

    def _paths_below(self, folder: str) -> Iterator[str]:
        for name in sorted(self._listing(folder)):
            path = os.path.join(folder, name)
            if name.endswith(".py"):
                yield path
            elif name.isidentifier() and "__init__.py" in self._listing(path):
                yield from self._paths_below(path)


def module_name(path: str) -> tuple[str, str]:
    """A file's dotted name, and the folder above its top package."""
    folder, file = os.path.split(path)
    parts = [] if file == "__init__.py" else [os.path.splitext(file)[0]]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return ".".join(parts), folder
