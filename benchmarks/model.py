"""`Model` beside a bare `InferenceSession`."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory

import numpy as np
import onnx.parser
from huggingface_hub import hf_hub_download

import shapeful as sf
from benchmarks.harness import Row, report, side_by_side
from shapeful.cli import main

_PEER = "InferenceSession.run"
_TINY = """
<ir_version: 10, opset_import: ["": 21]>
add (float[n, 4] a, float[n, 4] b) => (float[n, 4] c) { c = Add(a, b) }
"""


def _tiny(folder: Path) -> Iterator[Row]:
    from onnxruntime import InferenceSession

    path, stub = folder / "add.onnx", folder / "add.py"
    onnx.save(onnx.parser.parse_model(_TINY), path)
    main(["stub", str(path), "-o", str(stub)])
    bare, model, typed = InferenceSession(path), sf.Model(path), run_path(str(stub))["Add"](path)
    x = np.ones((2, 4), np.float32)
    t = sf.tensor(x)
    calls = {
        "Tiny model, ndarrays": lambda: model(x, x),
        "Tiny model, ndarrays by name": lambda: model(a=x, b=x),
        "Tiny model, Tensors": lambda: model(t, t),
        "Tiny model through its stub": lambda: typed(x, x),
    }
    peer, *times = side_by_side(lambda: bare.run(None, {"a": x, "b": x}), *calls.values())
    for work, ours in zip(calls, times, strict=True):
        yield Row(work, _PEER, ours, peer, 1)

    # More shapes than a model remembers.
    arrays = [np.ones((n, 4), np.float32) for n in range(1, 1200)]
    changing, same = cycle(arrays), cycle([arrays[len(arrays) // 2]])
    ours, peer = side_by_side(
        lambda: model(each := next(changing), each), lambda: model(each := next(same), each)
    )
    yield Row("Tiny model, a new shape each call", "the same shape", ours, peer, 3)


def _minilm() -> Iterator[Row]:
    from onnxruntime import InferenceSession, SessionOptions

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    # The spinning threads of one session would slow the other.
    options = SessionOptions()
    options.intra_op_num_threads = 1
    bare, model = InferenceSession(path, options), sf.Model(path, session_options=options)
    feed = dict.fromkeys(model.inputs, np.ones((1, 32), np.int64))
    ours, peer = side_by_side(lambda: model(**feed), lambda: bare.run(None, feed), rounds=60)
    yield Row("MiniLM, 32 tokens", _PEER, ours, peer, 1.01)
    ours, peer = side_by_side(lambda: sf.Model(path), lambda: InferenceSession(path), rounds=5)
    yield Row("Loading MiniLM", "InferenceSession", ours, peer)


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        yield from _tiny(Path(folder))
    yield from _minilm()


if __name__ == "__main__":
    report(measure())
