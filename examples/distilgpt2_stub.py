"""The types of distilgpt2.onnx, written by `shapeful stub`.

Tighten the shapes by hand where you know better. They are enforced at run time.
"""

# ruff: noqa: F722, F821, I001, RUF100, UP037

from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float32, Int64

import shapeful as sf
from shapeful import Tensor

Array = TypeVar("Array", np.ndarray, Tensor)


class DistilGPT2Outputs(NamedTuple, Generic[Array]):
    logits: Float32[Array, "n 50257"]
    cache: Float32[Array, "6 2 n 12 p+t 64"]


class DistilGPT2(sf.Model):
    input_names = ("ids", "mask", "past")
    output_names = ("output_0", "output_1")

    def __call__(
        self,
        ids: Int64[Array, "n t"],
        mask: Int64[Array, "n p+t"],
        past: Float32[Array, "6 2 n 12 p 64"],
    ) -> DistilGPT2Outputs[Array]:
        return self.forward(ids=ids, mask=mask, past=past)
