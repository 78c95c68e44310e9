"""The files that an editor has open, their projects, and which analyses are out of date.

An analysis stays good until a file that it read changes, in the editor or on disk. While a file
does not parse, its last text that did stands in for it, also for the files that import it.
"""

import sysconfig
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import decode_source
from math import inf
from pathlib import Path
from typing import Final

from shapeful.analysis.report import Abandoned, Contents, Finding, Report
from shapeful.caching import stamp_of
from shapeful.lsp.preview import Preview
from shapeful.lsp.text import Text
from shapeful.lsp.view import Problem, View, moved
from shapeful.project import Project
from shapeful.workspace.environment import search_path
from shapeful.workspace.settings import Settings, enclosing_folders, find_root, load_settings

_CLOCK_TICK_NS: Final = 20_000_000
"""A file's times can lag the clock by this much."""
_MANY_CALLS: Final = 100
"""An analysis that follows fewer is over too soon to need a preview."""
_PREVIEW_CALLS: Final = 250
"""The first pass stops there, since the second will do its work again."""


@dataclass(eq=False)
class Document:
    path: str
    uri: str
    root: Path
    text: Text
    version: int | None = None
    parsed: Text | None = None
    """Its last text that parsed."""
    view: View | None = None
    """Of `parsed`. None if there is nothing to show."""
    report: Report = field(default_factory=Report)
    is_stale: bool = True
    preview: Preview | None = None
    calls: int = 0
    """How many its last analysis followed, as a measure of how long that took."""

    def problems(self) -> list[Problem]:
        return moved(self.view.problems, self.view.text, self.text) if self.view else []


class Watch:
    """Notices changes by looking, since many editors report none, and none report all."""

    def __init__(self) -> None:
        self._stamps: dict[str, int | None] = {}

    def add(self, paths: Iterable[str], read_since: int) -> None:
        for path in paths:
            if path not in self._stamps:
                stamp = stamp_of(path)
                # If it may have changed just after it was read, it will be read once more.
                self._stamps[path] = stamp if stamp < read_since - _CLOCK_TICK_NS else None

    def changes(self) -> list[str]:
        """Since this was last asked."""
        before, self._stamps = self._stamps, {path: stamp_of(path) for path in self._stamps}
        return [path for path in before if before[path] != self._stamps[path]]


def is_library(path: str) -> bool:
    """Whether the file is installed, and so not the user's to mend."""
    folders = {"site-packages", "dist-packages", "typeshed", "typeshed-fallback"}
    place = Path(path)
    return bool(folders & set(place.parts)) or place.is_relative_to(sysconfig.get_path("stdlib"))


