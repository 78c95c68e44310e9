"""Each model file's `Description`, kept on disk so that a check need not import onnx or infer it.

An entry is filed under a digest of the model without its weights, so a copy or a fresh checkout
finds it. It is also filed under the file's path and stamp, so that usually nothing is read.
"""

import hashlib
import json
import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Final

from shapeful.caching import digest, own_stamp, stamp_of, user_cache_folder, write_entry
from shapeful.errors import ModelError
from shapeful.signatures.description import Description, from_json, to_json

_SETTLED_NS: Final = 2 * 10**9
"""A file that changed more recently may change again, and keep its stamp."""


def description_of(path: str) -> Description:
    """Raises `ModelError` if the file is unusable."""
    # In Hugging Face's cache the path is a link, whose target has the stamp that matters.
    place = os.path.realpath(path), os.path.splitext(path)[1], stamp_of(path)
    is_settled = time.time_ns() - place[-1] > _SETTLED_NS
    return _by_place(path, digest((place, own_stamp()))) if is_settled else _by_content(path)


@lru_cache(maxsize=64)
def _by_place(path: str, key: str) -> Description:
    return _load(key) or _saved(key, _by_content(path))


def _by_content(path: str) -> Description:
    # These take longer to import than a check that is answered from the cache.
    from shapeful.onnx_files.loading import outline_bytes, read_outline

    outline = outline_bytes(path)
    key = digest((hashlib.sha256(outline).hexdigest(), own_stamp()))
    if found := _load(key):
        return found
    from shapeful.graph.describing import describe

    try:
        return _saved(key, describe(read_outline(outline, find_weights=False)))
    except ModelError as error:
        raise ModelError(f"{path} {str(error).removeprefix('The model ')}") from None


def _entry(key: str) -> Path:
    return user_cache_folder() / "signatures" / f"{key}.json"


def _load(key: str) -> Description | None:
    """A damaged entry counts as missing."""
    with suppress(OSError, LookupError, TypeError, ValueError):
        return from_json(json.loads(_entry(key).read_bytes()))
    return None


def _saved(key: str, description: Description) -> Description:
    write_entry(_entry(key), json.dumps(to_json(description)))
    return description
