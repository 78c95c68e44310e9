"""The ndarrays of a traced function: NumPy's everyday calls and dtypes, on a traced Tensor.

    np.exp(image / 255)  # A Cast to float64, as NumPy promotes, then Div and Exp.

A graph's values never change, so `x += y` is traced only if nothing else shares the memory of `x`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from inspect import signature
from math import prod
from typing import Any, Final, NoReturn, cast

import numpy as np

from shapeful.algebra.comparison import Comparison
from shapeful.algebra.facts import unify
from shapeful.algebra.types import TensorType
from shapeful.errors import ShapeError
from shapeful.runtime import creation, eager
from shapeful.runtime.eager import call_op
from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.source_lines import NO_VALUE, refuse
from shapeful.tracing.traced_numbers import (
    ARITHMETIC,
    Number,
    Real,
    Whole,
    as_tensor,
    size_of,
    with_operators,
)

_OPERATORS: Final = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "eq": np.equal,
    "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal, "neg": np.negative, "invert": np.invert, "abs": np.absolute,
}  # fmt: skip
_NAMED: Final = {
    np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt", np.tanh: "Tanh", np.sin: "Sin", np.cos: "Cos",
    np.floor: "Floor", np.ceil: "Ceil", np.rint: "Round", np.sign: "Sign", np.maximum: "Max",
    np.minimum: "Min", np.isnan: "IsNaN", np.logical_and: "And", np.logical_or: "Or",
    np.logical_not: "Not",
}  # fmt: skip
_UFUNCS: Final[dict[object, Callable[..., Any]]] = {
    **{ufunc: getattr(operator, f"__{name}__") for name, ufunc in _OPERATORS.items()},
    **{ufunc: partial(call_op, name) for ufunc, name in _NAMED.items()},
    np.square: lambda x: x * x,
}


class TracedArray(StandIn):
    __slots__ = ("_is_shared", "is_scalar", "tensor")
    __class__ = np.ndarray  # type: ignore[assignment]

    def __init__(self, tensor: Tensor, *, is_shared: bool = True, is_scalar: bool = False) -> None:
        self._is_shared = is_shared
        """Whether NumPy's array might share its memory, so that a change would show elsewhere."""
        found = tensor._type.type
        self.is_scalar: Final = is_scalar and not found.shape
        """NumPy would give an `np.float32` or the like, which `+=` replaces and does not change."""
        self.tensor = tensor._retyped(TensorType(found.dtype, found.shape))

    def plain(self, dtype: object = None) -> Tensor:
        self._is_shared = True  # As eagerly, the Tensor is no copy.
        return self.tensor

    def _view(self, tensor: Tensor) -> TracedArray:
        self._is_shared = True
        return TracedArray(tensor, is_scalar=self.is_scalar)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "ndim", "size", "item", "tolist"):
            return getattr(self.tensor, name)
        if name in ("reshape", "transpose"):
            return lambda *sizes: self._view(getattr(self.tensor, name)(*sizes))
        if name == "T":
            return self._view(self.tensor.T)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an ndarray has no attribute {name!r}")
        if name == "copy":
            return lambda: _new(self.tensor, is_scalar=self.is_scalar)
        function = np.ravel if name == "flatten" else getattr(np, name, None)
        return partial(_call, function, self) if function in _FUNCTIONS else _no_rule(name)

    def astype(self, dtype: Any, *, copy: bool = True) -> TracedArray:
        result = creation.tensor(self.tensor, dtype)
        return _new(result, is_scalar=self.is_scalar) if copy else self._view(result)

    def __getitem__(self, index: Any) -> TracedArray:
        part = self.tensor[index]
        has_ellipsis = any(each is ... for each in (index if type(index) is tuple else (index,)))
        if not part.ndim and not has_ellipsis:
            return _new(part)
        self._is_shared = True
        return TracedArray(part)

    def __setitem__(self, *_: object) -> NoReturn:
        refuse(
            "a traced array cannot be changed in place. Write x = x + y, np.where or op.ScatterND"
        )

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Iterator[TracedArray]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __int__(self) -> int:
        return int(self.tensor)

    def __float__(self) -> float:
        return float(self.tensor)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        refuse(
            f"{self!r} {NO_VALUE}, so NumPy cannot copy or convert it. Leave out a call such as "
            "np.asarray, or convert it with sf.tensor and compute with op's functions"
        )

    def __array_ufunc__(self, *arguments: Any, **options: Any) -> Any:
        return apply_ufunc(*arguments, **options)

    def __array_function__(self, function: Any, _: object, given: Any, named: Any) -> Any:
        return _call(function, *given, **named)

    def __neg__(self) -> Any:
        return apply_ufunc(np.negative, "__call__", self)

    def __invert__(self) -> Any:
        return apply_ufunc(np.invert, "__call__", self)

    def __abs__(self) -> Any:
        return apply_ufunc(np.absolute, "__call__", self)

    def __repr__(self) -> str:
        return self.tensor._type.type.annotation("np.ndarray")


