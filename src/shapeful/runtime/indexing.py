"""NumPy's indexing, in terms of ONNX's operators."""

from __future__ import annotations

from shapeful.runtime.tensor import Tensor


def select(x: Tensor, index: object) -> Tensor:
    raise NotImplementedError
