"""Where a loaded model came from, so that it can be read again without being held in memory."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from shapeful.engines import file_stamp
from shapeful.errors import ModelError
from shapeful.onnx_files.loading import (
    SMALL_FILE_BYTES,
    Source,
    external_files,
    is_text,
    name_of,
    read_model,
)

if TYPE_CHECKING:
    import onnx

Fingerprints: TypeAlias = Mapping[str, tuple[tuple[int, int] | None, str]]
"""For each file, its size and time, and a digest of its contents."""


class Origin:
    def __init__(self, source: Source) -> None:
        self.source: bytes | str = (
            source if isinstance(source, bytes) else str(Path(source).absolute())
        )
        self.is_split = False
        """It has external data, so its bytes alone are not the model."""
        self._stamp = file_stamp(self.source)
        self._copy: bytes | None = None
        self._weights: dict[str, tuple[int, int] | None] = {}

    def take_note_of(self, outline: onnx.ModelProto) -> None:
        """Stamp the external data, or hold on to a small file, which is often a temporary one."""
        locations = external_files(outline)
        self.is_split = bool(locations)
        if not self._stamp or isinstance(self.source, bytes):
            return
        paths = [str(Path(self.source).parent / each) for each in locations]
        self._weights = {path: stamp for path in paths if (stamp := file_stamp(path))}
        if is_text(self.source):
            self._copy = read_model(self.source).SerializeToString()
        elif self._stamp[0] < SMALL_FILE_BYTES and not locations:
            self._copy = Path(self.source).read_bytes()

    def again(self) -> bytes | str:
        if self._copy is None and file_stamp(self.source) != self._stamp:
            raise ModelError(f"{name_of(self.source)} has changed or gone since it was loaded")
        self.require_same_weights()
        return self._copy or self.source

    def require_same_weights(self) -> None:
        """The engine maps external data into memory, so it would run on whatever is there now."""
        for path, stamp in self._weights.items():
            try:
                status = os.stat(path)
            except OSError:
                continue  # A file that was removed stays mapped, and nothing can write to it.
            if (status.st_size, status.st_mtime_ns) != stamp:
                raise ModelError(f"{path} has changed since the model was loaded: load it again")

    @cached_property
    def fingerprints(self) -> Fingerprints:
        """For a model that is sent by its path. Each file is read once, however often it is."""
        stamps = {name_of(self.source): self._stamp, **self._weights}
        return {path: (stamp, _digest(path)) for path, stamp in stamps.items()}


def require_unchanged(fingerprints: Fingerprints) -> None:
    """A copy on another machine may have another time, so then its contents are compared."""
    for path, (stamp, digest) in fingerprints.items():
        if file_stamp(path) != stamp and _digest(path) != digest:
            raise ModelError(f"{path} has changed since the model was pickled")


def _digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}") from None
