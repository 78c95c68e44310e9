"""Python's operators and NumPy's methods on Tensor, in terms of ONNX's operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import Expr
from shapeful.algebra.types import default_dtype, literal_type
from shapeful.errors import DTypeError
from shapeful.rules.python_operators import ON_BOOL
from shapeful.runtime import creation, eager
from shapeful.runtime.arrays import onnx_number
from shapeful.runtime.tensor import Tensor, TensorLike

_NUMBERS: Final = frozenset((bool, int, float))


def spread(arguments: Sequence[Any]) -> Any:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    if len(arguments) != 1:
        return arguments
    (first,) = arguments
    listed = first is None or isinstance(first, Sequence) or getattr(first, "ndim", 0) > 0
    return first if listed else arguments


def reshape(x: Tensor, shape: Sequence[Any]) -> Tensor:
    return eager.apply("Reshape", (x, spread(shape)), {"allowzero": 1})


def transpose(x: Tensor, perm: Sequence[Any]) -> Tensor:
    order = spread(perm) if perm else None
    if order is None:
        return eager.apply("Transpose", (x,))
    rank = x.ndim
    order = [axis + rank if -rank <= axis < 0 else axis for axis in order]
    return eager.apply("Transpose", (x,), {"perm": order if order or rank else None})


def cast(x: Tensor, dtype: DType) -> Tensor:
    return eager.apply("Cast", (x,), {"to": onnx_number(dtype)})


def bitwise(name: str, x: Tensor, operands: tuple[TensorLike, ...]) -> Tensor:
    return eager.apply(ON_BOOL[name] if x._type.type.dtype == dtypes.BOOL else name, operands)


def floor_divide(a: Any, b: Any) -> Tensor:
    """Python's `//`. Div rounds integers towards zero, and may round floats up to a whole one."""
    quotient = eager.apply("Div", (a, b))
    dtype = quotient._type.type.dtype
    if dtype <= dtypes.UINT:
        return quotient
    a, b = (creation.tensor(each, quotient.dtype) for each in (a, b))
    rest = eager.apply("Mod", (a, b))
    if dtype <= dtypes.INT:
        return quotient - cast(a - quotient * b != rest, dtype)
    cut = eager.apply("Mod", (a, b), {"fmod": 1})
    floor = eager.apply("Round", ((a - cut) / b,)) - cast(cut != rest, dtype)
    return eager.apply("Where", (b == 0, quotient, floor))


def holds(data: object, kinds: type | tuple[type, ...]) -> bool:
    """Whether nested lists have an item of these kinds, which are not Python's numbers."""
    if isinstance(data, tuple | list):
        return not _NUMBERS.issuperset(map(type, data)) and any(holds(item, kinds) for item in data)
    return isinstance(data, kinds)


def assemble(data: Any, dtype: DType | None = None) -> Tensor:
    """One Tensor of nested lists that hold Tensors or symbolic sizes among their numbers."""

    def first_dtype(item: object) -> DType | None:
        if isinstance(item, tuple | list):
            return next(filter(None, map(first_dtype, item)), None)
        return item._type.type.dtype if isinstance(item, Tensor) else None

    def build(item: Any, dtype: DType) -> Tensor:
        if isinstance(item, Tensor):
            return item
        if holds(item, Tensor):
            rows = [eager.apply("Unsqueeze", (build(row, dtype), (0,))) for row in item]
            return eager.apply("Concat", rows, {"axis": 0})
        if not dtype <= literal_type(item).dtype:
            raise DTypeError(f"{item!r:.60} does not fit {dtypes.describe(dtype)}")
        if holds(item, Expr):
            return cast(eager.apply("Identity", (item,)), dtype)
        return creation.tensor(item, min(dtype))

    own = first_dtype(data) or dtype or default_dtype(literal_type(data).dtype)
    result = build(data, own)
    return result if dtype is None or dtype == own else cast(result, dtype)
