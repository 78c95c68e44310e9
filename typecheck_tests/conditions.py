"""The forms that a fact about sizes may take."""

import sys

from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, reveal_shape


def in_a_variable(a: Float32[Tensor, "n"], b: Float32[Tensor, "m"]) -> None:
    same = len(a) == len(b)
    if same:
        a + b
    [a + b for _ in range(2) if same]
    while len(a) == len(b):
        a + b
    a + b  # E: shape


def leaving(a: Float32[Tensor, "n"], b: Float32[Tensor, "m"]) -> None:
    if len(a) != len(b):
        sys.exit("lengths differ")
    elif len(a) & 1:
        raise ValueError
    a[::2] + b[1::2]


def for_all(x: Float32[Tensor, "h w"]) -> None:
    assert all(size % 2 == 0 for size in x.shape)
    x[::2, ::2] + x[1::2, 1::2]


def by_expect(a: Float32[Tensor, "n d"], b: Float32[Tensor, "m e"]) -> None:
    sf.expect(b, Float32[Tensor, "n d"])
    a + b
    sf.expect(b, Float32[Tensor, "n d 3"])  # E: shape the value "m e" has 2 axes, but "n d 3" has 3


def matching(x: Float32[Tensor, "n 4"]) -> None:
    match x.ndim:
        case 3:
            x[:, :, 0]
        case 2:
            x[:, 4]  # E: shape
    match x.shape:
        case (_, _, _):
            x[:, :, 0]
        case (rows, columns):
            reveal_shape(sf.zeros((columns, rows)))  # N: Float32[Tensor, "4 n"]
    if (count := len(x)) > 2:
        reveal_shape(sf.zeros(count))  # N: Float32[Tensor, "n"]


def any_rank(x: Float32[Tensor, "*b d"]) -> Float32[Tensor, "*b d"]:
    if x.ndim == 3:
        n, t, d = x.shape
        return x.reshape(n * t, d).reshape(n, t, d)
    return x


def not_known_before(a: Tensor, b: Float32[Tensor, "..."], k: int) -> None:
    assert a.shape == (3, k)
    reveal_shape(a)  # N: Shaped[Tensor, "3 {k}"]
    assert b.ndim == 2
    reveal_shape(b)  # N: Float32[Tensor, "_ _"]


def hints(x: Float32[Tensor, "h w"]) -> Float32[Tensor, "w h//2"] | None:
    if x[0, 0] > 0:
        return x[1::2]  # E: shape Transpose it with perm=(1, 0)
    return x[::2].T  # E: shape They agree if h is a multiple of 2: assert that it is


def two_batches(x: Float32[Tensor, "*b d"], y: Float32[Tensor, "*c d"]) -> Float32[Tensor, "*b d"]:
    x + y  # E: shape "*b d" has *b, but "*c d" has *c
    if x.shape == y.shape:
        return x + y
    return y  # E: shape


def one_or_equal(a: Float32[Tensor, "n"], b: Float32[Tensor, "m"]) -> Float32[Tensor, "m"]:
    if len(a) == 1:
        pass
    elif len(a) != len(b):
        raise ValueError
    reveal_shape(a + b)  # N: Float32[Tensor, "m"]
    return a + b
