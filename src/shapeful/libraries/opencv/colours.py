"""The calls that keep an image's rows and columns: colours, filters, arithmetic and drawing."""

from collections.abc import Sequence
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, CannotTell, Size
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.libraries.arguments import is_sequence, is_size, shaped, size
from shapeful.libraries.image_arguments import require_dtype
from shapeful.libraries.opencv.constants import CONSTANTS, CONVERSIONS
from shapeful.libraries.opencv.images import (
    TABLE,
    Image,
    depth_named,
    image_of,
    maps,
    pixels,
    require_channels,
)
from shapeful.rules.guards import broadcast

_COLOUR_DEPTHS: Final = dtypes.UINT8 | dtypes.FLOAT32 | {"uint16"}
_PLANAR: Final = ("NV12", "NV21", "YV12", "I420")
"""These hold the colours below the brightness, in one channel with half as many rows again."""
_PACKED: Final = ("UYVY", "YUY2")


def _channels_taken(name: str) -> Sequence[int]:
    source, _, target = name.partition("2")
    if source == "YUV" and name.endswith(_PLANAR + _PACKED):
        return (1,) if name.endswith(_PLANAR) else (2,)
    if source.startswith(("GRAY", "Bayer")):
        return (1,)
    if source.startswith(("BGR", "RGB")):
        # A grey image is spread over the colours.
        return (1, 3, 4) if target.startswith(("BGR", "RGB")) else (3, 4)
    return (3,)


