"""torch's dtype promotion, on families of dtypes.

Tensors with axes decide the dtype. A tensor with none, and after it a Python number, counts only if
it is of a higher kind: bool, then int, float and complex. So `int64 "n" * 0.5` is float32.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from itertools import product
from typing import Final, NamedTuple

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.types import TensorType
from shapeful.errors import DTypeError
from shapeful.libraries.arguments import DTypeRule

_KINDS: Final = {
    "bool": 0, "uint8": 1, "int8": 1, "int16": 1, "int32": 1, "int64": 1, "float16": 2,
    "bfloat16": 2, "float32": 2, "float64": 2, "complex64": 3, "complex128": 3,
}  # fmt: skip
"""The dtypes that torch computes with, from the narrowest."""
_COMMON: Final = frozenset(_KINDS)
_CLASHES: Final = {("uint8", "int8"): "int16", ("float16", "bfloat16"): "float32"} | {
    ("float64", "complex64"): "complex128"
}
_REAL_PARTS: Final = {"complex64": "float32", "complex128": "float64"}
INEXACT: Final = dtypes.FLOAT | dtypes.COMPLEX
INDEX: Final = dtypes.INT32 | dtypes.INT64


class Settings(NamedTuple):
    """The state of torch that decides dtypes."""

    default_float: DType = dtypes.FLOAT32
    autocast: bool = False
    """Whether products and convolutions may cast their floats."""

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = _settings.set(self)
        try:
            yield
        finally:
            _settings.reset(token)


_STANDARD: Final = Settings()
_settings: ContextVar[Settings] = ContextVar("settings", default=_STANDARD)


def current_settings() -> Settings:
    return _settings.get()


def default_float(*_: TensorType) -> DType:
    return _settings.get().default_float


def own_dtype(x: TensorType) -> DType:
    """That of the tensor which torch makes of it, if it is a Python number."""
    if not x.literal or x.dtype.isdisjoint(INEXACT):
        return x.dtype
    return default_float() if x.dtype <= dtypes.FLOAT else as_complex(default_float())


def _wider(a: str, b: str) -> str | None:
    """`torch.promote_types`."""
    a, b = sorted((a, b), key=list(_KINDS).index)
    return _CLASHES.get((a, b), b)


def _stronger(strong: str, weak: str) -> str | None:
    if _KINDS[weak] <= _KINDS[strong]:
        return strong
    if _KINDS[strong] == 2:
        return {"float32": "complex64", "float64": "complex128"}.get(strong)
    return weak


@cache
def _combined(a: DType, b: DType, how: Callable[[str, str], str | None]) -> DType:
    if dtypes.ANY in (a, b) or not (a & _COMMON and b & _COMMON):
        return dtypes.ANY
    found = {how(left, right) for left in a & _COMMON for right in b & _COMMON}
    if None in found:
        return dtypes.ANY
    known = frozenset(filter(None, found))
    # The rarer members of a family stay possible if the family comes through whole.
    return known.union(*(each for each in (a, b) if known >= each & _COMMON))


def widest(choices: Iterable[DType]) -> DType:
    return reduce(lambda a, b: a if len(a | b) == 1 else _combined(a, b, _wider), choices)


def promoted(*operands: TensorType) -> DType:
    """`torch.result_type`."""
    if len({each.dtype for each in operands}) == 1 and len(operands[0].dtype) == 1:
        return own_dtype(min(operands, key=lambda each: each.literal))
    # A tensor that may have no axes is tried both ways.
    choices = [
        (0, 1) if each.rank == 1 and each.variadic_at == 0 else ((not each.rank) + each.literal,)
        for each in operands
    ]
    return frozenset().union(*(_ranked(operands, each) for each in product(*choices)))


def _ranked(operands: Iterable[TensorType], weakness: Iterable[int]) -> DType:
    levels: dict[int, list[DType]] = {}
    for each, level in zip(operands, weakness, strict=True):
        levels.setdefault(level, []).append(own_dtype(each))
    found = [widest(levels[level]) for level in sorted(levels, reverse=True)]
    return reduce(lambda weak, strong: _combined(strong, weak, _stronger), found)


def joined(*operands: TensorType) -> DType:
    """The promotion of `torch.cat`, to which the number of axes is nothing."""
    return widest(map(own_dtype, operands)) if operands else dtypes.ANY


def floated(dtype: DType) -> DType:
    if dtype <= INEXACT or dtype == dtypes.ANY:
        return dtype
    return dtype & INEXACT | default_float()


def summed(dtype: DType) -> DType:
    return dtype if dtype <= INEXACT or dtype == dtypes.ANY else dtype & INEXACT | dtypes.INT64


def real_part(dtype: DType) -> DType:
    if dtype == dtypes.ANY or dtype.isdisjoint(dtypes.COMPLEX):
        return dtype
    return frozenset(_REAL_PARTS.get(name, name) for name in dtype)


def as_complex(dtype: DType) -> DType:
    if dtype == dtypes.ANY or dtype & {"float16", "bfloat16"}:
        return dtypes.ANY
    return _combined(floated(dtype), dtypes.BY_NAME["complex64"], _wider)


def then(*steps: Callable[[DType], DType], first: DTypeRule = promoted) -> DTypeRule:
    """The rule that promotes the tensors, and then changes the dtype by each step."""
    return lambda *operands: reduce(lambda dtype, step: step(dtype), steps, first(*operands))


def require_dtype(x: TensorType, allowed: DType, wanted: str = "") -> None:
    if x.dtype.isdisjoint(allowed):
        wanted = wanted or dtypes.describe(allowed)
        raise DTypeError(f"{x} is {dtypes.describe(own_dtype(x))}, but must be {wanted}")


def inexact(x: TensorType, *_: TensorType) -> DType:
    """The rule of a call that refuses integers."""
    require_dtype(x, INEXACT, "a float")
    return x.dtype


def same(first: TensorType, *others: TensorType) -> DType:
    """The rule of a call that promotes nothing."""
    dtype, source = first.dtype, first
    for other in others:
        if dtype.isdisjoint(other.dtype):
            raise DTypeError(
                f"{source} is {dtypes.describe(dtype)}, but {other} is "
                f"{dtypes.describe(other.dtype)}"
            )
        if other.dtype < dtype:
            source = other
        dtype &= other.dtype
    return dtype


def castable(rule: DTypeRule) -> DTypeRule:
    """The rule of a call whose floats autocast may change."""

    def under_autocast(*operands: TensorType) -> DType:
        if _settings.get().autocast and not operands[0].dtype.isdisjoint(dtypes.FLOAT):
            return dtypes.FLOAT | operands[0].dtype
        return rule(*operands)

    return under_autocast


multiplied: Final = castable(same)


def weighted(input: TensorType, weight: TensorType, *_: TensorType) -> DType:
    """Some kernels convert the bias, so only the weight must match."""
    return multiplied(input, weight)


def mixed(*operands: TensorType) -> DType:
    """The rule of a call that may keep the dtype of any of its floats."""
    floats = [each.dtype for each in operands if not each.literal and each.dtype & INEXACT]
    return floated(promoted(*operands)).union(*floats)


floating: Final = castable(then(floated))


def can_hold(target: DType, source: DType) -> bool:
    """Whether torch may write the one into the other."""
    if not (target & _COMMON and source & _COMMON):
        return True
    return min(map(_KINDS.__getitem__, source & _COMMON)) <= max(
        map(_KINDS.__getitem__, target & _COMMON)
    )
