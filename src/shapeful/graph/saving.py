"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from shapeful.errors import ModelError


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file in one step. A link is followed, and an existing file keeps its mode."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device must not be replaced.
            Path(path).write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        with TemporaryDirectory(prefix=".shapeful-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise ModelError(f"{os.fspath(path)} cannot be written: {error.strerror}") from None