@maps("cvtColor")
def convert_colour(
    src: TensorType, code: Value, dst: Value = None, dstCn: Value = 0, hint: Value = None
) -> TensorType:
    image = image_of(src)
    if not isinstance(code, int) or code not in CONVERSIONS:
        return TensorType(src.dtype)
    name = CONVERSIONS[code][0]
    require_channels(image, _channels_taken(name))
    dtype = require_dtype(src, _COLOUR_DEPTHS)
    target = name.partition("2")[2].partition("_")[0]
    channels: Size = {"GRAY": 1, "BGRA": 4, "RGBA": 4}.get(target, 3)
    if name.endswith(_PLANAR):
        rows, channels = (
            (image.rows * 3 // 2, 1) if target == "YUV" else (image.rows * 2 // 3, channels)
        )
        image = image._replace(rows=rows)
    if dstCn != 0:
        channels = size(dstCn) if dstCn == channels else UNKNOWN
    # A vector has one channel, so it is no image that this could turn into a vector.
    return image._replace(two_axes=image.two_axes or 1 not in _channels_taken(name)).of(
        channels, dtype
    )


@maps(
    "GaussianBlur blur medianBlur bilateralFilter stackBlur dilate erode morphologyEx flip "
    "undistort inpaint fastNlMeansDenoising fastNlMeansDenoisingColored pyrMeanShiftFiltering "
    "bitwise_not exp log sqrt pow"
)
def same_pixels(src: TensorType, *_: Value, **__: Value) -> TensorType:
    return pixels(src).array()


@maps("filter2D sepFilter2D boxFilter Sobel Scharr Laplacian")
def filtered(src: TensorType, ddepth: Value, *_: Value, **__: Value) -> TensorType:
    return pixels(src).array().with_dtype(depth_named(ddepth, src.dtype))


@maps("normalize")
def normalize(
    src: TensorType,
    dst: Value,
    alpha: Value = 1,
    beta: Value = 0,
    norm_type: Value = None,
    dtype: Value = -1,
    mask: Value = None,
) -> TensorType:
    return filtered(src, dtype)


@maps("convertScaleAbs")
def convert_scale_abs(src: TensorType, *_: Value, **__: Value) -> TensorType:
    return filtered(src, CONSTANTS["CV_8U"])


@maps("LUT")
def look_up(src: TensorType, lut: TensorType, dst: Value = None) -> TensorType:
    return pixels(src).array().with_dtype(lut.dtype)


@maps("threshold")
def threshold(src: TensorType, *_: Value, **__: Value) -> Value:
    return float("nan"), pixels(src).array()


def _grey_bytes(x: TensorType) -> Image:
    image = image_of(x)
    require_channels(image, (1,))
    require_dtype(x, dtypes.UINT8)
    return image


@maps("adaptiveThreshold equalizeHist")
def levelled(src: TensorType, *_: Value, **__: Value) -> TensorType:
    return _grey_bytes(src).of(1, dtypes.UINT8)


@maps("CLAHE.apply")
def equalised(src: TensorType, dst: Value = None) -> TensorType:
    image = image_of(src)
    require_channels(image, (1,))
    return image.of(1, require_dtype(src, dtypes.UINT8 | {"uint16"}))


@maps("distanceTransform")
def distance_transform(
    src: TensorType, distanceType: Value, maskSize: Value, dst: Value = None
) -> TensorType:
    return _grey_bytes(src).of(1, dtypes.FLOAT32)


@maps("inRange")
def in_range(src: TensorType, *_: Value, **__: Value) -> TensorType:
    return pixels(src).of(1, dtypes.UINT8)


@maps("Canny")
def canny(image: TensorType, *_: Value, **__: Value) -> TensorType:
    # Another form takes two int16 gradients.
    require_dtype(image, dtypes.UINT8 | {"int16"})
    return image_of(image).of(1, dtypes.UINT8)


@maps("applyColorMap")
def apply_colour_map(src: TensorType, colormap: Value, dst: Value = None) -> TensorType:
    image = image_of(src)
    require_channels(image, (1, 3))
    require_dtype(src, dtypes.UINT8)
    # A map of the user's own may be grey.
    return image.of(3 if is_size(colormap) else UNKNOWN, dtypes.UINT8)


@maps("calcOpticalFlowFarneback")
def optical_flow(prev: TensorType, *_: Value, **__: Value) -> TensorType:
    return image_of(prev).of(2, dtypes.FLOAT32)


def _is_colour(value: Value) -> bool:
    """Whether OpenCV takes an operand as one value for all the pixels."""
    if isinstance(value, TensorType):
        return value.literal
    return is_sequence(value) or is_size(value) or isinstance(value, float)


def _may_be_colour(image: Image) -> bool:
    sizes = (image.rows, image.columns)
    short = 1 in sizes and all(each in (1, 2, 3, 4) for each in sizes)
    return short and (image.channels == 1 or sizes == (1, 1))


def _combined(src1: Value, src2: Value, depth: Value = -1) -> TensorType:
    """OpenCV 4 needs two images of one size and dtype. OpenCV 5 broadcasts and promotes."""
    given = {"src1": src1, "src2": src2}
    images = [pixels(TABLE.named(x, name)) for name, x in given.items() if not _is_colour(x)]
    dtypes_given = {each.dtype for each in images}
    dtype = depth_named(depth, dtypes_given.pop() if len(dtypes_given) == 1 else dtypes.ANY)
    if any(1 not in (each.rows, each.columns) for each in images):
        images = [each for each in images if not _may_be_colour(each)]
    if not images or any(map(_may_be_colour, images)):
        raise CannotTell
    if not all(each.two_axes for each in images):
        return TensorType(dtype)
    arrays = [TensorType(shape=each[:3], name=each.name) for each in images]
    rows, columns, channels = broadcast(*arrays).shape
    return Image(rows, columns, channels, dtype).array()


@maps("add subtract multiply divide")
def arithmetic(
    src1: Value, src2: Value, dst: Value = None, *, dtype: Value = -1, **_: Value
) -> TensorType:
    return _combined(src1, src2, dtype)


@maps("absdiff min max bitwise_and bitwise_or bitwise_xor")
def pairwise(src1: Value, src2: Value, dst: Value = None, mask: Value = None) -> TensorType:
    return _combined(src1, src2)


@maps("magnitude phase")
def polar(x: Value, y: Value, *_: Value, **__: Value) -> TensorType:
    return _combined(x, y)


@maps("cartToPolar")
def to_polar(x: Value, y: Value, *_: Value, **__: Value) -> Value:
    return (_combined(x, y),) * 2


@maps("compare")
def compare(src1: Value, src2: Value, cmpop: Value, dst: Value = None) -> TensorType:
    return _combined(src1, src2, CONSTANTS["CV_8U"])


@maps("addWeighted")
def add_weighted(
    src1: Value,
    alpha: Value,
    src2: Value,
    beta: Value,
    gamma: Value,
    dst: Value = None,
    dtype: Value = -1,
) -> TensorType:
    return _combined(src1, src2, dtype)


@maps(
    "line arrowedLine rectangle circle ellipse polylines fillPoly fillConvexPoly drawContours "
    "drawMarker"
)
def drawn_on(img: TensorType, /, *_: Value, **__: Value) -> TensorType:
    return img


@maps("putText")
def put_text(
    img: TensorType, text: Value, org: Value, fontFace: Value, *_: Value, **__: Value
) -> Value:
    # With a colour here, OpenCV 5 gives a pair.
    return img if is_size(fontFace) else OPAQUE


@maps("mean")
def mean(src: Value, mask: Value = None) -> Value:
    return (float("nan"),) * 4


@maps("meanStdDev")
def mean_and_deviation(src: TensorType) -> Value:
    return (shaped(pixels(src).channels, 1, dtype=dtypes.FLOAT64),) * 2
