"""Tensors, dtypes and devices for the interpreter, and the calls of the table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, CannotTell, Size, Variadic, product
from shapeful.algebra.types import TensorType
from shapeful.analysis import containers, numbers
from shapeful.analysis.attributes import plain_assign
from shapeful.analysis.plain import DTypeOf
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    CLASS_OF,
    MISSING,
    STR,
    TUPLE,
    Array,
    Builtin,
    Class,
    Obj,
    Sentinel,
    Test,
    Unknown,
    Value,
    class_of,
    is_size,
)
from shapeful.libraries import arrays, bridge
from shapeful.libraries.python.registry import LIBRARY as PYTHON
from shapeful.libraries.torch import contents
from shapeful.libraries.torch.calls import BROADCASTING, FIELDS, RESHAPING, TABLE
from shapeful.libraries.torch.creation import CASTS, TYPED_CLASSES
from shapeful.libraries.torch.promotion import Settings, widest
from shapeful.libraries.torch.registry import DEVICE, DTYPE, LIBRARY, PARAMETER, TENSOR
from shapeful.rules.guards import axis_index

_PROPERTIES: Final = ("T", "H", "mT", "mH", "real", "imag", "data")
_RESHAPING_IN_PLACE: Final = frozenset(
    ("t_", "transpose_", "swapaxes_", "swapdims_", "squeeze_", "unsqueeze_", "resize_",
     "resize_as_", "as_strided_")
)  # fmt: skip
_MAY_GIVE_ITSELF: Final = frozenset(
    (
        "to",
        "type",
        "type_as",
        "contiguous",
        "cpu",
        "cuda",
        "flatten",
        "as_tensor",
        "dropout",
        *CASTS,
    )
)
_UNARY_OPERATORS: Final = ("__neg__", "__pos__", "__abs__", "__invert__")
_OTHER_HOMES: Final = {"_C._nn.": "nn.functional.", "_VF.": "", "functional.": ""}
"""Where torch's own Python finds the calls of the table."""


@dataclass(frozen=True)
class TorchDType(DTypeOf):
    """`torch.float32`, or `x.dtype`."""


CLASS_OF[TorchDType] = DTYPE


def read_dtype(run: Run, value: Value) -> DType:
    found = bridge.plain(run, value)
    return found.dtype if isinstance(found, DTypeOf) else dtypes.ANY


def _settings(run: Run) -> Settings:
    state = run.named("torch._state").slots
    default = read_dtype(run, state["default_dtype"]) & dtypes.FLOAT
    return Settings(default, autocast=state["autocast"] is not False)


@LIBRARY.function("torch._set_for_now", whole=True)
def _set_for_now(run: Run, **settings: Value) -> None:
    """They will be put back, so this is no change that other functions could meet."""
    for name, value in settings.items():
        run.heap.write(run.named("torch._state"), name, value)


