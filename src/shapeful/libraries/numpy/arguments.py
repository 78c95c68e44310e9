"""How NumPy reads a value as an array or a dtype."""

import re
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import DTypeOf, Value
from shapeful.libraries.arguments import array_of
from shapeful.libraries.numpy.promotion import NATIVE, promoted

_SPELLINGS: Final = {
    **{name: name for name in NATIVE},
    **dict(zip("?bBhHiIqQefdFD", NATIVE, strict=True)),
    **dict(zip(["b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], NATIVE, strict=False)),
    "f2": "float16", "f4": "float32", "f8": "float64", "c8": "complex64", "c16": "complex128",
    "int": "int64", "intp": "int64", "float": "float64", "double": "float64", "half": "float16",
    "single": "float32", "complex": "complex128",
}  # fmt: skip


def as_array(value: Value) -> TensorType:
    """`np.asarray(value)`."""
    return array_of(value, promoted)


def dtype_named(value: Value) -> DType:
    if isinstance(value, DTypeOf):
        return value.dtype
    if isinstance(value, str) and (name := _SPELLINGS.get(re.sub("^[<>=|]", "", value))):
        return dtypes.BY_NAME[name]
    return dtypes.ANY


def adds_axes(dtype: Value) -> bool:
    """As `(np.float32, 2)` and "2f4" do."""
    if isinstance(dtype, str):
        return bool(re.match(r"\W*[(\d]", dtype))
    return dtype.adds_axes if isinstance(dtype, DTypeOf) else type(dtype) is tuple
