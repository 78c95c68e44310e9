"""NumPy, for the interpreter: its table, its classes and its dtypes."""

import math
from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import CannotTell
from shapeful.algebra.types import TensorType
from shapeful.analysis import numbers, operators, paths
from shapeful.analysis.library import Library
from shapeful.analysis.plain import DTypeOf
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    CLASS_OF,
    DICT,
    FLOAT,
    MISSING,
    STR,
    Array,
    Builtin,
    Class,
    Entries,
    Sentinel,
    Unknown,
    Value,
)
from shapeful.libraries import arrays, bridge
from shapeful.libraries.known_files import find_file, unknown_file
from shapeful.libraries.numpy import BROADCASTING, RESHAPING, TABLE
from shapeful.libraries.numpy.arguments import dtype_named
from shapeful.libraries.numpy.files import stored_types
from shapeful.libraries.numpy.promotion import NATIVE

LIBRARY: Final = Library(changes=lambda name: name.endswith(".shuffle"))
NDARRAY: Final = LIBRARY.define("numpy.ndarray", display="np.ndarray")
SCALAR: Final = LIBRARY.define("numpy.generic", display="np.ndarray")
DTYPE: Final = LIBRARY.define("numpy.dtype")
CLASS_OF[DTypeOf] = DTYPE

_PROPERTIES: Final = ("T", "mT", "real", "imag")
_FAMILIES: Final = {
    "number": dtypes.NUMBER, "integer": dtypes.INTEGER, "signedinteger": dtypes.INT,
    "unsignedinteger": dtypes.UINT, "inexact": dtypes.FLOAT | dtypes.COMPLEX,
    "floating": dtypes.FLOAT, "complexfloating": dtypes.COMPLEX,
}  # fmt: skip
_OTHER_NAMES: Final = {
    "bool_": "bool", "int_": "int64", "intp": "int64", "intc": "int32", "uint": "uint64",
    "half": "float16", "single": "float32", "double": "float64", "ubyte": "uint8",
    "longlong": "int64", "csingle": "complex64", "cdouble": "complex128",
}  # fmt: skip

LIBRARY.values |= {"numpy.newaxis": None, "numpy.nan": math.nan, "numpy.typing.NDArray": NDARRAY}
LIBRARY.values |= {f"numpy.{name}": getattr(math, name) for name in ("pi", "e", "inf")}


def kind(tensor: TensorType) -> Class:
    return SCALAR if tensor.literal else NDARRAY


def function(name: str) -> Builtin:
    """The table's entry of that name, which has no `numpy.`."""
    return bridge.table_function(
        f"numpy.{TABLE.spoken(name)}",
        partial(TABLE.call, name),
        kind,
        reshapes=name in RESHAPING,
        broadcasts=name in BROADCASTING,
        is_property=name.removeprefix("ndarray.") in _PROPERTIES and "." in name,
    )


def _operator(name: str, run: Run, x: Array, other: Value) -> Value:
    if type(other) is Array and other.cls not in (NDARRAY, SCALAR):
        return Sentinel.NOT_IMPLEMENTED
    result = function(name).handler(run, x, other)
    in_place = name.startswith("ndarray.__i") and x.cls is NDARRAY
    return x if in_place and type(result) is Array and result.type == x.type else result


@LIBRARY.resolver
def _from_table(name: str) -> Value:
    name = name.removeprefix("numpy.").replace("generic.", "ndarray.", 1)
    if name not in TABLE:
        return MISSING
    binary = name in TABLE.wording and not name.endswith(
        ("item__", "neg__", "pos__", "abs__", "vert__")
    )
    if binary:
        return Builtin(f"numpy.{name}", partial(_operator, name))
    found = function(name)
    return Builtin(f"numpy.{name}", found.handler, spreads=True, is_property=found.is_property)


for _cls in (NDARRAY, SCALAR):
    arrays.add_basics(LIBRARY, _cls)
    LIBRARY.methods(_cls, "size", is_property=True)(arrays.count_of)
    LIBRARY.methods(_cls, "dtype", is_property=True)(lambda run, x: DTypeOf(x.type.dtype))
LIBRARY.values["numpy.generic.__iter__"] = LIBRARY.values["numpy.generic.__len__"] = None
for _name, _read in (("shape", arrays.shape_of), ("ndim", arrays.rank_of)):
    LIBRARY.function(f"numpy.{_name}")(
        lambda run, a, read=_read: read(run, as_array(run, a))  # type: ignore[misc, unused-ignore]
    )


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


def _is_within(dtype: DType, family: DType) -> bool | Unknown:
    return dtype <= family or (Unknown("given", None, BOOL) if dtype & family else False)


@LIBRARY.methods(SCALAR, "__isinstance__")
def _scalar_is(run: Run, x: Array, cls: Class) -> Value:
    family = dtypes.FLOAT64 if cls is FLOAT else cls.slots.get(bridge.DTYPE)
    return MISSING if family is None else _is_within(x.type.dtype, family)


def _make_scalar(run: Run, cls: Class, value: Value = 0) -> Value:
    found = function("asarray").handler(run, value, cls)
    if type(found) is not Array or found.type.shape:
        return found
    known = (value,) if type(value) is int and found.type.dtype <= dtypes.INTEGER else None
    return Array(SCALAR, found.type._replace(literal=True, value=known))


for _name, _dtype in ({name: dtypes.BY_NAME[name] for name in NATIVE} | _FAMILIES).items():
    _cls = LIBRARY.define(f"numpy.{_name}", SCALAR)
    _cls.slots[bridge.DTYPE] = _dtype
    LIBRARY.methods(_cls, "__new__")(_make_scalar)
for _name, _usual in _OTHER_NAMES.items():
    LIBRARY.values[f"numpy.{_name}"] = LIBRARY.values[f"numpy.{_usual}"]


def read_dtype(run: Run, value: Value) -> DType:
    return dtype_named(bridge.plain(run, value))


LIBRARY.methods(DTYPE, "__new__")(lambda run, cls, value: DTypeOf(read_dtype(run, value)))
LIBRARY.function("numpy.issubdtype")(
    lambda run, a, b: (
        _is_within(read_dtype(run, a), family)
        if (family := read_dtype(run, b)) != dtypes.ANY
        else operators.undecided()
    )
)


@LIBRARY.methods(DTYPE, "__eq__")
def _same_dtype(run: Run, dtype: DTypeOf, other: Value) -> Value:
    named = read_dtype(run, other)
    if dtype.dtype.isdisjoint(named) or len(dtype.dtype | named) == 1:
        return dtype.dtype == named
    return Unknown("given", None, BOOL)


LIBRARY.methods(DTYPE, "__ne__")(lambda run, a, b: numbers.negation(_same_dtype(run, a, b)))


@LIBRARY.methods(DTYPE, "name", is_property=True)
def _dtype_name(run: Run, dtype: DTypeOf) -> Value:
    return min(dtype.dtype) if len(dtype.dtype) == 1 else Unknown("given", None, STR)


@LIBRARY.methods(DTYPE, "kind", is_property=True)
def _dtype_kind(run: Run, dtype: DTypeOf) -> Value:
    kinds = {name[0] if name in NATIVE else "" for name in dtype.dtype}
    return kinds.pop() if len(kinds) == 1 and "" not in kinds else Unknown("given", None, STR)


@LIBRARY.methods(DTYPE, "type", is_property=True)
def _dtype_type(run: Run, dtype: DTypeOf) -> Value:
    return run.named(f"numpy.{min(dtype.dtype)}") if len(dtype.dtype) == 1 else Unknown("given")
