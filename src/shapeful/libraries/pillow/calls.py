"""The types of the calls in Image, ImageOps and ImageChops."""

from collections.abc import Callable, Sequence
from typing import Final, TypeVar

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, Size, ceil_divide
from shapeful.algebra.types import TensorType, join
from shapeful.analysis.plain import Many, Value
from shapeful.errors import DTypeError, ShapeError
from shapeful.libraries.arguments import is_sequence, size
from shapeful.libraries.image_arguments import extent, layout_hint, require_dtype, scaled
from shapeful.libraries.pillow.pictures import (
    MODES,
    as_picture,
    picture,
    size_of,
    with_mode,
    with_size,
)
from shapeful.libraries.table import Table
from shapeful.rules.guards import require_at_least, require_rank, same_dim

_F = TypeVar("_F", bound=Callable[..., Value])

TABLE: Final = Table("Image.Image", as_picture, lambda _: dtypes.ANY)
"""Names are without `PIL.`: "Image.new", "Image.Image.resize", "ImageOps.pad"."""
IN_PLACE: Final = frozenset(
    f"Image.Image.{name}" for name in ("thumbnail", "putalpha", "putpalette", "draft", "seek")
)
"""The entries of these give what the image has become."""
TRANSPOSITIONS: Final = (
    "FLIP_LEFT_RIGHT", "FLIP_TOP_BOTTOM", "ROTATE_90", "ROTATE_180", "ROTATE_270", "TRANSPOSE",
    "TRANSVERSE",
)  # fmt: skip
"""In the order of their numbers."""

_GREY_MODES: Final = {
    "bool": "1", "uint8": "L", "int8": "I", "uint16": "I;16", "int16": "I", "uint32": "I",
    "int32": "I", "float32": "F", "float64": "F",
}  # fmt: skip
_COLOUR_MODES: Final = {2: "LA", 3: "RGB", 4: "RGBA"}


def _maps(module: str, names: str = "", *, methods: str = "") -> Callable[[_F], _F]:
    functions = " ".join(f"{module}.{name}" for name in names.split())
    return TABLE.maps(functions, methods=methods, dtype=None, any_rank=True)


@_maps("Image", "open")
def opened(fp: Value, mode: Value = "r", formats: Value = None) -> TensorType:
    return picture(None)


@_maps("Image", "new frombytes frombuffer")
def new(mode: Value, size: Value, *_: Value, **__: Value) -> TensorType:
    return picture(mode, *extent(size, "size"))


@_maps("Image", "fromarray")
def from_array(obj: Value, mode: Value = None) -> TensorType:
    if not isinstance(obj, TensorType) or obj.variadic_at in (0, 1):
        return picture(mode)
    x = obj.called("the array")
    if x.variadic_at is not None:
        return picture(mode, x.shape[1], x.shape[0])
    require_rank(x, 1, 3)
    width, height = x.shape[1] if x.rank > 1 else 1, x.shape[0]
    # Before Pillow 12, a mode made it read any bytes as that mode.
    if mode is not None:
        return picture(mode, width, height)
    if x.rank < 3:
        found = require_dtype(x, frozenset(_GREY_MODES)).intersection(_GREY_MODES)
        return join([picture(_GREY_MODES[name], width, height) for name in found])
    bands = x.shape[2]
    if isinstance(bands, int) and bands not in _COLOUR_MODES:
        hint = ". Drop the last axis" if bands == 1 else layout_hint(x)
        raise ShapeError(f"{x} has {bands} on its last axis, but must have 2, 3 or 4{hint}")
    if "uint8" not in x.dtype:
        raise DTypeError(f"{x} is {dtypes.describe(x.dtype)}, but a colour image must be uint8")
    if isinstance(bands, int):
        return picture(_COLOUR_MODES[bands], width, height)
    return TensorType(dtypes.UINT8, x.shape)


@_maps("Image", methods="convert")
def convert(image: TensorType, mode: Value = None, *_: Value, **__: Value) -> TensorType:
    if mode is None and image.denotation not in (None, "P"):
        return image
    return with_mode(image, mode)


@_maps("Image", methods="quantize remap_palette")
def with_palette(image: TensorType, *_: Value, **__: Value) -> TensorType:
    return with_mode(image, "P")


@_maps("ImageOps", "grayscale")
def grey(image: TensorType) -> TensorType:
    return with_mode(image, "L")


@_maps("ImageOps", "colorize")
def coloured(image: TensorType, *_: Value, **__: Value) -> TensorType:
    return with_mode(image, "RGB")


@_maps("Image", "eval", methods="copy __copy__ filter effect_spread")
@_maps("ImageOps", "autocontrast flip mirror invert posterize solarize")
@_maps("ImageChops", "duplicate invert offset")
def unchanged(image: TensorType, *_: Value, **__: Value) -> TensorType:
    return image


@_maps("ImageOps", "equalize")
def equalize(image: TensorType, mask: Value = None) -> TensorType:
    return with_mode(image, "RGB" if image.denotation == "P" else image.denotation)


@_maps("Image", methods="point")
def point(image: TensorType, lut: Value, mode: Value = None) -> TensorType:
    return image if mode is None else with_mode(image, mode)


@_maps("ImageOps", "fit pad", methods="resize transform")
def resize(image: TensorType, size: Value, *_: Value, **__: Value) -> TensorType:
    return image if size == size_of(image) else with_size(image, *extent(size, "size"))


