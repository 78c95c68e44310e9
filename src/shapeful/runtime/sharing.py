"""When Tensors may share memory without any program being able to tell.

    w = sf.tensor(array)  # Shares the array, so a write to it shows in w,
    t = w.T               # but must not show in t, nor one to t.numpy() in w.

No operator writes to a tensor, so only an ndarray in the user's hands can change one. If none
reaches a Tensor's memory, the Tensor may *lend* it to views. Lender and views are then marked, and
each *reclaims* memory of its own before it hands out an ndarray.
"""

from __future__ import annotations

import gc
from sys import getrefcount
from typing import TYPE_CHECKING, Any, Final

import numpy as np

if TYPE_CHECKING:
    from shapeful.ndarrays import Array
    from shapeful.runtime.tensor import Tensor

LEAST_VIEW: Final = 1 << 14
"""Fewer elements than this are as quick to copy as to lend."""


def lend(x: Tensor) -> Array | None:
    """The tensor's elements, which will never change. None if someone else might change them."""
    if x._lent is None and _holds_alone(x):
        x._lent = x._data
    return x._lent


def reclaim(x: Tensor) -> None:
    """Make the tensor's memory its own again, by a copy if a view still uses it."""
    is_contiguous = x._data.flags.c_contiguous  # This lays out the elements of a strided view.
    x._lent = None
    if not (_holds_alone(x) and x._data.flags.writeable):
        x._data = x._data.copy("C" if is_contiguous else "K")


def _below(link: Any) -> Any:
    """The next object on the way from a Tensor to the owner of its memory."""
    if isinstance(link, np.ndarray):
        return link.base
    # A memoryview and the buffer that it manages each refer to one object.
    return link._data if hasattr(link, "_data") else gc.get_referents(link)[0]


_PROBE: Final = np.empty(1).view()
_ONE_HOLDER: Final = getrefcount(_below(_PROBE))
_PASSING_ON: Final = ("ndarray", "memoryview", "managedbuffer")


def _holds_alone(x: Tensor) -> bool:
    """Whether each object on that way is held by the one before it, and by nothing else."""
    link: Any = x
    while getrefcount(_below(link)) == _ONE_HOLDER:
        link = _below(link)
        if type(link) in (bytes, bytearray) or (type(link) is np.ndarray and link.flags.owndata):
            return True
        if type(link).__name__ not in _PASSING_ON:  # A mapped file, or another library's memory.
            return False
    return False
