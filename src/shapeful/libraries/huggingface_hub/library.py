"""The paths that downloads give, if they are in the local cache already. Nothing is downloaded.

The cache has `models--OWNER--NAME/refs/main`, which holds a commit's hash, and beside it the folder
`snapshots/HASH` with that commit's files.
"""

import os
import re
from typing import Final

from shapeful.analysis import paths
from shapeful.analysis.library import Library
from shapeful.analysis.run import Run
from shapeful.analysis.values import STR, Unknown, Value
from shapeful.libraries.known_files import head_of, is_file, path_text

_NETWORK: Final = (".hf_api", ".utils._auth", ".utils._headers", ".utils._http")
"""Following these takes seconds, and what they give comes from a server."""
LIBRARY: Final = Library(follows=lambda module: not any(each in module for each in _NETWORK))
_COMMIT: Final = re.compile(r"[0-9a-f]{40}")


def _cache_folder() -> str:
    setting = os.environ.get
    home = setting("HF_HOME") or os.path.join(
        setting("XDG_CACHE_HOME") or "~/.cache", "huggingface"
    )
    return setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or os.path.join(home, "hub")


def _not_cached(run: Run) -> Unknown:
    return run.unknown("that download is not in Hugging Face's local cache", "outside", STR)


@LIBRARY.function("huggingface_hub.snapshot_download")
def _snapshot(run: Run, repo_id: Value, **options: Value) -> Value:
    paths.may_raise(run)
    if options.get("dry_run") is not None:
        return Unknown()
    if options.get("local_dir") is not None:
        return path_text(options["local_dir"]) or _not_cached(run)
    defaults = {"cache_dir": _cache_folder(), "repo_type": "model", "revision": "main"}
    cache, kind, revision = (
        usual if options.get(name) is None else path_text(options[name])
        for name, usual in defaults.items()
    )
    if not (cache and kind and revision and (name := path_text(repo_id))):
        return _not_cached(run)
    folder = os.path.join(os.path.expanduser(cache), f"{kind}s--{name.replace('/', '--')}")
    if is_file(run, ref := os.path.join(folder, "refs", revision)):
        revision = head_of(ref, 64).decode(errors="replace").strip()
    if not _COMMIT.fullmatch(revision):
        return _not_cached(run)
    return os.path.join(folder, "snapshots", revision)


@LIBRARY.function("huggingface_hub.hf_hub_download huggingface_hub.file_download.hf_hub_download")
def _download(
    run: Run, repo_id: Value, filename: Value, *, subfolder: Value = None, **options: Value
) -> Value:
    snapshot = _snapshot(run, repo_id, **options)
    inner, name = "" if subfolder is None else path_text(subfolder), path_text(filename)
    if type(snapshot) is not str:
        return snapshot
    return _not_cached(run) if inner is None or not name else os.path.join(snapshot, inner, name)
