"""Every entry for Pillow, against what it really returns."""

import io
import os
from functools import reduce
from random import Random

import numpy as np
import PIL
import pytest
from PIL import Image, ImageChops, ImageFilter, ImageOps  # noqa: F401

from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE
from shapeful.errors import TensorTypeError
from shapeful.libraries.pillow.calls import IN_PLACE, TABLE, TRANSPOSITIONS
from shapeful.libraries.pillow.pictures import MODES, picture
from tests.libraries.comparing import VIEWS, faults, outcome
from tests.numpy_calls.draws import Length
from tests.numpy_calls.test_against_numpy import Hidden, agrees

DRAWS = int(os.environ.get("SHAPEFUL_DRAWS", "40"))


def seeing_images(base):
    class Seeing(base):
        def __call__(self, value):
            if not isinstance(value, Image.Image):
                plain = isinstance(value, int | float | str | tuple | list | np.ndarray | None)
                return super().__call__(value) if plain else OPAQUE
            hidden = base is Hidden and self.random.random() < 0.3
            return picture(None if hidden else value.mode, *map(self.size, value.size))

    return Seeing


IMAGE_VIEWS = tuple(map(seeing_images, VIEWS))


class Draw(Random):
    def mode(self):
        return self.choice((*MODES, *["RGB", "L", "RGBA"] * 4))

    def length(self):
        return Length(self.randint(1, 9))

    def size(self):
        return self.length(), self.length()

    def image(self, mode=None):
        return Image.new(mode or self.mode(), self.size())

    def array(self):
        shape = (*self.size(), *self.choice([(), (), (1,), (2,), (3,), (3,), (4,), (5,), (3, 3)]))
        dtype = self.choice(("u1",) * 6 + ("?", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"))
        return np.zeros(shape[self.random() < 0.1 :], dtype)

    def box(self):
        return 1, self.choice((0, 1.0, 0.5, -2)), self.length(), self.length()

    def border(self):
        return self.choice((1, (1, 0), (0, 1, 2, 0)))

    def file(self):
        file = io.BytesIO()
        self.image(self.choice(("1", "L", "RGB", "I", "F", "I;16"))).save(file, "TIFF")
        return file


CALLS = {
    "open": lambda d: [d.file()],
    "new": lambda d: [d.mode(), d.size()],
    "frombytes frombuffer": lambda d: [d.mode(), d.size(), bytes(400)],
    "fromarray": lambda d: [d.array()],
    "convert": lambda d: [d.image(), d.choice((None, d.mode(), d.mode()))],
    "quantize grayscale copy __copy__ autocontrast flip mirror invert solarize duplicate equalize "
    "exif_transpose split": lambda d: [d.image()],
    "remap_palette putpalette": lambda d: [d.image(), [0, 1, 2]],
    "colorize": lambda d: [d.image(), "red", "blue"],
    "eval": lambda d: [d.image(), abs],
    "point": lambda d: [d.image(), abs, d.choice((None, "1", "F"))],
    "filter": lambda d: [d.image(), ImageFilter.BLUR],
    "effect_spread posterize offset putalpha": lambda d: [d.image(), 2],
    "getchannel seek": lambda d: [d.image(), 0],
    "fit pad resize contain cover thumbnail": lambda d: [d.image(), d.size()],
    "transform": lambda d: [d.image(), d.size(), Image.Transform.EXTENT, (0, 0, 1, 1)],
    "scale": lambda d: [d.image(), d.choice((2, 0.5, 1.5, 3.0))],
    "reduce": lambda d: [d.image(), d.choice((2, (2, 3))), d.choice((None, (0, 0, 1, 1)))],
    "Image.Image.crop": lambda d: [d.image(), d.choice((None, d.box(), d.box()))],
    "expand crop": lambda d: [d.image(), d.border()],
    "transpose": lambda d: [d.image(), d.randint(0, 6)],
    "rotate": lambda d: [d.image(), d.choice((0, 30, 90, -90, 180.0)), 0, d.random() < 0.6],
    "merge": lambda d: [d.mode(), [d.image("L")] * d.randint(1, 4)],
    "blend": lambda d: [*[d.image()] * 2, 0.5],
    "alpha_composite": lambda d: [d.image("RGBA")] * 2,
    "composite": lambda d: [mask := d.image("L"), mask.convert(d.choice(("L", "RGB"))), mask],
    "draft": lambda d: [d.image(), "L", d.size()],
}
MAKERS = {name: maker for names, maker in CALLS.items() for name in names.split()}
INEXACT = "open contain cover thumbnail exif_transpose draft seek putalpha rotate crop convert"


def real_call(name, args):
    function = reduce(getattr, name.split("."), PIL)

    def changed(image, *rest):
        function(image, *rest)
        return image

    return outcome(changed if name in IN_PLACE else function, args, {})


def agrees_with_image(inferred, real, view, exact):
    if type(real) is tuple:
        items = inferred if type(inferred) is tuple else [inferred.item] * len(real)
        return all(agrees_with_image(*pair, view, exact) for pair in zip(items, real, strict=True))
    if isinstance(inferred, TensorType) and inferred.denotation not in (None, real.mode):
        return False
    return agrees(inferred, np.asarray(real), view, exact)


@pytest.mark.parametrize("name", sorted(TABLE))
def test_call_agrees_with_pillow(name):
    short, found, valid = name.rpartition(".")[2], [], 0
    for seed in range(DRAWS):
        args = (MAKERS.get(name) or MAKERS[short])(Draw(f"{name} {seed}"))
        real = real_call(name, args)
        valid += not isinstance(real, Exception)
        exact = "" if short in INEXACT.split() else "all"
        options = {"seed": seed, "exact": exact, "views": IMAGE_VIEWS, "agrees": agrees_with_image}
        found += faults(TABLE, name, args, {}, real, **options)
    assert found == []
    assert valid


def test_transpositions_have_their_real_numbers():
    assert [Image.Transpose[name] for name in TRANSPOSITIONS] == list(range(7))


RGB = Image.new("RGB", (8, 6))


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [
        ("Image.Image.convert", [RGB, "L"], "6 8"),
        ("Image.Image.crop", [RGB, (1, 2, 4, 4)], "2 3 3"),
        ("ImageOps.crop", [RGB, 1], "4 6 3"),
        ("Image.Image.rotate", [RGB, 90, 0, True], "8 6 3"),
        ("Image.Image.rotate", [RGB, 90], "6 8 3"),
        ("Image.Image.putalpha", [RGB, 9], "6 8 4"),
    ],
)
def test_usual_form_is_exact(name, args, shape):
    assert TABLE.call(name, IMAGE_VIEWS[0]()(args), {}).shape_text() == shape


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("Image.fromarray", [np.zeros((6, 8, 3), "f4")], "a colour image must be uint8"),
        ("Image.fromarray", [np.zeros((3, 6, 8), "u1")], "looks channels-first"),
        ("Image.fromarray", [np.zeros((6, 8, 1), "u1")], "Drop the last axis"),
        ("Image.fromarray", [np.zeros((6, 8), "i8")], "is int64"),
        ("Image.fromarray", [np.zeros((1, 6, 8, 3), "u1")], "must have 1 to 3 axes"),
        ("Image.Image.resize", [RGB, (4, 4, 3)], r"must be \(width, height\)"),
        ("Image.Image.resize", [RGB, (4.0, 4.0)], "not as float"),
        ("Image.Image.crop", [RGB, (4, 0, 2, 2)], "the width of the box"),
        ("Image.merge", ["RGB", [RGB.convert("L")] * 2], "has 3 bands, not 2"),
        ("Image.blend", [RGB, RGB.resize((4, 4)), 0.5], "has 8 on axis 1"),
    ],
)
def test_mistake_is_named(name, args, message):
    assert isinstance(real_call(name, args), Exception)
    with pytest.raises(TensorTypeError, match=message):
        TABLE.call(name, IMAGE_VIEWS[0]()(args), {})