def call(run: Run, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """The table's entry of that name."""
    with _settings(run).in_force():
        result = bridge.apply(
            run,
            f"torch.{TABLE.spoken(name)}",
            partial(TABLE.call, name),
            lambda _: TENSOR,
            args,
            kwargs,
            reshapes=name in RESHAPING,
            broadcasts=name in BROADCASTING,
        )
    contents.follow(run, name, args, kwargs, result)
    return result


def as_place(value: Value) -> Value:
    """The table takes any str for a device."""
    return "device" if class_of(value) in (DEVICE, STR) else value


def _function(name: str, run: Run, /, *args: Value, **kwargs: Value) -> Value:
    word = name.rpartition(".")[2]
    if word == "to":
        args = tuple(map(as_place, args))
    result = call(run, name, args, kwargs)
    if (out := kwargs.get("out")) is not None:
        return _written(run, out, result)
    if name in FIELDS and type(result) is tuple:
        parts = run.new(_result_class(*FIELDS[name]), result)
        parts.slots.update(zip(FIELDS[name], result, strict=True))
        return parts
    if not args or type(x := args[0]) is not Array:
        return result
    if word in _RESHAPING_IN_PLACE:
        return _written(run, x, result)
    if (word.endswith("_") and not word.endswith("__")) or kwargs.get("inplace") is True:
        return x
    if word in _MAY_GIVE_ITSELF and type(result) is Array and x.cls.name.startswith("torch."):
        _note_sameness(x, result)
    return result


def _note_sameness(x: Array, result: Array) -> None:
    """`x.contiguous().t_()` may transpose `x` too."""
    if x.type.rank == result.type.rank and x.type.dtype & result.type.dtype:
        result.twins = (x,)
        x.twins += (result,)


def _written(run: Run, target: Value, result: Value) -> Value:
    """The target, which now has the result's shape."""
    for each in target if type(target) is tuple else [target]:
        if type(each) is Array:
            known = type(result) is Array
            arrays.reshape_in_place(
                run, each, result.type if known else TensorType(each.type.dtype)
            )
    return target


@cache
def _result_class(*fields: str) -> Class:
    return Class(f"torch.return_types.{'_'.join(fields)}", TUPLE)


def _operator(name: str, run: Run, x: Array, other: Value) -> Value:
    if not (isinstance(other, Array | Unknown | int | float | complex) or is_size(other)):
        return Sentinel.NOT_IMPLEMENTED
    result = call(run, name, [x, True if class_of(other) is BOOL else other], {})
    return x if name.startswith("Tensor.__i") else result


@LIBRARY.resolver
def _from_table(full: str) -> Value:
    name = full.removeprefix("torch.")
    for home, usual in _OTHER_HOMES.items():
        if name not in TABLE and name.startswith(home):
            name = usual + name.removeprefix(home)
    if name not in TABLE:
        return MISSING
    word = name.removeprefix("Tensor.")
    if name in TABLE.wording and not word.endswith(("item__", *_UNARY_OPERATORS)):
        return Builtin(full, partial(_operator, name))
    is_property = word != name and word in _PROPERTIES
    return Builtin(full, partial(_function, name), spreads=True, is_property=is_property)


def _constructor(name: str, run: Run, cls: Class, /, *args: Value, **kwargs: Value) -> Value:
    if cls.node is not None:
        raise CannotTell
    return call(run, name, args, kwargs)


LIBRARY.methods(TENSOR, "__new__")(partial(_constructor, "Tensor"))
for _name, _dtype in TYPED_CLASSES.items():
    _typed = LIBRARY.define(f"torch.{_name}", TENSOR, display=TENSOR.display)
    _typed.slots[bridge.DTYPE] = _dtype
    LIBRARY.values[f"torch.cuda.{_name}"] = _typed
    LIBRARY.methods(_typed, "__new__")(partial(_constructor, _name))


@LIBRARY.methods(TENSOR, "__isinstance__")
def _is_typed(run: Run, x: Array, cls: Class) -> Value:
    """Devices are not followed, so the dtype alone says whether it is a FloatTensor."""
    dtype = cls.slots.get(bridge.DTYPE)
    return MISSING if dtype is None or x.cls is cls else _is_within(dtype, run, x)


def _tensor(run: Run, value: Value) -> Array:
    """An argument that must be a tensor, whatever else is known of it."""
    if type(value) is Array:
        return value
    return Array(TENSOR, TensorType(), getattr(value, "loss", None))


@LIBRARY.methods(PARAMETER, "__new__")
def _parameter(run: Run, cls: Class, data: Value = None, requires_grad: Value = True) -> Value:
    if cls.node is not None:
        raise CannotTell
    given = _tensor(run, call(run, "empty", [0], {}) if data is None else data)
    contents.forget(run, given)
    return Array(cls, given.type, given.loss)


@LIBRARY.methods(TENSOR, "__setattr__")
def _set_attribute(run: Run, x: Array, name: Value, value: Value) -> None:
    if name == "data":
        contents.forget(run, value)
        arrays.reshape_in_place(run, x, _tensor(run, value).type)
    else:
        plain_assign(run, x, name, value)


@LIBRARY.methods(TENSOR, "set_", spreads=True)
def _set_storage(run: Run, x: Array, *_: Value, **__: Value) -> Value:
    return _written(run, x, None)


arrays.add_basics(LIBRARY, TENSOR)
LIBRARY.methods(TENSOR, "__unsettle__")(contents.forget)
LIBRARY.methods(TENSOR, "dim ndimension")(arrays.rank_of)
LIBRARY.function("torch.numel torch.Tensor.numel torch.Tensor.nelement")(
    lambda run, x: arrays.count_of(run, _tensor(run, x))
)
LIBRARY.methods(TENSOR, "dtype", is_property=True)(lambda run, x: TorchDType(x.type.dtype))
LIBRARY.methods(TENSOR, "is_nested is_meta", is_property=True)(lambda run, x: False)
LIBRARY.methods(TENSOR, "backward retain_grad record_stream")(lambda run, *_, **__: None)
LIBRARY.methods(TENSOR, "is_contiguous")(lambda run, x, **_: Test())
LIBRARY.function("torch.equal torch.Tensor.equal")(lambda run, a, b: Test())


@LIBRARY.methods(TENSOR, "size")
def _size(run: Run, x: Array, dim: Value = None) -> Value:
    shape = arrays.shape_of(run, x)
    if dim is None:
        return shape
    if isinstance(dim, int) and Variadic not in map(type, shape):
        axis_index(x.type, dim, len(shape))
    found = containers.item_at(run, shape, containers.as_index(dim))
    return run.found() if found is UNKNOWN else found


@PYTHON.methods(TUPLE, "numel")
def _count(run: Run, shape: Value) -> Size:
    """A `torch.Size` is a plain tuple here."""
    plain = type(shape) is tuple and all(map(is_size, shape))
    return product(shape) if plain else run.found()


@LIBRARY.methods(TENSOR, "numpy __array__")
def _to_numpy(run: Run, x: Array, **_: Value) -> Value:
    contents.forget(run, x)
    return Array(run.named("numpy.ndarray"), x.type, x.loss)


def _device(run: Run, /, *_: Value, **__: Value) -> Value:
    return Unknown("outside", None, DEVICE)


LIBRARY.methods(DEVICE, "__new__", whole=True)(_device)
LIBRARY.methods(TENSOR, "device", is_property=True)(_device)
LIBRARY.function("torch.get_default_device torch.accelerator.current_accelerator")(_device)

for _name in dtypes.ANY - dtypes.STRING:
    LIBRARY.values[f"torch.{_name}"] = TorchDType(dtypes.BY_NAME[_name])
for _name in ("short", "int", "long", "half", "float", "double", "cfloat", "cdouble"):
    LIBRARY.values[f"torch.{_name}"] = LIBRARY.values[f"torch.{CASTS[_name]}"]
LIBRARY.values |= {f"torch.{name}": getattr(math, name) for name in ("pi", "e", "inf", "nan")}
LIBRARY.values["torch.newaxis"] = None


def _is_within(family: DType, run: Run, value: Value) -> bool | Unknown:
    dtype = value.dtype if isinstance(value, DTypeOf) else _tensor(run, value).type.dtype
    return dtype <= family or (Unknown("given", None, BOOL) if dtype & family else False)


for _name, _family in (("is_floating_point", dtypes.FLOAT), ("is_complex", dtypes.COMPLEX)):
    LIBRARY.function(f"torch.{_name} torch.Tensor.{_name}")(partial(_is_within, _family))
    LIBRARY.methods(DTYPE, _name, is_property=True)(partial(_is_within, _family))


@LIBRARY.methods(DTYPE, "__eq__")
def _same_dtype(run: Run, dtype: TorchDType, other: Value) -> Value:
    if type(other) is not TorchDType:
        return False
    if dtype.dtype.isdisjoint(other.dtype) or len(dtype.dtype | other.dtype) == 1:
        return dtype == other
    return Unknown("given", None, BOOL)


LIBRARY.methods(DTYPE, "__ne__")(lambda run, a, b: numbers.negation(_same_dtype(run, a, b)))
LIBRARY.function("torch.promote_types")(
    lambda run, a, b: TorchDType(widest([read_dtype(run, a), read_dtype(run, b)]))
)
LIBRARY.function("torch.result_type")(
    lambda run, a, b: TorchDType(_tensor(run, call(run, "mul", [a, b], {})).type.dtype)
)

_LIMITS: Final = LIBRARY.define("torch.Limits")


def _limits(number: Value, run: Run, dtype: Value = None) -> Value:
    """`torch.finfo` and `torch.iinfo`. What matters of a limit is that it is a number."""
    return Obj(_LIMITS, dict.fromkeys(("min", "max", "eps", "tiny", "smallest_normal"), number))


LIBRARY.function("torch.finfo")(partial(_limits, math.nan))
LIBRARY.function("torch.iinfo")(partial(_limits, UNKNOWN))
