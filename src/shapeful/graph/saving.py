"""Writing a file whole or not at all."""

import errno
import os
import shutil
from pathlib import Path

from shapeful.errors import ModelError


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file in one step. A link is followed, and an existing file keeps its mode."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device must not be replaced.
            Path(path).write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise ModelError(f"{os.fspath(path)} cannot be written: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    exists = target.exists()
    if exists and not os.access(target, os.W_OK):
        # Renaming would get round a read-only file's protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    # What `tempfile` makes is private, and on Windows stays so when it is moved. A plain file
    # beside the target gets the folder's permissions.
    draft = target.parent / f".shapeful-{os.urandom(8).hex()}"
    try:
        with open(draft, "xb") as file:
            if exists:
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            # Some file systems tell of a full disk only now.
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
