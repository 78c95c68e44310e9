"""Calls between annotated functions: solving, families, callbacks, decorators, overloads."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar, overload

import numpy as np
from jaxtyping import Float, Float16, Float32, Float64, Int64

import shapeful as sf
from shapeful import KeepOrReduceDims, PoolShape, Reverse, Tensor, checked, op, reveal_shape

P = ParamSpec("P")
R = TypeVar("R")


def masked(mask: Float32[Tensor, "p+t"], past: Float32[Tensor, "p"]) -> Float32[Tensor, "t"]:
    return mask[len(past) :]


def halve(x: Float32[Tensor, "n 2*k"]) -> Float32[Tensor, "n k"]:
    return x[:, ::2]


def stretch(x: Float32[Tensor, "n d"], mask: Float32[Tensor, "#n #d"]) -> Float32[Tensor, "n d"]:
    return x * mask


def solving(a: Float32[Tensor, "7"], b: Float32[Tensor, "3"], x: Float32[Tensor, "n d"]) -> None:
    reveal_shape(masked(a, b))  # N: Float32[Tensor, "4"]
    masked(b, a)  # E: shape
    reveal_shape(halve(op.Concat(x, x, axis=1)))  # N: Float32[Tensor, "n d"]
    halve(x)  # E: shape
    stretch(x, x[:1])
    stretch(x, x.T)  # E: shape
    assert x.shape[1] % 2 == 0
    reveal_shape(halve(x))  # N: Float32[Tensor, "n d//2"]


def square(x: Float[Tensor, "*b"]) -> Float[Tensor, "*b"]:
    return x * x


def widen(x: Float[Tensor, "*b"]) -> Float[Tensor, "*b"]:
    return op.Cast(x, to=np.float64)


def centre(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    return x - x.mean()


def shifted(x: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    return x - np.ones(1)


def families(x: Float16[Tensor, "Batch=n 3"], ids: Int64[Tensor, "n"], a: Float32[np.ndarray, "3"]) -> None:
    reveal_shape(square(x))  # N: Float16[Tensor, "Batch=n 3"]
    reveal_shape(widen(x))  # N: Float64[Tensor, "Batch=n 3"]
    reveal_shape(centre(a))  # N: Float32[np.ndarray, "3"]
    reveal_shape(shifted(a))  # N: Float64[np.ndarray, "3"]
    square(ids)  # E: dtype is int64, but must be any Float
    square(a)  # E: arg-type


def loses_the_batch(x: Float32[Tensor, "*b d"]) -> Float32[Tensor, "*b d"]:
    return op.ReduceSum(x, (-1,), keepdims=False)  # E: shape


def wrong_dtype(x: Float32[Tensor, "n"]) -> Float64[Tensor, "n"]:
    return x  # E: dtype


def a_name_only_in_the_result(x: Float32[Tensor, "n 10"]) -> Float32[Tensor, "n classes"]:
    return x


def flip(x: Tensor) -> Reverse[Tensor, "x"]:
    return op.Transpose(x)


def pool(x: Float32[Tensor, "n c h w"], k: int = 2) -> PoolShape[Tensor, "x, kernel_shape=(k, k), strides=(k, k)"]:
    return op.MaxPool(x, kernel_shape=(k, k), strides=(k, k))


def not_reduced(x: Float32[Tensor, "n d"]) -> KeepOrReduceDims[Tensor, "x, axes=(1,)"]:
    return x  # E: shape


def shape_functions(x: Float32[Tensor, "1 3 8 6"]) -> None:
    reveal_shape(flip(pool(x)))  # N: Float32[Tensor, "3 4 3 1"]
    pool(x, 7)  # E: shape


def transposed(x: Float32[Tensor, "a b"]) -> Float32[Tensor, "b a"]:
    return x.T


def twice(f: Callable[[Float32[Tensor, "n d"]], Float32[Tensor, "n d"]], x: Float32[Tensor, "n d"]) -> Float32[Tensor, "n d"]:
    f(x.T)  # E: shape
    return f(f(x))


def on_each(f: Callable[[Float32[Tensor, "k"]], Float32[Tensor, "k"]], x: Float32[Tensor, "n d"]) -> None:
    reveal_shape(f(x[0]))  # N: Float32[Tensor, "d"]
    reveal_shape(f(x[:, 0]))  # N: Float32[Tensor, "n"]


def projector(k: Float32[Tensor, "d e"]) -> Callable[[Float32[Tensor, "n d"]], Float32[Tensor, "n e"]]:
    def project(x: Float32[Tensor, "n d"]) -> Float32[Tensor, "n e"]:
        return x @ k

    reveal_shape(project(k.T))  # N: Float32[Tensor, "e e"]
    return project


def logged(function: Callable[P, R]) -> Callable[P, R]:
    return function


@logged
@checked
def decorated(x: Float32[Tensor, "n h"]) -> Float32[Tensor, "n h//2"]:
    return x[:, 1::2]


@functools.cache
def remembered(x: Float32[Tensor, "n h"]) -> Float32[Tensor, "h n"]:
    return x.T


def callbacks(x: Float32[Tensor, "2 6"], y: Float32[Tensor, "h n"], pool: ThreadPoolExecutor) -> None:
    reveal_shape(twice(square, x))  # N: Float32[Tensor, "2 6"]
    twice(lambda each: each + 1, x)
    twice(op.Relu, x)
    twice(transposed, x)  # E: shape
    project = projector(x.T)
    reveal_shape(project(x))  # N: Float32[Tensor, "2 2"]
    reveal_shape(decorated(x))  # N: Float32[Tensor, "2 3"]
    decorated(x[0])  # E: shape
    reveal_shape(remembered(y))  # N: Float32[Tensor, "n h"]
    reveal_shape(next(map(transposed, [x, x])))  # N: Float32[Tensor, "6 2"]
    reveal_shape(next(map(decorated, [x])))  # N: Float32[Tensor, "2 3"]
    reveal_shape(pool.submit(transposed, y).result())  # N: Float32[Tensor, "n h"]
    pool.submit(halve, x)
    list(map(halve, [x]))
    functools.partial(stretch, x)(x)
    alias = transposed
    reveal_shape(alias(x))  # N: Float32[Tensor, "6 2"]
    reveal_shape(sf.call_op("Unsqueeze", x, opset=11, axes=(0,)))  # N: Float32[Tensor, "1 2 6"]


@overload
def batched(x: Float32[Tensor, "h w"]) -> Float32[Tensor, "1 h w"]: ...
@overload
def batched(x: Float32[Tensor, "n h w"]) -> Float32[Tensor, "n h w"]: ...
def batched(x: Tensor) -> Tensor:
    return x[None] if x.ndim == 2 else x


def overloads(x: Float32[Tensor, "2 3 4"], anything: Tensor) -> None:
    reveal_shape(batched(x))  # N: Float32[Tensor, "2 3 4"]
    reveal_shape(batched(x[0]))  # N: Float32[Tensor, "1 3 4"]
    reveal_shape(batched(anything))  # N: Shaped[Tensor, "..."]
    batched(x[0, 0])  # E: shape


def unknown_fits(anything: Any, tensor: Tensor, x: Float32[Tensor, "... d"]) -> Float32[Tensor, "n d"]:
    reveal_shape(transposed(anything))  # N: Float32[Tensor, "_ _"]
    reveal_shape(op.Conv(tensor, sf.zeros((8, 3, 3, 3))))  # N: Float32[Tensor, "_ 8 _ _"]
    reveal_shape(op.Relu(anything))  # N: Real[Tensor, "..."]
    return x


def recursive(x: Float32[Tensor, "n d"], depth: int) -> Float32[Tensor, "n d"]:
    return recursive(x.T, depth - 1).T if depth else x


def several_outputs(x: Float32[Tensor, "n 4 6"]) -> None:
    pooled, indices = op.MaxPool(x, kernel_shape=(2,), outputs=2)
    reveal_shape(indices)  # N: Int64[Tensor, "n 4 5"]
    op.MaxPool(x, kernel_shape=(9,), outputs=2)  # E: shape
    small, large = op.Split(x, (1, 3), axis=1)
    reveal_shape(large)  # N: Float32[Tensor, "n 3 6"]
    reveal_shape(op.SequenceAt(op.SequenceConstruct(x, x), 0))  # N: Float32[Tensor, "n 4 6"]
    reveal_shape(op.Gather(data=x, indices=0, axis=1))  # N: Float32[Tensor, "n 6"]
    reveal_shape((x > 0) & ~(x == 2))  # N: Bool[Tensor, "n 4 6"]
    op.Concat(x, x)  # type: ignore[call-arg]
