"""One small object for each tensor type, so that caches can be keyed on types at C speed.

sf.ones((2, 3))._type is sf.zeros((2, 3))._type  # One TypeKey, which hashes by identity.
"""

from typing import Any, Final

import numpy as np

from shapeful.algebra.types import TensorType
from shapeful.ndarrays import from_numpy_dtype, to_numpy_dtype

MAX_TYPES: Final = 8192


class TypeKey:
    """Stands for a tensor type, and hashes and compares by identity.

    The same key always means the same type. Equal types share a key until the table overflows and
    starts again, so key caches on it, but compare `.type` to tell two types apart.
    """

    __slots__ = ("dtype", "family", "is_plain", "type")

    def __init__(self, type: TensorType) -> None:
        self.type: Final = type
        self.dtype: Final[np.dtype[Any]] = to_numpy_dtype(type.dtype)
        self.is_plain: Final = not type.labels and type.denotation is None
        self.family: Final = (type.dtype, len(type.shape), type.labels, type.denotation)
        """What stays the same while sizes change."""

    def __reduce__(self) -> tuple[object, ...]:
        return intern_type, (self.type,)


_KEYS: Final[dict[TensorType, TypeKey]] = {}
_PLAIN_KEYS: Final[dict[object, TypeKey]] = {}


def intern_type(type: TensorType) -> TypeKey:
    """The type has a single dtype and no `value`."""
    key = _KEYS.get(type)
    if key is None:
        if len(_KEYS) >= MAX_TYPES:
            _KEYS.clear()
            _PLAIN_KEYS.clear()
        key = _KEYS[type] = TypeKey(type)
    return key


def plain_key(dtype: np.dtype[Any], shape: tuple[int, ...]) -> TypeKey:
    """The key of a clean array's type, with no labels and no denotation."""
    key = _PLAIN_KEYS.get((dtype, shape))
    if key is None:
        key = _PLAIN_KEYS[dtype, shape] = intern_type(TensorType(from_numpy_dtype(dtype), shape))
    return key
