"""The open files, and the build that answers for them."""

import gc
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from shapeful_mypy.lsp.build import STAND_IN, BlockedError, Build, OutgrownError
from shapeful_mypy.lsp.module import Module, Problem
from shapeful_mypy.lsp.project import UnusableError, log, root_of
from shapeful_mypy.lsp.text import LineMap, Text


def key_for(path: str) -> str:
    """The absolute path under which mypy will know a file."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


class View(NamedTuple):
    """A file as it is now. While it has a syntax error, `module` is of an earlier text."""

    text: Text
    module: Module
    blockers: Sequence[Problem] = ()

    @property
    def lines(self) -> LineMap:
        return LineMap(self.module.text, self.text)

    def problems(self) -> list[Problem]:
        if not self.blockers:
            return self.module.problems
        lines = self.lines
        moved = [(each, lines.forward(each.span)) for each in self.module.problems]
        return [*self.blockers, *(each._replace(span=span) for each, span in moved if span)]


class Workspace:
    """Paths come from `key_for`. `python` is an interpreter or a virtual environment."""

    def __init__(self, python: str | None = None, folders: Sequence[str] = ()) -> None:
        self._python, self._folders = python, folders
        self._texts: dict[str, Text] = {}
        self._roots: dict[str, str] = {}
        self._sound: dict[str, Text] = {}
        self._imports: dict[str, frozenset[str]] = {}
        self._outdated: set[str] = set()
        self._build: Build | None = None

    def hold(self, texts: Mapping[str, str]) -> None:
        """These are the open files now."""
        for path in self._texts.keys() - texts.keys():
            self._outdate(path)
            self._outdated.discard(path)
            for table in (self._texts, self._roots, self._sound, self._imports):
                table.pop(path, None)
            try:
                if self._build:
                    self._build.close(path)
            except OutgrownError:
                self._drop()
        for path, raw in texts.items():
            if path not in self._texts:
                self._roots[path] = root_of(path, self._folders)
            if path not in self._texts or self._texts[path].raw != raw:
                self._texts[path] = Text(raw)
                self._outdate(path)

    def view(self, path: str) -> View:
        """Raises `UnusableError` if the file cannot be checked, which a crash in mypy means too."""
        if self._build is not None and self._build.root == self._roots[path]:
            try:
                return self._look(self._build, path)
            except OutgrownError:
                pass
            except (Exception, SystemExit):
                log.info("mypy failed, so it is started afresh", exc_info=True)
        try:
            return self._look_afresh(path)
        except (Exception, SystemExit) as error:
            self._build = None
            if isinstance(error, UnusableError):
                raise
            log.info("mypy failed", exc_info=True)
            raise UnusableError(f"mypy failed: {type(error).__name__}: {error}") from None

    def take_outdated(self, path: str) -> bool:
        """Whether the file, or what it rests on, has changed since this was last asked."""
        outdated = path in self._outdated
        self._outdated.discard(path)
        return outdated

    def retry(self) -> None:
        """A file was saved, which may have mended what kept mypy from starting."""
        if self._build is None:
            self._drop()

    def rest(self) -> None:
        """For a pause in typing: look at the disk, and check in full what was checked in part."""
        build = self._build
        if build is None:
            return
        try:
            if build.is_outdated():
                raise OutgrownError
            for path in build.settle():
                self._outdate(path)
        except (Exception, SystemExit):
            self._drop()

    def _drop(self) -> None:
        self._build = None
        self._outdated.update(self._texts)

    def _outdate(self, path: str) -> None:
        self._outdated.update(
            [path], (each for each, seen in self._imports.items() if path in seen)
        )

    def _look_afresh(self, path: str) -> View:
        root = self._roots[path]
        paths = [path, *(each for each in self._texts if self._roots[each] == root)]
        self._build = None
        try:
            self._build = Build(root, self._python, self._offers(paths))
            return self._look(self._build, path)
        except OutgrownError:
            raise UnusableError("the files changed while they were read") from None
        finally:
            # What is left lasts as long as the build. With it set aside, all the garbage of
            # edits can be collected often and quickly.
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            gc.collect()  # Finds nothing, but Python paces itself by the size of the last heap.
            gc.set_threshold(100_000, 1, 1)

    def _offers(self, paths: list[str]) -> dict[str, list[Text]]:
        return {
            path: [self._texts[path], self._sound.get(path, STAND_IN), STAND_IN] for path in paths
        }

    def _look(self, build: Build, path: str) -> View:
        for other, text in self._texts.items():
            if other != path:
                with suppress(BlockedError):
                    build.lay_over(other, text)
        text = self._texts[path]
        try:
            view = View(text, build.check(path, text))
            self._sound[path] = text
        except BlockedError as error:
            view = View(text, build.modules[path], error.problems)
        self._imports[path] = view.module.imports
        return view
