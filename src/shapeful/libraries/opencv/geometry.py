"""Reading images, and the calls that change their size or rearrange their channels."""

from collections.abc import Sequence
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, larger, smaller, unify
from shapeful.algebra.size import UNKNOWN, CannotTell, Size, ceil_divide, total
from shapeful.algebra.types import TensorType, join, size_text
from shapeful.analysis.plain import Many, Value
from shapeful.errors import DTypeError, ShapeError
from shapeful.libraries.arguments import is_sequence, shaped, size
from shapeful.libraries.image_arguments import extent, require_dtype, scaled, whole
from shapeful.libraries.opencv.constants import CONSTANTS
from shapeful.libraries.opencv.images import (
    FLOATS,
    TABLE,
    Image,
    depth_named,
    image_of,
    is_empty,
    maps,
    pixels,
    require_channels,
)
from shapeful.rules.guards import require_at_least, require_shape

_COLOUR: Final = CONSTANTS["IMREAD_COLOR"] | CONSTANTS["IMREAD_COLOR_RGB"]
_AS_STORED: Final = CONSTANTS["IMREAD_LOAD_GDAL"]


@maps("imread")
def imread(filename: Value, flags: Value = 1) -> TensorType:
    if not isinstance(flags, int) or flags & _AS_STORED:
        return Image(UNKNOWN, UNKNOWN, UNKNOWN, dtypes.ANY).array()
    channels = 3 if flags & _COLOUR else UNKNOWN if flags & CONSTANTS["IMREAD_ANYCOLOR"] else 1
    dtype = dtypes.ANY if flags & CONSTANTS["IMREAD_ANYDEPTH"] else dtypes.UINT8
    return Image(UNKNOWN, UNKNOWN, channels, dtype).array()


@maps("imdecode")
def imdecode(buf: Value, flags: Value) -> TensorType:
    return imread(buf, flags)


@maps("resize")
def resize(
    src: TensorType,
    dsize: Value,
    dst: Value = None,
    fx: Value = 0,
    fy: Value = 0,
    interpolation: Value = 1,
) -> TensorType:
    image, wanted = image_of(src), extent(dsize, "dsize")
    by_factors = fx != 0 and fy != 0
    if is_empty(wanted):
        if not by_factors:
            raise ShapeError("needs a dsize that is not empty, or both fx and fy")
        return image.sized(scaled(image.columns, fx), scaled(image.rows, fy))
    if by_factors and not all(at_least(each, 1) for each in wanted):
        return image.sized(UNKNOWN, UNKNOWN)
    return image.sized(*wanted)


@maps("copyMakeBorder")
def copy_make_border(
    src: TensorType, top: Value, bottom: Value, left: Value, right: Value, *_: Value, **__: Value
) -> TensorType:
    given = {"top": top, "bottom": bottom, "left": left, "right": right}
    widths = [whole(value, name) for name, value in given.items()]
    for name, width in zip(given, widths, strict=True):
        require_at_least(name, width, 0)
    image = image_of(src)
    return image.sized(image.columns + total(widths[2:]), image.rows + total(widths[:2]))


def _sized_or(default: Image, wanted: tuple[Size, Size]) -> TensorType:
    """An empty size stands for the default."""
    if is_empty(wanted):
        return default.array()
    given = default.sized(*wanted)
    if all(at_least(each, 1) for each in wanted):
        return given
    return join([given, default.sized(default.columns, default.rows)])


def _warped(src: TensorType, matrix: TensorType, rows: int, dsize: Value) -> TensorType:
    require_dtype(matrix, FLOATS)
    if matrix.rank == 2 and matrix.variadic_at is None:
        require_shape(matrix, (rows, 3), "for this warp")
    image = image_of(src)
    return _sized_or(image, extent(dsize, "dsize"))


@maps("warpAffine")
def warp_affine(src: TensorType, M: TensorType, dsize: Value, *_: Value, **__: Value) -> Value:
    return _warped(src, M, 2, dsize)


@maps("warpPerspective")
def warp_perspective(src: TensorType, M: TensorType, dsize: Value, *_: Value, **__: Value) -> Value:
    return _warped(src, M, 3, dsize)


@maps("remap")
def remap(src: TensorType, map1: TensorType, *_: Value, **__: Value) -> TensorType:
    places = pixels(map1)
    return places.of(image_of(src).channels, src.dtype)


@maps("getRectSubPix")
def get_rect_sub_pix(
    image: TensorType, patchSize: Value, center: Value, patch: Value = None, patchType: Value = -1
) -> TensorType:
    source = image_of(image)._replace(dtype=depth_named(patchType, image.dtype))
    return source.sized(*extent(patchSize, "patchSize"))


@maps("transpose")
def transpose(src: TensorType, *, dst: Value = None) -> TensorType:
    image = pixels(src)
    return image._replace(rows=image.columns, columns=image.rows).array()


@maps("rotate")
def rotate(src: TensorType, rotateCode: Value, dst: Value = None) -> TensorType:
    forms = [transpose(src), image_of(src).array()]
    return forms[rotateCode == 1] if rotateCode in (0, 1, 2) else join(forms)


@maps("repeat")
def repeat(src: TensorType, ny: Value, nx: Value, dst: Value = None) -> TensorType:
    image = pixels(src)
    # OpenCV 5 has another form, whose second argument is a list.
    if not isinstance(ny, int) or not isinstance(nx, int):
        raise CannotTell
    return image._replace(rows=image.rows * ny, columns=image.columns * nx).array()


