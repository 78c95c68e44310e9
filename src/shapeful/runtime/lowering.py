"""Python's operators and NumPy's methods on Tensor, in terms of ONNX's operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import Expr
from shapeful.rules.python_operators import ON_BOOL
from shapeful.runtime import eager
from shapeful.runtime.arrays import onnx_number
from shapeful.runtime.tensor import Tensor, TensorLike


def _spread(arguments: Sequence[Any]) -> Any:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    if len(arguments) != 1 or isinstance(first := arguments[0], int | Expr):
        return arguments
    return arguments if getattr(first, "ndim", 1) == 0 else first


def reshape(x: Tensor, shape: Sequence[Any]) -> Tensor:
    return eager.apply("Reshape", (x, _spread(shape)), (1,))


def transpose(x: Tensor, perm: Sequence[Any]) -> Tensor:
    order = _spread(perm) if perm else None
    if order is not None:
        rank = x.ndim
        order = [axis + rank if -rank <= axis < 0 else axis for axis in order]
    return eager.apply("Transpose", (x,), (order,))


def cast(x: Tensor, dtype: DType) -> Tensor:
    return eager.apply("Cast", (x,), {"to": onnx_number(dtype)})


def bitwise(name: str, x: Tensor, operands: tuple[TensorLike, ...]) -> Tensor:
    return eager.apply(ON_BOOL[name] if x._type.type.dtype == dtypes.BOOL else name, operands)


def modulo(a: TensorLike, b: TensorLike) -> Tensor:
    return eager.apply("Mod", (a, b))


def floor_divide(a: TensorLike, b: TensorLike) -> Tensor:
    return eager.apply("Floor", (eager.apply("Div", (a, b)),))


def holds_tensor(data: object) -> bool:
    return isinstance(data, Tensor) or (
        isinstance(data, tuple | list) and any(map(holds_tensor, data))
    )


def is_symbolic(data: object) -> bool:
    """Whether nested lists hold a Tensor or a symbolic size."""
    if isinstance(data, tuple | list):
        return any(map(is_symbolic, data))
    return isinstance(data, Tensor | Expr)


def assemble(data: Any, dtype: DType | None = None) -> Tensor:
    """One Tensor of nested lists that hold Tensors or symbolic sizes among their numbers."""

    def first_dtype(item: object) -> DType | None:
        if isinstance(item, tuple | list):
            return next(filter(None, map(first_dtype, item)), None)
        return item._type.type.dtype if isinstance(item, Tensor) else None

    def build(item: Any, dtype: DType) -> Tensor:
        if isinstance(item, Tensor):
            return item
        if not holds_tensor(item):
            return eager.apply("Max", (item, item)) if dtype is None else _literal_as(item, dtype)
        rows = [eager.apply("Unsqueeze", (build(row, dtype), (0,))) for row in item]
        return eager.apply("Concat", rows, (0,))

    own = first_dtype(data) or dtypes.INT64
    result = build(data, own)
    return result if dtype in (None, own) else cast(result, dtype)


def _literal_as(literal: object, dtype: DType) -> Tensor:
    return cast(eager.apply("Identity", (literal,)), dtype)
