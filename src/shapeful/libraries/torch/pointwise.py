"""Calls that work element by element, Python's operators, and the in-place forms of both."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import ANY_AXES, UNKNOWN
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import DTypeError
from shapeful.libraries.arguments import DTypeRule, is_sequence, kept, shaped
from shapeful.libraries.torch.promotion import (
    as_complex,
    can_hold,
    castable,
    floated,
    floating,
    inexact,
    promoted,
    real_part,
    require_dtype,
    summed,
    then,
)
from shapeful.libraries.torch.table import TABLE, entry, maps, one_dim, op
from shapeful.rules.guards import broadcast, broadcast_to

_BITS: Final = dtypes.INTEGER | dtypes.BOOL


def lined_up(operands: Sequence[TensorType]) -> bool:
    """Whether `together` needs no definite ranks, which spares trying each one."""
    shapes = {each.shape for each in operands if each.rank}
    if (ANY_AXES,) in shapes:
        return all(each.variadic_at is None or each.rank == 1 for each in operands)
    return len(shapes) == 1 and all(not each.variadic_at for each in operands)


def together(*operands: TensorType | None) -> TensorType:
    """The operands broadcast against each other."""
    given = [each for each in operands if each is not None]
    if not any(each.shape == (ANY_AXES,) for each in given):
        return broadcast(*given)
    sure = broadcast(shaped(), *(each for each in given if each.variadic_at is None))
    return shaped(ANY_AXES, *(size if at_least(size, 2) else UNKNOWN for size in sure.shape))


def _bitwise(*operands: TensorType) -> DType:
    for each in operands:
        require_dtype(each, _BITS, "an integer or bool")
    return promoted(*operands)


def _signed(*operands: TensorType) -> DType:
    for each in operands:
        require_dtype(each, dtypes.NUMBER, "a number. To invert a mask, write ~mask")
    return promoted(*operands)


_UNARY: Final[dict[str, DType | DTypeRule]] = {
    "abs absolute": then(real_part),
    "acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh cos deg2rad "
    "digamma erf erfc exp2 i0 lgamma logit rad2deg sigmoid sin sinc sqrt tanh": then(floated),
    "cosh erfinv exp expm1 log log10 log1p log2 reciprocal rsqrt sinh tan mvlgamma": floating,
    "ceil conj conj_physical fix floor frac nan_to_num positive round sgn sign trunc": kept,
    "bernoulli relu": kept,
    "square": then(lambda dtype: summed(dtype) if dtype == dtypes.BOOL else dtype),
    "neg negative": _signed,
    "bitwise_not": _bitwise,
    "angle": then(floated, real_part),
    "real imag": then(real_part),
    "isfinite isinf isnan isneginf isposinf isreal logical_not signbit": dtypes.BOOL,
}
_BINARY: Final[dict[str, DType | DTypeRule]] = {
    "add mul multiply maximum minimum fmax fmin floor_divide fmod remainder gcd lcm": promoted,
    "heaviside hypot logaddexp logaddexp2 nextafter": promoted,
    "pow": castable(promoted),
    "sub subtract rsub": _signed,
    "true_divide atan2 arctan2 copysign xlogy": then(floated),
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift": _bitwise,
    "eq ne lt le gt ge not_equal less less_equal greater greater_equal isclose": dtypes.BOOL,
    "logical_and logical_or logical_xor": dtypes.BOOL,
    "complex polar": then(as_complex),
}
_ACTIVATIONS: Final = (
    "relu relu6 elu selu celu leaky_relu rrelu gelu silu mish hardswish hardsigmoid hardtanh "
    "hardshrink softshrink softplus logsigmoid threshold relu_ elu_ selu_ celu_ leaky_relu_ rrelu_ "
    "hardtanh_ threshold_ dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout"
)
_SPECIAL: Final = (
    "digamma entr erf erfc erfcx erfinv exp2 expit expm1 gammaln i0 i0e i1 i1e log1p log_ndtr "
    "logit ndtr ndtri psi sinc"
)


@op("selu celu rrelu threshold dropout", functional=_ACTIVATIONS, any_rank=True)
@op(
    " ".join(f"special.{name}" for name in _SPECIAL.split()),
    functional="sigmoid tanh softsign tanhshrink",
    dtype=then(floated),
    any_rank=True,
)
def unary(input: TensorType, *_: Value, **options: Value) -> TensorType:
    return input


def binary(input: TensorType, other: TensorType, *_: Value, **options: Value) -> TensorType:
    return together(input, other)


for _names, _rule in _UNARY.items():
    op(_names, dtype=_rule, any_rank=True)(unary)
for _names, _rule in _BINARY.items():
    op(_names, dtype=_rule, any_rank=lined_up)(binary)


@op("pow", dtype=castable(promoted), any_rank=lined_up)
def power(input: TensorType, exponent: TensorType) -> TensorType:
    return together(input, exponent)


@op("div divide", dtype=None, any_rank=lined_up)
def divide(input: TensorType, other: TensorType, *, rounding_mode: Value = None) -> TensorType:
    dtype = promoted(input, other)
    if not isinstance(rounding_mode, str):
        dtype = floated(dtype) if rounding_mode is None else floated(dtype) | dtype
    return together(input, other).with_dtype(dtype)


@op("clamp clip", dtype=promoted, any_rank=lined_up)
@op("clamp_min clamp_max", dtype=promoted, any_rank=lined_up)
def clamp(input: TensorType, min: TensorType | None = None, max: TensorType | None = None) -> Value:
    return together(input, min, max)


@op("addcmul addcdiv", dtype=promoted, any_rank=lined_up)
def add_product(
    input: TensorType, tensor1: TensorType, tensor2: TensorType, *, value: Value = 1
) -> TensorType:
    return together(input, tensor1, tensor2)


@op("lerp", dtype=lambda start, end, _: promoted(start, end), any_rank=lined_up)
def lerp(input: TensorType, end: TensorType, weight: TensorType) -> TensorType:
    return together(input, end, weight)


def _chosen_dtype(condition: TensorType, input: TensorType, other: TensorType) -> DType:
    require_dtype(condition, dtypes.BOOL | dtypes.UINT8, "bool")
    return promoted(input, other)


@maps("where", dtype=_chosen_dtype, any_rank=lined_up)
def where(condition: TensorType, input: TensorType, other: TensorType) -> TensorType:
    return together(condition, input, other)


@maps(methods="where", dtype=lambda x, mask, y: _chosen_dtype(mask, x, y), any_rank=lined_up)
def where_method(input: TensorType, condition: TensorType, other: TensorType) -> TensorType:
    return together(input, condition, other)


def masking(input: TensorType, mask: TensorType, *_: TensorType) -> DType:
    require_dtype(mask, dtypes.BOOL)
    return input.dtype


@op("masked_fill", dtype=masking, any_rank=lined_up)
def masked_fill(input: TensorType, mask: TensorType, value: Value) -> TensorType:
    return together(input, mask)


@op("masked_scatter", dtype=masking, any_rank=lined_up)
def masked_scatter(input: TensorType, mask: TensorType, source: Value) -> TensorType:
    return together(input, mask)


@op("allclose", dtype=None, any_rank=lined_up)
def allclose(input: TensorType, other: TensorType, *_: Value, **tolerances: Value) -> Value:
    together(input, other)
    return OPAQUE


@op("softmax log_softmax special.softmax", dtype=castable(inexact), any_rank=True)
@op("special.log_softmax logcumsumexp", dtype=castable(inexact), any_rank=True)
@op("cumsum cumprod", dtype=castable(then(summed)), any_rank=True)
def along(input: TensorType, dim: Value, dtype: Value = None) -> TensorType:
    if input.variadic_at is None and isinstance(dim, int):
        one_dim(input, dim)
    return input


@op(functional="softmax log_softmax softmin", dtype=castable(inexact), any_rank=True)
def softmax(
    input: TensorType, dim: Value = None, _stacklevel: Value = 3, dtype: Value = None
) -> TensorType:
    return along(input, dim)


@op(functional="gumbel_softmax", any_rank=True)
def gumbel_softmax(logits: TensorType, *_: Value, dim: Value = -1, **options: Value) -> Value:
    return along(logits, dim)


@op(functional="normalize", dtype=castable(inexact), any_rank=True)
def normalize(input: TensorType, p: Value = 2, dim: Value = 1, eps: Value = 0) -> TensorType:
    return along(input, dim)


def _fits(input: TensorType, other: TensorType) -> TensorType:
    broadcast_to(other, input)
    return input


_FITS: Final = entry(_fits)


def require_fit(target: TensorType, value: Value) -> None:
    """The value must stretch to the target's shape."""
    if not isinstance(value, TensorType) or value.shape in ((), (ANY_AXES,), target.shape):
        return
    if target.shape != (ANY_AXES,):
        _FITS([target, value], {})


