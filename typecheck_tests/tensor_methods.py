"""NumPy's methods on a Tensor."""

from jaxtyping import Float, Float32, Int32

import shapeful as sf
from shapeful import Tensor, op, reveal_shape


def reductions(x: Float32[Tensor, "Batch=n Time=t d"], ids: Int32[Tensor, "n t"]) -> None:
    reveal_shape(x.mean(axis="Time"))  # N: Float32[Tensor, "Batch=n d"]
    reveal_shape(x.var(axis=-1, keepdims=True, ddof=1))  # N: Float32[Tensor, "Batch=n Time=t 1"]
    reveal_shape(x.max(axis=(0, 1)))  # N: Float32[Tensor, "d"]
    reveal_shape(x.argmax(axis=-1))  # N: Int64[Tensor, "Batch=n Time=t"]
    reveal_shape(ids.sum())  # N: Int64[Tensor, ""]
    reveal_shape(ids.mean(axis=0))  # N: Float64[Tensor, "t"]
    reveal_shape((ids > 0).all(axis=1))  # N: Bool[Tensor, "n"]
    reveal_shape(ids.cumsum(axis=1).clip(0, 9))  # N: Int64[Tensor, "n t"]
    x.sum(axis=3)  # E: shape


def layout(x: Float32[Tensor, "n 1 d"]) -> None:
    reveal_shape(x.squeeze(1).swapaxes(0, 1))  # N: Float32[Tensor, "d n"]
    reveal_shape(x.flatten())  # N: Float32[Tensor, "d*n"]
    reveal_shape(sf.stack([x, x], axis=-1))  # N: Float32[Tensor, "n 1 d 2"]
    reveal_shape(sf.concat([x, x], axis=1))  # N: Float32[Tensor, "n 2 d"]
    reveal_shape(op.TopK(x, 1)[0])  # N: Float32[Tensor, "n 1 1"]
    sf.concat([x, x[0]])  # E: shape


def any_batch(x: Float[Tensor, "*batch t d"]) -> None:
    reveal_shape(x.mean(axis=-1, keepdims=True))  # N: Float[Tensor, "*batch t 1"]
