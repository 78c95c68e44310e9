"""A function that is declared on `Float` gives each caller the dtype that its body computes."""

import math

import numpy as np
from jaxtyping import Float, Float32, Int, Int32, Int64

from shapeful import Tensor, op, reveal_shape

EPS = 1e-5
TABLE: Float[np.ndarray, "3"] = np.ones(3)


def softmax(x: Float[np.ndarray, "n"], axis: int = -1) -> Float[np.ndarray, "n"]:
    e = np.exp(x - np.max(x, axis=axis, keepdims=True))
    e /= e.sum()
    return e


def normalised(x: Float[np.ndarray, "n"]) -> tuple[Float[np.ndarray, "n"], Int64[np.ndarray, "n"]]:
    (n,) = x.shape
    x = (x - x.mean()) / np.sqrt(x.var() + EPS) / math.sqrt(n)
    return np.zeros(n, dtype=x.dtype) + np.where(x > 0, x, 0.0) ** 2 * np.pi, x.argsort()


def masked(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    return (x > 0) * 0.5


def scaled(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    return x * np.log(2)


def listed(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    return x - [0.5]


def counted(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    return x / (x > 0).sum()


def looked_up(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    return x + TABLE[0]


def late(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    y = z = x
    for _ in range(2):
        z = y
        y = y.astype("float16")
    return z


def gathered(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "_"]:
    parts = [x]
    parts.append(TABLE)
    return np.concatenate(parts)


def halved(ids: Int[np.ndarray, "n"]) -> Int[np.ndarray, "n"]:
    return ids // 2


def running(ids: Int[np.ndarray, "n"]) -> Int[np.ndarray, "n"]:
    return ids.cumsum()


class Layer:
    weight: Float[Tensor, "3"]

    def biased(self, x: Float[Tensor, "3"]) -> Float[Tensor, "3"]:
        return op.Relu(self.weight + x)

    def own(self, x: Float[Tensor, "3"]) -> Float[Tensor, "3"]:
        return self.weight


def callers(x: Float32[np.ndarray, "3"], ids: Int32[np.ndarray, "3"], t: Float32[Tensor, "3"]) -> None:
    reveal_shape(softmax(x))  # N: Float32[np.ndarray, "3"]
    reveal_shape(normalised(x)[0])  # N: Float32[np.ndarray, "3"]
    reveal_shape(masked(x))  # N: Float64[np.ndarray, "3"]
    reveal_shape(scaled(x))  # N: Float64[np.ndarray, "3"]
    reveal_shape(listed(x))  # N: Float64[np.ndarray, "3"]
    reveal_shape(counted(x))  # N: Float64[np.ndarray, "3"]
    reveal_shape(looked_up(x))  # N: Float64[np.ndarray, "3"]
    reveal_shape(late(x))  # N: Float16[np.ndarray, "3"]
    reveal_shape(gathered(x))  # N: Float64[np.ndarray, "6"]
    reveal_shape(halved(ids))  # N: Int32[np.ndarray, "3"]
    reveal_shape(running(ids))  # N: Int64[np.ndarray, "3"]
    reveal_shape(Layer().biased(t))  # N: Float32[Tensor, "3"]
    reveal_shape(Layer().own(t))  # N: Float[Tensor, "3"]
