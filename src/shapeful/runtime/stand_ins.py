"""What a traced function gets in place of Python's numbers and NumPy's arrays.

n = x.shape[0]  # In a trace, a stand-in that acts as an int.
plain((n, -1))  # The symbolic size itself, and -1, as a rule takes them.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from shapeful.algebra.dtypes import DType
from shapeful.algebra.types import MAX_RANK


class StandIn:
    """It passes `isinstance` for what it stands for, so it must be made plain before such tests."""

    __slots__ = ()

    @abstractmethod
    def plain(self, dtype: DType | None = None) -> Any:
        """The size or the Tensor that the run time takes for it. `dtype` is that of a float."""


def plain(
    value: Any, convert: Callable[[Any], Any] = lambda each: each.plain(), depth: int = 0
) -> Any:
    """The value with every stand-in converted, in lists, dicts and slices too."""
    if isinstance(value, StandIn):
        return convert(value)
    if type(value) is slice:
        return slice(*plain((value.start, value.stop, value.step), convert, depth + 1))
    if type(value) is dict:
        return dict(zip(value, plain([*value.values()], convert, depth), strict=True))
    if not isinstance(value, tuple | list) or depth > MAX_RANK:
        return value
    items = [plain(item, convert, depth + 1) for item in value]
    return items if isinstance(value, list) else tuple(items)