def _new(tensor: Tensor, *, is_scalar: bool = True) -> TracedArray:
    """A result with memory of its own. Most of NumPy gives a scalar for one with no axes."""
    return TracedArray(tensor, is_shared=False, is_scalar=is_scalar)


def unwrapped(value: Any) -> Any:
    """As `plain`, for a use that keeps no hold on an array's memory."""
    if type(value) is TracedArray:
        return value.tensor
    return value.plain() if isinstance(value, StandIn) else value


def as_operand(value: Any, dtype: Any = None) -> Tensor:
    return as_tensor(value.tensor if type(value) is TracedArray else value, dtype)


def _no_rule(name: str) -> NoReturn:
    refuse(f"NumPy's {name} cannot be traced. Convert with sf.tensor and use op's functions")


def _weak(value: Any) -> Any:
    """What NumPy promotes by: a dtype, or the class of a Python number."""
    if isinstance(value, bool) or (
        not hasattr(value, "dtype") and not isinstance(value, int | float)
    ):
        return np.dtype(bool) if isinstance(value, bool) else np.asarray(value).dtype
    return value.dtype if hasattr(value, "dtype") else value.__class__


def _common(*values: Any) -> list[Tensor]:
    kinds = map(_weak, values)
    dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
    return [as_operand(value, dtype) for value in values]


