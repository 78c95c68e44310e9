"""Arguments that may be nested lists and tuples, such as shapes."""

from collections.abc import Sequence
from typing import Any, Final

_NUMBERS: Final = frozenset((bool, int, float))


def spread(arguments: Sequence[Any]) -> Any:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    if len(arguments) != 1:
        return arguments
    (first,) = arguments
    listed = first is None or isinstance(first, Sequence) or getattr(first, "ndim", 0) > 0
    return first if listed else arguments


def holds(data: object, kinds: type | tuple[type, ...]) -> bool:
    """Whether nested lists have an item of these kinds, which are not Python's numbers."""
    if isinstance(data, tuple | list):
        return not _NUMBERS.issuperset(map(type, data)) and any(holds(item, kinds) for item in data)
    return isinstance(data, kinds)
