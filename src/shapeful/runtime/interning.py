"""One small object for each tensor type, so that caches can be keyed on types at C speed."""

from typing import Any, Final

import numpy as np

from shapeful.algebra.types import TensorType
from shapeful.ndarrays import to_numpy_dtype

MAX_TYPES: Final = 8192


class TypeKey:
    """Stands for a tensor type, and hashes and compares by identity.

    The same key always means the same type. Equal types share a key until the table overflows and
    starts again, so key caches on it, but compare `.type` to tell two types apart.
    """

    __slots__ = ("dtype", "family", "type")

    def __init__(self, type: TensorType) -> None:
        self.type: Final = type
        self.dtype: Final[np.dtype[Any]] = to_numpy_dtype(type.dtype)
        self.family: Final = (type.dtype, len(type.shape), type.labels, type.denotation)
        """What stays the same while sizes change."""

    def __reduce__(self) -> tuple[object, ...]:
        return intern_type, (self.type,)


_KEYS: Final[dict[TensorType, TypeKey]] = {}


def intern_type(type: TensorType) -> TypeKey:
    """The type has a single dtype and no `value`."""
    key = _KEYS.get(type)
    if key is None:
        if len(_KEYS) >= MAX_TYPES:
            _KEYS.clear()
        key = _KEYS[type] = TypeKey(type)
    return key
