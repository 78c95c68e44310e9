"""Telling whether files have changed, without reading them."""

import os
import zlib
from collections.abc import Iterator
from functools import cache

import shapeful


def stamp_of(path: str) -> int:
    """When the file or folder last changed, in nanoseconds. 0 if it is missing."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0
    # Tools that keep a file's modification time, such as `cp -p`, still move its change time.
    return status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns


@cache
def own_stamp() -> int:
    """Changes with any file of shapeful, whose version number may stay the same."""

    def stamps(folder: str) -> Iterator[int]:
        for entry in os.scandir(folder):
            if not entry.is_dir():
                yield stamp_of(entry.path)
            elif entry.name != "__pycache__":
                yield from stamps(entry.path)

    return zlib.crc32(str(sorted(stamps(shapeful.__path__[0]))).encode())
