"""NumPy, for the interpreter: its arrays, and the calls in its table."""

import math
from functools import partial
from typing import Final

from shapeful.algebra.size import ANY_AXES, CannotTell
from shapeful.algebra.types import TensorType
from shapeful.analysis import containers, numbers, paths
from shapeful.analysis.plain import DTypeOf
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    DICT,
    LIST,
    MISSING,
    RANGE,
    Array,
    Builtin,
    Entries,
    Obj,
    Sentinel,
    Spread,
    Unknown,
    Value,
    class_of,
)
from shapeful.libraries import arrays
from shapeful.libraries.known_files import find_file, unknown_file
from shapeful.libraries.numpy import ELEMENTWISE, TABLE, scalars
from shapeful.libraries.numpy.data_types import read_dtype
from shapeful.libraries.numpy.files import stored_types
from shapeful.libraries.numpy.registry import LIBRARY, NDARRAY, SCALAR, function, kind

__all__ = ["LIBRARY", "NDARRAY", "SCALAR", "function", "kind", "read_dtype"]

_TAKE_SIZES: Final = ("ndarray.reshape", "ndarray.transpose", ".rand", ".randn")
"""The only calls whose `*args` are ints, for which a run of axes can stand."""
_PROPERTIES: Final = ("ndarray.T", "ndarray.mT", "ndarray.real", "ndarray.imag")
LIBRARY.values |= {"numpy.newaxis": None, "numpy.nan": math.nan, "numpy.typing.NDArray": NDARRAY}
LIBRARY.values |= {f"numpy.{name}": getattr(math, name) for name in ("pi", "e", "inf")}


def _call(name: str, run: Run, /, *args: Value, **kwargs: Value) -> Value:
    if Spread in map(type, args) and not name.endswith(_TAKE_SIZES):
        raise CannotTell
    result = function(name).handler(run, *args, **kwargs)
    if kwargs:
        return result
    if type(result) is Unknown and name in ELEMENTWISE and all(map(_is_numeric, args)):
        # The table cannot tell an array of which nothing is known from any other value.
        return Array(NDARRAY, TensorType(), result.loss)
    return scalars.with_value(run, name, args, result)


def _is_numeric(value: Value) -> bool:
    return type(value) in numbers.NUMBERS or class_of(value) in (NDARRAY, SCALAR)


def _operator(name: str, run: Run, x: Array, other: Value) -> Value:
    if type(other) is Array and other.cls not in (NDARRAY, SCALAR):
        return Sentinel.NOT_IMPLEMENTED
    other = True if class_of(other) is BOOL else other
    if not name.startswith("ndarray.__i") or x.cls is SCALAR:
        return _call(name, run, x, other)
    # An array that is written into stays what it is, even after an error.
    result = run.call(function(name), [x, other], {})
    replaced = x.type.shape == (ANY_AXES,) and getattr(result, "type", None) != x.type
    return result if replaced else x


def _subscripted(name: str, run: Run, x: Array, index: Value, *value: Value) -> Value:
    # To the table, a sequence of unknown length may be a tuple, with an index for each axis.
    return function(name).handler(
        run, x, (index,) if class_of(index) in (LIST, RANGE) else index, *value
    )


def _drawn(name: str, run: Run, generator: Obj, /, *args: Value, **kwargs: Value) -> Value:
    return function(name).handler(run, *args, **kwargs)


@LIBRARY.resolver
def _from_table(full_name: str) -> Value:
    name = full_name.removeprefix("numpy.").replace("generic.", "ndarray.", 1)
    if name not in TABLE:
        return MISSING
    if name in ("ndarray.__getitem__", "ndarray.__setitem__"):
        return Builtin(full_name, partial(_subscripted, name))
    if name in TABLE.wording and not name.endswith(("neg__", "pos__", "abs__", "invert__")):
        return Builtin(full_name, partial(_operator, name))
    handler = _drawn if name.startswith(("random.Generator.", "random.RandomState.")) else _call
    return Builtin(full_name, partial(handler, name), spreads=True, is_property=name in _PROPERTIES)


