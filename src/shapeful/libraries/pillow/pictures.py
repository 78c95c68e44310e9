"""A Pillow image has the type of the array that NumPy makes of it, with its mode as denotation.

So an RGB image that is 640 wide and 480 high is a uint8 "480 640 3" that denotes "RGB".
"""

from typing import Final, NamedTuple

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Size
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Value

MODES: Final = {
    "1": (1, "bool"), "L": (1, "uint8"), "P": (1, "uint8"), "I": (1, "int32"), "F": (1, "float32"),
    **dict.fromkeys(("I;16", "I;16L", "I;16B", "I;16N"), (1, "uint16")),
    **dict.fromkeys(("LA", "La", "PA"), (2, "uint8")),
    **dict.fromkeys(("RGB", "YCbCr", "LAB", "HSV"), (3, "uint8")),
    **dict.fromkeys(("RGBA", "RGBa", "RGBX", "CMYK"), (4, "uint8")),
}  # fmt: skip
"""The number of bands and the dtype of each."""
_OF_ANY_MODE: Final = frozenset(dtype for _, dtype in MODES.values())


def picture(mode: Value, width: Size = UNKNOWN, height: Size = UNKNOWN) -> TensorType:
    if not isinstance(mode, str) or mode not in MODES:
        return TensorType(_OF_ANY_MODE, (height, width, ANY_AXES))
    bands, dtype = MODES[mode]
    shape = (height, width, bands) if bands > 1 else (height, width)
    return TensorType(dtypes.BY_NAME[dtype], shape, denotation=mode)


class Extent(NamedTuple):
    width: Size
    height: Size


def as_picture(value: Value) -> TensorType:
    """An argument that must be an image."""
    known = isinstance(value, TensorType) and value.rank >= 2 and value.variadic_at in (None, 2)
    return value if known and isinstance(value, TensorType) else picture(None)


def size_of(image: TensorType) -> Extent:
    return Extent(image.shape[1], image.shape[0])


def with_size(image: TensorType, width: Size, height: Size) -> TensorType:
    return image._replace(shape=(height, width, *image.shape[2:]))


def with_mode(image: TensorType, mode: Value) -> TensorType:
    return picture(mode, *size_of(image))
