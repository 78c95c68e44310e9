"""NumPy around a model."""

from typing import Any

import numpy as np
import numpy.typing as npt
from jaxtyping import Float32, Float64, Int64, UInt8

import shapeful as sf
from shapeful import reveal_shape

MEAN = np.array([0.485, 0.456, 0.406])


def model(x: Float32[np.ndarray, "n 3 h w"]) -> Float32[np.ndarray, "n 10"]:
    return np.zeros((len(x), 10), np.float32)


def legacy(x: npt.NDArray[np.float32]) -> np.ndarray[tuple[int, int], np.dtype[np.float32]]:
    return x.reshape(2, -1)


def calls(image: UInt8[np.ndarray, "h w 3"], rng: np.random.Generator) -> None:
    x = image / 255
    reveal_shape(x)  # N: Float64[np.ndarray, "h w 3"]
    model(x.transpose(2, 0, 1)[None])  # E: dtype
    x = (x - MEAN).astype("float32")
    reveal_shape(np.moveaxis(x, -1, 0))  # N: Float32[np.ndarray, "3 h w"]
    reveal_shape((x - x.mean()) / x.std())  # N: Float32[np.ndarray, "h w 3"]
    reveal_shape(x.max() - x)  # N: Float32[np.ndarray, "h w 3"]
    reveal_shape(1 / (1 + np.exp(-x)))  # N: Float32[np.ndarray, "h w 3"]
    reveal_shape(np.maximum(x, 0).T)  # N: Float32[np.ndarray, "3 w h"]
    reveal_shape(np.add.reduce(x, axis=0))  # N: Float32[np.ndarray, "w 3"]
    reveal_shape(np.linalg.norm(x, axis=-1))  # N: Float32[np.ndarray, "h w"]
    reveal_shape(rng.normal(size=x.shape))  # N: Float64[np.ndarray, "h w 3"]
    reveal_shape(np.random.rand(2, len(x)))  # N: Float64[np.ndarray, "2 h"]
    reveal_shape(np.stack([x for _ in range(3)]))  # N: Float32[np.ndarray, "3 h w 3"]
    reveal_shape(np.zeros_like(image, dtype=x.dtype))  # N: Float32[np.ndarray, "h w 3"]
    reveal_shape(abs(x) > 0)  # N: Bool[np.ndarray, "h w 3"]
    ys, xs = np.meshgrid(np.arange(len(x)), np.arange(4), indexing="ij")
    reveal_shape(ys)  # N: Int64[np.ndarray, "h 4"]
    r, g, b = np.split(x, 3, axis=-1)
    reveal_shape(g)  # N: Float32[np.ndarray, "h w 1"]
    left, right = np.split(x, [1], axis=-1)
    reveal_shape(right)  # N: Float32[np.ndarray, "h w 2"]
    for row in x:
        reveal_shape(row)  # N: Float32[np.ndarray, "w 3"]
    reveal_shape(sf.tensor(x).numpy())  # N: Float32[np.ndarray, "h w 3"]


def in_place(x: Float32[np.ndarray, "n d"], ids: Int64[np.ndarray, "n"]) -> None:
    x -= x.mean(axis=0)
    x += x.sum(axis=1)  # E: shape
    ids /= 2  # E: dtype
    x[:, 0] = ids
    x[0] = ids  # E: shape
    x[ids > 0] = 0
    reveal_shape(x)  # N: Float32[np.ndarray, "n d"]
    y = x.copy()
    y.resize((2, 2, 2))
    reveal_shape(y)  # N: Float32[np.ndarray, "2 2 2"]


def branches(x: Float32[np.ndarray, "n 1"], wide: bool) -> None:
    bias = np.zeros(8, np.float32) if wide else np.zeros(4, np.float32)
    reveal_shape(x + bias)  # N: Float32[np.ndarray, "n _"]
    reveal_shape(bias * x)  # N: Float32[np.ndarray, "n _"]
    reveal_shape(bias[None].T)  # N: Float32[np.ndarray, "_ 1"]


def no_rule(x: Float32[np.ndarray, "n d"], anything: Any) -> Float32[np.ndarray, "d 7"]:
    reveal_shape(np.lib.stride_tricks.sliding_window_view(x, 2, 0))  # N: Float32[np.ndarray, "n-1 d 2"]
    reveal_shape(np.unwrap(x))  # N: Float32[np.ndarray, "n d"]
    reveal_shape(np.asarray(anything, np.float32))  # N: Float32[np.ndarray, "..."]
    model(np.asarray(anything))
    return legacy(x)  # E: shape has 2 on axis 0


def scalars(x: Float32[np.ndarray, "n"], names: list[str]) -> float:
    print(names[x.argmax()], round(float(x[0]), 2), f"{x.sum():.2f}")
    return x.mean()


def lists(x: Float64[np.ndarray, "n d"]) -> Float64[np.ndarray, "2*n+1 d"]:
    mixed = [x, x[0], np.zeros((2, 3)), x.T]
    reveal_shape(mixed[0])  # N: Float64[np.ndarray, "n d"]
    sized = [np.zeros((3, 2)), np.zeros((4, 5)), x, x[:5]]
    reveal_shape(sized[0])  # N: Float64[np.ndarray, "3 2"]
    parts = [x, x, x[:1]]
    return np.concatenate(parts)


def suspicious(
    a: Float32[np.ndarray, "n 1"], b: Float32[np.ndarray, "n"], x: Float32[np.ndarray, "h w 3"]
) -> None:
    np.mean(np.abs(a - b))  # E: outer-broadcast
    b[:, None] - b
    np.subtract(b, a)  # E: outer-broadcast
    np.reshape(x, (3, *x.shape[:2]))  # E: reshape-order perm=(2, 0, 1)
    x.reshape(-1, 3)


def shapes_are_tuples(x: Float32[np.ndarray, "h w"]) -> tuple[int, int]:
    h, w = x.shape
    reveal_shape(x / w)  # N: Float32[np.ndarray, "h w"]
    return x.shape
