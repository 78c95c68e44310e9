"""Sizes as ints, and facts from asserts and branches."""

import math
from dataclasses import dataclass
from typing import Final

import numpy as np
from jaxtyping import Float32, Int64

import shapeful as sf
from shapeful import Tensor, op, reveal_shape

WIDTH = 8
DOUBLE: Final = 2 * WIDTH
PADS = [1, 1, 1, 1]
CHANGED = 2


def change() -> None:
    global CHANGED
    CHANGED = 3


def values(x: Float32[Tensor, "n t d"], k: int) -> None:
    n, t, d = x.shape
    half = d // 2
    half += 1
    reveal_shape(sf.zeros((n * t, half, len(x), x.shape[-1], x.ndim, DOUBLE, k, CHANGED)))  # N: Float32[Tensor, "n*t d//2+1 n d 3 16 {k} _"]
    reveal_shape(sf.ones(x.shape[1:] + (1,), np.int64))  # N: Int64[Tensor, "t d 1"]
    reveal_shape(sf.full([*x.shape[:2], math.prod(x.shape), x.size], 1))  # N: Int64[Tensor, "n t d*n*t d*n*t"]
    reveal_shape(x.reshape(n, -1))  # N: Float32[Tensor, "n d*t"]
    reveal_shape(x.transpose(0, -1, 1).astype(np.int64))  # N: Int64[Tensor, "n d t"]
    reveal_shape(op.Range(0, t, 1))  # N: Int64[Tensor, "t"]
    reveal_shape(op.Pad(x[0], PADS))  # N: Float32[Tensor, "t+2 d+2"]
    reveal_shape(op.Expand(1.0, op.Shape(x)))  # N: Float32[Tensor, "n t d"]
    shape = op.Shape(x)
    reveal_shape(op.Reshape(x, op.Concat(shape[:1], (-1,), axis=0)))  # N: Float32[Tensor, "n d*t"]
    reveal_shape(sf.tensor([[1.0, 2.0]]))  # N: Float32[Tensor, "1 2"]
    reveal_shape(x / math.sqrt(d))  # N: Float32[Tensor, "n t d"]
    reveal_shape(2 * abs(-x) * d**-0.5)  # N: Float32[Tensor, "n t d"]
    x.shape[3]  # E: shape has no axis 3
    a, b = x.shape  # E: shape unpacked into 2 names


def ints_stay_ints(x: Float32[Tensor, "n 3"]) -> int:
    n, c = x.shape
    sizes = [n]
    sizes.append(7)
    c += 1
    if c == 9:
        n.upper()  # E: attr-defined
    return n + c


def reassigned(x: Float32[Tensor, "h w"], flag: bool) -> None:
    h, w = x.shape
    h = h // 2
    reveal_shape(sf.zeros((h, w)))  # N: Float32[Tensor, "h//2 w"]
    if flag:
        w = 1
    for _ in range(3):
        reveal_shape(sf.zeros((h, w)))  # N: Float32[Tensor, "_ _"]
        h = h + 1
    dims = [1, 2]
    dims.insert(1, 3)
    reveal_shape(sf.zeros(dims))  # N: Float32[Tensor, "1 3 2"]
    size = 4
    if (size := size + 1) > 2:
        reveal_shape(sf.zeros(size))  # N: Float32[Tensor, "5"]


def sizes_of_an_earlier_value(x: Float32[Tensor, "n t"]) -> Float32[Tensor, "n t"]:
    shape = x.shape
    x = x.reshape(-1)
    return x.reshape(shape)