@maps("pyrDown")
def pyr_down(src: TensorType, dst: Value = None, dstsize: Value = None, **_: Value) -> TensorType:
    image, wanted = image_of(src), extent(dstsize, "dstsize")
    halved = image._replace(rows=ceil_divide(image.rows, 2), columns=ceil_divide(image.columns, 2))
    return _sized_or(halved, wanted)


@maps("pyrUp")
def pyr_up(src: TensorType, dst: Value = None, dstsize: Value = None, **_: Value) -> TensorType:
    image, wanted = image_of(src), extent(dstsize, "dstsize")
    doubled = image._replace(rows=image.rows * 2, columns=image.columns * 2)
    return _sized_or(doubled, wanted)


@maps("matchTemplate")
def match_template(image: TensorType, templ: TensorType, *_: Value, **__: Value) -> TensorType:
    large, small = image_of(image), image_of(templ)
    # OpenCV swaps the two if the template is the larger.
    rows, columns = (
        larger(a, b) - smaller(a, b) + 1
        for a, b in ((large.rows, small.rows), (large.columns, small.columns))
    )
    return large._replace(rows=rows, columns=columns).of(1, dtypes.FLOAT32)


@maps("integral")
def integral(src: TensorType) -> TensorType:
    image = image_of(src)
    dtype = dtypes.INT32 if src.dtype == dtypes.UINT8 else dtypes.INT32 | dtypes.FLOAT64
    return image._replace(dtype=dtype).sized(image.columns + 1, image.rows + 1)


@maps("split")
def split(m: TensorType) -> Value:
    image = pixels(m)
    plane = image.of(1, m.dtype)
    return (plane,) * image.channels if isinstance(image.channels, int) else Many(plane)


@maps("extractChannel")
def extract_channel(src: TensorType, coi: Value, dst: Value = None) -> TensorType:
    image = pixels(src)
    if at_least(size(coi), image.channels):
        raise ShapeError(f"{image} has no channel {coi}")
    return image.of(1, src.dtype)


def _images(value: Value, name: str) -> tuple[Sequence[Image], Size]:
    """The images in a list, or along the first axis of an array, and how often they repeat."""
    if is_sequence(value) and value:
        return [pixels(TABLE.named(each, f"{name}[{at}]")) for at, each in enumerate(value)], 1
    if isinstance(value, Many):
        return [pixels(TABLE.named(value.item, f"each of {name}"))], value.count
    if isinstance(value, TensorType) and value.rank > 2 and value.variadic_at is None:
        return _images(Many(TensorType(value.dtype, value.shape[1:]), value.shape[0]), name)
    return [pixels(TensorType())], UNKNOWN


def _joined(value: Value, name: str, along: str) -> TensorType:
    """The images must agree in their dtype, and in all of their sizes but one."""
    images, times = _images(value, name)
    first, dtype = images[0], images[0].dtype
    sizes: dict[str, Size] = dict.fromkeys(("rows", "columns", "channels"), UNKNOWN)
    for image in images:
        if dtype.isdisjoint(image.dtype):
            raise DTypeError(
                f"{first} is {dtypes.describe(dtype)}, but {image} is "
                f"{dtypes.describe(image.dtype)}"
            )
        dtype &= image.dtype
        for what in [each for each in sizes if each != along]:
            if (agreed := unify(sizes[what], getattr(image, what))) is None:
                raise ShapeError(
                    f"{image} has {size_text(getattr(image, what))} {what}, but those before it "
                    f"have {size_text(sizes[what])}"
                )
            sizes[what] = agreed
    sizes[along] = total([getattr(image, along) for image in images]) * times
    two_axes = any(image.two_axes for image in images)
    rows, columns, channels = sizes.values()
    return Image(rows, columns, channels, dtype, two_axes=two_axes).array()


@maps("merge")
def merge(mv: Value, dst: Value = None) -> TensorType:
    return _joined(mv, "mv", "channels")


@maps("hconcat")
def hconcat(src: Value, dst: Value = None) -> TensorType:
    return _joined(src, "src", "columns")


@maps("vconcat")
def vconcat(src: Value, dst: Value = None) -> TensorType:
    return _joined(src, "src", "rows")


def _blob(images: Sequence[Image], times: Size, wanted: Value, depth: Value) -> TensorType:
    """The others are resized to the first one's size, unless a size is given."""
    first = images[0]
    require_channels(first, (1, 3, 4))
    width, height = extent(wanted, "size")
    if (width, height) == (0, 0):
        width, height = first.columns, first.rows
    return shaped(len(images) * times, first.channels, height, width, dtype=depth_named(depth))


@maps("dnn.blobFromImage")
def blob_from_image(
    image: TensorType,
    scalefactor: Value = 1.0,
    size: Value = None,
    mean: Value = None,
    swapRB: Value = False,
    crop: Value = False,
    ddepth: Value = CONSTANTS["CV_32F"],
    interpolation: Value = 1,
) -> TensorType:
    return _blob([image_of(image)], 1, size, ddepth)


@maps("dnn.blobFromImages")
def blob_from_images(
    images: Value,
    scalefactor: Value = 1.0,
    size: Value = None,
    mean: Value = None,
    swapRB: Value = False,
    crop: Value = False,
    ddepth: Value = CONSTANTS["CV_32F"],
    interpolation: Value = 1,
) -> TensorType:
    return _blob(*_images(images, "images"), size, ddepth)
