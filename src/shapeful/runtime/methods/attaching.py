"""Gives `Tensor` the methods that it declares and this folder defines."""

from typing import Final

from shapeful.runtime.methods.floor_division import floor_divide
from shapeful.runtime.methods.indexing import select
from shapeful.runtime.tensor import Tensor

_METHODS: Final = {
    "__getitem__": select,
    "__floordiv__": floor_divide,
    "__rfloordiv__": lambda x, other: floor_divide(other, x),
}

for _name, _method in _METHODS.items():
    setattr(Tensor, _name, _method)
