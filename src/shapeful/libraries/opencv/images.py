"""How OpenCV sees an array: as rows and columns of pixels, each with some channels.

"h w" and "h w 1" are the same image to it, and it gives either back as "h w". So a result whose
number of channels may be 1 is "h w ...".
"""

from collections.abc import Callable, Collection
from typing import Final, NamedTuple, TypeVar

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least, equal
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Size
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import shaped
from shapeful.libraries.image_arguments import layout_hint
from shapeful.libraries.opencv.constants import DEPTHS
from shapeful.libraries.table import Table

_F = TypeVar("_F", bound=Callable[..., Value])

MAX_CHANNELS: Final = 512
FLOATS: Final = dtypes.FLOAT32 | dtypes.FLOAT64


def _as_array(value: Value) -> TensorType:
    """OpenCV takes no lists for arrays, and reads 64-bit integers as int32."""
    if not isinstance(value, TensorType):
        return TensorType()
    dtype = value.dtype
    if dtype != dtypes.ANY and not dtype.isdisjoint(("int64", "uint64")):
        dtype = dtype - dtypes.INT64 | dtypes.INT32
    return TensorType(dtype, value.shape)


def depth_named(depth: Value, source: DType = dtypes.ANY) -> DType:
    """The dtype that `CV_32F` stands for. A negative depth is that of the source."""
    if not isinstance(depth, int) or depth >= len(DEPTHS):
        return dtypes.ANY
    return source if depth < 0 else dtypes.BY_NAME[list(DEPTHS.values())[depth]]


TABLE: Final = Table("", _as_array, depth_named)


def maps(names: str) -> Callable[[_F], _F]:
    """Make a function the entry of these calls. It gives the dtype too, and takes any rank."""
    return TABLE.maps(names, dtype=None, any_rank=True)


class Image(NamedTuple):
    rows: Size
    columns: Size
    channels: Size
    dtype: DType
    name: str = ""
    two_axes: bool = True
    """Whether it surely has rows and columns. OpenCV 5 gives a vector back as a vector."""

    def array(self) -> TensorType:
        if not self.two_axes:
            return TensorType(self.dtype)
        last = [self.channels] if at_least(self.channels, 2) else [ANY_AXES]
        return shaped(
            self.rows, self.columns, *([] if equal(self.channels, 1) else last), dtype=self.dtype
        )

    def sized(self, columns: Size, rows: Size) -> TensorType:
        """Width first, as in OpenCV's calls."""
        return self._replace(rows=rows, columns=columns, two_axes=True).array()

    def of(self, channels: Size, dtype: DType) -> TensorType:
        """The same rows and columns, with other pixels."""
        two_axes = self.two_axes or bool(at_least(channels, 2))
        return self._replace(channels=channels, dtype=dtype, two_axes=two_axes).array()

    def __str__(self) -> str:
        return self.name


def pixels(x: TensorType) -> Image:
    """The array as an image, for a call that also takes arrays of more axes."""
    at = x.variadic_at
    if at is None and x.rank in (2, 3):
        channels = x.shape[2] if x.rank == 3 else 1
        if not at_least(channels, MAX_CHANNELS + 1):
            return Image(x.shape[0], x.shape[1], channels, x.dtype, str(x))
    if x.rank == 3 and at == 2:
        return Image(x.shape[0], x.shape[1], UNKNOWN, x.dtype, str(x))
    return Image(UNKNOWN, UNKNOWN, UNKNOWN, x.dtype, str(x), two_axes=False)


def image_of(x: TensorType) -> Image:
    """The array as an image, for a call that takes nothing else."""
    axes = x.rank - (x.variadic_at is not None)
    if axes > 3:
        raise ShapeError(f'{x} must be one image, "h w" or "h w channels"')
    if x.rank == 3 and x.variadic_at is None and at_least(x.shape[2], MAX_CHANNELS + 1):
        raise ShapeError(f"{x} has too many channels. OpenCV takes them on the last axis")
    return pixels(x)


def require_channels(image: Image, allowed: Collection[int]) -> None:
    """A name passes, since it is there to stand for whichever number is right."""
    if isinstance(image.channels, int) and image.channels not in allowed:
        have = f"{image.channels} channel{'s' * (image.channels != 1)}"
        raise ShapeError(
            f"{image} has {have}, but must have {' or '.join(map(str, allowed))}"
            + layout_hint(image.array())
        )


def is_empty(sizes: tuple[Size, Size]) -> bool:
    """Whether a `(width, height)` argument asks OpenCV to choose."""
    return any(at_least(0, each) for each in sizes)
