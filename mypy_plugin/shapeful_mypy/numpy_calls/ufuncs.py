"""Universal functions, Python's operators, and the other calls that work element by element."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import ANY_AXES
from shapeful.algebra.types import TensorType
from shapeful.errors import DTypeError
from shapeful.rules.guards import broadcast, broadcast_to
from shapeful_mypy.numpy_calls.arguments import as_array, shaped
from shapeful_mypy.numpy_calls.linear import matmul
from shapeful_mypy.numpy_calls.promotion import (
    BITS,
    FLOATS,
    INEXACT,
    INTEGERS,
    NATIVE,
    DTypeRule,
    casts_within_kind,
    common,
    described,
    first_to_hold,
    floated,
    over_dtypes,
    promoted,
    promoted_weakly,
    promoting,
    real_part,
    widened,
)
from shapeful_mypy.numpy_calls.reductions import reduced
from shapeful_mypy.numpy_calls.table import TABLE, entry, maps, named
from shapeful_mypy.values import OPAQUE, Value


@dataclass(frozen=True)
class Loops:
    """The dtypes that a ufunc computes in. Calling it gives the result's dtype."""

    inputs: Sequence[str]
    output: Callable[[str], str] = str
    refuses_bool: bool = False

    def __call__(self, *operands: TensorType) -> DType:
        operands = tuple(each for each in operands if not each.name.startswith("where"))
        return over_dtypes(partial(self._result, operands), operands, weak=True)

    def _result(self, operands: Sequence[TensorType], names: Sequence[str]) -> str | None:
        loop = first_to_hold(names, self.inputs)
        if loop is None or (self.refuses_bool and common(names) == "bool"):
            return None
        result = self.output(loop)
        numbers = [each.value[0] for each in operands if each.value]
        if result in INTEGERS and any(
            isinstance(each, int) and result not in dtypes.holding(each) for each in numbers
        ):
            return None
        return result


_REALS: Final = (*INTEGERS, *FLOATS)
_NUMBERS: Final = (*INTEGERS, *INEXACT)
_UNARY: Final[dict[str, Loops | DType]] = {
    "abs absolute": Loops(NATIVE, real_part),
    "acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh cos cosh exp "
    "exp2 expm1 log log10 log1p log2 rint sin sinh sqrt tan tanh": Loops(INEXACT),
    "cbrt deg2rad degrees fabs rad2deg radians spacing": Loops(FLOATS),
    "ceil floor trunc": Loops((*BITS, *FLOATS)),
    "conj conjugate reciprocal square": Loops(_NUMBERS),
    "negative positive sign": Loops(_NUMBERS, refuses_bool=True),
    "bitwise_invert bitwise_not invert": Loops(BITS),
    "bitwise_count": dtypes.UINT8,
    "isfinite isinf isnan isnat logical_not signbit": dtypes.BOOL,
}
_BINARY: Final[dict[str, Loops | DType]] = {
    "add fmax fmin maximum minimum multiply": Loops(NATIVE),
    "subtract": Loops(_NUMBERS, refuses_bool=True),
    "divide true_divide": Loops(NATIVE, floated),
    "floor_divide fmod mod remainder": Loops(_REALS),
    "pow power": Loops(_NUMBERS),
    "float_power": Loops(("float64", "complex128")),
    "arctan2 atan2 copysign heaviside hypot logaddexp logaddexp2 nextafter": Loops(FLOATS),
    "bitwise_and bitwise_or bitwise_xor": Loops(BITS),
    "bitwise_left_shift bitwise_right_shift left_shift right_shift": Loops(INTEGERS),
    "gcd lcm": Loops(INTEGERS, refuses_bool=True),
    "equal greater greater_equal less less_equal not_equal": dtypes.BOOL,
    "logical_and logical_or logical_xor": dtypes.BOOL,
}
_ARITHMETIC: Final = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "mod": "remainder",
    "floordiv": "floor_divide", "pow": "power", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift", "matmul": "matmul",
    "divmod": "divmod",
}  # fmt: skip
_ONE_SIDED: Final = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal", "neg": "negative", "pos": "positive", "abs": "absolute",
    "invert": "invert",
}  # fmt: skip

SPOKEN: Final = {"ndarray.__getitem__": "indexing", "ndarray.__setitem__": "assignment"}
"""What messages call each special method."""


def _each(*operands: TensorType | None) -> TensorType:
    return broadcast(*(each for each in operands if each is not None))