@_maps("ImageOps", "contain cover", methods="thumbnail")
def resized_in_proportion(image: TensorType, size: Value, *_: Value, **__: Value) -> TensorType:
    return with_size(image, UNKNOWN, UNKNOWN)


@_maps("ImageOps", "scale")
def scale(image: TensorType, factor: Value, resample: Value = None) -> TensorType:
    return with_size(image, *(scaled(each, factor) for each in size_of(image)))


@_maps("Image", methods="reduce")
def reduce(image: TensorType, factor: Value, box: Value = None) -> TensorType:
    across, down = extent(factor, "factor") if is_sequence(factor) else [size(factor)] * 2
    width, height = size_of(crop(image, box))
    return with_size(image, ceil_divide(width, across), ceil_divide(height, down))


def _span(start: Value, stop: Value, what: str) -> Size:
    ends = [
        int(at) if isinstance(at, float) and at.is_integer() else size(at) for at in (start, stop)
    ]
    require_at_least(f"the {what} of the box", ends[1] - ends[0], 0)
    return ends[1] - ends[0]


@_maps("Image", methods="crop")
def crop(image: TensorType, box: Value = None) -> TensorType:
    if box is None:
        return image
    if not is_sequence(box) or len(box) != 4:
        return with_size(image, UNKNOWN, UNKNOWN)
    left, upper, right, lower = box
    return with_size(image, _span(left, right, "width"), _span(upper, lower, "height"))


def _borders(border: Value) -> tuple[Size, Size]:
    """Left and right together, then top and bottom."""
    if not is_sequence(border):
        return 2 * size(border), 2 * size(border)
    if len(border) not in (2, 4):
        raise ShapeError(f"border must have 2 or 4 numbers, not {len(border)}")
    left, top, right, bottom = map(size, [*border] * (4 // len(border)))
    return left + right, top + bottom


@_maps("ImageOps", "expand")
def expand(image: TensorType, border: Value = 0, fill: Value = 0) -> TensorType:
    (width, height), (across, down) = size_of(image), _borders(border)
    return with_size(image, width + across, height + down)


@_maps("ImageOps", "crop")
def trim(image: TensorType, border: Value = 0) -> TensorType:
    (width, height), (across, down) = size_of(image), _borders(border)
    return with_size(image, width - across, height - down)


def _turned(image: TensorType, quarter: bool | None) -> TensorType:
    turned = with_size(image, *size_of(image)[::-1])
    return join([image, turned]) if quarter is None else turned if quarter else image


@_maps("Image", methods="transpose")
def transpose(image: TensorType, method: Value) -> TensorType:
    return _turned(image, method not in (0, 1, 3) if isinstance(method, int) else None)


@_maps("ImageOps", "exif_transpose")
def upright(image: TensorType) -> TensorType:
    return _turned(image, None)


@_maps("Image", methods="rotate")
def rotate(
    image: TensorType,
    angle: Value,
    resample: Value = 0,
    expand: Value = False,
    center: Value = None,
    translate: Value = None,
    fillcolor: Value = None,
) -> TensorType:
    if expand in (False, None):
        return image
    plain = expand in (True,) and center is None and translate is None
    if plain and isinstance(angle, int | float) and angle % 90 == 0:
        return _turned(image, angle % 180 != 0)
    return with_size(image, UNKNOWN, UNKNOWN)


def _band(image: TensorType) -> TensorType:
    if image.variadic_at is not None:
        return TensorType(image.dtype, image.shape[:2])
    return image if image.rank == 2 else with_mode(image, "L")


@_maps("Image", methods="split")
def split(image: TensorType) -> Value:
    bands = image.shape[2] if image.rank > 2 else 1
    return (_band(image),) * bands if isinstance(bands, int) else Many(_band(image))


@_maps("Image", methods="getchannel")
def get_channel(image: TensorType, channel: Value) -> TensorType:
    return _band(image)


def _of_one_size(images: Sequence[TensorType]) -> TensorType:
    first = images[0]
    for other in images:
        first = with_size(first, *(same_dim(first, at, other, at).size for at in (1, 0)))
    return first


@_maps("Image", "merge")
def merge(mode: Value, bands: Value) -> TensorType:
    if not is_sequence(bands) or not bands:
        return picture(mode)
    if isinstance(mode, str) and mode in MODES and MODES[mode][0] != len(bands):
        raise ShapeError(f"mode {mode} has {MODES[mode][0]} bands, not {len(bands)}")
    images = [TABLE.named(band, f"bands[{at}]") for at, band in enumerate(bands)]
    return with_mode(_of_one_size(images), mode)


@_maps("Image", "blend alpha_composite")
def blend(im1: TensorType, im2: TensorType, alpha: Value = None) -> TensorType:
    return _of_one_size([im1, im2])


@_maps("Image", "composite")
def composite(image1: Value, image2: TensorType, mask: Value) -> TensorType:
    return image2


@_maps("Image", methods="putalpha")
def put_alpha(image: TensorType, alpha: Value) -> TensorType:
    modes = {"L": "LA", "P": "PA", "RGB": "RGBA", "LA": "LA", "PA": "PA", "RGBA": "RGBA"}
    return with_mode(image, modes.get(image.denotation or ""))


@_maps("Image", methods="putpalette")
def put_palette(image: TensorType, *_: Value, **__: Value) -> TensorType:
    return image._replace(denotation={"L": "P", "P": "P"}.get(image.denotation or ""))


@_maps("Image", methods="draft seek")
def reread(image: TensorType, *_: Value, **__: Value) -> TensorType:
    return picture(None)
