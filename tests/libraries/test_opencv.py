"""Every entry for OpenCV, against what it really returns."""

import os
from functools import reduce
from random import Random

import cv2
import numpy as np
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, symbol
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Many, Ratio
from shapeful.errors import TensorTypeError
from shapeful.libraries.opencv import CONSTANTS, TABLE
from shapeful.libraries.opencv.constants import CONVERSIONS
from tests.libraries.comparing import faults, outcome
from tests.numpy_calls.draws import Length
from tests.numpy_calls.test_against_numpy import View, agrees

DRAWS = int(os.environ.get("SHAPEFUL_DRAWS", "30"))
DTYPES = ("uint8",) * 6 + ("float32",) * 3 + ("float64", "uint16", "int16", "int32", "int64")


class Draw(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.rows, self.columns = self.choice((6, 9, 12)), self.choice((5, 8, 10))
        self.channels, self.dtype = self.new_channels(), self.choice(DTYPES)

    def new_channels(self):
        return self.choice([(), (), (1,), (2,), (3,), (3,), (4,)])

    def filled(self, *shape, dtype=None):
        data = np.random.default_rng(self.getrandbits(32)).integers(0, 9, shape)
        return data.astype(dtype or self.dtype)

    def image(self, dtype=None):
        return self.filled(self.rows, self.columns, *self.channels, dtype=dtype)

    def other(self):
        rows, columns = (self.choice((n, n, n, n, 1, 7)) for n in (self.rows, self.columns))
        channels = self.choice((self.channels, self.channels, self.new_channels()))
        return self.filled(rows, columns, *channels, dtype=self.choice((None, None, "float32")))

    def operands(self):
        other = self.choice((self.image(), self.image(), self.other(), 2, 0.5, (1, 2, 3, 4)))
        return self.sample([self.image(), other], 2)

    def images(self):
        several = [self.image(), self.choice((self.image(), self.other()))]
        return self.choice((several, several, several[:1], np.stack([self.image()] * 3)))

    def length(self):
        return Length(self.randint(2, 9))

    def size(self):
        return self.length(), self.length()

    def depth(self):
        return self.choice((-1, cv2.CV_8U, cv2.CV_16S, cv2.CV_32F, cv2.CV_64F))

    def matrix(self):
        return np.eye(self.choice((2, 3)), 3, dtype=self.choice(("float32", "float64", "int64")))

    def points(self, count=7):
        points = np.random.default_rng(self.getrandbits(32)).random((count, 2)) * 50
        points = points.astype(self.choice(("float32", "float32", "int32", "float64")))
        return self.choice((points, points[:, None]))

    def encoded(self):
        image = self.filled(16, 24, *self.choice([(), (3,), (4,)]), dtype=self.choice(("u1", "u2")))
        return cv2.imencode(".png", image)[1]

    def reading(self):
        return self.choice([value for name, value in CONSTANTS.items() if "IMREAD" in name])


def _file(draw, folder):
    (folder / "image.png").write_bytes(draw.encoded())
    return str(folder / "image.png")


KERNEL, WHITE, CORNERS = np.ones((3, 3), "uint8"), (9, 9, 9), np.int32([[0, 0], [3, 0], [3, 3]])
CALLS = {
    "imread": lambda d: [_file(d, d.folder), *d.choice(([], [d.reading()]))],
    "imdecode": lambda d: [d.encoded(), d.reading()],
    "resize": lambda d: [
        d.image(),
        *d.choice(
            ([d.size()], [d.size(), None, 2, 2, 0], [None, None, 0.5, 2], [(0, 0), None, 3.0, 0.3])
        ),
    ],
    "copyMakeBorder": lambda d: [d.image(), *d.size(), *d.size(), 0],
    "warpAffine warpPerspective": lambda d: [d.image(), d.matrix(), d.choice((d.size(), (0, 0)))],
    "remap": lambda d: [d.image(), d.filled(*d.size(), 2, dtype="float32"), None, 1],
    "getRectSubPix": lambda d: [d.image(), d.size(), (2, 2), None, d.depth()],
    "rotate flip extractChannel": lambda d: [d.image(), d.randint(0, 2)],
    "repeat": lambda d: [d.image(), 2, 3],
    "matchTemplate": lambda d: [d.image(), d.filled(*d.size(), *d.channels), 0],
    "merge hconcat vconcat": lambda d: [d.images()],
    "dnn.blobFromImage": lambda d: [d.image(), *d.choice(([], [0.5, d.size()]))],
    "dnn.blobFromImages": lambda d: [d.images(), *d.choice(([], [0.5, d.size()]))],
    "cvtColor": lambda d: [d.image(), d.choice(list(CONVERSIONS)), None, d.choice((0, 0, 0, 4))],
    "transpose pyrDown pyrUp integral split fastNlMeansDenoising fastNlMeansDenoisingColored "
    "bitwise_not convertScaleAbs equalizeHist CLAHE.apply mean meanStdDev "
    "connectedComponents connectedComponentsWithStats": lambda d: [d.image()],
    "exp log sqrt": lambda d: [d.image(d.choice(("float32", "float64")))],
    "GaussianBlur": lambda d: [d.image(), (3, 3), 0],
    "blur stackBlur": lambda d: [d.image(), (3, 3)],
    "medianBlur pow applyColorMap": lambda d: [d.image(), 3],
    "bilateralFilter": lambda d: [d.image(), 3, 1, 1],
    "dilate erode": lambda d: [d.image(), KERNEL],
    "morphologyEx": lambda d: [d.image(), d.randint(0, 6), KERNEL],
    "undistort": lambda d: [d.image(), np.eye(3), np.zeros(5)],
    "inpaint": lambda d: [d.image(), np.eye(d.rows, d.columns, dtype="uint8"), 1, 0],
    "pyrMeanShiftFiltering Canny distanceTransform": lambda d: [d.image(), 2, 3],
    "findContours": lambda d: [d.image(), 1, 2],
    "filter2D": lambda d: [d.image(), d.depth(), KERNEL],
    "sepFilter2D": lambda d: [d.image(), d.depth(), np.ones(3), np.ones(3)],
    "boxFilter": lambda d: [d.image(), d.depth(), (3, 3)],
    "Sobel Scharr": lambda d: [d.image(), d.depth(), 1, 0],
    "Laplacian": lambda d: [d.image(), d.depth()],
    "normalize": lambda d: [d.image(), None, 0, 1, cv2.NORM_MINMAX, d.depth()],
    "LUT": lambda d: [d.image("uint8"), d.filled(256)],
    "threshold": lambda d: [d.image(), 3, 9, d.choice((0, 8))],
    "adaptiveThreshold": lambda d: [d.image(), 9, 0, 0, 3, 1],
    "inRange": lambda d: [d.image(), 0, 5],
    "calcOpticalFlowFarneback": lambda d: [d.image(), d.image(), None, 0.5, 1, 3, 1, 5, 1, 0],
    "add subtract multiply divide absdiff min max": Draw.operands,
    "bitwise_and bitwise_or bitwise_xor": Draw.operands,
    "magnitude phase cartToPolar": lambda d: [d.image(), d.image()],
    "compare": lambda d: [*d.operands(), 0],
    "addWeighted": lambda d: [d.image(), 0.5, d.other(), 0.5, 0, None, d.depth()],
    "line arrowedLine rectangle": lambda d: [d.image(), (0, 0), (2, 2), WHITE],
    "circle": lambda d: [d.image(), (0, 0), 2, WHITE],
    "drawMarker": lambda d: [d.image(), (0, 0), WHITE],
    "ellipse": lambda d: [d.image(), (0, 0), (2, 2), 0, 0, 90, WHITE],
    "polylines drawContours": lambda d: [d.image(), [CORNERS], 0, WHITE],
    "fillPoly": lambda d: [d.image(), [CORNERS], WHITE],
    "fillConvexPoly": lambda d: [d.image(), CORNERS, WHITE],
    "putText": lambda d: [d.image(), "a", (0, 0), 0, 1, WHITE],
    "approxPolyDP": lambda d: [d.points(), 0.5, True],
    "arcLength": lambda d: [d.points(), True],
    "convexHull contourArea minAreaRect boundingRect": lambda d: [d.points()],
    "boxPoints": lambda d: [((1, 1), (2, 2), 30)],
    "getStructuringElement": lambda d: [0, d.size()],
    "getGaussianKernel": lambda d: [d.length(), 1],
    "getRotationMatrix2D": lambda d: [(1, 1), 30, 1],
    "getAffineTransform getPerspectiveTransform": lambda d: [d.points(d.choice((3, 4)))] * 2,
    "invertAffineTransform": lambda d: [d.matrix()],
    "estimateAffine2D estimateAffinePartial2D findHomography": lambda d: [d.points()] * 2,
    "transform perspectiveTransform": lambda d: [d.filled(6, 1, 2), d.matrix()],
}
MAKERS = {name: maker for names, maker in CALLS.items() for name in names.split()}
BY_CONTENTS = """
    imread imdecode findContours approxPolyDP convexHull connectedComponentsWithStats
    estimateAffine2D estimateAffinePartial2D findHomography
""".split()  # noqa: SIM905


def agrees_with_numbers(inferred, real, view, exact):
    if isinstance(real, int | float):
        return isinstance(inferred, float) == isinstance(real, float) or inferred is OPAQUE
    if type(inferred) is tuple and type(real) is tuple and len(inferred) == len(real):
        return all(
            agrees_with_numbers(*pair, view, exact) for pair in zip(inferred, real, strict=True)
        )
    return agrees(inferred, real, view, exact)


def exactness(name, args):
    if name in BY_CONTENTS or (name == "cvtColor" and args[3]):
        return ""
    mixed = len({each.dtype for each in args if isinstance(each, np.ndarray)}) > 1
    return "shape" if mixed or name == "integral" else "all"


def real_call(name, args):
    owner = cv2.createCLAHE() if name.startswith("CLAHE.") else cv2
    return outcome(reduce(getattr, name.removeprefix("CLAHE.").split("."), owner), args, {})


@pytest.mark.parametrize("name", sorted(TABLE))
def test_call_agrees_with_opencv(name, tmp_path):
    found, valid = [], 0
    for seed in range(DRAWS * (20 if name == "cvtColor" else 1)):
        draw = Draw(f"{name} {seed}")
        draw.folder = tmp_path
        args = MAKERS[name](draw)
        real = real_call(name, args)
        # OpenCV gives None for a file that it cannot read in the way asked for.
        if real is not None:
            valid += not isinstance(real, Exception)
            options = {"seed": seed, "exact": exactness(name, args), "agrees": agrees_with_numbers}
            found += faults(TABLE, name, args, {}, real, **options)
    assert found == []
    assert valid


def test_constants_have_their_real_values():
    assert {name: getattr(cv2, name) for name in CONSTANTS} == CONSTANTS


def array(dtype, *shape):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("resize", [array("u1", 1, 8, 8, 3), (4, 4)], "must be one image"),
        ("resize", [array("u1", 3, 8, 640), (4, 4)], "too many channels"),
        ("resize", [array("u1", 8, 8), (4, 4, 3)], r"must be \(width, height\), not \(4, 4, 3\)"),
        ("resize", [array("u1", 8, 8), (4.0, 4)], "not as float"),
        ("resize", [array("u1", 8, 8), None], "both fx and fy"),
        (
            "cvtColor",
            [array("u1", 8, 8), cv2.COLOR_BGR2GRAY],
            "has 1 channel, but must have 3 or 4",
        ),
        ("cvtColor", [array("u1", 3, 8, 8), cv2.COLOR_BGR2RGB], "looks channels-first"),
        ("cvtColor", [array("f8", 8, 8, 3), cv2.COLOR_BGR2RGB], "is float64, but must be"),
        ("copyMakeBorder", [array("u1", 8, 8), -1, 0, 0, 0, 0], "top must be at least 0"),
        ("warpAffine", [array("u1", 8, 8), np.eye(3), (4, 4)], 'must be "2 3"'),
        ("merge", [[array("u1", 8, 8), array("u1", 8, 6)]], "has 6 columns"),
        ("hconcat", [[array("u1", 8, 8), array("f4", 8, 8)]], "is float32"),
        ("add", [array("u1", 8, 8), array("u1", 6, 8)], "has 8 on axis"),
        ("findContours", [array("u1", 8, 8, 3), 0, 2], "has 3 channels"),
        ("getPerspectiveTransform", [array("f8", 4, 2)] * 2, "must be float32"),
        ("dnn.blobFromImage", [array("u1", 3, 8, 8)], "looks channels-first"),
    ],
)
def test_mistake_is_named(name, args, message):
    assert isinstance(real_call(name, args), Exception)
    with pytest.raises(TensorTypeError, match=message):
        TABLE.call(name, View()(args), {})


H, W = symbol("h"), symbol("w")
COLOUR = TensorType(dtypes.UINT8, (H, W, 3))


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [
        ("resize", [COLOUR, (W // 2, 32)], "32 w//2 3"),
        ("resize", [OPAQUE, (64, 32)], "32 64 ..."),
        ("resize", [COLOUR._replace(shape=(H, W, symbol("c"))), (64, 32)], "32 64 ..."),
        ("cvtColor", [OPAQUE, cv2.COLOR_BGR2RGB], "_ _ 3"),
        ("copyMakeBorder", [COLOUR, 1, 3, 2, 4, 0], "h+4 w+6 3"),
        ("dnn.blobFromImages", [Many(COLOUR, symbol("n"))], "n 3 h w"),
        ("imread", [OPAQUE], "_ _ 3"),
        ("resize", [COLOUR, (UNKNOWN, 32)], "32 _ 3"),
    ],
)
def test_names_come_through(name, args, shape):
    assert TABLE.call(name, args, {}).shape_text() == shape


def test_a_quotient_is_no_size():
    with pytest.raises(TensorTypeError, match="Use // or int"):
        TABLE.call("resize", [COLOUR, (Ratio(W, 2), H)], {})