def unary(
    x: TensorType, /, out: Value = None, *, where: TensorType | None = None, dtype: Value = None
) -> TensorType:
    return _each(x, where)


def binary(
    x1: TensorType,
    x2: TensorType,
    /,
    out: Value = None,
    *,
    where: TensorType | None = None,
    dtype: Value = None,
) -> TensorType:
    return _each(x1, x2, where)


def outer(A: TensorType, B: TensorType, /, *, out: Value = None, dtype: Value = None) -> TensorType:
    return shaped(*A.shape, *B.shape)


def reduce(
    array: TensorType,
    axis: Value = 0,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = None,
    where: Value = None,
) -> TensorType:
    return reduced(array, axis, keepdims)


def accumulate(
    array: TensorType, axis: Value = 0, dtype: Value = None, out: Value = None
) -> TensorType:
    reduced(array, axis, True)
    return array


def _strongly(rule: Loops, *operands: TensorType) -> DType:
    return rule(*(each._replace(literal=False, value=None) for each in operands))


for _names, _rule in _UNARY.items():
    maps(_names, dtype=_rule, scalar=True)(unary)
for _names, _rule in _BINARY.items():
    maps(_names, dtype=_rule, scalar=True)(binary)
    _strong = partial(_strongly, _rule) if isinstance(_rule, Loops) else _rule
    maps(" ".join(f"{name}.outer" for name in _names.split()), dtype=_strong, scalar=True)(outer)
_REDUCING: Final[dict[str, DTypeRule | DType]] = {
    "add multiply": promoting(widened),
    "maximum minimum fmax fmin": promoted,
    "bitwise_and bitwise_or bitwise_xor": Loops(BITS),
    "logaddexp hypot": Loops(FLOATS),
    "logical_and logical_or logical_xor": dtypes.BOOL,
}
for _names, _accumulated in _REDUCING.items():
    for _name in _names.split():
        maps(f"{_name}.reduce", dtype=_accumulated, scalar=True)(reduce)
        maps(f"{_name}.accumulate", dtype=_accumulated)(accumulate)


@maps("divmod", dtype=None, scalar=True)
def divide_with_remainder(x1: TensorType, x2: TensorType, /) -> Value:
    return (broadcast(x1, x2).with_dtype(Loops(_REALS)(x1, x2)),) * 2


@maps("modf", dtype=None, scalar=True)
def split_fraction(x: TensorType, /) -> Value:
    return (x.with_dtype(Loops(FLOATS)(x)),) * 2


@maps("frexp", dtype=None, scalar=True)
def split_exponent(x: TensorType, /) -> Value:
    return x.with_dtype(Loops(FLOATS)(x)), x.with_dtype(dtypes.INT32)


maps("ldexp", dtype=lambda x, *_: dtypes.ANY if x.literal else Loops(FLOATS)(x), scalar=True)(
    binary
)


