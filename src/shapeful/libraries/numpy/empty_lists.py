"""Arrays that are made of a list which may be empty.

    batch = np.array([load(path) for path in paths])     # "n h w 3", or "0" if there are no paths
    batch = batch.transpose(0, 3, 1, 2)                  # "n 3 h w", since "0" would have failed

Such an array is "n ...". It also remembers its type for a list with items, which takes over at the
first call that rules the empty list out.
"""

from collections.abc import Callable, Mapping, Sequence

from shapeful.algebra.size import ANY_AXES
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import Array, Key, Obj, Value
from shapeful.errors import TensorTypeError
from shapeful.libraries import bridge
from shapeful.libraries.numpy import TABLE
from shapeful.libraries.numpy.arguments import as_array

_FILLED = Key("filled")
_MAKERS = ("array", "asarray", "ascontiguousarray")


def if_filled(value: Value) -> Value:
    """The value, on the assumption that the list which it was made of had items."""
    if type(value) is Array and _FILLED in value.slots and ANY_AXES in value.type.shape:
        return Array(value.cls, value.slots[_FILLED], value.loss)
    return value


def call(
    name: str, handler: Callable[..., Value], run: Run, /, *args: Value, **kwargs: Value
) -> Value:
    """`handler` is that of the table's entry `name`."""
    filled = [if_filled(each) for each in args]
    if name in _MAKERS and args and type(args[0]) in (Obj, Many):
        filled[0] = _stacked(run, args[0])
    changed = sum(a is not b for a, b in zip(args, filled, strict=True))
    # Of two such lists, just one may be empty.
    if changed != 1:
        return handler(run, *args, **kwargs)
    full = handler(run, *filled, **kwargs)
    try:
        empty = _if_empty(run, name, args, filled, kwargs)
    except TensorTypeError:
        return full
    result = handler(run, *args, **kwargs)
    if type(result) is type(full) is Array and getattr(empty, "shape", None) == (0,):
        result.slots[_FILLED] = full.type
    return result


def _stacked(run: Run, items: Value) -> Value:
    rows = bridge.plain(run, items)
    if type(rows) is not Many or ANY_AXES not in as_array(rows).shape:
        return items
    row = as_array(rows.item)
    full = TensorType(row.dtype, (rows.count, *row.shape))
    return items if ANY_AXES in row.shape else Array(run.named("numpy.ndarray"), full)


def _if_empty(
    run: Run, name: str, args: Sequence[Value], filled: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    plains = [bridge.plain(run, each) for each in args]
    for at, (given, other) in enumerate(zip(args, filled, strict=True)):
        if given is not other:
            plains[at] = TensorType(as_array(plains[at]).dtype, (0,))
    return TABLE.call(name, plains, {key: bridge.plain(run, each) for key, each in kwargs.items()})
