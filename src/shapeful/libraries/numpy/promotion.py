"""NumPy 2's dtype promotion, on families of dtypes and on Python's weakly typed scalars.

An operand is a `TensorType`; with `literal` set it is a Python scalar.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import product
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.types import TensorType
from shapeful.errors import DTypeError
from shapeful.libraries.arguments import DTypeRule

INTEGERS: Final = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
FLOATS: Final = ("float16", "float32", "float64")
INEXACT: Final = (*FLOATS, "complex64", "complex128")
BITS: Final = ("bool", *INTEGERS)
NATIVE: Final = (*BITS, *INEXACT)
"""In the order in which NumPy tries a ufunc's loops."""

_KINDS: Final = "buifc"
_LEVELS: Final = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def _precision(name: str) -> int:
    """Bits in one real number."""
    bits = int(name.lstrip("abcdefghijklmnopqrstuvwxyz") or 0)
    return bits // 2 if name[0] == "c" else bits


@cache
def casts_safely(source: str, target: str) -> bool:
    if not casts_within_kind(source, target):
        return False
    if source in INTEGERS and source[0] != target[0]:
        return _precision(target) > _precision(source) or target in ("float64", "complex128")
    return _precision(target) >= _precision(source)


def casts_within_kind(source: str, target: str) -> bool:
    return _KINDS.index(source[0]) <= _KINDS.index(target[0])


def may_be_written(source: DType, target: DType) -> bool:
    """Whether some choice of the two dtypes lets a ufunc write its result into an array."""
    if not (source | target) <= dtypes.NUMBER | dtypes.BOOL:
        return True
    pairs = [(a, b) for a in NATIVE if a in source for b in NATIVE if b in target]
    return not pairs or any(casts_within_kind(*pair) for pair in pairs)


def first_to_hold(names: Iterable[str], choices: Sequence[str] = NATIVE) -> str | None:
    sources = set(names)
    return next((c for c in choices if all(casts_safely(name, c) for name in sources)), None)


def common(names: Sequence[str]) -> str:
    """`np.result_type`."""
    return first_to_hold(names) or NATIVE[-1]


def real_part(name: str) -> str:
    return f"float{_precision(name)}" if name[0] == "c" else name


def as_complex(name: str) -> str:
    return common([name, "complex64"])


def floated(name: str) -> str:
    return name if name in INEXACT else "float64"


def widened(name: str) -> str:
    """What sums and products accumulate in."""
    return name if name in INEXACT else "uint64" if name[0] == "u" else "int64"


def _adopted(names: Sequence[str], operands: Sequence[TensorType]) -> list[str]:
    """Each Python scalar takes the arrays' dtype, unless it is of a higher kind."""
    strong = [name for name, each in zip(names, operands, strict=True) if not each.literal]
    if not strong:
        return list(names)
    found = common(strong)

    def adopt(name: str) -> str:
        if _LEVELS[name[0]] <= _LEVELS[found[0]]:
            return found
        return as_complex(found) if found in FLOATS else name

    return [adopt(n) if each.literal else n for n, each in zip(names, operands, strict=True)]


def over_dtypes(
    result: Callable[[Sequence[str]], str | None], operands: Sequence[TensorType], *, weak: bool
) -> DType:
    """The results for every choice of the operands' dtypes. `result` refuses one with None."""
    choices = [[name for name in NATIVE if name in each.dtype] for each in operands]
    # An unknown dtype may also be object, a date or text, which follow rules of their own.
    if not all(choices) or any(each.dtype >= dtypes.STRING for each in operands):
        return dtypes.ANY
    if sum(len(names) > 1 for names in choices) > 3:
        return dtypes.ANY
    results = (result(_adopted(names, operands) if weak else names) for names in product(*choices))
    found = frozenset(filter(None, results))
    if not found:
        raise DTypeError("not defined for " + " and ".join(map(described, operands)))
    for each, names in zip(operands, choices, strict=True):
        # bfloat16 and its like stay possible in a family that comes through whole.
        if len(names) > 1 and found.issuperset(names):
            found |= each.dtype
    return found


def described(operand: TensorType) -> str:
    if operand.literal:
        return f"{operand} (a Python {min(operand.dtype).rstrip('0123456789')})"
    return f"{operand} ({dtypes.describe(operand.dtype)})"


def promoting(then: Callable[[str], str | None] = str, *, weak: bool = False) -> DTypeRule:
    """The rule that promotes all the arrays, and then maps the dtype."""

    def rule(*operands: TensorType) -> DType:
        # Two arrays of one family may differ in dtype, but a third adds nothing.
        alike: dict[tuple[DType, bool], list[TensorType]] = {}
        for each in operands:
            alike.setdefault((each.dtype, each.literal), []).append(each)
        few = [each for group in alike.values() for each in group[:2]]
        return over_dtypes(lambda names: then(common(names)), few, weak=weak)

    return rule


promoted: Final = promoting()
promoted_weakly: Final = promoting(weak=True)


def unknown(*_: TensorType) -> DType:
    return dtypes.ANY
