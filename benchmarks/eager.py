"""Eager operators beside bare onnxruntime, NumPy, onnxscript and torch."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle, product
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

import shapeful as sf
from benchmarks.harness import Row, report, side_by_side
from shapeful import Tensor, op

BARE = "InferenceSession.run"
_RANDOM = np.random.default_rng(0)


def _random(*shape: int) -> Tensor:
    return sf.tensor(_RANDOM.standard_normal(shape, np.float32))


def _bare(name: str, *inputs: Tensor, **attributes: Any) -> Callable[[], object]:
    """The same call in a session with onnxruntime's default options."""
    import onnxruntime

    session = onnxruntime.InferenceSession(sf.op_model(name, *inputs, **attributes))
    feeds = {f"input_{at}": each.numpy() for at, each in enumerate(inputs)}
    return lambda: session.run(None, feeds)


def _small() -> Iterator[Row]:
    from onnxscript import opset21

    a, b, image, k = _random(4, 4), _random(4, 4), _random(1, 2, 4, 4), _random(2, 2, 3, 3)
    pads = (1, 1, 1, 1)
    cases: list[tuple[str, Callable[[], object], Callable[[], object], float]] = [
        ("Add", lambda: op.Add(a, b), _bare("Add", a, b), 1),
        ("a + b", lambda: a + b, _bare("Add", a, b), 1),
        ("a * 0.5", lambda: a * 0.5, _bare("Mul", a, sf.tensor(0.5)), 1),
        ("Softmax", lambda: op.Softmax(a), _bare("Softmax", a), 1),
        ("Reshape", lambda: op.Reshape(a, (2, 8)), _bare("Reshape", a, sf.tensor((2, 8))), 1.15),
        ("Conv", lambda: op.Conv(image, k, pads=pads), _bare("Conv", image, k, pads=pads), 1.15),
    ]
    for work, ours, peer, goal in cases:
        mine, theirs = side_by_side(ours, peer)
        yield Row(f"Small {work}", BARE, mine, theirs, goal)
    x, y = a.numpy(), b.numpy()
    ours_time, peer_time = side_by_side(lambda: op.Add(a, b), lambda: opset21.Add(x, y))
    yield Row("Small Add", "onnxscript, eager", ours_time, peer_time, 1 / 50)


def _without_the_engine() -> Iterator[Row]:
    x, large = _random(64, 8), _random(1024, 1024)
    a = x.numpy()
    cases: list[tuple[str, Callable[[], object], Callable[[], object]]] = [
        ("x[3]", lambda: x[3], lambda: a[3]),
        ("x[1:3, ::2]", lambda: x[1:3, ::2], lambda: a[1:3, ::2]),
        ("Iterating over 64 rows", lambda: list(x), lambda: list(a)),
        ("sf.zeros((2, 3))", lambda: sf.zeros((2, 3)), lambda: np.zeros((2, 3), np.float32)),
    ]
    for work, ours, peer in cases:
        mine, theirs = side_by_side(ours, peer)
        yield Row(work, "NumPy", mine, theirs, 10)
    turned = large.T
    times = side_by_side(lambda: turned[3], lambda: large[3])
    yield Row("A row of a transposed 1024 x 1024", "an ordinary row", times[0], times[1])


def _large() -> Iterator[Row]:
    square, image, k = _random(1024, 1024), _random(1, 64, 56, 56), _random(64, 64, 3, 3)
    for name, *inputs in (
        ("Add", square, square),
        ("Softmax", square),
        ("MatMul", square, square),
        ("Conv", image, k),
    ):
        # Taking turns would time us while the peer's threads still spin.
        (ours,) = side_by_side(partial(getattr(op, name), *inputs))
        (peer,) = side_by_side(_bare(name, *inputs))
        yield Row(f"Large {name}", BARE, ours, peer, 1.1)


def _changing_shapes() -> Iterator[Row]:
    """More shapes than the cache holds, so that none is ever found there."""
    data = np.ones(512, np.float32)
    shapes = [shape for shape in product(range(1, 25), repeat=4) if prod(shape) <= data.size]
    tensors = [sf.tensor(data[: prod(shape)].reshape(shape)) for shape in shapes]
    works: dict[str, Callable[[Tensor], object]] = {
        "Add": lambda x: op.Add(x, x),
        "Softmax": op.Softmax,
        "Flatten": op.Flatten,
    }
    for name, work in works.items():

        def stream(items: Iterator[Tensor], work: Callable[[Tensor], object] = work) -> object:
            return work(next(items))

        changing, repeated = (partial(stream, cycle(each)) for each in (tensors, tensors[::100]))
        ours, peer = side_by_side(changing, repeated, span=0.1)
        yield Row(f"{name}, ever new shapes", "repeated shapes", ours, peer, 5)


def _resnet18(x: Any, layers: Any) -> object:
    """ResNet-18 up to its last block, on either library's layers."""
    x = layers.pool(layers.relu(layers.convolve(x, 64, 7, 2)))
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // x.shape[1]
        y = layers.convolve(layers.relu(layers.convolve(x, channels, 3, stride)), channels, 3, 1)
        x = layers.relu(y + (layers.convolve(x, channels, 1, 2) if stride > 1 else x))
    return x


def _network() -> Iterator[Row]:
    import torch
    from torch.nn import functional

    @cache
    def weights(*shape: int) -> tuple[Tensor, Any]:
        values = abs(_random(*shape)) / prod(shape[1:])
        return values, torch.from_numpy(values.numpy())

    def ours(x: Tensor, channels: int, size: int, stride: int) -> Tensor:
        k, scale = weights(channels, x.shape[1], size, size)[0], weights(channels)[0]
        x = op.Conv(x, k, strides=(stride, stride), pads=(size // 2,) * 4)
        return op.BatchNormalization(x, scale, scale, scale, scale)

    def theirs(x: Any, channels: int, size: int, stride: int) -> Any:
        k, scale = weights(channels, x.shape[1], size, size)[1], weights(channels)[1]
        x = functional.conv2d(x, k, None, stride, size // 2)
        return functional.batch_norm(x, scale, scale, scale, scale)

    pool = partial(op.MaxPool, kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1))
    torch_pool = partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1)
    libraries = (
        SimpleNamespace(convolve=ours, relu=op.Relu, pool=pool),
        SimpleNamespace(convolve=theirs, relu=functional.relu, pool=torch_pool),
    )
    with torch.inference_mode():
        (mine,), (peer,) = (
            side_by_side(partial(_resnet18, image, layers))
            for image, layers in zip(weights(1, 3, 224, 224), libraries, strict=True)
        )
    yield Row("Eager ResNet-18", "torch, eager", mine, peer, 1)


def _imports() -> Iterator[Row]:
    def python(source: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, "-c", source], check=True)

    first_call = "import shapeful as sf; from shapeful import op; op.Relu(sf.ones(3))"
    sources = ("import shapeful", first_call, "import onnxruntime")
    bare, called, peer = side_by_side(*map(python, sources), rounds=7)
    yield Row("import shapeful", "import onnxruntime", bare, peer, 1.3)
    yield Row("Import and a first call", "import onnxruntime", called, peer)


def measure() -> Iterator[Row]:
    for part in (_small, _without_the_engine, _large, _changing_shapes, _network, _imports):
        yield from part()


if __name__ == "__main__":
    report(measure())
