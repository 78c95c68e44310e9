"""`Tensor`: an array together with its type."""

from __future__ import annotations

import copyreg
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from operator import getitem
from pickle import UnpicklingError
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Final, Generic, Literal, TypeAlias, get_args, get_origin

import numpy as np
from typing_extensions import TypeVar

from shapeful.algebra.dtypes import BOOL, INTEGER
from shapeful.algebra.size import Expr
from shapeful.algebra.types import TensorType
from shapeful.errors import DTypeError, ShapeError
from shapeful.ndarrays import (
    Array,
    DTypeLike,
    array_type,
    clean,
    converted,
    onnx_number,
    read_dtype,
)
from shapeful.rules.python_operators import ON_BOOL
from shapeful.runtime import dispatch, sharing
from shapeful.runtime.interning import TypeKey, intern_type
from shapeful.runtime.nested_lists import holds, spread

if TYPE_CHECKING:
    from shapeful.runtime.methods import numpy_like

_Denotation = TypeVar("_Denotation", covariant=True, default=Any)


class Tensor(Generic[_Denotation]):
    """An array with a dtype, a shape, a label per axis and a denotation. See `shapeful.tensor`.

    >>> x = shapeful.zeros((2, 3), axes=("Batch", None))
    >>> (x @ shapeful.ones((3, 4))).shape
    (2, 4)
    """

    __slots__ = ("__weakref__", "_data", "_lent", "_type")
    _data: Array
    """Clean, in the sense of `arrays.clean`, and never handed out itself."""
    _lent: Array | None
    """The elements, if other Tensors may be using their memory. See `sharing`."""
    _type: TypeKey
    """The key for caches of types. `_type.type` is the `TensorType`."""

    __array_priority__ = 1000
    """Makes `ndarray + Tensor` our addition, and not NumPy's."""

    if not TYPE_CHECKING:

        def __init__(self, *arguments, **keywords):
            raise TypeError("make a Tensor with shapeful.tensor(data)")

        def __class_getitem__(cls, arguments):
            first = arguments[0] if isinstance(arguments, tuple) else arguments
            if first is Any or isinstance(first, TypeVar):
                return Tensor
            names = get_args(first) if get_origin(first) is Literal else ()
            if len(names) != 1 or not isinstance(names[0], str):
                raise TypeError(
                    f'Tensor takes one denotation, as in Tensor[Literal["Image"]], not {first!r}'
                )
            return _denoting(names[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._type.type.shape  # type: ignore[return-value]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def axes(self) -> tuple[str | None, ...]:
        """Each axis's label, or None."""
        return self._type.type.labels or (None,) * self.ndim

    @property
    def denotation(self) -> str | None:
        """What the whole tensor stands for, such as "Image"."""
        return self._type.type.denotation

    @property
    def T(self) -> Tensor:
        """The axes in reverse order."""
        return self.transpose()

    def numpy(self) -> np.ndarray[Any, Any]:
        """The data, not copied."""
        if self._lent is not None:
            sharing.reclaim(self)
        return self._data.view(self._type.dtype)

    def _elements(self) -> Array:
        """To read at once, in whatever order they lie."""
        lent = self._lent
        return self._data if lent is None else lent

    def item(self) -> Any:
        """The only element, as a Python value."""
        data = self._data
        if data.size != 1:
            raise ShapeError(f"{self._type.type} has {data.size} elements, so it is no one value")
        return data.item()

    def tolist(self) -> Any:
        return self._data.tolist()

    def reshape(self, *shape: int | Tensor | Sequence[int | Tensor]) -> Tensor:
        """As in NumPy: one size may be -1, and 0 means 0."""
        return dispatch.apply("Reshape", (self, spread(shape)), {"allowzero": 1})

    def transpose(self, *perm: int | Sequence[int] | None) -> Tensor:
        """As in NumPy: the axes in this order, or else reversed."""
        order = spread(perm) if perm else None
        if order is None:
            return dispatch.apply("Transpose", (self,))
        rank = self.ndim
        order = [axis + rank if -rank <= axis < 0 else axis for axis in order]
        return dispatch.apply("Transpose", (self,), {"perm": order if order or rank else None})

    def astype(self, dtype: DTypeLike) -> Tensor:
        """ONNX's Cast."""
        return dispatch.apply("Cast", (self,), {"to": onnx_number(read_dtype(dtype))})

    def _retyped(self, type: TensorType) -> Tensor:
        """The same value with other labels."""
        key, lent = intern_type(type), self._lent
        return with_key(self._data, key) if lent is None else view_of(lent, key)

    def _bitwise(self, name: str, operands: tuple[TensorLike, ...]) -> Tensor:
        return dispatch.apply(ON_BOOL[name] if self._type.type.dtype == BOOL else name, operands)

    if TYPE_CHECKING:  # `methods/attaching.py` adds these.
        sum = numpy_like.sum
        prod = numpy_like.prod
        cumsum = numpy_like.cumsum
        mean = numpy_like.mean
        var = numpy_like.var
        std = numpy_like.std
        max = numpy_like.max
        min = numpy_like.min
        argmax = numpy_like.argmax
        argmin = numpy_like.argmin
        any = numpy_like.any
        all = numpy_like.all
        clip = numpy_like.clip
        squeeze = numpy_like.squeeze
        swapaxes = numpy_like.swapaxes
        flatten = numpy_like.flatten

        def __getitem__(self, index: Index | tuple[Index, ...]) -> Tensor: ...
        def __iter__(self) -> Iterator[Tensor]: ...
        def __floordiv__(self, other: TensorLike) -> Tensor: ...
        def __rfloordiv__(self, other: TensorLike) -> Tensor: ...

    def __len__(self) -> int:
        if not self.ndim:
            raise ShapeError("a tensor with no axes has no length")
        return self.shape[0]

    def __contains__(self, value: TensorLike) -> bool:
        return bool((self == value)._data.any())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim or not self._type.type.dtype <= INTEGER:
            raise DTypeError(
                f"only a single integer is an index, not {self._type.type.annotation()}"
            )
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        values = np.array2string(self._data, separator=", ", threshold=100)
        space = "\n" if "\n" in values else " "
        return self._type.type.annotation() + space + values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return converted(self.numpy(), dtype, copy)

    def __array_function__(self, function: Any, _: object, given: Any, named: Any) -> Any:
        """NumPy's functions read a Tensor as an ndarray, and do not call its methods."""
        if not holds((given, [*named.values()]), Tensor):  # It is in some other container.
            return getattr(function, "__wrapped__", function)(*given, **named)
        return function(*as_ndarrays(given), **as_ndarrays(named))

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._data.__dlpack_device__()

    def __reduce__(self) -> tuple[object, ...]:
        return unpickle_tensor, (_PICKLE_VERSION, self.numpy(), self.axes, self.denotation)

    def __hash__(self) -> int:
        return id(self) >> 4

    def __add__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Add", (self, other))

    def __radd__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Add", (other, self))

    def __sub__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Sub", (self, other))

    def __rsub__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Sub", (other, self))

    def __mul__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Mul", (self, other))

    def __rmul__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Mul", (other, self))

    def __truediv__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Div", (self, other))

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Div", (other, self))

    def __pow__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Pow", (self, other))

    def __rpow__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Pow", (other, self))

    def __matmul__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("MatMul", (self, other))

    def __rmatmul__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("MatMul", (other, self))

    def __mod__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Mod", (self, other))

    def __rmod__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Mod", (other, self))

    def __and__(self, other: TensorLike) -> Tensor:
        return self._bitwise("BitwiseAnd", (self, other))

    def __rand__(self, other: TensorLike) -> Tensor:
        return self._bitwise("BitwiseAnd", (other, self))

    def __or__(self, other: TensorLike) -> Tensor:
        return self._bitwise("BitwiseOr", (self, other))

    def __ror__(self, other: TensorLike) -> Tensor:
        return self._bitwise("BitwiseOr", (other, self))

    def __xor__(self, other: TensorLike) -> Tensor:
        return self._bitwise("BitwiseXor", (self, other))

    def __rxor__(self, other: TensorLike) -> Tensor:
        return self._bitwise("BitwiseXor", (other, self))

    def __lshift__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("BitShift", (self, other), {"direction": "LEFT"})

    def __rlshift__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("BitShift", (other, self), {"direction": "LEFT"})

    def __rshift__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("BitShift", (self, other), {"direction": "RIGHT"})

    def __rrshift__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("BitShift", (other, self), {"direction": "RIGHT"})

    def __lt__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Less", (self, other))

    def __le__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("LessOrEqual", (self, other))

    def __gt__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("Greater", (self, other))

    def __ge__(self, other: TensorLike) -> Tensor:
        return dispatch.apply("GreaterOrEqual", (self, other))

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        if not isinstance(other, _COMPARABLE):
            return NotImplemented
        return dispatch.apply("Equal", (self, other))

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        if not isinstance(other, _COMPARABLE):
            return NotImplemented
        return ~(self == other)

    def __neg__(self) -> Tensor:
        return dispatch.apply("Neg", (self,))

    def __pos__(self) -> Tensor:
        return dispatch.apply("Identity", (self,))

    def __abs__(self) -> Tensor:
        return dispatch.apply("Abs", (self,))

    def __invert__(self) -> Tensor:
        return self._bitwise("BitwiseNot", (self,))


Data: TypeAlias = "Array | np.generic | float | str | Sequence[Data]"
TensorLike: TypeAlias = "Tensor | Array | np.generic | float | str | Sequence[TensorLike]"
"""What an operator takes as an input."""
Index: TypeAlias = (
    "int | slice | EllipsisType | Tensor | Array | np.integer[Any] | Sequence[Any] | None"
)

_PICKLE_VERSION: Final = 1
_COMPARABLE: Final = (Tensor, np.ndarray, np.generic, int, float, str, tuple, list, Expr)


class Denoting(type):
    """The class of `Tensor[Literal["Image"]]`. jaxtyping needs a real class there."""

    denotes: str

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and value.denotation in (None, cls.denotes)


@lru_cache(maxsize=4096)
def _denoting(denotation: str) -> Denoting:
    members = {"__slots__": (), "__module__": "shapeful", "denotes": denotation}
    return Denoting(f'Tensor[Literal["{denotation}"]]', (Tensor,), members)


copyreg.pickle(Denoting, lambda cls: (getitem, (Tensor, Literal[cls.denotes])))


def with_key(array: Array, key: TypeKey) -> Tensor:
    """The cheapest way to make a Tensor. The array is clean, and has the key's shape and dtype."""
    result: Tensor = object.__new__(Tensor)
    result._data = array
    result._lent = None
    result._type = key
    return result


def view_of(lent: Array, key: TypeKey) -> Tensor:
    """A Tensor over memory that another has lent."""
    result = with_key(lent, key)
    result._lent = lent
    if not lent.flags.c_contiguous:
        del result._data  # `views.missing_attribute` makes it when it is needed.
    return result


def wrap(array: Array, type: TensorType | None = None) -> Tensor:
    """A Tensor over any array. Its labels and denotation come from `type`, the rest from itself."""
    # With a view of our own, nobody can reshape the data behind the type's back.
    array = clean(array).view()
    found = array_type(array)
    if type is not None:
        labels = type.labels if len(type.labels) == array.ndim and type.variadic_at is None else ()
        found = TensorType(found.dtype, found.shape, labels, type.denotation)
    return with_key(array, intern_type(found))


def unpickle_tensor(version: int, *fields: Any) -> Tensor:
    """What a pickle of a Tensor calls. Those of release 0.1.0 call `wrap` in this module."""
    if version > _PICKLE_VERSION:
        raise UnpicklingError("this Tensor was pickled by a newer shapeful: upgrade to read it")
    array, axes, denotation = fields
    return wrap(
        array, TensorType(shape=array.shape, labels=axes * any(axes), denotation=denotation)
    )


unpickle_tensor.__module__ = "shapeful"


def as_ndarrays(value: Any) -> Any:
    """The value with `.numpy()` of each Tensor, in lists and dicts too."""
    if isinstance(value, dict):
        return {name: as_ndarrays(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        items = [as_ndarrays(item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value.numpy() if isinstance(value, Tensor) else value


def type_of(value: Tensor | Array) -> TensorType:
    return value._type.type if isinstance(value, Tensor) else array_type(value)
