"""Eager calls that only rearrange elements. NumPy copies small tensors, and large ones get views.

    t = w.T  # A view of w's memory, if w can lend it: see `sharing`.
    x @ t    # Gemm with transB reads that memory as it lies.
    t + 1    # Other operators need the elements in order, so t is laid out, once.

A view whose elements are not in order has no `_data` until something asks for it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from functools import partial
from math import prod
from typing import Any, Final, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType
from shapeful.errors import EngineError
from shapeful.ndarrays import Array
from shapeful.runtime import dispatch
from shapeful.runtime.arguments.calls import Call
from shapeful.runtime.interning import TypeKey, plain_key
from shapeful.runtime.sharing import LEAST_VIEW, lend
from shapeful.runtime.tensor import Tensor, view_of, with_key

Attempt: TypeAlias = Callable[[Sequence[Any], TypeKey], Tensor | None]
"""(a call's operands, its result's type) -> the result, or None to run the engine after all."""

OPERATORS: Final = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Transpose", "MatMul")
_GEMM_DTYPES: Final = dtypes.FLOAT32 | dtypes.FLOAT64


def attempt_for(call: Call) -> Attempt | None:
    """For a call of one of the `OPERATORS`."""
    name = call.operator.schema.name
    x = call.inputs[1 if name == "MatMul" else 0]
    if type(x) is not TensorType or x.literal:
        return None
    is_large = prod(x.shape) >= LEAST_VIEW  # type: ignore[operator]
    if name == "MatMul":
        fits = is_large and x.rank == 2 and x.dtype <= _GEMM_DTYPES and not call.inputs[0].literal
        return _times_transposed if fits else None
    if name == "Transpose":
        return partial(_transposed if is_large else _small_transposed, call.attribute("perm"))
    if is_large:
        return _reshaped
    return _small_reshaped if name in ("Reshape", "Squeeze", "Unsqueeze") else None


def _small_reshaped(operands: Sequence[Any], key: TypeKey) -> Tensor:
    return with_key(operands[0]._data.copy().reshape(key.type.shape), key)


def _small_transposed(perm: Sequence[int] | None, operands: Sequence[Any], key: TypeKey) -> Tensor:
    return with_key(operands[0]._data.transpose(perm).copy(), key)


def _reshaped(operands: Sequence[Any], key: TypeKey) -> Tensor | None:
    lent = lend(operands[0])
    same_axes = lent is not None and np.squeeze(lent).shape == _without_ones(key)
    if lent is None or not (lent.flags.c_contiguous or same_axes):
        return None
    return view_of(lent.reshape(key.type.shape), key)


def _without_ones(key: TypeKey) -> tuple[object, ...]:
    return tuple([size for size in key.type.shape if size != 1])


def _transposed(perm: Sequence[int] | None, operands: Sequence[Any], key: TypeKey) -> Tensor | None:
    lent = lend(operands[0])
    return None if lent is None else view_of(lent.transpose(perm), key)


def _times_transposed(operands: Sequence[Any], key: TypeKey) -> Tensor | None:
    a, b = operands[0]._data, operands[1]._elements()
    if b.flags.c_contiguous or not b.flags.f_contiguous:
        return None
    pair = _plain(a.reshape(-1, len(b))), _plain(b.T)
    rows = dispatch.apply("Gemm", pair, {"transB": 1})._data
    return with_key(rows.reshape(key.type.shape), key)


def _plain(array: Array) -> Tensor:
    return with_key(array, plain_key(array.dtype, array.shape))


def laid_out(view: Array) -> Array:
    """A copy with the elements in order."""
    order = np.argsort(view.strides, kind="stable")[::-1]
    source = view.transpose(order)
    if source.flags.c_contiguous and view.dtype.kind in "fiu" and order[-1] != view.ndim - 1:
        # The engine transposes up to nine times as fast as NumPy. A fresh context has no tracer.
        with suppress(EngineError, ImportError):
            attributes = {"perm": np.argsort(order).tolist()}
            return Context().run(dispatch.apply, "Transpose", (_plain(source),), attributes)._data
    return view.copy()


def missing_attribute(x: Tensor, name: str) -> Any:
    """`Tensor.__getattr__`."""
    if name == "_data" and (view := x._lent) is not None:
        x._data, x._lent = laid_out(view), None
    return object.__getattribute__(x, name)
