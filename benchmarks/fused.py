"""Fused functions beside `Model`, bare onnxruntime and torch."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from jaxtyping import Float32

import shapeful as sf
from benchmarks.harness import Row, report, side_by_side
from shapeful import Tensor
from tools.example_inputs import resnet18_weights

_RESNET18 = Path(__file__).parent.parent / "examples/resnet18.py"


def _add(a: Float32[Tensor, "n 4"], b: Float32[Tensor, "n 4"]) -> Float32[Tensor, "n 4"]:
    return a + b


def _tiny(path: Path) -> Iterator[Row]:
    from onnxruntime import InferenceSession

    sf.export(_add, path)
    fused, model, bare = sf.fuse(_add), sf.Model(path), InferenceSession(path)
    x = sf.ones((2, 4))
    array = x.numpy()
    ours, loaded, peer = side_by_side(
        lambda: fused(x, x), lambda: model(x, x), lambda: bare.run(None, {"a": array, "b": array})
    )
    yield Row("Tiny fused function", "InferenceSession.run", ours, peer, 1)
    yield Row("Tiny fused function", "Model", ours, loaded)

    # More shapes than a fused function remembers.
    tensors = [sf.ones((n, 4)) for n in range(1, 1200)]
    changing, same = cycle(tensors), cycle([tensors[len(tensors) // 2]])
    ours, peer = side_by_side(
        lambda: fused(each := next(changing), each), lambda: fused(each := next(same), each)
    )
    yield Row("Tiny fused function, a new shape each call", "the same shape", ours, peer, 3)


def _torch_resnet18(weights: dict[str, Any], x: Any) -> Any:
    from torch.nn import functional

    def layer(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
        halves = f"{name}.downsample.0.weight" in weights
        y = layer(x, f"{name}.conv1", f"{name}.bn1", 1 + halves).relu_()
        y = layer(y, f"{name}.conv2", f"{name}.bn2")
        y += layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if halves else x
        x = y.relu_()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def _resnet18() -> Iterator[Row]:
    import torch

    weights = resnet18_weights()
    network = run_path(str(_RESNET18))["ResNet18"](weights)
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    in_torch = partial(_torch_resnet18, tensors, torch.from_numpy(image))
    # One after the other, since each library's idle threads spin and would slow the other.
    with torch.inference_mode():
        wanted, (peer,) = in_torch().numpy(), side_by_side(in_torch, rounds=40)
    for engine, goal in (("onnxruntime", 0.5), ("openvino", None)):
        call = partial(sf.fuse(network, engine=engine), sf.tensor(image))
        np.testing.assert_allclose(call(), wanted, rtol=1e-3, atol=1e-3)
        (ours,) = side_by_side(call, rounds=40)
        yield Row(f"Fused ResNet-18 on {engine}", "torch, eager", ours, peer, goal)


_MEMORY = """
import gc, resource, sys
import numpy as np, onnx
import shapeful as sf
from shapeful import Float32, Tensor

def network(x: Float32[Tensor, "n 1024"]):
    for weight in weights:
        x = sf.op.Relu(x @ weight.T)
    return x

def resident():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

x, way, path = sf.ones((1, 1024)), *sys.argv[1:]
weights = [sf.ones((1024, 1024))]
sf.export(network, path + ".first")
sf.Model(path + ".first")(x)
weights = [sf.full((1024, 1024), 1 / (1000 + at)) for at in range(64)]
if way == "export":
    sf.export(network, path)
    sys.exit()
before = resident()
loaded = sf.fuse(network) if way == "fuse" else sf.Model(path)
loaded(x)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print(resident() - before, peak - before, sum(each.numpy().nbytes for each in weights))
"""


def _memory(path: Path) -> Iterator[Row]:
    """Each in a process of its own, beyond the weights that the program holds anyway."""

    def run(way: str) -> list[int]:
        command = [sys.executable, "-c", _MEMORY, way, str(path)]
        return list(map(int, subprocess.check_output(command).split()))

    run("export")
    (held, peak, weights), (by_model, _, _) = run("fuse"), run("model")
    yield Row("Memory that a fused function holds", "Model", held, by_model, 1, in_bytes=True)
    yield Row("Memory that a fused function holds", "its weights", held, weights, in_bytes=True)
    yield Row("Most memory while fusing", "its weights", peak, weights, 2.5, in_bytes=True)


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        yield from _tiny(Path(folder, "add.onnx"))
        if sys.platform == "linux":
            yield from _memory(Path(folder, "layers.onnx"))
    yield from _resnet18()


if __name__ == "__main__":
    report(measure())
