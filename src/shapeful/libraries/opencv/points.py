"""Contours, regions, kernels, and the matrices that move points."""

from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import unify
from shapeful.algebra.size import UNKNOWN, product
from shapeful.algebra.types import TensorType, size_text
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import flag, shaped, size
from shapeful.libraries.image_arguments import extent, require_dtype
from shapeful.libraries.opencv.constants import CONSTANTS
from shapeful.libraries.opencv.images import (
    FLOATS,
    TABLE,
    depth_named,
    image_of,
    maps,
    pixels,
    require_channels,
)
from shapeful.libraries.table import Entry

_FLOAT: Final = float("nan")
_COORDINATES: Final = dtypes.INT32 | dtypes.FLOAT32
_MASKS: Final = dtypes.UINT8 | dtypes.BOOL | {"int8"}


def _contours(image: TensorType, *_: Value, **__: Value) -> Value:
    require_channels(image_of(image), (1,))
    require_dtype(image, _MASKS | dtypes.INT32)
    return Many(shaped(UNKNOWN, 1, 2, dtype=dtypes.INT32))


_CONTOURS: Final = Entry(TABLE, _contours, dtype=None, scalar=False, any_rank=True)
# The second result is None where there are no contours.
TABLE["findContours"] = lambda args, kwargs: (_CONTOURS(args, kwargs), OPAQUE)


@maps("approxPolyDP")
def simplified(curve: TensorType, epsilon: Value, closed: Value) -> TensorType:
    return shaped(UNKNOWN, 1, 2, dtype=require_dtype(curve, _COORDINATES))


@maps("convexHull")
def convex_hull(
    points: TensorType, hull: Value = None, clockwise: Value = False, returnPoints: Value = True
) -> Value:
    return simplified(points, 0, True) if flag(returnPoints) else TensorType(dtypes.INT32)


@maps("contourArea arcLength")
def measured(contour: TensorType, /, *_: Value, **__: Value) -> Value:
    return _FLOAT


@maps("minAreaRect")
def min_area_rect(points: TensorType) -> Value:
    require_dtype(points, _COORDINATES)
    return (_FLOAT, _FLOAT), (_FLOAT, _FLOAT), _FLOAT


@maps("boundingRect")
def bounding_rect(array: Value) -> Value:
    return (UNKNOWN,) * 4


@maps("boxPoints")
def box_points(box: Value) -> TensorType:
    return shaped(4, 2, dtype=dtypes.FLOAT32)


@maps("connectedComponents")
def components(
    image: TensorType, labels: Value = None, connectivity: Value = 8
) -> tuple[Value, Value]:
    mask = image_of(image)
    require_channels(mask, (1,))
    require_dtype(image, _MASKS)
    return UNKNOWN, mask.of(1, dtypes.INT32)


@maps("connectedComponentsWithStats")
def components_with_statistics(
    image: TensorType,
    labels: Value = None,
    stats: Value = None,
    centroids: Value = None,
    connectivity: Value = 8,
    ltype: Value = CONSTANTS["CV_32S"],
) -> Value:
    count, found = components(image)
    assert isinstance(found, TensorType)
    boxes, centres = (
        shaped(UNKNOWN, 5, dtype=dtypes.INT32),
        shaped(UNKNOWN, 2, dtype=dtypes.FLOAT64),
    )
    return count, found.with_dtype(depth_named(ltype)), boxes, centres


@maps("getStructuringElement")
def structuring_element(shape: Value, ksize: Value, anchor: Value = None) -> TensorType:
    return shaped(*extent(ksize, "ksize")[::-1], dtype=dtypes.UINT8)


@maps("getGaussianKernel")
def gaussian_kernel(ksize: Value, sigma: Value, ktype: Value = CONSTANTS["CV_64F"]) -> TensorType:
    return shaped(size(ksize), 1, dtype=depth_named(ktype))


@maps("getRotationMatrix2D")
def rotation_matrix(center: Value, angle: Value, scale: Value) -> TensorType:
    return shaped(2, 3, dtype=dtypes.FLOAT64)


def _through(count: int, *sides: TensorType) -> TensorType:
    """The matrix that takes `count` points to as many others."""
    for points in sides:
        require_dtype(points, dtypes.FLOAT32)
        if points.variadic_at is None and unify(product(points.shape), 2 * count) is None:
            found = size_text(product(points.shape))
            raise ShapeError(f"{points} holds {found} numbers, but must hold {count} points")
    return shaped(count - 1, 3, dtype=dtypes.FLOAT64)


@maps("getAffineTransform")
def affine_transform(src: TensorType, dst: TensorType) -> TensorType:
    return _through(3, src, dst)


@maps("getPerspectiveTransform")
def perspective_matrix(src: TensorType, dst: TensorType, solveMethod: Value = 0) -> TensorType:
    return _through(4, src, dst)


@maps("invertAffineTransform")
def inverted(M: TensorType, iM: Value = None) -> TensorType:
    return shaped(2, 3, dtype=require_dtype(M, FLOATS))


@maps("estimateAffine2D estimateAffinePartial2D")
def estimated_affine(*_: Value, **__: Value) -> Value:
    return shaped(2, 3, dtype=dtypes.FLOAT64), shaped(UNKNOWN, 1, dtype=dtypes.UINT8)


@maps("findHomography")
def homography(*_: Value, **__: Value) -> Value:
    return shaped(3, 3, dtype=dtypes.FLOAT64), shaped(UNKNOWN, 1, dtype=dtypes.UINT8)


@maps("transform")
def transform(src: TensorType, m: TensorType, dst: Value = None) -> TensorType:
    return pixels(src).of(pixels(m).rows, src.dtype)


@maps("perspectiveTransform")
def perspective_transform(src: TensorType, m: TensorType, dst: Value = None) -> TensorType:
    return pixels(src).of(pixels(m).rows - 1, require_dtype(src, FLOATS))
