"""The types of Xenova/all-MiniLM-L6-v2, written by `shapeful stub`.

Tighten the shapes by hand where you know better. They are enforced at run time.
"""

# ruff: noqa: F722, F821, I001, RUF100, UP037

from typing import TypeVar

import numpy as np
from jaxtyping import Float32, Int64

import shapeful as sf
from shapeful import Tensor

Array = TypeVar("Array", np.ndarray, Tensor)


class MiniLM(sf.Model):
    input_names = ("input_ids", "attention_mask", "token_type_ids")
    output_names = ("last_hidden_state",)

    def __call__(
        self,
        input_ids: Int64[Array, "Batch=n t"],
        attention_mask: Int64[Array, "Batch=n t"],
        token_type_ids: Int64[Array, "Batch=n t"],
    ) -> Float32[Array, "Batch=n t 384"]:
        return self.forward(
            input_ids=input_ids,
            attention_mask=attention_mask,
            token_type_ids=token_type_ids,
        )
