"""NumPy's table. `libraries.table` says how an entry is written."""

from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Many
from shapeful.libraries.arguments import is_sequence
from shapeful.libraries.numpy.arguments import as_array, dtype_named
from shapeful.libraries.table import Call, Table


class _NumPyTable(Table):
    harmless = frozenset(
        ("order", "subok", "device", "casting", "copy", "kind", "stable", "mode", "optimize")
    )

    def declines(self, call: Call) -> bool:
        """The rows of an array of objects may differ in length, and are then its elements."""
        chosen = call.arguments.get("dtype")
        if chosen is None or dtype_named(chosen) != dtypes.ANY:
            return False
        for name, value in call.arguments.items():
            if call.parameters.arrays.get(name) is TensorType:
                items = [value.item] if isinstance(value, Many) else value
                if is_sequence(items) and any(is_sequence(x) or as_array(x).rank for x in items):
                    return True
        return False


TABLE: Final = _NumPyTable("ndarray", as_array, dtype_named)
maps: Final = TABLE.maps
entry: Final = TABLE.entry
named: Final = TABLE.named