def apply_ufunc(ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    if method != "__call__" or options or ufunc not in _UFUNCS:
        _no_rule(ufunc.__name__ + " with these arguments" * (ufunc in _UFUNCS))
    dtypes = ufunc.resolve_dtypes((*map(_weak, inputs), None))
    if ufunc.__name__.startswith("logical_"):
        dtypes = (bool,) * len(inputs)
    result = _UFUNCS[ufunc](*map(as_operand, inputs, dtypes))
    if result.dtype == np.float64 and not any(isinstance(each, np.ndarray) for each in inputs):
        # Beside a Tensor, the float64 of `np.sqrt(d)` acts as a Python float.
        return Real(next(each for each in inputs if isinstance(each, Number)).trace, result)
    return _new(result)


def _operate(name: str, a: Any, b: Any) -> Any:
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return getattr(operator, f"__{name}__")(as_operand(a), as_operand(b))
    if name == "pow" and type(b) is float and b == 0.5 and a.dtype.kind == "f":
        return apply_ufunc(np.sqrt, "__call__", a)  # As NumPy does, which differs for -inf.
    return apply_ufunc(_OPERATORS[name], "__call__", a, b)


def _in_place(name: str) -> Callable[[TracedArray, Any], TracedArray]:
    def update(x: TracedArray, other: Any) -> TracedArray:
        if x.is_scalar:
            return cast(TracedArray, _operate(name, x, other))
        if isinstance(other, Tensor):
            refuse(f"{x!r} cannot take a Tensor in place: write x = x + y, not x += y")
        if x._is_shared:
            refuse(
                f"{x!r} shares its memory with an argument, a view or a Tensor, so change a "
                f"copy: write x = x + y, not x += y"
            )
        result = apply_ufunc(_OPERATORS[name], "__call__", x, other)
        if not np.can_cast(result.dtype, x.dtype, "same_kind"):
            raise TypeError(f"a result of {result.dtype} cannot be stored in {x!r}")
        sizes = zip(result.shape, x.shape, strict=False)
        if result.ndim != x.ndim or not all(
            unify(size_of(a), size_of(b)) is not None for a, b in sizes
        ):
            raise ShapeError(f"{result!r} cannot be stored in {x!r}")
        x.tensor = as_operand(result, x.dtype)
        return x

    return update


_BINARY: Final = (*ARITHMETIC, "matmul", "and", "or", "xor")
with_operators(TracedArray, _BINARY, _operate)
for _name in _BINARY:
    setattr(TracedArray, f"__i{_name}__", _in_place(_name))


def _listed(axes: Any) -> Any:
    return axes if axes is None or isinstance(axes, Sequence) else (axes,)


def _method(name: str) -> Callable[..., Tensor]:
    """The Tensor's method, with its signature, so that other arguments are refused."""
    method: Callable[..., Tensor] = getattr(Tensor, name)

    @wraps(method)
    def call(x: Any, *rest: Any, **named: Any) -> Tensor:
        if name.endswith(("max", "min")):
            _require_elements(x, rest[0] if rest else named.get("axis"))
        return method(as_operand(x), *rest, **named)

    return call


def _require_elements(x: Any, axis: Any) -> None:
    for size in x.shape if axis is None else [x.shape[at] for at in _listed(axis)]:
        if isinstance(size, Whole):
            size.trace.insist(Comparison(size.size, ">", 0), ValueError)
        elif not size:
            raise ValueError(f"{x!r} has no largest or smallest element along an empty axis")


def _norm(x: Any, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    x = as_operand(x, np.linalg.norm(np.ones(1, x.dtype)).dtype)
    return eager.apply("ReduceL2", (x, _listed(axis)), {"keepdims": int(keepdims)})


def _clip(a: Any, min: Any = None, max: Any = None) -> Tensor:
    a = a if min is None else np.maximum(a, min)
    return as_operand(a if max is None else np.minimum(a, max))


def _join(arrays: Sequence[Any], axis: int = 0) -> Tensor:
    return eager.apply("Concat", _common(*arrays), {"axis": axis})


def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: float = 0) -> Any:
    if mode not in ("constant", "edge") or not isinstance(constant_values, int | float):
        _no_rule("pad with these arguments")
    rows = pad_width if isinstance(pad_width, Sequence) else (pad_width,)
    pairs = [_listed(row) for row in (rows if isinstance(rows[0], Sequence) else (rows,))]
    pairs *= array.ndim if len(pairs) == 1 else 1
    pads = [pair[side] for side in (0, -1) for pair in pairs]
    return call_op("Pad", array, pads, np.array(constant_values, array.dtype), mode=mode)


def _expand(a: Any, axis: Any) -> Tensor:
    return eager.apply("Unsqueeze", (a, _listed(axis)))


def _move(a: Any, source: int, destination: int) -> Any:
    order = list(range(a.ndim))
    order.insert(range(a.ndim)[destination], order.pop(source))
    return a.transpose(order)


_REDUCTIONS: Final = "sum prod cumsum mean var std max min argmax argmin any all"
_FUNCTIONS: Final[dict[object, Callable[..., Any]]] = {
    **{getattr(np, name): _method(name) for name in _REDUCTIONS.split()},
    np.linalg.norm: _norm,
    np.clip: _clip,
    np.where: lambda test, a, b: call_op("Where", as_operand(test, bool), *_common(a, b)),
    np.einsum: lambda equation, *arrays: call_op("Einsum", *_common(*arrays), equation=equation),
    np.concatenate: _join,
    np.stack: lambda arrays, axis=0: _join([_expand(each, axis) for each in arrays], axis),
    np.pad: _pad,
    np.copy: lambda a: a,
}
_VIEWS: Final[dict[object, Callable[..., Any]]] = {
    np.expand_dims: _expand,
    np.squeeze: _method("squeeze"),
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.swapaxes: _method("swapaxes"),
    np.moveaxis: _move,
    np.reshape: lambda a, shape: a.reshape(shape),
    np.ravel: lambda a: a.reshape(prod(a.shape)),
}
_FUNCTIONS.update(_VIEWS)


def _call(function: Any, /, *given: Any, **named: Any) -> TracedArray:
    if function not in _FUNCTIONS:
        _no_rule(function.__name__)
    try:
        signature(_FUNCTIONS[function]).bind(*given, **named)
    except TypeError:
        _no_rule(f"{function.__name__} with these arguments")
    result = as_operand(_FUNCTIONS[function](*given, **named))
    arrays = [each for each in (*given, *named.values()) if type(each) is TracedArray]
    if function in _VIEWS and arrays:
        return arrays[0]._view(result)
    if function is np.einsum and len(given) == 2 and result.ndim:
        return arrays[0]._view(result)  # Unless it sums, NumPy does not copy a lone operand.
    return _new(result, is_scalar=function not in (np.where, np.copy))
