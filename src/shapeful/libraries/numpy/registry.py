"""NumPy's `Library` and its classes, to which the other modules of the glue add."""

from dataclasses import replace
from functools import cache, partial
from typing import Final

from shapeful.algebra.types import TensorType
from shapeful.analysis.library import Library
from shapeful.analysis.values import Builtin, Class
from shapeful.libraries import bridge
from shapeful.libraries.numpy import BROADCASTING, RESHAPING, TABLE, empty_lists

LIBRARY: Final = Library(changes=lambda name: name.endswith(".shuffle"))
NDARRAY: Final = LIBRARY.define("numpy.ndarray", display="np.ndarray")
SCALAR: Final = LIBRARY.define("numpy.generic", display="np.ndarray")


def kind(tensor: TensorType) -> Class:
    return SCALAR if tensor.literal else NDARRAY


@cache
def function(name: str) -> Builtin:
    """The table's entry of that name, which has no `numpy.`."""
    found = bridge.table_function(
        f"numpy.{TABLE.spoken(name)}",
        partial(TABLE.call, name),
        kind,
        reshapes=name in RESHAPING,
        broadcasts=name in BROADCASTING,
    )
    return replace(found, handler=partial(empty_lists.call, name, found.handler))