def _in_place(name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """The call, with its result written into its first argument."""
    if not args or not isinstance(target := args[0], TensorType):
        return OPAQUE
    result = TABLE[name](args, kwargs)
    if isinstance(result, TensorType) and not can_hold(target.dtype, result.dtype):
        raise DTypeError(
            f"the result is {dtypes.describe(result.dtype)}, which cannot be written into "
            f"{target.called('input')}, which is {dtypes.describe(target.dtype)}"
        )
    if name in BROADCASTING:
        for other in (*args[1:], *kwargs.values()):
            require_fit(target, other)
    return TensorType(target.dtype, target.shape)


def add_in_place(names: str) -> None:
    """Add `NAME_` for each of these calls, none of which changes the shape."""
    for name in names.split():
        TABLE[f"{name}_"] = TABLE[f"Tensor.{name}_"] = partial(_in_place, f"Tensor.{name}")


@maps(methods="copy_", any_rank=True)
def copy(input: TensorType, src: TensorType, non_blocking: Value = False) -> TensorType:
    require_fit(input, src)
    return input


maps(
    "fill_ zero_ detach_",
    methods="fill_ zero_ detach_ fill_diagonal_ requires_grad_ share_memory_ apply_ normal_ "
    "uniform_ random_ exponential_ cauchy_ geometric_ log_normal_ bernoulli_",
    any_rank=True,
)(unary)

_ARITHMETIC: Final = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "pow", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
    "matmul": "matmul",
}  # fmt: skip
_ONE_SIDED: Final = {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs")} | {
    "pos": "positive",
    "invert": "bitwise_not",
}
_PAIRWISE: Final = [
    *" ".join(_BINARY).split(),
    "div",
    "divide",
    "masked_fill",
    "masked_scatter",
    "clamp",
    "clip",
    "clamp_min",
    "clamp_max",
    "addcmul",
    "addcdiv",
    "lerp",
]
BROADCASTING: Final = {prefix + name for name in _PAIRWISE for prefix in ("", "Tensor.")}
"""The calls that broadcast their first two arguments against each other."""

add_in_place(" ".join([*_UNARY, *_PAIRWISE, "cumsum cumprod selu celu"]).replace("bernoulli", ""))


def _operator(name: str, step: int, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """With anything but a tensor or a number, Python asks the other operand."""
    if any(x is None or is_sequence(x) or isinstance(x, str | Many) for x in args):
        return OPAQUE
    return TABLE[name](args[::step], kwargs)


for _method, _name in (_ARITHMETIC | _ONE_SIDED).items():
    _forms = {"": partial(_operator, _name, 1)}
    if _method in _ARITHMETIC:
        _forms["r"] = partial(_operator, _name, -1)
        if _method != "matmul":
            _forms["i"] = partial(_operator, f"{_name}_", 1)
    for _prefix, _handler in _forms.items():
        TABLE[_special := f"Tensor.__{_prefix}{_method}__"] = _handler
        TABLE.wording[_special] = _name + " in place" * (_prefix == "i")
        if _name in BROADCASTING:
            BROADCASTING.add(_special)
