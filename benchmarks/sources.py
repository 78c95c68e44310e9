"""`shapeful check` on Python code, by the clock: one file beside Pyrefly, and a large project."""

import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import distributions

from huggingface_hub import hf_hub_download

from benchmarks.commands import cost_of, folder_with
from benchmarks.harness import Row, report
from benchmarks.programs import numpy_code, project, torch_code

_FILES = 500
_PIPELINE = """
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession({!r})
ids = np.zeros((2, 16), np.int64)
feed = dict(input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=ids)
pooled = session.run(None, feed)[0].mean(axis=1)
"""


def _one_file(library: str, source: str) -> Row:
    settings = f"python-interpreter-path = {sys.executable!r}\n"
    with folder_with({"one.py": source, "pyrefly.toml": settings}) as folder:
        times = [
            (
                cost_of(folder, "shapeful", "check", "--no-cache", "one.py").seconds,
                cost_of(folder, "pyrefly", "check", "one.py", may_find_errors=True).seconds,
            )
            for _ in range(5)
        ]
    has_stubs = any(distributions(name=f"pyrefly-{library.lower()}-stubs"))
    peer = f"Pyrefly, {'with' if has_stubs else 'without'} its shape stubs"
    ours, theirs = map(min, zip(*times, strict=True))
    return Row(f"Cold check, {source.count(chr(10))} lines of {library}", peer, ours, theirs, 1)


def _large_project() -> Iterator[Row]:
    with folder_with(project(_FILES)) as folder:
        alone = cost_of(folder, "shapeful", "check", "--jobs=1", ".").seconds
        shutil.rmtree(folder / ".cache")
        first = cost_of(folder, "shapeful", "check", ".").seconds
        yield Row(f"First check of {_FILES} files, on all cores", "one core", first, alone)
        again = []
        for edit in range(3):
            with (folder / "package_7/module_3.py").open("a") as file:
                file.write(f"EDITS = {edit}\n")
            again.append(cost_of(folder, "shapeful", "check", ".").seconds)
        yield Row("The same after one edit", "the first check", min(again), first, 0.1)


def _pipeline() -> Row:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    files = {"with.py": _PIPELINE.format(model), "without.py": _PIPELINE.format("missing.onnx")}
    with folder_with(files) as folder:
        times = [
            [cost_of(folder, "shapeful", "check", "--no-cache", name).cpu_seconds for name in files]
            for _ in range(6)
        ]
    # The first round has cached the model's signature.
    ours, peer = map(min, zip(*times[1:], strict=True))
    return Row("Checking a call of MiniLM", "the same with no model", ours, peer, 1.2)


def measure() -> Iterator[Row]:
    for parts in (3, 30):
        yield _one_file("torch", torch_code(parts))
        yield _one_file("NumPy", numpy_code(parts))
    yield _pipeline()
    yield from _large_project()


if __name__ == "__main__":
    report(measure())
