"""Universal functions, Python's operators, and the other calls that work element by element."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import ANY_AXES
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import DTypeError, ShapeError
from shapeful.libraries.arguments import Arrays, DTypeRule, shaped
from shapeful.libraries.numpy.arguments import as_array
from shapeful.libraries.numpy.linear import matmul
from shapeful.libraries.numpy.promotion import (
    BITS,
    FLOATS,
    INEXACT,
    INTEGERS,
    NATIVE,
    common,
    described,
    first_to_hold,
    floated,
    may_be_written,
    over_dtypes,
    promoted,
    promoted_weakly,
    promoting,
    real_part,
    widened,
)
from shapeful.libraries.numpy.reductions import reduced
from shapeful.libraries.numpy.table import TABLE, entry, maps, named, store, writes_within_kind
from shapeful.rules.guards import broadcast, broadcast_to


@dataclass(frozen=True)
class Loops:
    """The dtypes that a ufunc computes in. Calling it gives the result's dtype."""

    inputs: Sequence[str]
    output: Callable[[str], str] = str
    refuses_bool: bool = False

    def __call__(self, *operands: TensorType) -> DType:
        # The mask takes part in the broadcasting, but not in the arithmetic.
        operands = tuple(each for each in operands if not each.name.startswith("where"))
        dtype = over_dtypes(self._result, operands, weak=True)
        for each in operands:
            number = each.value[0] if each.value else None
            overflows = isinstance(number, int) and dtype.isdisjoint(dtypes.holding(number))
            if overflows and dtype <= dtypes.INTEGER:
                raise DTypeError(
                    f"{described(each)} does not fit in {dtypes.describe(dtype)}. Convert the "
                    "array with .astype first"
                )
        return dtype

    def _result(self, names: Sequence[str]) -> str | None:
        loop = first_to_hold(names, self.inputs)
        if loop is None or (self.refuses_bool and common(names) == "bool"):
            return None
        return self.output(loop)


