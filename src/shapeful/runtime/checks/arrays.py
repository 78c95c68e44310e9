"""jaxtyping's annotations and our shape functions, held against arrays."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Final, NamedTuple, TypeGuard

import jaxtyping
import numpy as np

from shapeful import annotations as ours
from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.dtypes import DType
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN, Expr, product, symbol, symbols_of
from shapeful.algebra.types import MAX_VALUES, TensorType
from shapeful.errors import DTypeError, TensorTypeError
from shapeful.ndarrays import from_numpy_dtype
from shapeful.rules.shape_functions import ShapeCall, evaluate
from shapeful.runtime.checks.matching import Declared, Found
from shapeful.runtime.checks.specs import Constant, Ordinary, Spec, WrongType, describe
from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Denoting, Tensor

_SEQUENCES: Final = (tuple, list, range)
_FAMILIES: Final = {
    (getattr(jaxtyping, name, None) or getattr(ours, name)).dtypes: dtype
    for name, dtype in dtypes.MARKERS.items()
}
"""Our dtypes for each marker's `dtypes`. Our families also hold the newest small floats."""


class ArrayHint(NamedTuple):
    """What an annotation declares."""

    kind: Any
    """`Tensor`, `np.ndarray`, another library's class, or `Any`."""
    type: TensorType


def is_jaxtyping(hint: object) -> TypeGuard[type[jaxtyping.AbstractArray]]:
    return (
        isinstance(hint, type)
        and hasattr(hint, "dim_str")
        and issubclass(hint, jaxtyping.AbstractArray)
    )


def declared_by(kind: Any, shape: str = "...", allowed: Hashable = None) -> ArrayHint:
    """From the parts of a jaxtyping annotation. Only on a Tensor are labels more than comments."""
    is_tensor = isinstance(kind, type) and issubclass(kind, Tensor)
    if not is_tensor and kind is not np.ndarray:
        shape = re.sub("/+", "//", shape)  # jaxtyping takes `d/2` where it comes out whole.
    declared = parse_shape(shape)._replace(dtype=_our_dtypes(allowed) or dtypes.ANY)
    if isinstance(kind, Denoting):
        return ArrayHint(Tensor, declared._replace(denotation=kind.denotes))
    return ArrayHint(kind, declared if is_tensor else declared._replace(labels=()))


@lru_cache(maxsize=1024)
def _our_dtypes(allowed: Any) -> DType:
    if allowed is None or allowed in _FAMILIES:
        return _FAMILIES.get(allowed, dtypes.ANY)
    patterns = [re.escape(each) + "$" if isinstance(each, str) else each for each in allowed]
    return frozenset(name for name in dtypes.ANY if any(re.match(p, name) for p in patterns))


@lru_cache(maxsize=256)
def _dtype_named(dtype: Hashable) -> DType | None:
    """None for one that ONNX lacks, such as datetime64."""
    if not isinstance(dtype, np.dtype):
        return dtypes.BY_NAME.get(str(dtype).rpartition(".")[2])
    try:
        return from_numpy_dtype(dtype)
    except DTypeError:
        return None


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type)


def type_of_any(value: Any) -> TensorType:
    """The type of any library's array. A dtype that ONNX lacks is unknown."""
    value = value.plain() if isinstance(value, StandIn) else value
    if isinstance(value, Tensor):
        return value._type.type
    shape = tuple([size if isinstance(size, int) else UNKNOWN for size in value.shape])
    return TensorType(_dtype_named(value.dtype) or dtypes.ANY, shape)


class ArraySpec(Spec):
    holds_arrays = True

    def __init__(self, hint: ArrayHint, allowed: Any) -> None:
        self.hint: Final = hint
        self.text = hint.type.annotation("array" if hint.kind is Any else describe(hint.kind))
        self._declared = Declared(hint.type)
        self._allowed = allowed
        self._is_custom = allowed is not None and allowed not in _FAMILIES

    def collect(self, value: Any, name: str, found: Found) -> None:
        if type(value) is np.ndarray is self.hint.kind and not self._is_custom:
            dtype = _dtype_named(value.dtype)
            if dtype is not None:  # The common case, without building its type.
                found.add(name, (self._declared, dtype, value.ndim, (), None), value.shape)
                return
        actual = self._type_of(value, name)
        form = (self._declared, actual.dtype, len(actual.shape), actual.labels, actual.denotation)
        found.add(name, form, actual.shape)

    def key(self, value: Any) -> Hashable:
        if type(value) is Tensor:
            return value._type
        if type(value) is np.ndarray:
            return value.dtype, value.shape
        return (value.__class__, value.dtype, type_of_any(value)) if is_array(value) else None

    def key_source(self, variable: str, constant: Constant) -> str:
        if self.hint.kind is Tensor:
            return f"{variable}._type"
        if self.hint.kind is Any or issubclass(self.hint.kind, Tensor):
            return super().key_source(variable, constant)
        return f"{variable}.__class__, {variable}.dtype, {variable}.shape"

    def _type_of(self, value: Any, name: str) -> TensorType:
        kind = self.hint.kind
        if not (is_array(value) if kind is Any else isinstance(value, kind)):
            raise WrongType(name, value, self.text + _conversion(value, kind))
        actual = type_of_any(value)
        if self._allowed is None or not (self._is_custom or actual.dtype is dtypes.ANY):
            return actual
        # Only jaxtyping knows this marker, or this dtype.
        if not isinstance(value, _of_dtypes(self._allowed)):
            wanted = dtypes.describe(self.hint.type.dtype)
            if self._is_custom:
                wanted = " or ".join(getattr(each, "pattern", each) for each in self._allowed)
            raise DTypeError(f"{actual.called(name)} is {value.dtype}, but must be {wanted}")
        return actual.with_dtype(dtypes.ANY)