def batch_sizes(x: Float32[Tensor, "*batch 12"]) -> Float32[Tensor, "*batch 3 4"]:
    *batch, d = x.shape
    reveal_shape(op.Reshape(x, (*batch, 2, d // 2)))  # N: Float32[Tensor, "*batch 2 6"]
    reveal_shape(sf.zeros(x.shape))  # N: Float32[Tensor, "*batch 12"]
    return x.reshape(*x.shape[:-1], 3, 4)


def equal_by_assert(a: Float32[Tensor, "n t"], b: Float32[Tensor, "m s"]) -> Float32[Tensor, "m t"]:
    a + b  # E: shape
    assert a.shape == b.shape
    return a + b


def returned_by_assert(a: Float32[Tensor, "t"], b: Float32[Tensor, "s"]) -> Float32[Tensor, "s"]:
    if len(a) != len(b):
        raise ValueError
    return a


def only_in_the_branch(a: Float32[Tensor, "t"], b: Float32[Tensor, "s"]) -> None:
    if a.shape[0] == b.shape[0]:
        a + b
    else:
        a + b  # E: shape
    a + b if a.shape == b.shape else a
    a + b  # E: shape


def bounds(table: Float32[Tensor, "1024 d"], x: Float32[Tensor, "n t d"]) -> Float32[Tensor, "t d"]:
    t = x.shape[1]
    reveal_shape(table[:t])  # N: Float32[Tensor, "_ d"]
    rows = table[:t]
    reveal_shape(x + rows)  # N: Float32[Tensor, "n t d"]
    assert 1 <= t <= 1024
    reveal_shape(table[:t])  # N: Float32[Tensor, "t d"]
    return table[:t]


def odd(x: Float32[Tensor, "h"]) -> Float32[Tensor, "h+1"]:
    assert x.shape[0] % 2
    return op.Concat(x[::2], x[::2], axis=0)


def even(x: Float32[Tensor, "h"]) -> Float32[Tensor, "h"]:
    if x.shape[0] % 2:
        raise ValueError
    both = op.Concat(x[::2], x[::2], axis=0)
    return both


def not_known_even(x: Float32[Tensor, "h"]) -> Float32[Tensor, "h"]:
    return op.Concat(x[::2], x[::2], axis=0)  # E: shape needs h


def dead_branches(x: Float32[Tensor, "n 3"]) -> Float32[Tensor, "n 3"]:
    if x.ndim == 3 and x.shape[2] == 4:
        x = x[:, :, :3]
    if x.shape[1] == 4:
        return x[:, 3]
    return x


def heads_round_trip(x: Float32[Tensor, "n t d"], heads: int) -> Float32[Tensor, "n t d"]:
    n, t, d = x.shape
    q = x.reshape(n, t, heads, d // heads).transpose(0, 2, 1, 3)
    q @ q  # E: shape
    merged = q.transpose(0, 2, 1, 3).reshape(n, t, -1)
    reveal_shape(merged)  # N: Float32[Tensor, "n t d"]
    return merged


def unmentioned_ints(x: Float32[Tensor, "n t d"], heads: int, width: int, rows: int) -> None:
    n, t, _ = x.shape
    x.reshape(n, t, heads, width)
    x + sf.zeros((rows, 1, 1))


def mentioned_ints(x: Float32[Tensor, "n"], k: int) -> Float32[Tensor, "{k}"]:
    return x  # E: shape


@dataclass
class Config:
    heads: int

    def split(self, x: Float32[Tensor, "t d"]) -> Float32[Tensor, "t {self.heads} d//{self.heads}"]:
        return x.reshape(x.shape[0], self.heads, -1)


def take(x: Float32[Tensor, "n"], k: int = 3) -> tuple[Float32[Tensor, "{k}"], Int64[Tensor, "{k}"]]:
    return op.TopK(x, k)


def arguments(x: Float32[Tensor, "5 8"], config: Config) -> None:
    reveal_shape(take(x[0])[0])  # N: Float32[Tensor, "3"]
    reveal_shape(take(x[0], k=len(x))[1])  # N: Int64[Tensor, "5"]
    reveal_shape(config.split(x))  # N: Float32[Tensor, "5 {config.heads} 8//{config.heads}"]
    reveal_shape(Config(2).split(x))  # N: Float32[Tensor, "5 2 4"]


def unknown_attributes(x: Float32[Tensor, "n t d"], axis: int, keep: bool, k: int) -> None:
    reveal_shape(op.Softmax(x, axis=axis))  # N: Float32[Tensor, "n t d"]
    reveal_shape(op.ReduceSum(x, (2,), keepdims=keep))  # N: Float32[Tensor, "n t ..."]
    reveal_shape(op.MaxPool(x, kernel_shape=(k,), strides=(k,)))  # N: Float32[Tensor, "n t d//{k}"]


def numbers_that_move(x: Float32[Tensor, "n 768 h w"], heads: Float32[Tensor, "n 12 197 64"], y: Float32[Tensor, "n 32 8 8"]) -> None:
    n, c, h, w = x.shape
    x.reshape(n, h * w, c)  # E: reshape-order
    heads.reshape(-1, 197, 768)  # E: reshape-order
    y.reshape(n, 4, 8, 64)
    y.reshape(n, 32, 64)