class Workspace:
    def __init__(
        self, is_overtaken: Callable[[], bool], show: Callable[[Document, list[Problem]], object]
    ) -> None:
        """`is_overtaken` tells of an edit that is waiting, and `show` gets previews."""
        self._is_overtaken, self._show = is_overtaken, show
        self.documents: Final[dict[str, Document]] = {}
        """By path, the one that was edited last at the end."""
        self.python: str | None = None
        """The interpreter or environment of the folders that name none."""
        self.folders: dict[Path, str | None] = {}
        """Those that the editor has open, and the environment that each names."""
        self._projects: dict[Path, Project] = {}
        self._edited: set[str] = set()
        """The paths whose new text the projects have not yet been given."""
        self._watch = Watch()

    def edit(self, path: str, uri: str, raw: str, version: int | None) -> None:
        """Open the file, or replace its text."""
        text = Text(raw)
        document = self.documents.pop(path, None)
        document = document or Document(path, uri, find_root(Path(path), self.folders), text)
        document.text, document.version = text, version
        self.documents[path] = document
        self._outdate(path)

    def close(self, path: str) -> None:
        del self.documents[path]
        self._outdate(path)

    def restart(self) -> None:
        """Forget all that was analysed: the folders, the environments or the disk have changed."""
        self._projects.clear()
        for document in self.documents.values():
            document.root = find_root(Path(document.path), self.folders)
            document.is_stale = True

    def look_at_disk(self) -> None:
        if any(path not in self.documents for path in self._watch.changes()):
            self.restart()

    def python_for(self, root: Path) -> str | None:
        named = (self.folders.get(folder) for folder in (root, *root.parents))
        nearby = (folder / ".venv" for folder in enclosing_folders(root))
        own = (str(each) for each in nearby if each.is_dir())
        return next(filter(None, named), None) or self.python or next(own, None)

    def next_stale(self) -> Document | None:
        return next((each for each in reversed(self.documents.values()) if each.is_stale), None)

    def analyse(self, document: Document) -> None:
        """Raises `Abandoned` if an edit comes, and `SettingsError` if the project is unusable."""
        root, path, start = document.root, Path(document.path), time.time_ns()
        last, document.view, document.is_stale = document.view, None, False
        around = enclosing_folders(root)
        watched = [str(folder / name) for folder in around for name in ("pyproject.toml", ".venv")]
        try:
            settings = load_settings(root)
            texts = self._texts()
            if root not in self._projects:
                places = search_path(root, self.python_for(root))
                # A folder's time changes when a package is installed in it.
                watched += filter(is_library, map(str, places))
                self._projects[root] = Project(
                    places, root=root, models=settings.models, texts=texts, with_contents=True
                )
            if document.parsed and not settings.excludes(path):
                document.report = self._report(document, document.parsed, last, settings)
                document.view = View.of(document.path, document.parsed, document.report, settings)
        except Abandoned:
            document.view, document.is_stale = last, True
            raise
        finally:
            self._watch.add([*watched, *document.report.read], start)

    def _report(
        self, document: Document, text: Text, last: View | None, settings: Settings
    ) -> Report:
        project, path = self._projects[document.root], Path(document.path)
        calls = 0
        if last is None or document.calls < _MANY_CALLS or text is not document.text:
            document.preview = None
        elif document.preview is None:
            document.preview = Preview(last, settings, partial(self._show, document))
        preview = document.preview

        def listen(findings: Collection[Finding], most_calls: float = inf) -> None:
            nonlocal calls
            calls += 1
            if preview:
                preview.add(findings)
            if calls > most_calls or self._is_overtaken():
                raise Abandoned

        if preview and (lines := preview.begin(text)):
            with suppress(Abandoned):
                briefly = partial(listen, most_calls=_PREVIEW_CALLS)
                preview.add(project.analyse(path, lines, briefly).findings)
                preview.withdraw_mended()
            if not self._is_overtaken():
                preview.flush()
            calls = 0
        report = project.analyse(path, listener=listen)
        document.calls, document.preview = calls, None
        return report

    def callers_of(self, document: Document) -> list[Document]:
        """The other open files whose analyses went into it."""
        return [
            each
            for each in self.documents.values()
            if each is not document and document.path in each.report.read
        ]

    def from_callers(self, document: Document) -> list[Contents]:
        reports = [each.report for each in self.callers_of(document) if each.view]
        return [x for each in reports for x in each.contents if x.span.file == document.path]

    def _outdate(self, path: str) -> None:
        self._edited.add(path)
        for document in self.documents.values():
            document.is_stale |= path == document.path or path in document.report.read

    def _texts(self) -> dict[str, str]:
        """What stands in for each open file. The projects are told of what is new in it."""
        for document in self.documents.values():
            if document.text.tree:
                document.parsed = document.text
            elif document.parsed is None:
                document.parsed = _saved_text(document.path)
        texts = {path: each.parsed.source for path, each in self.documents.items() if each.parsed}
        for project in self._projects.values() if self._edited else ():
            project.changed(self._edited, texts)
        self._edited = set()
        return texts


def _saved_text(path: str) -> Text | None:
    """For a file that is opened with a syntax error, as when an editor restores a session."""
    try:
        text = Text(decode_source(Path(path).read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return None
    return text if text.tree else None
