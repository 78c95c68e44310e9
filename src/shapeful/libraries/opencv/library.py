"""OpenCV, for the interpreter: its table, its constants, and the objects that give images."""

from functools import partial
from typing import Final

from shapeful.analysis.escapes import store
from shapeful.analysis.library import Library
from shapeful.analysis.run import Run
from shapeful.analysis.values import BOOL, MISSING, Builtin, Key, Obj, Unknown, Value
from shapeful.libraries import bridge
from shapeful.libraries.numpy.library import kind
from shapeful.libraries.opencv import CONSTANTS, TABLE

LIBRARY: Final = Library()
LIBRARY.values |= {f"cv2.{name}": value for name, value in CONSTANTS.items()}

_CAPTURE: Final = LIBRARY.define("cv2.VideoCapture")
_CLAHE: Final = LIBRARY.define("cv2.CLAHE")
_RAW: Final = Key("raw")
"""Of a capture: whether its frames may be other than BGR."""
_FRAME_FORMATS: Final = [
    CONSTANTS[f"CAP_PROP_{name}"] for name in ("FORMAT", "MODE", "CONVERT_RGB")
]


def _function(name: str) -> Builtin:
    return bridge.table_function(f"cv2.{name}", partial(TABLE.call, name), kind)


@LIBRARY.resolver
def _from_table(name: str) -> Value:
    name = name.removeprefix("cv2.")
    return _function(name) if name in TABLE else MISSING


LIBRARY.function("cv2.createCLAHE")(lambda run, *_, **__: run.new(_CLAHE))
LIBRARY.methods(_CLAHE, "apply")(
    lambda run, _, *args, **kwargs: _function("CLAHE.apply").handler(run, *args, **kwargs)
)


@LIBRARY.methods(_CAPTURE, "__new__ __any__", whole=True)
def _capture(run: Run, cls: Value, source: Value = None, *options: Value, **_: Value) -> Obj:
    made = run.new(_CAPTURE)
    # A GStreamer pipeline, or a list of properties, chooses a format of its own.
    run.heap.write(made, _RAW, (type(source) is str and "!" in source) or len(options) > 1)
    return made


@LIBRARY.methods(_CAPTURE, "set")
def _set_property(run: Run, capture: Obj, name: Value, value: Value) -> Unknown:
    if type(name) is int and name in _FRAME_FORMATS:
        store(run, capture, _RAW, True)
    return Unknown("outside", None, BOOL)


@LIBRARY.methods(_CAPTURE, "read retrieve")
def _read_frame(run: Run, capture: Obj, *_: Value) -> Value:
    flags = CONSTANTS["IMREAD_COLOR" if capture.slots[_RAW] is False else "IMREAD_UNCHANGED"]
    return Unknown("outside", None, BOOL), _function("imread").handler(run, None, flags)
