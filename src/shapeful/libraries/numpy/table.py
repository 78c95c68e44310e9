"""NumPy's table. `libraries.table` says how an entry is written."""

from collections.abc import Callable, Mapping
from typing import Final, TypeVar

from shapeful.algebra import dtypes
from shapeful.algebra.facts import unify
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Many, Value
from shapeful.errors import DTypeError
from shapeful.libraries.arguments import is_sequence
from shapeful.libraries.numpy.arguments import adds_axes, as_array, dtype_named
from shapeful.libraries.numpy.promotion import may_be_written
from shapeful.libraries.table import Call, Table, finished
from shapeful.rules.guards import broadcast_to

_F = TypeVar("_F", bound=Callable[..., Value])

_WITHIN_KIND: Final[set[Callable[..., Value]]] = set()


def writes_within_kind(function: _F) -> _F:
    """Mark an entry that does not write floats into an `out` of integers, as a reduction does."""
    _WITHIN_KIND.add(function)
    return function


def store(value: TensorType, target: TensorType) -> None:
    """NumPy drops the leading axes of size 1 from what it copies into an array."""
    extra = max(value.rank - target.rank, 0)
    if all(unify(each, 1) is not None for each in value.shape[:extra]):
        value = value._replace(shape=value.shape[extra:])
    broadcast_to(value, target)


class _NumPyTable(Table):
    harmless = frozenset(
        ("order", "subok", "device", "casting", "copy", "kind", "stable", "mode", "optimize")
    )

    def declines(self, call: Call) -> bool:
        chosen = call.arguments.get("dtype")
        if chosen is None or dtype_named(chosen) != dtypes.ANY:
            return False
        if adds_axes(chosen):
            return True
        # The rows of an array of objects may differ in length, and are then its elements.
        for name, value in call.arguments.items():
            if call.parameters.arrays.get(name) is TensorType:
                items = [value.item] if isinstance(value, Many) else value
                if is_sequence(items) and any(is_sequence(x) or as_array(x).rank for x in items):
                    return True
        return False

    def finish(self, result: Value, *, scalar: bool) -> Value:
        """A call that never gives a scalar gives an array, even if nothing is known of it."""
        return result if result == TensorType() and not scalar else finished(result, scalar=scalar)

    def check_out(
        self,
        function: Callable[..., Value],
        result: Callable[[], Value],
        out: TensorType,
        kwargs: Mapping[str, Value],
    ) -> None:
        if not isinstance(found := result(), TensorType):
            return
        found, out = found.called("the result"), out.called("out")
        if found.variadic_at is None and out.variadic_at is None:
            store(found, out)
        strict = function in _WITHIN_KIND and "casting" not in kwargs
        if strict and not may_be_written(found.dtype, out.dtype):
            raise DTypeError(
                f"the result is {dtypes.describe(found.dtype)}, which cannot be written into "
                f"{out} ({dtypes.describe(out.dtype)})"
            )


TABLE: Final = _NumPyTable("ndarray", as_array, dtype_named)
maps: Final = TABLE.maps
entry: Final = TABLE.entry
named: Final = TABLE.named
