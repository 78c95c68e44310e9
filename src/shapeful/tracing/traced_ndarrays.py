"""The ndarrays of a traced function: NumPy's everyday calls and dtypes, on a traced Tensor."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, wraps
from inspect import signature
from math import prod
from typing import Any, Final, NoReturn, cast

import numpy as np

from shapeful.algebra.types import TensorType
from shapeful.runtime import creation, eager
from shapeful.runtime.eager import call_op
from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.traced_numbers import ARITHMETIC, Number, Real, as_tensor, with_operators
from shapeful.tracing.traced_tensors import NO_VALUE, refuse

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
    __slots__ = ("_is_shared", "_tensor")
    __class__ = np.ndarray  # type: ignore[assignment]

    def __init__(self, tensor: Tensor, *, is_shared: bool = True) -> None:
        self._is_shared = is_shared
        """Whether NumPy's array might share its memory, so that a change would show elsewhere."""
        found = tensor._type.type
        self._tensor = tensor._retyped(TensorType(found.dtype, found.shape))

    def plain(self, dtype: object = None) -> Tensor:
        return self._tensor

    def _view(self, tensor: Tensor) -> TracedArray:
        self._is_shared = True
        return TracedArray(tensor)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "ndim", "size", "item", "tolist"):
            return getattr(self._tensor, name)
        if name in ("reshape", "transpose"):
            return lambda *sizes: self._view(getattr(self._tensor, name)(*sizes))
        if name == "T":
            return self._view(self._tensor.T)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an ndarray has no attribute {name!r}")
        function = np.ravel if name == "flatten" else getattr(np, name, None)
        return partial(_call, function, self) if function in _FUNCTIONS else _no_rule(name)

    def astype(self, dtype: Any, *, copy: bool = True) -> TracedArray:
        result = creation.tensor(self._tensor, dtype)
        return TracedArray(result, is_shared=False) if copy else self._view(result)

    def __getitem__(self, index: Any) -> TracedArray:
        return self._view(self._tensor[index])

    def __setitem__(self, *_: object) -> NoReturn:
        refuse(
            "a traced array cannot be changed in place. Write x = x + y, np.where or op.ScatterND"
        )

    def __len__(self) -> int:
        return len(self._tensor)

    def __iter__(self) -> Iterator[TracedArray]:
        return map(self._view, self._tensor)

    def __bool__(self) -> bool:
        return bool(self._tensor)

    def __int__(self) -> int:
        return int(self._tensor)

    def __float__(self) -> float:
        return float(self._tensor)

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
        return self._tensor._type.type.annotation("np.ndarray")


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
    return [as_tensor(value, dtype) for value in values]


def apply_ufunc(ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    if method != "__call__" or options or ufunc not in _UFUNCS:
        _no_rule(ufunc.__name__ + " with these arguments" * (ufunc in _UFUNCS))
    dtypes = ufunc.resolve_dtypes((*map(_weak, inputs), None))
    result = _UFUNCS[ufunc](*map(as_tensor, inputs, dtypes))
    if result.dtype == np.float64 and not any(isinstance(each, np.ndarray) for each in inputs):
        # Beside a Tensor, the float64 of `np.sqrt(d)` acts as a Python float.
        return Real(next(each for each in inputs if isinstance(each, Number)).trace, result)
    return TracedArray(result, is_shared=False)


def _operate(name: str, a: Any, b: Any) -> Any:
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return getattr(operator, f"__{name}__")(creation.tensor(a), creation.tensor(b))
    return apply_ufunc(_OPERATORS[name], "__call__", a, b)


def _in_place(name: str) -> Callable[[TracedArray, Any], TracedArray]:
    def update(x: TracedArray, other: Any) -> TracedArray:
        if x._is_shared:
            refuse(f"{x!r} is an argument or a view, so change a copy: write x = x + y, not x += y")
        result = apply_ufunc(_OPERATORS[name], "__call__", x, other)
        if not np.can_cast(result.dtype, x.dtype, "same_kind"):
            raise TypeError(f"a result of {result.dtype} cannot be stored in {x!r}")
        x._tensor = creation.tensor(result, x.dtype)
        return x

    return update


with_operators(TracedArray, (*ARITHMETIC, "matmul", "and", "or", "xor"), _operate)
for _name in ARITHMETIC:
    setattr(TracedArray, f"__i{_name}__", _in_place(_name))


def _listed(axes: Any) -> Any:
    return axes if axes is None or isinstance(axes, Sequence) else (axes,)


def _method(name: str) -> Callable[..., Tensor]:
    """The Tensor's method, with its signature, so that other arguments are refused."""
    method: Callable[..., Tensor] = getattr(Tensor, name)
    return wraps(method)(lambda x, *rest, **named: method(creation.tensor(x), *rest, **named))


def _norm(x: Any, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    x = creation.tensor(x, np.linalg.norm(np.ones(1, x.dtype)).dtype)
    return eager.apply("ReduceL2", (x, _listed(axis)), {"keepdims": int(keepdims)})


def _clip(a: Any, min: Any = None, max: Any = None) -> Tensor:
    a = a if min is None else np.maximum(a, min)
    return creation.tensor(a if max is None else np.minimum(a, max))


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
    np.where: lambda test, a, b: call_op("Where", creation.tensor(test, bool), *_common(a, b)),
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
    result = creation.tensor(_FUNCTIONS[function](*given, **named))
    if function in _VIEWS and given:
        return cast(TracedArray, given[0])._view(result)
    return TracedArray(result, is_shared=False)
