# mypy: enable-error-code="unknown-shape"
"""Where a shape is lost."""

from typing import Any

import numpy as np
from jaxtyping import Float32, Int64

import shapeful as sf
from shapeful import Tensor, op


def lost(x: Float32[Tensor, "n t"], bare: Tensor, data: Any) -> None:
    found = op.NonZero(x)  # E: unknown-shape "2 _"
    op.Transpose(found + 1)
    op.Relu(bare)  # E: unknown-shape
    np.load("weights.npy")
    np.asarray(data, np.float32)  # E: unknown-shape
    sf.expect(op.NonZero(x), Int64[Tensor, "2 k"])
    weights: Float32[Tensor, "t 3"] = sf.tensor(data)
    x @ weights


def declared_unknown(x: Float32[Tensor, "n _"]) -> Float32[Tensor, "n _"]:
    return declared_unknown(x + 1)


def growing(x: Float32[Tensor, "n t"]) -> None:
    y = x
    for _ in range(3):
        y = op.Concat(y, x, axis=1)
    z = x
    for _ in range(3):
        z = sf.expect(op.Concat(z, x, axis=1), Float32[Tensor, "n total"])
        op.Relu(z)
