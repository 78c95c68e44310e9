"""Ways of writing NumPy code that must neither be flagged nor lose the shape."""

from typing import Any, overload

import numpy as np
import numpy.typing as npt
from jaxtyping import Float, Float32, Float64, Int32, Int64, UInt8
from numpy import linalg, newaxis
from numpy import zeros as blank

from shapeful import reveal_shape

LABELS = {0: "cat"}


@overload
def draw(corner: tuple[int, int]) -> None: ...
@overload
def draw(corner: str) -> None: ...
def draw(corner: object) -> None: ...


def scalars(x: Float32[np.ndarray, "n d"], ids: Int64[np.ndarray, "n"], box: Int32[np.ndarray, "4"]) -> None:
    reveal_shape(x * max(x[0, 0], 0.5))  # N: Float32[np.ndarray, "n d"]
    reveal_shape(x * (0.5 * ids[0]))  # N: Float64[np.ndarray, "n d"]
    reveal_shape(x * (1 - x[0, 0]))  # N: Float32[np.ndarray, "n d"]
    reveal_shape(np.array([x[0, 0], x[0, 1]]))  # N: Float32[np.ndarray, "2"]
    reveal_shape([2, 3, 4, 5] * box)  # N: Int64[np.ndarray, "4"]
    reveal_shape([2, 3, 4, 5] * (box / 2))  # N: Float64[np.ndarray, "4"]
    print(LABELS[ids[0]], max(0, box[2] - box[0]) + 1)
    left, top, right, bottom = box
    draw((left, top))


def loops(x: Float32[np.ndarray, "n 6"], ids: Int64[np.ndarray, "n"]) -> None:
    for _, row in enumerate(x):
        reveal_shape(row)  # N: Float32[np.ndarray, "6"]
    for column, label in zip(x.T, ids, strict=False):
        reveal_shape(column)  # N: Float32[np.ndarray, "n"]
        print(LABELS[label])
    for label in np.unique(ids):
        reveal_shape(label)  # N: Int64[np.ndarray, ""]
    for row in 2 * x:
        reveal_shape(row)  # N: Float32[np.ndarray, "6"]
    first, last = x[[0, -1]]
    reveal_shape(last)  # N: Float32[np.ndarray, "6"]
    for flags in x > 0:
        reveal_shape(flags)  # N: Bool[np.ndarray, "6"]
    for *box, score, kind in x:
        pass
    for x1, y1, x2, y2, score in x:  # E: shape has 6 on axis 0, but is unpacked into 5 names
        pass
    low, high = np.percentile(x, [5, 95])
    cx, cy, w, h = x.T  # E: shape has 6 on axis 0, but is unpacked into 4 names


def names(x: Float64[np.ndarray, "h w"], points: Float64[np.ndarray, "n 3"]) -> None:
    h, w = x.shape
    reveal_shape(linalg.norm(blank((h, 2)), axis=1)[:, newaxis])  # N: Float64[np.ndarray, "h 1"]
    grid = np.mgrid[:h, 0:1:5j]  # type: ignore[misc, unused-ignore]  # older mypy wants ints
    reveal_shape(grid)  # N: Float64[np.ndarray, "2 h 5"]
    ys, xs = np.ogrid[:h, :w]
    reveal_shape(ys + xs)  # N: Int64[np.ndarray, "h w"]
    reveal_shape(np.c_[points, np.ones(len(points))])  # N: Float64[np.ndarray, "n 4"]
    reveal_shape(np.r_[0, x[0], 1])  # N: Float64[np.ndarray, "w+2"]
    reveal_shape(np.cov(points, rowvar=False))  # N: Float64[np.ndarray, "3 3"]
    reveal_shape(np.emath.sqrt(x))  # N: Its shape is not known


def dead_branch(image: UInt8[np.ndarray, "h w 3"]) -> None:
    if image.ndim == 2:
        image = image[..., None]
        image = np.repeat(image, 3, axis=-1)
    reveal_shape(image)  # N: UInt8[np.ndarray, "h w 3"]


