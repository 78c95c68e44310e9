"""Lets einops take Tensors. It finds its backends among the subclasses of its base class.

einops.rearrange(x, "batch time (heads d) -> batch heads time d", heads=4)
"""

from collections.abc import Sequence
from typing import Any

from einops._backends import AbstractBackend

from shapeful import op
from shapeful.algebra import dtypes
from shapeful.runtime.methods import numpy_like
from shapeful.runtime.tensor import Tensor


class TensorBackend(AbstractBackend):
    """The base class reshapes, transposes and reduces by NumPy's methods."""

    framework_name = "shapeful"

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor)

    def is_float_type(self, x: Tensor) -> bool:
        return x._type.type.dtype <= dtypes.FLOAT

    def stack_on_zeroth_dimension(self, tensors: list[Any]) -> Tensor:
        return numpy_like.stack(tensors)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return numpy_like.concat(tensors, axis)

    def add_axis(self, x: Tensor, new_position: int) -> Tensor:
        return op.Unsqueeze(x, (new_position,))

    def tile(self, x: Tensor, repeats: Sequence[int]) -> Tensor:
        return op.Tile(x, repeats)

    def einsum(self, pattern: str, *x: Tensor) -> Tensor:
        return op.Einsum(*x, equation=pattern)
