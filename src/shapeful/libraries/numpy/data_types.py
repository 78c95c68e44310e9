"""NumPy's dtypes and classes of scalars, and the questions that programs ask of them."""

from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import ANY_AXES
from shapeful.algebra.types import TensorType
from shapeful.analysis import numbers, operators
from shapeful.analysis.plain import DTypeOf
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    CLASS_OF,
    FLOAT,
    MISSING,
    STR,
    Array,
    Class,
    Obj,
    Unknown,
    Value,
)
from shapeful.libraries import bridge
from shapeful.libraries.numpy import scalars
from shapeful.libraries.numpy.arguments import adds_axes, as_array, dtype_named
from shapeful.libraries.numpy.promotion import (
    INTEGERS,
    NATIVE,
    promoted_weakly,
    promoting,
    real_part,
)
from shapeful.libraries.numpy.registry import LIBRARY, NDARRAY, SCALAR, function

DTYPE: Final = LIBRARY.define("numpy.dtype")
CLASS_OF[DTypeOf] = DTYPE
_LIMITS: Final = LIBRARY.define("numpy.finfo")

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


def _is_within(dtype: DType, family: DType) -> bool | Unknown:
    return dtype <= family or (Unknown("given", None, BOOL) if dtype & family else False)


@LIBRARY.methods(SCALAR, "__isinstance__")
def _scalar_is(run: Run, x: Array, cls: Class) -> Value:
    family = dtypes.FLOAT64 if cls is FLOAT else cls.slots.get(bridge.DTYPE)
    return MISSING if family is None else _is_within(x.type.dtype, family)


@LIBRARY.methods(NDARRAY, "__isinstance__")
def _array_is(run: Run, x: Array, cls: Class) -> Value:
    """A result whose rank was lost may be a scalar."""
    in_doubt = x.type.shape == (ANY_AXES,) and (cls is FLOAT or SCALAR in cls.mro)
    return Unknown("lost", x.loss, BOOL) if in_doubt else MISSING


@LIBRARY.function("numpy.isscalar")
def _is_scalar(run: Run, value: Value) -> Value:
    if type(value) is Array:
        return (
            _array_is(run, value, SCALAR)
            if value.type.shape == (ANY_AXES,)
            else value.cls is SCALAR
        )
    if type(value) in numbers.NUMBERS or type(value) is str:
        return True
    return False if value is None or type(value) is tuple else operators.undecided(value)


def _make_scalar(run: Run, cls: Class, value: Value = 0) -> Value:
    found = function("asarray").handler(run, value, cls)
    if type(found) is not Array or found.type.shape:
        return found
    made = Array(SCALAR, found.type._replace(literal=True))
    return scalars.with_value(run, cls.name.removeprefix("numpy."), [value], made)


def _any_scalar(run: Run, cls: Class) -> Array:
    return Array(SCALAR, TensorType(cls.slots[bridge.DTYPE], (), literal=True))


for _name, _dtype in ({name: dtypes.BY_NAME[name] for name in NATIVE} | _FAMILIES).items():
    _cls = LIBRARY.define(f"numpy.{_name}", SCALAR)
    _cls.slots[bridge.DTYPE] = _dtype
    LIBRARY.methods(_cls, "__new__")(_make_scalar)
    LIBRARY.methods(_cls, "__any__")(_any_scalar)
for _name, _usual in _OTHER_NAMES.items():
    LIBRARY.values[f"numpy.{_name}"] = LIBRARY.values[f"numpy.{_usual}"]


def read_dtype(run: Run, value: Value) -> DType:
    return dtype_named(bridge.plain(run, value))


@LIBRARY.methods(DTYPE, "__new__")
def _make_dtype(run: Run, cls: Class, value: Value, *_: Value, **__: Value) -> DTypeOf:
    return DTypeOf(read_dtype(run, value), adds_axes(bridge.plain(run, value)))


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


@LIBRARY.function("numpy.result_type")
def _result_type(run: Run, *values: Value) -> DTypeOf:
    given = [bridge.plain(run, each) for each in values]
    operands = [
        TensorType(dtype_named(each)) if isinstance(each, DTypeOf | str) else as_array(each)
        for each in given
    ]
    return DTypeOf(promoted_weakly(*operands) if operands else dtypes.ANY)


@LIBRARY.methods(_LIMITS, "__new__")
def _float_limits(run: Run, cls: Class, dtype: Value) -> Obj:
    found = promoting(real_part)(TensorType(read_dtype(run, dtype))) & dtypes.FLOAT
    made = run.new(_LIMITS)
    for name in ("eps", "max", "min", "tiny", "resolution", "smallest_normal"):
        made.slots[name] = Array(SCALAR, TensorType(found or dtypes.FLOAT, (), literal=True))
    return made


@LIBRARY.function("numpy.iinfo")
def _integer_limits(run: Run, dtype: Value) -> Obj:
    name, *others = read_dtype(run, dtype)
    made = run.new(_LIMITS)
    if others or name not in INTEGERS:
        made.slots.update(min=run.found(signed=True), max=run.found())
    else:
        count = 2 ** int(name.rpartition("t")[2])
        least = 0 if name in dtypes.UINT else -count // 2
        made.slots.update(min=least, max=least + count - 1)
    return made
