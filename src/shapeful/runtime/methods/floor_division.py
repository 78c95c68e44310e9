"""Python's `//` on Tensors, for which ONNX has no operator."""

from __future__ import annotations

from typing import Any

from shapeful.algebra import dtypes
from shapeful.runtime import creation, eager
from shapeful.runtime.tensor import Tensor


def floor_divide(a: Any, b: Any) -> Tensor:
    """Python's `//`. Div rounds integers towards zero, and may round floats up to a whole one."""
    quotient = eager.apply("Div", (a, b))
    dtype = quotient._type.type.dtype
    if dtype <= dtypes.UINT:
        return quotient
    a, b = (creation.tensor(each, quotient.dtype) for each in (a, b))
    rest = eager.apply("Mod", (a, b))
    if dtype <= dtypes.INT:
        inexact: Tensor = a - quotient * b != rest
        return quotient - inexact.astype(quotient.dtype)
    cut = eager.apply("Mod", (a, b), {"fmod": 1})
    floor = eager.apply("Round", ((a - cut) / b,)) - (cut != rest).astype(quotient.dtype)
    return eager.apply("Where", (b == 0, quotient, floor))
