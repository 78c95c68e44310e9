"""The types of NumPy's calls, from the rules of ONNX's operators and NumPy 2's promotion.

It works on plain values and imports neither NumPy nor mypy. `libraries.table` says how an
entry is written.
"""

from collections.abc import Mapping, Sequence
from typing import Final

from shapeful.analysis.plain import Value
from shapeful.libraries.numpy import (  # noqa: F401
    creation,
    index_tricks,
    joining,
    linear,
    numerics,
    reductions,
    selection,
    structure,
)
from shapeful.libraries.numpy.table import TABLE
from shapeful.libraries.numpy.ufuncs import BROADCASTING, ELEMENTWISE

__all__ = [
    "BROADCASTING",
    "ELEMENTWISE",
    "NAMES",
    "RESHAPING",
    "TABLE",
    "call",
    "public_name",
    "spoken",
]

NAMES: Final = TABLE.names
"""Public names without `numpy.`: "zeros", "add.reduce", "ndarray.__add__", "ndarray.T"."""
RESHAPING: Final = frozenset(("reshape", "ndarray.reshape"))

_NAMESAKES: Final = ("_scimath_impl", "defchararray", "strings", "records", "recfunctions")
"""Modules whose `sqrt`, `add` or `array` is not NumPy's own."""


def public_name(fullname: str) -> str:
    """`numpy._core.fromnumeric.sum` is "sum", and `numpy.linalg._linalg.norm` is "linalg.norm"."""
    _, *path, name = fullname.split(".") if "." in fullname else ("", "")
    if name == "sliding_window_view":
        return f"lib.stride_tricks.{name}"
    if path[:1] in (["_core"], ["lib"]):
        return ".".join([*(part for part in path if part in _NAMESAKES), name])
    return ".".join([*(part for part in path if part[:1] != "_" and part != "mtrand"), name])


def call(name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """The result's type, or OPAQUE. A method of ndarray has its array as the first argument.

    A NumPy scalar is a `TensorType` with no axes and `literal` set. Raises a `TensorTypeError`
    only where NumPy would raise, or where two different names meet.
    """
    return TABLE.call(name, args, kwargs)


def spoken(name: str) -> str:
    """What messages call it."""
    return TABLE.spoken(name)
