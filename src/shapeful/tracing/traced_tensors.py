"""The Tensors of a traced function. Each has a type and a name in the graph, but no data.

y = x @ w    # Traced: Float32 "n 3", the value `MatMul.2`.
y.shape      # (n, 3), where `n` is one of `traced_numbers`.
y.tolist()   # TraceError.
"""

from __future__ import annotations

from typing import Any, Final, NoReturn

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, Expr
from shapeful.algebra.types import MAX_VALUES, SequenceType, TensorType, ValueType, tensor_in
from shapeful.ndarrays import Array, converted
from shapeful.runtime import eager
from shapeful.runtime.interning import TypeKey
from shapeful.runtime.tensor import Tensor, as_ndarrays
from shapeful.signatures.signature import type_text
from shapeful.tracing.scope import Scope
from shapeful.tracing.source_lines import NO_VALUE, is_at_a_call, refuse
from shapeful.tracing.traced_ndarrays import TracedArray
from shapeful.tracing.traced_numbers import as_number

_REFLECTED: Final = {
    "add": "__radd__", "subtract": "__rsub__", "multiply": "__rmul__", "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__", "remainder": "__rmod__", "power": "__rpow__",
    "matmul": "__rmatmul__", "bitwise_and": "__rand__", "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__", "left_shift": "__rlshift__", "right_shift": "__rrshift__",
    "equal": "__eq__", "not_equal": "__ne__", "less": "__gt__", "less_equal": "__ge__",
    "greater": "__lt__", "greater_equal": "__le__",
}  # fmt: skip


class Traced(Tensor):
    """Its sizes may be symbolic, and its type holds the contents of a small integer tensor."""

    __slots__ = ("_known", "_name", "_scope")
    _name: str
    _scope: Scope
    _known: Tensor | None
    """Its value, if that follows from constants alone."""

    @property
    def _data(self) -> Array:  # type: ignore[override]
        if self._known is not None:
            return self._known._data
        found = self._type.type
        if self._scope.closed:
            refuse(f"{self!r} was kept from a trace or a body that has ended")
        if found.value is not None and Expr not in map(type, found.value):
            return np.array(found.value, self.dtype).reshape(self.shape)
        refuse(
            f"{self!r} {NO_VALUE}, so Python cannot read it. Compute with op's functions: "
            "op.Where or op.If to choose, op.Loop or op.Scan to repeat"
        )

    @property
    def shape(self) -> tuple[Any, ...]:
        found = self._type.type
        if found.variadic_at is not None:
            refuse(
                f"the number of axes of {self!r} is not known. Declare them with sf.expect, or "
                "name the axes in the operator that made it"
            )
        return tuple([as_number(self._scope.trace, size) for size in found.shape])

    def numpy(self) -> Any:
        if self._known is None:
            return TracedArray(self)
        self._scope.trace.exposed.add(self._name)
        return self._known.numpy()

    def _retyped(self, type: TensorType) -> Tensor:
        own = self._type.type
        kept = type._replace(value=own.value if type.shape == own.shape else None)
        if UNKNOWN in kept.shape:
            return new_value(self._scope.trace.scope, self._name, kept)
        return traced(self._scope, self._name, kept, self._known)

    def __getitem__(self, index: Any) -> Tensor:
        self.shape  # noqa: B018  An index means nothing without the rank.
        return super().__getitem__(index)

    def __len__(self) -> int:
        if type(length := super().__len__()) is not int:
            refuse(
                f"len() and iteration need a number, but axis 0 of {self!r} is symbolic. Write "
                "x.shape[0] for the size, and op.Scan to go along the axis"
            )
        return length

    def __bool__(self) -> bool:
        with self._scope.trace.lasting_refusal():
            return super().__bool__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return converted(self._data, dtype, copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """As eagerly, `ndarray + x` is the Tensor's operator, and `np.add` is NumPy's."""
        reflected = _REFLECTED.get(ufunc.__name__) if method == "__call__" else None
        # NumPy makes the same call for both, so only the source tells them apart.
        if reflected and isinstance(inputs[0], np.ndarray | np.generic) and not is_at_a_call():
            return getattr(self, reflected)(inputs[0])
        return getattr(ufunc, method)(*as_ndarrays(inputs), **as_ndarrays(options))

    def __repr__(self) -> str:
        return self._type.type.annotation()

    def __deepcopy__(self, memo: object = None) -> Tensor:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        refuse(f"{self!r} {NO_VALUE}, so it cannot be pickled")


class Container(Traced):
    """A sequence of unknown length, an optional or a map. Only operators can look inside."""

    __slots__ = ()

    @property
    def _data(self) -> NoReturn:  # type: ignore[override]
        refuse(f"{self!r} {NO_VALUE}. Use op's Sequence and Optional operators on it")

    @property
    def shape(self) -> NoReturn:
        refuse(f"{self!r} is no tensor, and its length {NO_VALUE}. Use op.SequenceLength")

    def __getitem__(self, index: Any) -> Tensor:
        return eager.apply("SequenceAt", (self, index))

    def __repr__(self) -> str:
        length = " of unknown length" * isinstance(self._type.type, SequenceType)
        return f"the {type_text(self._type.type)}{length}"


def traced(scope: Scope, name: str, type: ValueType, known: Tensor | None = None) -> Traced:
    inner = tensor_in(type)
    if inner is type and len(inner.dtype) != 1:
        refuse(f"the dtype of {name.partition('.')[0]}'s result is not known")
    value = object.__new__(Traced if inner is type else Container)
    value._scope, value._name, value._known, value._lent = scope, name, known, None
    # The key is not interned: a verdict on symbols holds only under the facts of this trace.
    value._type = key = object.__new__(TypeKey)
    TypeKey.__init__(key, inner.with_dtype(frozenset([min(inner.dtype)])))
    key.type = type  # type: ignore[misc, assignment]
    return value


def new_value(scope: Scope, name: str, type: ValueType, known: Tensor | None = None) -> Traced:
    """The stand-in for a new value. Each of its unknown axes gets a symbol."""
    if isinstance(type, TensorType):
        shape = tuple(
            scope.new_symbol((name, axis)) if s is UNKNOWN and type.variadic_at is None else s
            for axis, s in enumerate(type.shape)
        )
        follows = type.dtype <= dtypes.INTEGER or name in scope.trace.recording.constants
        type = TensorType(type.dtype, shape, *type[2:4], type.value if follows else None)
    scope.trace.recording.types[name] = type
    return traced(scope, name, type, known)


def new_result(scope: Scope, name: str, type: ValueType) -> Any:
    """As `new_value`, but a sequence of known length is a list, as it is eagerly."""
    if isinstance(type, SequenceType) and isinstance(type.element, TensorType):
        length = type.length
        if isinstance(length, int) and length <= MAX_VALUES:
            whole = new_value(scope, name, type)
            return [eager.apply("SequenceAt", (whole, at)) for at in range(length)]
    return new_value(scope, name, type)
