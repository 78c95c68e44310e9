"""The files as mypy is to see them, with unsaved text laid over them, and changes on disk."""

import os
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from mypy.fscache import FileSystemCache
from mypy.util import hash_digest

from shapeful_mypy.lsp.text import BOM

SOURCES: Final = (".py", ".pyi")


class Files(FileSystemCache):
    def __init__(self) -> None:
        super().__init__()
        self.overlay: Final[dict[str, str]] = {}
        """Text by absolute path. Flush after changing it."""

    def stat_or_none(self, path: str) -> os.stat_result | None:
        if path in self.overlay:
            data = self.read(path)
            return _status(stat.S_IFREG, zlib.crc32(os.fsencode(path)), 0, len(data), hash(data))
        found = super().stat_or_none(path)
        if found is None or not path.endswith(SOURCES):
            return found
        # mypy keeps whole seconds, and so would miss an edit that keeps the size.
        stamp = max(found.st_mtime_ns, found.st_ctime_ns)
        return _status(found.st_mode, found.st_ino, found.st_dev, found.st_size, stamp)

    def listdir(self, path: str) -> list[str]:
        names, folder = super().listdir(path), os.path.abspath(path)
        unsaved = [name for parent, name in map(os.path.split, self.overlay) if parent == folder]
        return [*names, *(name for name in unsaved if name not in names)]

    def exists(self, path: str, real_only: bool = False) -> bool:
        """mypy's parser goes to the disk by itself for a file that is real."""
        return not real_only if path in self.overlay else super().exists(path, real_only)

    def read(self, path: str) -> bytes:
        # The mark overrules a `# coding:` line, which is about the bytes on disk.
        return (BOM + self.overlay[path]).encode() if path in self.overlay else super().read(path)

    def hash_digest(self, path: str) -> str:
        return hash_digest(self.read(path)) if path in self.overlay else super().hash_digest(path)

    def importable(self, folder: str) -> frozenset[str]:
        """The names in a folder that may be modules, packages or distributions."""
        with suppress(OSError):
            return frozenset(
                name
                for name in self.listdir(folder)
                if (name.isidentifier() and name != "__pycache__")
                or (name.endswith((*SOURCES, ".dist-info")) and name[0] != ".")
            )
        return frozenset()


def _status(mode: int, inode: int, device: int, size: int, stamp: int) -> os.stat_result:
    return os.stat_result((mode, inode, device, 1, 0, 0, size, 0, stamp % 2**52, 0))


class Watch:
    """Notices changes by looking, since many editors report none, and none report all."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._stamps: dict[str, object] = {}
        self._listings: dict[str, frozenset[str]] = {}

    def add(self, paths: Iterable[str], folders: Iterable[str] = ()) -> None:
        """They are taken as mypy saw them, so add them before the files are flushed."""
        self._stamps |= {path: self._stamp(path) for path in paths}
        self._listings |= {folder: self._files.importable(folder) for folder in folders}

    def has_changed(self, ignored: Iterable[str]) -> bool:
        self._files.flush()
        paths = self._stamps.keys() - ignored
        return any(self._stamp(path) != self._stamps[path] for path in paths) or any(
            self._files.importable(folder) != names for folder, names in self._listings.items()
        )

    def _stamp(self, path: str) -> object:
        found = FileSystemCache.stat_or_none(self._files, path)
        return found and (found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino)
