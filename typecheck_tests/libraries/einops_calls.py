"""einops, on each kind of array."""

import einops
import numpy as np
from einops import einsum, pack, parse_shape, rearrange, reduce, repeat, unpack
from jaxtyping import Float32

from shapeful import Tensor, reveal_shape


def patches(x: Float32[np.ndarray, "n 3 224 224"]) -> None:
    reveal_shape(rearrange(x, "n c (h p) (w q) -> n (h w) (p q c)", p=16, q=16))  # N: Float32[np.ndarray, "n 196 768"]
    reveal_shape(reduce(x, "n c (h 2) (w 2) -> n c h w", "max"))  # N: Float32[np.ndarray, "n 3 112 112"]
    reveal_shape(einops.rearrange([x, x], "k n c h w -> (k n) h w c"))  # N: Float32[np.ndarray, "2*n 224 224 3"]
    rearrange(x, "n c (h p) w -> n h (p c w)", p=15)  # E: shape
    rearrange(x, "c h w -> h w c")  # E: shape


def heads(x: Float32[Tensor, "*batch t 64"]) -> None:
    reveal_shape(rearrange(x, "... t (h d) -> ... h t d", h=4))  # N: Float32[Tensor, "*batch 4 t 16"]


def packing(tokens: Float32[np.ndarray, "n h w d"], first: Float32[np.ndarray, "d"]) -> None:
    first_ones = repeat(first, "d -> n d", **parse_shape(tokens, "n _ _ _"))
    row, shapes = pack([first_ones, tokens], "n * d")
    reveal_shape(row)  # N: Float32[np.ndarray, "n h*w+1 d"]
    reveal_shape(einsum(row, first, "batch token width, width -> batch token"))  # N: Float32[np.ndarray, "n h*w+1"]
    _, grid = unpack(row, shapes, "n * d")
    reveal_shape(grid)  # N: Float32[np.ndarray, "n h w d"]
