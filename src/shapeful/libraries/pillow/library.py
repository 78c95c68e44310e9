"""Pillow, for the interpreter. An image is an array of its own class, as `pictures` explains."""

from functools import partial
from typing import Final

from shapeful.algebra.size import UNKNOWN, Size
from shapeful.analysis.escapes import store
from shapeful.analysis.library import Library
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import MISSING, STR, TYPE, Array, Builtin, Class, Obj, Unknown, Value
from shapeful.libraries import arrays, bridge
from shapeful.libraries.pillow.calls import IN_PLACE, TABLE, TRANSPOSITIONS
from shapeful.libraries.pillow.pictures import MODES, as_picture, picture, with_mode

LIBRARY: Final = Library()
IMAGE: Final = LIBRARY.define("PIL.Image.Image", display="Image.Image")

for _number, _name in enumerate(TRANSPOSITIONS):
    LIBRARY.values |= {f"PIL.Image.{_name}": _number, f"PIL.Image.Transpose.{_name}": _number}


def _function(name: str) -> Builtin:
    return bridge.table_function(f"PIL.{name}", partial(TABLE.call, name), lambda _: IMAGE)


def _in_place(name: str, run: Run, image: Array, *args: Value, **kwargs: Value) -> Unknown:
    found = _function(name).handler(run, image, *args, **kwargs)
    arrays.reshape_in_place(run, image, found.type if type(found) is Array else picture(None))
    return Unknown()


@LIBRARY.resolver
def _from_table(name: str) -> Value:
    short = name.removeprefix("PIL.")
    if short in IN_PLACE:
        return Builtin(name, partial(_in_place, short))
    return _function(short) if short in TABLE else MISSING


@LIBRARY.function("PIL.ImageOps.exif_transpose")
def _upright(run: Run, image: Value, *, in_place: Value = False) -> Value:
    if in_place is False or type(image) is not Array:
        return _function("ImageOps.exif_transpose").handler(run, image)
    return _in_place("ImageOps.exif_transpose", run, image)


@LIBRARY.methods(IMAGE, "__any__")
def _any_image(run: Run, cls: Class) -> Array:
    return Array(IMAGE, picture(None), run.loss("the mode and size of an image are not known"))


@LIBRARY.methods(IMAGE, "size", is_property=True)
def _size(run: Run, image: Array) -> tuple[Size, Size]:
    if image.type.variadic_at in (0, 1):
        # A join of a grey image with a colour one has kept none of their axes.
        run.heap.write(image, TYPE, picture(None).with_dtype(image.type.dtype))
    run.heap.write(image, TYPE, as_picture(image.type))
    height, width, *_ = arrays.shape_of(run, image)
    return width, height


LIBRARY.methods(IMAGE, "width", is_property=True)(lambda run, image: _size(run, image)[0])
LIBRARY.methods(IMAGE, "height", is_property=True)(lambda run, image: _size(run, image)[1])
LIBRARY.methods(IMAGE, "__enter__")(lambda run, image: image)
LIBRARY.methods(IMAGE, "__exit__")(lambda run, image, *_: None)
LIBRARY.methods(IMAGE, "__bool__")(lambda run, image: True)
LIBRARY.methods(IMAGE, "__deepcopy__")(lambda run, image, *_: Array(IMAGE, image.type, image.loss))


@LIBRARY.methods(IMAGE, "mode", is_property=True)
def _mode(run: Run, image: Array) -> Value:
    return image.type.denotation or Unknown("outside", None, STR)


@LIBRARY.methods(IMAGE, "getbands")
def _bands(run: Run, image: Array) -> Many:
    mode = image.type.denotation
    return Many(Unknown("outside", None, STR), MODES[mode][0] if mode else UNKNOWN)


@LIBRARY.methods(IMAGE, "__assume__")
def _assume(run: Run, image: Array, name: str, value: Value) -> None:
    if name == "mode" and not image.summary:
        run.heap.write(image, TYPE, with_mode(as_picture(image.type), value))


def _enhancer(run: Run, cls: Class, image: Value) -> Obj:
    made = run.new(cls)
    store(run, made, "image", image)
    return made


def _enhanced(run: Run, enhancer: Obj, factor: Value) -> Value:
    return _function("Image.Image.copy").handler(run, enhancer.slots["image"])


for _name in ("Color", "Contrast", "Brightness", "Sharpness"):
    _cls = LIBRARY.define(f"PIL.ImageEnhance.{_name}")
    LIBRARY.methods(_cls, "__new__")(_enhancer)
    LIBRARY.methods(_cls, "enhance")(_enhanced)
