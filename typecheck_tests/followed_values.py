"""Sizes that pass through configs, helpers, floats, comprehensions, loops and containers."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float32, Float64

import shapeful as sf
from shapeful import PoolShape, Tensor, op, reveal_shape


@dataclass(frozen=True)
class Config:
    width: int = 64
    heads: int = field(default=8)

    @property
    def head_width(self) -> int:
        return self.width // self.heads


class Settings:
    WIDTH = 32


class Hyper(NamedTuple):
    depth: int
    kernel: tuple[int, int] = (3, 5)


@dataclass
class Tuned:
    steps: int = 4


CONFIG = Config(heads=2)
HYPER = Hyper(6)
OPTIONS = {"heads": 4}
TUNED = Tuned()


def tune() -> None:
    TUNED.steps = 5


def padding(kernel: int, dilation: int = 1) -> int:
    reach = dilation * (kernel - 1)
    return reach // 2


def either(k: int) -> int:
    if k > 2:
        return 1
    return 2


def configs(x: Float32[Tensor, "n 64"], config: Config) -> None:
    reveal_shape(sf.zeros((CONFIG.width, CONFIG.head_width, Config().heads, Settings.WIDTH)))  # N: Float32[Tensor, "64 32 8 32"]
    reveal_shape(sf.zeros((HYPER.depth, *HYPER.kernel, OPTIONS["heads"], TUNED.steps)))  # N: Float32[Tensor, "6 3 5 4 _"]
    reveal_shape(sf.zeros((config.width, padding(5), padding(3, len(x)), either(3))))  # N: Float32[Tensor, "{config.width} 2 n 1"]
    x.reshape(len(x), CONFIG.heads, 3)  # E: shape
    window: dict[str, Any] = {"kernel_shape": (2,), "strides": (2,)}
    reveal_shape(op.MaxPool(x[None], **window))  # N: Float32[Tensor, "1 n 32"]


class Attention:
    def __init__(self, width: int, heads: int) -> None:
        self.width, self.heads = width, heads
        self.head_width = width // heads
        self.classes = 10

    def split(self, x: Float32[Tensor, "t {self.width}"]) -> Float32[Tensor, "t {self.heads} {self.head_width}"]:
        reveal_shape(sf.zeros(self.classes))  # N: Float32[Tensor, "10"]
        return x.reshape(len(x), self.heads, self.head_width)

    def swapped(self, x: Float32[Tensor, "{self.width}"]) -> Float32[Tensor, "{self.heads}"]:
        return x  # E: shape


@dataclass
class Pool:
    k: int

    def __call__(self, x: Tensor) -> PoolShape[Tensor, "x, kernel_shape=(self.k,), strides=(self.k,)"]:
        return op.MaxPool(x, kernel_shape=(self.k,), strides=(self.k,))


def layers(x: Float32[Tensor, "t 12"]) -> None:
    reveal_shape(Attention(12, 3).split(x))  # N: Float32[Tensor, "t 3 4"]
    Attention(16, 4).split(x)  # E: shape
    reveal_shape(Pool(5)(x[None]))  # N: Float32[Tensor, "1 t 2"]


def floats(x: Float32[Tensor, "t 196"]) -> None:
    t, area = x.shape
    reveal_shape(sf.zeros((math.ceil(t / 4), int(t * 1.5), int(math.sqrt(area)), int(t * 0.7), t >> 1)))  # N: Float32[Tensor, "(t+3)//4 t+t//2 14 _ t//2"]
    reveal_shape(op.Range(0.0, float(t), 1.0))  # N: Float32[Tensor, "t"]


def comprehensions(x: Float32[Tensor, "n h w"], k: int) -> None:
    reveal_shape(sf.zeros([size // 2 for size in x.shape[1:]]))  # N: Float32[Tensor, "h//2 w//2"]
    reveal_shape(sf.zeros([a + b for a, b in zip(x.shape, (0, 1, 2), strict=True)]))  # N: Float32[Tensor, "n h+1 w+2"]
    reveal_shape(sf.zeros([size for size in x.shape if size > 2]))  # N: Float32[Tensor, "..."]
    reveal_shape(op.Concat(*[row[None] for row in x], axis=0))  # N: Float32[Tensor, "n h w"]
    reveal_shape(op.Concat(x, *[x] * k, axis=1))  # N: Float32[Tensor, "n _ w"]
    reveal_shape(op.ConcatFromSequence([x[i] for i in range(len(x))], axis=1, new_axis=1))  # N: Float32[Tensor, "h n w"]


def appended(x: Float32[Tensor, "t d"]) -> None:
    steps = [x[:1]]
    for i in range(len(x)):
        reveal_shape(op.Concat(*steps, axis=0))  # N: Float32[Tensor, "_ d"]
        steps.append(x[i : i + 1])
    reveal_shape(op.Concat(*steps, axis=0))  # N: Float32[Tensor, "t+1 d"]
    some = [x]
    for row in x:
        if row[0] > 0:
            break
        some.append(x)
    reveal_shape(op.Concat(*some, axis=0))  # N: Float32[Tensor, "_ d"]


def windows(x: Float32[Tensor, "t 4*e"]) -> None:
    e = x.shape[1] // 4
    first, *_ = (x[:, gate * e : (gate + 1) * e] for gate in range(4))
    reveal_shape(first)  # N: Float32[Tensor, "t e"]
    for i in range(len(x)):
        reveal_shape(x[i : i + 2])  # N: Float32[Tensor, "_ 4*e"]
        reveal_shape(x[i - 1 : i])  # N: Float32[Tensor, "_ 4*e"]


def containers(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "4 8"]) -> None:
    weights = {"up": k, "down": k.T}
    reveal_shape(x @ weights["up"] @ weights["down"])  # N: Float32[Tensor, "n 4"]
    reveal_shape(op.SplitToSequence(k, (1, 3))[1])  # N: Float32[Tensor, "3 8"]
    for _, (row, other) in enumerate(zip(x, k, strict=False)):
        row + other  # E: shape
    x1, y1, x2 = x.T  # E: shape unpacked into 3 names
    k.item()  # E: shape has 32 elements
    reveal_shape(functools.reduce(lambda a, b: op.Concat(a, b, axis=1), [x, x, x]))  # N: Float32[Tensor, "n 12"]
    activation = op.Relu
    reveal_shape(activation(x))  # N: Float32[Tensor, "n 4"]


def rebinding(a: Float32[Tensor, "h w"], b: Float32[Tensor, "3"], more: Float32[Tensor, "... h w"]) -> None:
    a, b = b, a
    reveal_shape(b)  # N: Float32[Tensor, "h w"]
    b = more
    reveal_shape(b)  # N: Float32[Tensor, "... h w"]
    total = 0
    for _ in range(3):
        total = total + a
        reveal_shape(total)  # N: Float32[Tensor, "3"]
    i = 7
    for i in range(2):
        reveal_shape(sf.zeros(i))  # N: Float32[Tensor, "_"]


def stored(x: Float32[Tensor, "n 4"], size: int = -1) -> None:
    shape = list(x.shape)
    shape[-1] = 2
    reveal_shape(sf.zeros(shape))  # N: Float32[Tensor, "n 2"]
    reveal_shape(x.reshape(size, 2))  # N: Float32[Tensor, "2*n 2"]
    seen = {x}
    seen.add(x.T)
    x[:, :1] - op.ReduceSum(x, (1,), keepdims=False)  # E: outer-broadcast


def first_turn(x: Float32[Tensor, "n 4"], a: Float32[Tensor, "4 8"], b: Float32[Tensor, "8 8"]) -> None:
    y = x
    for turn in range(3):
        x = x @ a if turn == 0 else x @ b
        if turn == 0:
            y = y @ a
            continue
        y = y @ b


def closures(x: Float32[Tensor, "n 4"], a: Float32[Tensor, "4 8"], k: int) -> Float32[Tensor, "n 8"]:
    hidden = x

    def step() -> None:
        nonlocal hidden
        hidden = hidden @ a

    def later() -> Tensor:
        return x @ a.T

    def repeat(z: Float32[Tensor, "r d"]) -> Float32[Tensor, "r*{k} d"]:
        return op.Tile(z, (k, 1))

    x = x @ a
    reveal_shape(repeat(x))  # N: Float32[Tensor, "n*{k} 8"]
    step()
    return hidden


def beside_numpy(x: Float32[Tensor, "n d"], wide: Float64[Tensor, ""]) -> None:
    d = x.shape[1]
    reveal_shape(x / np.sqrt(d))  # N: Float32[Tensor, "n d"]
    reveal_shape(op.Mul(1 / np.sqrt(d), x))  # N: Float32[Tensor, "n d"]
    reveal_shape(np.ones(d, np.float32) * x)  # N: Float32[Tensor, "n d"]
    np.ones(d) * x  # E: dtype
    x * wide  # E: dtype


def counting_axes(x: Float32[Tensor, "*b t d"]) -> None:
    last = x.ndim - 1
    reveal_shape(op.ReduceSum(x, (last,), keepdims=False))  # N: Float32[Tensor, "*b t"]
    reveal_shape(op.Softmax(x, axis=len(x.shape) - 1))  # N: Float32[Tensor, "*b t d"]
    reveal_shape(x.transpose(*range(last - 1), last, last - 1))  # N: Float32[Tensor, "*b d t"]
    order = list(range(x.ndim))
    order[-1], order[-2] = order[-2], order[-1]
    reveal_shape(op.Transpose(x, perm=order))  # N: Float32[Tensor, "..."]
    x @ x  # E: shape
