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
]

NAMES: Final = TABLE.names
"""Public names without `numpy.`: "zeros", "add.reduce", "ndarray.__add__", "ndarray.T"."""
RESHAPING: Final = frozenset(("reshape", "ndarray.reshape"))


def call(name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """The result's type, or OPAQUE. A method of ndarray has its array as the first argument.

    A NumPy scalar is a `TensorType` with no axes and `literal` set. Raises a `TensorTypeError`
    only where NumPy would raise, or where two different names meet.
    """
    return TABLE.call(name, args, kwargs)
