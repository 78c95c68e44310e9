"""Compiling a graph so that its weights are in memory once, in the engine.

A fused function needs its weights again to be pickled, exported or used in another trace. So large
ones are written to a temporary file, from which the engine loads them, and the blueprint's arrays
become views of that file. The file is deleted at once. The views keep it readable, and take memory
only while they are read.
"""

from __future__ import annotations

import os
import shutil
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from tempfile import mkdtemp
from typing import Any, Final

import numpy as np

from shapeful import engines
from shapeful.errors import ModelError
from shapeful.tracing.blueprint import Blueprint
from shapeful.tracing.drafting import draft_for_engine
from shapeful.tracing.to_onnx import is_too_large

LEAST_BYTES: Final = 2**24
"""Smaller weights are not worth a file."""

Run = Callable[[Mapping[str, Any]], list[Any]]
_Compile = Callable[..., engines.Program]


def compiled_run(blueprint: Blueprint, settings: Mapping[str, Any]) -> Run:
    recording = blueprint.recording
    draws = any(node.op in engines.RANDOM_OPERATORS for node in recording.graph.all_nodes())
    compile: _Compile = partial(engines.compile_model, draws=draws, **settings)
    # OpenVINO reads its source again for some calls, and a saved model would refer to the file.
    needs_source = settings["engine"] == "openvino" or bool(
        getattr(settings["session_options"], "optimized_model_filepath", None)
    )
    if is_too_large(recording):
        return _FromFile(blueprint, compile, keeps_file=needs_source).run
    if recording.weight_bytes >= LEAST_BYTES and not needs_source:
        with suppress(OSError, ModelError):  # A container may have no room for temporary files.
            return _FromFile(blueprint, compile, keeps_file=False).run
    return compile(draft_for_engine(blueprint).serialized()).run


class _FromFile:
    def __init__(self, blueprint: Blueprint, compile: _Compile, *, keeps_file: bool) -> None:
        self._blueprint, self._compile, self._keeps_file = blueprint, compile, keeps_file
        self._load()

    def _load(self) -> None:
        folder = mkdtemp(prefix="shapeful-")
        # Windows deletes no file that is mapped, so there this does it.
        weakref.finalize(self, _remove, folder, os.getpid())
        try:
            self._program = self._compile(self._written(folder))
        finally:
            if not self._keeps_file:
                _remove(folder, os.getpid())
        self._process = os.getpid()

    def _written(self, folder: str) -> str:
        path, draft = os.path.join(folder, "fused.onnx"), draft_for_engine(self._blueprint)
        data_path = draft.save_apart(path)
        if draft.offsets:
            data, constants = np.memmap(data_path, mode="r"), self._blueprint.recording.constants
            for name in draft.offsets.keys() & constants.keys():
                old = constants[name]
                constants[name] = np.ndarray(old.shape, old.dtype, data, draft.offsets[name])
        return path

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        if self._process != os.getpid():
            self._load()  # A fork needs a session of its own, and the file is gone.
        return self._program.run(feeds)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