def _operator(ufunc: str, step: int, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    # An object that is no array, such as a sparse matrix, may take the operator over.
    if not all(as_array(each) != TensorType() or isinstance(each, TensorType) for each in args):
        return OPAQUE
    result = TABLE[ufunc](args[::step], kwargs)
    if isinstance(result, TensorType) and any(type(each) in (list, tuple) for each in args):
        # A NumPy integer repeats a list.
        return OPAQUE if ufunc == "multiply" and not as_array(args[0]).rank else result
    if ufunc == "power" and isinstance(result, TensorType) and "bool" in as_array(args[0]).dtype:
        # `x ** 2` is a call of `square`, which has another dtype for bool.
        return result._replace(dtype=result.dtype | {"int8"})
    return result


def _stretches(x1: TensorType, x2: TensorType) -> TensorType:
    broadcast_to(x2, x1)
    return x1


def _multiplies_into(x1: TensorType, x2: TensorType) -> TensorType:
    return _stretches(x1, matmul(x1, x2).called("the product"))


def _in_place(ufunc: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if len(args) != 2 or not isinstance(left := args[0], TensorType):
        return OPAQUE
    if left.literal:
        return _operator(ufunc, 1, args, kwargs)
    target = named(left, "x1")
    # A value of unknown rank may be a scalar, which is replaced and not written into.
    replaceable = left.shape == (ANY_AXES,)
    result = _operator(ufunc, 1, args, kwargs)
    _FITS[ufunc == "matmul"](args, {})
    if isinstance(result, TensorType) and (left.dtype | result.dtype) <= dtypes.NUMBER | {"bool"}:
        pairs = [(a, b) for a in NATIVE if a in result.dtype for b in NATIVE if b in left.dtype]
        if pairs and not any(casts_within_kind(*pair) for pair in pairs):
            if replaceable:
                return result
            raise DTypeError(
                f"the result is {dtypes.describe(result.dtype)}, which cannot be written into "
                f"{described(target)}. Assign it instead, or convert x1 with .astype first"
            )
    return TensorType(left.dtype, left.shape)


_FITS: Final = (entry(_stretches), entry(_multiplies_into))

for _method, _ufunc in (_ARITHMETIC | _ONE_SIDED).items():
    _forms = {"": partial(_operator, _ufunc, 1)}
    if _method in _ARITHMETIC:
        _forms["r"] = partial(_operator, _ufunc, -1)
        if _method != "divmod":
            _forms["i"] = partial(_in_place, _ufunc)
    for _prefix, _handler in _forms.items():
        TABLE[f"ndarray.__{_prefix}{_method}__"] = _handler
        SPOKEN[f"ndarray.__{_prefix}{_method}__"] = _ufunc + " in place" * (_prefix == "i")

_PAIRWISE: Final = frozenset(name for names in _BINARY for name in names.split())
BROADCASTING: Final = _PAIRWISE | {
    name for name, ufunc in SPOKEN.items() if ufunc in _PAIRWISE or ufunc == "divmod"
} | {"divmod", "isclose", "ldexp"}  # fmt: skip
"""The calls that broadcast their first two arguments against each other."""


def _clipped(a: TensorType, *bounds: TensorType) -> DType:
    return promoted_weakly(a._replace(literal=False), *bounds)


@maps("clip", dtype=_clipped, scalar=True)
def clip(
    a: TensorType,
    a_min: TensorType | None = None,
    a_max: TensorType | None = None,
    out: Value = None,
    *,
    min: TensorType | None = None,
    max: TensorType | None = None,
    dtype: Value = None,
) -> TensorType:
    return _each(a, a_min, a_max, min, max)


@maps(methods="clip", dtype=_clipped, scalar=True)
def clip_method(
    a: TensorType, min: TensorType | None = None, max: TensorType | None = None, out: Value = None
) -> TensorType:
    return _each(a, min, max)


def _chosen(condition: TensorType, x: TensorType, y: TensorType, /) -> TensorType:
    return broadcast(condition, x, y)


_CHOOSE: Final = entry(_chosen, lambda _, x, y: promoted_weakly(x, y))
TABLE["where"] = lambda args, kwargs: (TABLE["nonzero"] if len(args) == 1 else _CHOOSE)(
    args, kwargs
)


@maps("isclose", dtype=dtypes.BOOL, scalar=True)
def isclose(
    a: TensorType,
    b: TensorType,
    rtol: TensorType | None = None,
    atol: TensorType | None = None,
    equal_nan: Value = False,
) -> TensorType:
    return _each(a, b, rtol, atol)


@maps(
    "round around",
    methods="round",
    dtype=promoting(lambda name: "float16" if name == "bool" else name),
    scalar=True,
    any_rank=True,
)
def rounded(a: TensorType, decimals: Value = 0, out: Value = None) -> TensorType:
    return a


@maps("nan_to_num", scalar=True, any_rank=True)
def nan_to_num(
    x: TensorType, copy: Value = True, nan: Value = 0, posinf: Value = None, neginf: Value = None
) -> TensorType:
    return x


@maps("isposinf isneginf", dtype=dtypes.BOOL, scalar=True, any_rank=True)
@maps("isreal iscomplex", dtype=dtypes.BOOL, scalar=True, any_rank=True)
def predicate(x: TensorType, out: Value = None) -> TensorType:
    return x


@maps("real imag", methods="real imag", dtype=promoting(real_part), any_rank=True)
def part(val: TensorType) -> Value:
    return OPAQUE if val.literal else val


@maps(methods="conj conjugate", any_rank=True)
def conjugate(a: TensorType, /) -> Value:
    return a if a.rank else OPAQUE


@maps(
    "angle",
    dtype=promoting(
        lambda name: "float64" if name == "bool" else first_to_hold([real_part(name)], FLOATS)
    ),
    scalar=True,
    any_rank=True,
)
def angle(z: TensorType, deg: Value = False) -> TensorType:
    return z
