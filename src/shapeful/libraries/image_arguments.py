"""Reading the arguments that libraries of images have in common."""

from math import isfinite, isnan

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, Size, Variadic
from shapeful.algebra.types import TensorType, size_text
from shapeful.analysis.plain import Ratio, Value
from shapeful.errors import DTypeError, ShapeError
from shapeful.libraries.arguments import is_sequence, size


def require_dtype(x: TensorType, allowed: DType) -> DType:
    """The dtypes that remain possible."""
    if x.dtype.isdisjoint(allowed):
        raise DTypeError(
            f"{x} is {dtypes.describe(x.dtype)}, but must be {dtypes.describe(allowed)}"
        )
    return x.dtype if x.dtype == dtypes.ANY and len(allowed) > 1 else x.dtype & allowed


def whole(value: Value, name: str) -> Size:
    if isinstance(value, float) and (isinstance(value, Ratio) or not isnan(value)):
        raise ShapeError(f"{name} must be given as int, not as float. Use // or int()")
    return size(value)


def extent(value: Value, name: str) -> tuple[Size, Size]:
    """A `(width, height)` argument. None is `(0, 0)`."""
    if value is None:
        return 0, 0
    if not is_sequence(value) or any(type(each) is Variadic for each in value):
        return UNKNOWN, UNKNOWN
    if len(value) != 2:
        sizes = ", ".join(size_text(size(each)) for each in value)
        raise ShapeError(f"{name} must be (width, height), not ({sizes})")
    return whole(value[0], name), whole(value[1], name)


def scaled(length: Size, factor: Value) -> Size:
    """Rounded to the nearest int."""
    if not isinstance(factor, float):
        return length * size(factor)
    if factor.is_integer():
        return length * int(factor)
    return round(length * factor) if isinstance(length, int) and isfinite(factor) else UNKNOWN


def layout_hint(x: TensorType) -> str:
    """What to add to an error about the channels of an array that has them on its first axis."""
    first = x.rank == 3 and x.shape[0] in (1, 3, 4) and x.shape[2] not in (1, 2, 3, 4)
    return ". It looks channels-first: transpose it with perm=(1, 2, 0)" * first
