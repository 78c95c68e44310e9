"""NumPy's arrays and dtypes in ONNX's terms."""

from functools import cache, lru_cache
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import DTypeLike as NumpyDTypeLike

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.types import TensorType
from shapeful.errors import DTypeError

Array: TypeAlias = np.ndarray[Any, Any]
DTypeLike: TypeAlias = NumpyDTypeLike | int
"""A NumPy dtype, or ONNX's number for one."""

NUMPY_OWN: Final = frozenset(np.dtype(code).name for code in "?bBhHiIqQefd")
"""The real dtypes that need no ml_dtypes."""
_STRING_KINDS: Final = "OSUT"


@lru_cache(maxsize=256)
def from_numpy_dtype(dtype: np.dtype[Any]) -> DType:
    """Every kind of string array, and `object`, is ONNX's `string`."""
    name = "string" if dtype.kind in _STRING_KINDS else dtype.name
    if name not in dtypes.BY_NAME:
        raise DTypeError(f"ONNX has no dtype for {dtype}")
    return dtypes.BY_NAME[name]


@cache
def to_numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """For a single dtype, not a family. Strings are held as objects."""
    (name,) = dtype
    if name == "string":
        return np.dtype(object)
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return found


def read_dtype(dtype: DTypeLike) -> DType:
    """The dtype that a user names."""
    if isinstance(dtype, int | np.integer) and not isinstance(dtype, bool):
        if dtype not in dtypes.ONNX_NAMES:
            raise DTypeError(f"{dtype} is not the number of an ONNX dtype")
        return dtypes.BY_NAME[dtypes.ONNX_NAMES[int(dtype)]]
    if isinstance(dtype, str) and dtype in dtypes.BY_NAME:
        return dtypes.BY_NAME[dtype]
    try:
        found = None if dtype is None else np.dtype(dtype)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        found = None
    # NumPy takes any class that it does not know for `object`.
    if found is None or (found.kind == "O" and isinstance(dtype, type) and dtype not in _OBJECTS):
        raise DTypeError(f"{dtype!r} is not a dtype")
    return from_numpy_dtype(found)


_OBJECTS: Final = (object, np.object_)


def onnx_number(dtype: DType) -> int:
    (name,) = dtype
    if name not in dtypes.ONNX_NUMBERS:
        raise DTypeError(f"ONNX has no dtype for {name}")
    return dtypes.ONNX_NUMBERS[name]


def array_type(array: Array) -> TensorType:
    return TensorType(from_numpy_dtype(array.dtype), array.shape)


def clean(array: Array) -> Array:
    """The same values in a form that no engine misreads. An ordinary array is not copied.

    That is a plain, aligned ndarray in native byte order, whose strings are `str` objects.
    """
    if type(array) is not np.ndarray:
        if np.any(getattr(array, "mask", False)):
            raise DTypeError("a tensor has no mask: fill the masked array first, with .filled()")
        array = np.asarray(array)
    dtype = array.dtype
    if dtype.kind in _STRING_KINDS:
        return _strings(array)
    if dtype.isnative and array.flags.aligned:
        return array
    return array.astype(dtype.newbyteorder("="))


def _strings(array: Array) -> Array:
    strings = np.empty(array.size, object)
    strings[:] = [item if type(item) is str else _text(item) for item in array.ravel().tolist()]
    return strings.reshape(array.shape)


def _text(item: object) -> str:
    if isinstance(item, str):
        return str.__str__(item)
    if not isinstance(item, bytes):
        hint = ". Join its items into one array with np.stack" * isinstance(item, np.ndarray | list)
        raise DTypeError(f"an array of objects must hold strings, not {type(item).__name__}{hint}")
    try:
        return item.decode()
    except UnicodeDecodeError:
        raise DTypeError(f"ONNX's strings are UTF-8, but {item[:40]!r} is not") from None


def converted(array: Array, dtype: Any, copy: bool | None) -> Array:
    """What `__array__` gives. NumPy 1 does not take `copy=None`."""
    return np.asarray(array, dtype) if copy is None else np.array(array, dtype, copy=copy)
