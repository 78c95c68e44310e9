"""Symbolic sizes as the nodes that work them out from the shapes of tensors.

In `x.reshape(n, t // 2)`, the second size becomes `Div(Gather(Shape(x), [1]), [2])`.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, Final

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.bounds import nonnegative
from shapeful.algebra.size import (
    Atom,
    Expr,
    Size,
    from_atom,
    lone_atom,
    substitute,
    symbol,
    symbols_of,
)
from shapeful.algebra.types import Element, TensorType
from shapeful.ndarrays import onnx_number, to_numpy_dtype
from shapeful.tracing.scope import Scope
from shapeful.tracing.source_lines import refuse

_ONE_SIZE: Final = TensorType(dtypes.INT64, (1,))


def literal_name(scope: Scope, literal: TensorType) -> str:
    """The value for Python's numbers and symbolic sizes, once their dtype is settled."""
    items, dtype = literal.value or (), to_numpy_dtype(literal.dtype)
    if Expr not in map(type, items):
        return _constant(scope, np.array(items, dtype).reshape(literal.shape))
    key = literal.dtype, literal.shape, repr(items)
    if key not in scope.made:
        name = _row(scope, items, literal.dtype)
        if literal.rank != 1:
            shape = _constant(scope, np.array(literal.shape, np.int64))
            name = scope.emit("Reshape", (name, shape), TensorType(literal.dtype, literal.shape))
        scope.made[key] = name
    return scope.made[key]


def _constant(scope: Scope, array: Any) -> str:
    return scope.trace.recording.constant(array)


def _row(scope: Scope, items: Sequence[Element], dtype: dtypes.DType) -> str:
    parts = []
    for symbolic, run in groupby(items, lambda item: isinstance(item, Expr)):
        if not symbolic:
            parts.append(_constant(scope, np.array([*run], to_numpy_dtype(dtype))))
            continue
        for size in run:
            assert isinstance(size, Expr)
            name, cast = _size(scope, size), TensorType(dtype, (1,))
            if dtype != dtypes.INT64:
                name = scope.emit("Cast", (name,), cast, to=onnx_number(dtype))
            parts.append(name)
    if len(parts) == 1:
        return parts[0]
    return scope.emit("Concat", parts, TensorType(dtype, (len(items),)), axis=0)


def _once(scope: Scope, op: str, *inputs: str, type: TensorType = _ONE_SIZE) -> str:
    key: Hashable = op, inputs
    if key not in scope.made:
        scope.made[key] = scope.emit(op, inputs, type)
    return scope.made[key]


def _size(scope: Scope, size: Size) -> str:
    """An int64 vector that holds the size alone."""
    if isinstance(size, int):
        return _constant(scope, np.array([size], np.int64))
    if (atom := lone_atom(size)) is not None:
        return _atom(scope, atom)
    total = ""
    for monomial, factor in size.terms.items():
        parts = [_size(scope, from_atom(atom)) for atom in monomial]
        scale = abs(factor) if total else factor
        parts += [_size(scope, scale)] if scale != 1 or not parts else []
        term = reduce(lambda a, b: _once(scope, "Mul", a, b), parts)
        total = _once(scope, "Add" if factor > 0 else "Sub", total, term) if total else term
    return total


def _atom(scope: Scope, atom: Atom) -> str:
    if atom.kind == "symbol":
        return _symbol(scope, str(atom))
    left, right = (_size(scope, each) for each in atom.args)
    if atom.kind != "//":
        return _once(scope, "Pow" if atom.kind == "**" else atom.kind.title(), left, right)
    # Div rounds towards zero. The algebra takes a symbol to be at least 1, but an axis may be
    # empty, and an int parameter negative.
    names = symbols_of(from_atom(atom))
    from_zero = {name: symbol(name) - 1 for name in names if name[0] != "?"}
    if any(name[0] == "{" for name in names) or not all(
        nonnegative(substitute(each, from_zero), ()) for each in atom.args
    ):
        left = _once(scope, "Sub", left, _once(scope, "Mod", left, right))
    return _once(scope, "Div", left, right)


def _symbol(scope: Scope, name: str) -> str:
    source = scope.sources.get(name)
    if source is None:
        refuse("a size was kept from a trace or a body that has ended")
    if not isinstance(source, tuple):
        return _size(scope, source)
    value, axis = source
    if axis is None:
        return _once(scope, "Reshape", value, _size(scope, 1))
    rank = scope.trace.recording.tensor_type(value).rank
    shape = _once(scope, "Shape", value, type=TensorType(dtypes.INT64, (rank,)))
    return _once(scope, "Gather", shape, _size(scope, axis))