def last_two(x: Float[np.ndarray, "*b h w"]) -> tuple[int, int]:
    reveal_shape(np.zeros(x.shape[:-1] + (2,)))  # N: Float64[np.ndarray, "*b h 2"]
    return x.shape[-2:]


def mixed_kinds(a: npt.NDArray[np.integer[Any]], b: npt.NDArray[np.integer[Any]]) -> None:
    a ^ (a + b)


def stays_any(series: Any) -> None:
    if series is None:
        series = 0
    series.pages


class Lazy:
    session = None

    def load(self) -> None:
        self.session = "ready"
        self.session.upper()


def scalar_or_not(anything: Any, x: Float32[np.ndarray, "n"]) -> None:
    rows: Float32[np.ndarray, "5 n"] = x * np.float32(anything)


def cropped(image: UInt8[np.ndarray, "h w 3"]) -> None:
    h, w, _ = image.shape
    reveal_shape(image[: h // 8 * 8, : w - w % 8])  # N: UInt8[np.ndarray, "8*(h//8) 8*(w//8) 3"]


def mixed_dtypes(ids: Int64[np.ndarray, "n"], x: Float32[np.ndarray, "n"]) -> None:
    for array in {"ids": ids, "x": x}.values():
        reveal_shape(array.astype(np.intp) * (1 / len(x)))  # N: Float64[np.ndarray, "n"]


def from_another_library(image: Any) -> None:
    x = np.asarray(image) / 255
    reveal_shape(x.transpose(2, 0, 1)[None])  # N: Shaped[np.ndarray, "1 _ _ _"]


class Classifier:
    def __call__(self, x: Float32[np.ndarray, "n 3"]) -> Float32[np.ndarray, "n 10"]:
        return np.zeros((len(x), 10), np.float32)


def unknown_rank(model: Classifier, x: npt.NDArray[np.float32]) -> None:
    reveal_shape(model(x))  # N: Float32[np.ndarray, "_ 10"]


def refused_by_the_stubs(x: Float32[np.ndarray, "2 n"], rng: np.random.Generator, y: npt.NDArray[Any]) -> Any:
    rng.integers(0, 255 * np.array([0.3, 0.6]), dtype=np.uint8)
    reveal_shape(np.float32(y)[None])  # N: Float32[np.ndarray, "1 ..."]
    x ^ x  # E: dtype not defined
    np.seterr(x)  # E: arg-type
    return np.hstack(x)


class Car:
    def step(self) -> None:
        self.state = np.zeros(2, np.float32)

    def reset(self) -> None:
        self.state = np.array([0.5, 0])


def python_values(x: Float32[np.ndarray, "n 4"], keep: list[int], bits: int, flag: bool) -> None:
    reveal_shape(x[keep])  # N: Float32[np.ndarray, "_ 4"]
    reveal_shape(x / 2 ** (bits - 1) * flag)  # N: Float32[np.ndarray, "n 4"]
    handed_on = [1, 2]
    python_values(x, handed_on, bits, flag)
    reveal_shape(np.array(handed_on))  # N: Int64[np.ndarray, "2"]
    rows = [[0.5]]
    rows[0].append(1.5)
    reveal_shape(np.array(rows))  # N: Float64[np.ndarray, "1 2"]


def were_any(x: Float32[np.ndarray, "n d"], offset: npt.ArrayLike) -> None:
    rows = []
    rows.extend(x * 2)
    ragged = [x[0], []]
    offset - x.mean(axis=0)
    unused = []  # E: var-annotated


def nested_comprehensions(x: Float32[np.ndarray, "2*h 2*w c"], n: int) -> None:
    corners = [x[i::2, j::2] for i in range(2) for j in range(2)]
    reveal_shape(np.stack(corners))  # N: Float32[np.ndarray, "4 h w c"]
    np.stack([x[i::2] for i in range(3)])  # E: shape has h-1 on axis 0
    reveal_shape(np.float32([[1, 2, 3]]))  # N: Float32[np.ndarray, "1 3"]
    reveal_shape(np.zeros([i + j for i in (1, 3) for j in range(i)]))  # N: Float64[np.ndarray, "1 3 4 5"]
    reveal_shape(np.stack([x for _ in range(2) for _ in x]))  # N: Float32[np.ndarray, "4*h 2*h 2*w c"]
    reveal_shape(np.stack([x for _ in x for _ in range(2)]))  # N: Float32[np.ndarray, "4*h 2*h 2*w c"]


def counted_by_anything(x: Float32[np.ndarray, "n d"], count: Any) -> None:
    for i in range(count):
        reveal_shape(x[i : i + 2])  # N: Float32[np.ndarray, "_ d"]


def sizes_that_numpy_computes(x: Float32[np.ndarray, "n 3 h w"]) -> None:
    n, _, h, w = x.shape
    reveal_shape(np.zeros(int(np.ceil(h / 32) * 32)))  # N: Float64[np.ndarray, "32*((h+31)//32)"]
    reveal_shape(np.zeros(np.floor(w / 2).astype(int) + 1))  # N: Float64[np.ndarray, "w//2+1"]
    reveal_shape(x.reshape(-1, np.prod(x.shape[1:])))  # N: Float32[np.ndarray, "n 3*h*w"]
    reveal_shape(np.zeros(np.maximum(np.int64(3), 5) * 2))  # N: Float64[np.ndarray, "10"]
    reveal_shape(np.zeros(np.uint8(200) + np.uint8(100)))  # N: Float64[np.ndarray, "_"]


def limits(x: Float32[np.ndarray, "n"]) -> None:
    reveal_shape(x + np.finfo(x.dtype).eps)  # N: Float32[np.ndarray, "n"]
    reveal_shape(x + np.finfo(float).eps)  # N: Float64[np.ndarray, "n"]
    reveal_shape(np.zeros(np.iinfo(np.uint8).max, np.result_type(x, 1.0)))  # N: Float32[np.ndarray, "255"]
    reveal_shape(np.zeros(2) if np.isscalar(x[0]) else x)  # N: Float64[np.ndarray, "2"]
    reveal_shape(np.zeros(3, np.dtype((np.float32, 2))))  # N: Its shape is not known


def list_that_may_be_empty(images: list[UInt8[np.ndarray, "8 6 3"]]) -> None:
    batch = np.array(images)
    reveal_shape(batch)  # N: Real[np.ndarray, "_ ..."]
    reveal_shape(batch[::2].astype(np.float32) / 255)  # N: Float32[np.ndarray, "_ ..."]
    reveal_shape((batch[::2].astype(np.float32) / 255).transpose(0, 3, 1, 2))  # N: Float32[np.ndarray, "_ 3 8 6"]
    reveal_shape(batch[:, 0])  # N: UInt8[np.ndarray, "_ 6 3"]
    batch.transpose(2, 0, 1)  # E: shape has 4 axes


def methods_through_their_classes(x: Float32[np.ndarray, "n 3"], anything: Any) -> None:
    reveal_shape(np.ndarray.sum(x, 1))  # N: Float32[np.ndarray, "n"]
    reveal_shape(np.ndarray.tolist(anything))  # N: Its shape is not known
    reveal_shape(tuple.__getitem__(anything, 0))  # N: Its shape is not known
    object.__new__(anything).size = 3
    reveal_shape(np.zeros((np.size(x, 1), np.size(x))))  # N: Float64[np.ndarray, "3 3*n"]


def any_number_of_arrays(others: Any, x: Float32[np.ndarray, "n"]) -> None:
    *rest, first, second = np.broadcast_arrays(*others, x, x)
    reveal_shape(x.reshape(*others, 1))  # N: Float32[np.ndarray, "... 1"]