@lru_cache(maxsize=256)
def _of_dtypes(allowed: Hashable) -> Any:
    marker: Any = type("Marker", (jaxtyping.AbstractDtype,), {"dtypes": allowed})
    return marker[Any, "..."]


def _conversion(value: object, kind: type) -> str:
    if kind is Tensor and isinstance(value, np.ndarray):
        return ": convert it with shapeful.tensor(...)"
    if kind is np.ndarray and isinstance(value, Tensor | np.generic):
        return ": convert it with np.asarray(...)"
    return ""


array_spec: Final = lru_cache(maxsize=4096)(ArraySpec)
"""Equal annotations share a spec, and so share what `matching` has learnt."""


class OfScalars(Ordinary):
    """NumPy's own `NDArray[np.floating]`, which says nothing of the shape."""

    def __init__(self, hint: object, scalars: tuple[type, ...]) -> None:
        super().__init__(hint)
        self._scalars = scalars

    def key_source(self, variable: str, constant: Constant) -> str:
        return f"{variable}.__class__, {variable}.dtype"

    def collect(self, value: Any, name: str, found: Found) -> None:
        if isinstance(value, np.ndarray) and not self._fits(value):
            wanted = " or ".join(map(describe, self._scalars))
            raise DTypeError(f"{name} is {value.dtype}, but must be {wanted}")
        super().collect(value, name, found)

    def _fits(self, value: object) -> bool:
        return isinstance(value, np.ndarray) and issubclass(value.dtype.type, self._scalars)


class Computed(ArraySpec):
    """An array whose type is a shape function of the call's arguments."""

    def __init__(self, hint: ArrayHint, call: ShapeCall) -> None:
        super().__init__(hint, None)
        self.call: Final = call
        self.text = f'{call.name}[{describe(hint.kind)}, "{call.text}"]'

    def collect(self, value: Any, name: str, found: Found) -> None:
        super().collect(value, name, found)
        declared, actual = evaluate(*self.call, found.arguments), type_of_any(value)
        if declared == actual:
            return
        declared = declared._replace(denotation=self.hint.type.denotation or declared.denotation)
        # While tracing, the names in it are the caller's own, and not free.
        fixed = {each: symbol(each) for size in declared.shape for each in symbols_of(size)}
        try:
            Binding(fixed).match([(name, declared, actual)])
        except TensorTypeError as error:
            raise type(error)(f"{error}, by {self.text}") from None


def as_argument(value: Any, with_contents: bool) -> object:
    """A value in the form that shape functions take."""
    value = value.plain() if isinstance(value, StandIn) else value
    if isinstance(value, _SEQUENCES):
        return tuple([as_argument(item, with_contents) for item in value])
    if isinstance(value, np.generic):
        return as_argument(value.item(), with_contents)
    if not is_array(value):
        return value if value is None or isinstance(value, int | float | str | Expr) else UNKNOWN
    found = type_of_any(value)
    small = isinstance(count := product(found.shape), int) and count <= MAX_VALUES
    has_data = type(value) is Tensor or not isinstance(value, Tensor)
    if with_contents and small and has_data and found.dtype <= dtypes.INTEGER:
        return found._replace(value=tuple(np.asarray(value).reshape(-1).tolist()))
    return found


def argument_key(value: Any, with_contents: bool) -> Hashable:
    """It tells 1 from 1.0 and True, as the argument itself would not."""
    if type(value) is Tensor and not with_contents:
        return value._type
    if type(value) is np.ndarray and not with_contents:
        return np.ndarray, value.dtype, value.shape
    if type(value) is int:
        return value
    if isinstance(value, _SEQUENCES):
        return tuple([argument_key(item, with_contents) for item in value])
    return type(value), as_argument(value, with_contents)