for _name in ("Generator", "RandomState"):
    _cls = LIBRARY.define(f"numpy.random.{_name}")
    LIBRARY.methods(_cls, "__new__ __any__", whole=True)(lambda run, cls, *_, **__: run.new(cls))
LIBRARY.function("numpy.random.default_rng", whole=True)(
    lambda run, seed=None: run.new(run.named("numpy.random.Generator"))
)

for _cls in (NDARRAY, SCALAR):
    arrays.add_basics(LIBRARY, _cls)
    LIBRARY.methods(_cls, "size", is_property=True)(arrays.count_of)
    LIBRARY.methods(_cls, "dtype", is_property=True)(lambda run, x: DTypeOf(x.type.dtype))
LIBRARY.methods(SCALAR, "__bool__")(scalars.truth)
LIBRARY.values["numpy.generic.__iter__"] = LIBRARY.values["numpy.generic.__len__"] = None
LIBRARY.function("numpy.shape")(lambda run, a: arrays.shape_of(run, as_array(run, a)))
LIBRARY.function("numpy.ndim")(lambda run, a: arrays.rank_of(run, as_array(run, a)))


@LIBRARY.function("numpy.size")
def _size(run: Run, a: Value, axis: Value = None) -> Value:
    if axis is None:
        return arrays.count_of(run, as_array(run, a))
    if type(axis) is not int:
        raise CannotTell
    return containers.item_at(run, arrays.shape_of(run, as_array(run, a)), axis)


@LIBRARY.function("numpy.asarray", spreads=True)
def _as_it_is(run: Run, /, *args: Value, **kwargs: Value) -> Value:
    """The very same array, so that what is found out about one holds for the other."""
    if len(args) == 1 and not kwargs and type(args[0]) is Array and args[0].cls is NDARRAY:
        return args[0]
    return function("asarray").handler(run, *args, **kwargs)


def as_array(run: Run, value: Value) -> Array:
    found = value if type(value) is Array else function("asarray").handler(run, value)
    if type(found) is not Array:
        raise CannotTell
    return found


@LIBRARY.function("numpy.load")
def _load(run: Run, file: Value, *_: Value, **__: Value) -> Value:
    paths.may_raise(run)
    path = find_file(run, file)
    stored = stored_types(path) if path else None
    if stored is None:
        return unknown_file(run, "array's file")
    if isinstance(stored, TensorType):
        return Array(NDARRAY, stored)
    archive = run.new(_ARCHIVE, Entries({name: Array(NDARRAY, x) for name, x in stored.items()}))
    archive.slots["files"] = run.list_of(tuple(stored))
    return archive


_ARCHIVE: Final = LIBRARY.define("numpy.lib.npyio.NpzFile", DICT, complete=True)
LIBRARY.methods(_ARCHIVE, "__enter__")(lambda run, archive: archive)
LIBRARY.methods(_ARCHIVE, "__exit__ close")(lambda run, *_: None)


@LIBRARY.methods(NDARRAY, "__setattr__")
def _set_attribute(run: Run, x: Array, name: Value, value: Value) -> None:
    if name in ("shape", "dtype"):
        method = "ndarray.reshape" if name == "shape" else "ndarray.view"
        found = function(method).handler(run, x, value)
        arrays.reshape_in_place(run, x, found.type if type(found) is Array else TensorType())


@LIBRARY.methods(NDARRAY, "resize", spreads=True)
def _resize(run: Run, x: Array, *shape: Value, **_: Value) -> None:
    found = function("zeros").handler(run, shape[0] if len(shape) == 1 else shape)
    tensor = found.type if type(found) is Array else TensorType()
    arrays.reshape_in_place(run, x, tensor.with_dtype(x.type.dtype))
