"""What is known of a Python value, in terms that need neither mypy nor NumPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from types import EllipsisType
from typing import Any, Final, Self, TypeAlias

from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, Size
from shapeful.algebra.types import TensorType


@dataclass(frozen=True)
class DTypeOf:
    """`np.float32`, `float`, `x.dtype`: something that names a dtype."""

    dtype: DType
    adds_axes: bool = False
    """Each element is itself an array, as with `np.dtype((np.float32, 2))`."""


@dataclass(frozen=True)
class Many:
    """A list or tuple whose length is not a known number."""

    item: Any
    """What all the items have in common: a plain value, or one of the interpreter's."""
    count: Size = UNKNOWN


class Ratio(float):
    """A float of unknown value that is the quotient of two sizes, as in `math.ceil(t / 4)`."""

    top: Size
    bottom: Size
    """Positive."""

    def __new__(cls, top: Size, bottom: Size) -> Self:
        made = super().__new__(cls, math.nan)
        made.top, made.bottom = top, bottom
        return made


class Opaque(Enum):
    """Anything that is not followed: Any, an image, a bool or str of unknown value."""

    OPAQUE = "opaque"


OPAQUE: Final = Opaque.OPAQUE

Value: TypeAlias = (
    TensorType
    | Size
    | float
    | complex
    | str
    | EllipsisType
    | slice
    | Sequence["Value"]
    | DTypeOf
    | Many
    | Opaque
    | None
)
"""A float of unknown value is NaN. A sequence is a tuple or a list; beware that a `TensorType` is
a tuple too."""
