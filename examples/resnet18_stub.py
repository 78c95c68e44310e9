"""The types of resnet18.onnx, written by `shapeful stub`.

Tighten the shapes by hand where you know better. They are enforced at run time.
"""

# ruff: noqa: F722, F821, I001, RUF100, UP037

from typing import TypeVar

import numpy as np
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor

Array = TypeVar("Array", np.ndarray, Tensor)


class ResNet18(sf.Model):
    input_names = ("images",)
    output_names = ("output",)

    def __call__(
        self,
        images: Float32[Array, "Batch=n Channel=3 h w"],
    ) -> Float32[Array, "Batch=n 1000"]:
        return self.forward(images=images)
