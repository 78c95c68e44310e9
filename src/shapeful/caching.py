"""What the caches on disk share: their folder, and telling whether a file has changed."""

import hashlib
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def user_cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "shapeful"


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def write_entry(path: Path, text: str) -> None:
    """In one step, since other processes may be reading it. A failure costs only time."""
    draft = Path(f"{path}.{os.getpid()}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text)
        draft.replace(path)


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

    return zlib.crc32(str(sorted(stamps(os.path.dirname(__file__)))).encode())
