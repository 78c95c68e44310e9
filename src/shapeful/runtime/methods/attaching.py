"""Gives `Tensor` the methods that it declares and this folder defines."""

from importlib import import_module
from importlib.util import find_spec
from typing import Final

from shapeful.runtime.execution.views import missing_attribute
from shapeful.runtime.methods import numpy_like
from shapeful.runtime.methods.floor_division import floor_divide
from shapeful.runtime.methods.indexing import rows, select
from shapeful.runtime.tensor import Tensor

_NUMPY_LIKE: Final = (
    "sum prod cumsum mean var std max min argmax argmin any all clip squeeze swapaxes flatten"
)
_METHODS: Final = {
    **{name: getattr(numpy_like, name) for name in _NUMPY_LIKE.split()},
    "__getattr__": missing_attribute,
    "__getitem__": select,
    "__iter__": rows,
    "__floordiv__": floor_divide,
    "__rfloordiv__": lambda x, other: floor_divide(other, x),
}

for _name, _method in _METHODS.items():
    setattr(Tensor, _name, _method)

if find_spec("einops"):
    import_module("shapeful.runtime.methods.einops_backend")