_REALS: Final = (*INTEGERS, *FLOATS)
_NUMBERS: Final = (*INTEGERS, *INEXACT)
_UNARY: Final[dict[str, Loops | DType]] = {
    "abs absolute": Loops(NATIVE, real_part),
    "acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh cos cosh exp "
    "exp2 expm1 log log10 log1p log2 rint sin sinh sqrt tan tanh": Loops(INEXACT),
    "cbrt deg2rad degrees fabs rad2deg radians spacing": Loops(FLOATS),
    "ceil floor trunc": Loops((*BITS, *FLOATS)),
    "conj conjugate reciprocal square": Loops(_NUMBERS),
    "negative sign": Loops(_NUMBERS, refuses_bool=True),
    "positive": Loops(NATIVE),
    "bitwise_invert bitwise_not invert": Loops(BITS),
    "bitwise_count": dtypes.UINT8,
    "isfinite isinf isnan logical_not signbit": dtypes.BOOL,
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
_SEQUENCES: Final = (list, tuple, Many)
"""A NumPy integer repeats these, as an int does."""


def _each(*operands: TensorType | None) -> TensorType:
    given = [each for each in operands if each is not None]
    try:
        return broadcast(*given)
    except ShapeError as error:
        raise ShapeError(f"{error}{_alignment_hint(given)}") from None


def _aligned(operands: Sequence[TensorType]) -> bool:
    """Whether the axes line up whatever the rank, which spares trying each one."""
    shapes = {each.shape for each in operands if each.rank}
    return len(shapes) == 1 and all(not each.variadic_at for each in operands)


def _alignment_hint(operands: Sequence[TensorType]) -> str:
    """The fix, if one operand has some of another's axes and only lacks the rest."""
    ranked = sorted((each for each in operands if each.rank), key=lambda each: each.rank)
    small, large = ranked[0], ranked[-1]
    rest, index = list(small.shape), []
    for size in large.shape:
        if rest[:1] == [size]:
            index.append(":")
            rest.pop(0)
        elif index:
            index.append("None")
    if rest or "None" not in index:
        return ""
    if "*" in small.name:
        index = ["...", *index[index.index("None") :]]
    fixed = f"{small.name.partition(' ')[0]}[{', '.join(index)}]"
    return f". Axes line up from the last: write {fixed}, or pass keepdims=True if it was reduced"


@writes_within_kind
def unary(
    x: TensorType, /, out: Value = None, *, where: TensorType | None = None, dtype: Value = None
) -> TensorType:
    return _each(x, where)


@writes_within_kind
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


def _either_way(rule: Loops, *operands: TensorType) -> DType:
    """Whether `outer` takes a Python scalar as weakly typed has changed within NumPy 2."""
    strong = rule(*(each._replace(literal=False, value=None) for each in operands))
    return strong | rule(*(each._replace(value=None) for each in operands))


for _names, _rule in _UNARY.items():
    maps(_names, dtype=_rule, scalar=True, any_rank=_aligned)(unary)
for _names, _rule in _BINARY.items():
    maps(_names, dtype=_rule, scalar=True, any_rank=_aligned)(binary)
    _strong = partial(_either_way, _rule) if isinstance(_rule, Loops) else _rule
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
    match args:
        case TensorType(literal=True), other if ufunc == "multiply" and type(other) in _SEQUENCES:
            return OPAQUE
        case TensorType(literal=False) as base, int(2) if ufunc == "power" and step == 1:
            return TABLE["square"]([base], kwargs)
    return TABLE[ufunc](args[::step], kwargs)


def _stretches(x1: TensorType, x2: TensorType) -> TensorType:
    broadcast_to(x2, x1)
    return x1


def _multiplies_into(x1: TensorType, x2: TensorType) -> TensorType:
    store(matmul(x1, x2).called("the product"), x1)
    return x1


def _in_place(ufunc: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if len(args) != 2 or not isinstance(left := args[0], TensorType):
        return OPAQUE
    if left.literal:
        return _operator(ufunc, 1, args, kwargs)
    target = named(left, "x1")
    # A value of unknown rank may be a scalar, which is replaced and not written into.
    replaceable = left.shape == (ANY_AXES,)
    result = _operator(ufunc, 1, args, kwargs)
    if not replaceable:
        _FITS[ufunc == "matmul"](args, {})
    if isinstance(result, TensorType) and not may_be_written(result.dtype, left.dtype):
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
        TABLE.wording[f"ndarray.__{_prefix}{_method}__"] = _ufunc + " in place" * (_prefix == "i")

_PAIRWISE: Final = frozenset(name for names in _BINARY for name in names.split())
BROADCASTING: Final = _PAIRWISE | {
    name for name, ufunc in TABLE.wording.items() if ufunc in _PAIRWISE or ufunc == "divmod"
} | {"allclose", "divmod", "isclose", "ldexp"}  # fmt: skip
"""The calls that broadcast their first two arguments against each other."""


ELEMENTWISE: Final = frozenset(
    [*(name for name in BROADCASTING if not name.endswith(("allclose", "divmod", "divmod__"))),
     *" ".join(_UNARY).split(), "ndarray.__neg__", "ndarray.__abs__", "clip", "ndarray.clip"]
)  # fmt: skip
"""The calls that make one array of the arrays that they are given."""


def _clipped(a: TensorType, *bounds: TensorType) -> DType:
    return promoted_weakly(a._replace(literal=False), *bounds)


@maps("clip", dtype=_clipped, scalar=True)
@writes_within_kind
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
@writes_within_kind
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


@maps("select", dtype=None)
def select(condlist: Arrays, choicelist: Arrays, default: TensorType | None = None) -> Value:
    if condlist.times != 1 or choicelist.times != 1 or not condlist.items:
        return OPAQUE
    choices = [*choicelist.items, as_array(0) if default is None else default]
    return _each(*condlist.items, *choices).with_dtype(promoted_weakly(*choices))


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
def predicate(x: TensorType, out: Value = None) -> TensorType:
    return x


@maps("isreal iscomplex", dtype=dtypes.BOOL, scalar=True, any_rank=True)
@maps("real imag", methods="real imag", dtype=promoting(real_part), scalar=None, any_rank=True)
def part(val: TensorType) -> Value:
    """A Python number gives a Python value."""
    return OPAQUE if val.literal else val


@maps(methods="conj conjugate", any_rank=True)
def conjugate(a: TensorType, /) -> Value:
    return a if a.rank else OPAQUE


@maps("allclose", dtype=None)
def allclose(a: TensorType, b: TensorType, *_: Value, **tolerances: Value) -> Value:
    _each(a, b)
    return OPAQUE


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
