"""Writing a file whole or not at all."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from shapeful.errors import ModelError


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """If this fails, a file that was there is as it was."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)
            return
        target = target.resolve()
        with TemporaryDirectory(dir=target.parent, prefix=".shapeful-") as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(data)
            draft.replace(target)
    except OSError as error:
        raise ModelError(f"{os.fspath(path)} cannot be written: {error.strerror}") from None
