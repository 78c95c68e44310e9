"""Making tensors."""

from collections.abc import Callable, Sequence
from operator import index
from typing import Any, Final, SupportsIndex, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import Expr
from shapeful.algebra.types import MAX_RANK, TensorType, default_dtype, literal_type
from shapeful.errors import DenotationError, DTypeError, ShapeError
from shapeful.ndarrays import (
    NUMPY_OWN,
    Array,
    DTypeLike,
    clean,
    from_numpy_dtype,
    read_dtype,
    to_numpy_dtype,
)
from shapeful.runtime import dispatch, nested_lists
from shapeful.runtime.interning import plain_key
from shapeful.runtime.stand_ins import plain
from shapeful.runtime.tensor import Tensor, with_key, wrap

Shape: TypeAlias = "int | Tensor | Sequence[int | Tensor]"
Axes: TypeAlias = Sequence[str | None] | None

_USUAL_DTYPES: Final = {
    form: dtype for dtype in map(np.dtype, NUMPY_OWN) for form in (dtype, dtype.type, dtype.name)
}
_PYTHON: Final = frozenset((bool, int, float, complex))


def tensor(
    data: object,
    dtype: DTypeLike | None = None,
    *,
    axes: Axes = None,
    denotation: str | None = None,
) -> Tensor:
    """A Tensor of an array, of Python numbers or strings, or of anything with DLPack.

    >>> tensor([[1.0, 2.0]], axes=("Batch", None))
    Float32[Tensor, "Batch=1 2"] [[1., 2.]]

    An ordinary ndarray is not copied. Python floats become float32, and ints int64. A Tensor keeps
    the labels and the denotation that are not given.
    """
    wanted = None if dtype is None else read_dtype(dtype)
    if dispatch.TRACER.get():
        data = plain(data, lambda each: each.plain(wanted))
    if isinstance(data, Tensor):
        result = data if wanted is None or wanted == data._type.type.dtype else _cast(data, wanted)
    elif isinstance(data, np.ndarray):
        result = wrap(data if wanted is None else _converted(clean(data), wanted))
    elif dispatch.TRACER.get() and nested_lists.holds(data, (Tensor, Expr)):
        result = assemble(data, wanted)
    else:
        result = wrap(_read(data, wanted))
    return result if axes is None and denotation is None else _labelled(result, axes, denotation)


def zeros(
    shape: Shape,
    dtype: DTypeLike = np.float32,
    *,
    axes: Axes = None,
    denotation: str | None = None,
) -> Tensor:
    """A Tensor of zeros."""
    if axes is denotation is None and (quick := _by_numpy(np.zeros, shape, dtype)) is not None:
        return quick
    zero = "" if _read_beside(shape, dtype) == dtypes.STRING else 0
    return full(shape, zero, dtype, axes=axes, denotation=denotation)


def ones(
    shape: Shape,
    dtype: DTypeLike = np.float32,
    *,
    axes: Axes = None,
    denotation: str | None = None,
) -> Tensor:
    """A Tensor of ones."""
    if axes is denotation is None and (quick := _by_numpy(np.ones, shape, dtype)) is not None:
        return quick
    _read_beside(shape, dtype)
    return full(shape, 1, dtype, axes=axes, denotation=denotation)


def full(
    shape: Shape,
    value: float | str | np.generic | Tensor,
    dtype: DTypeLike | None = None,
    *,
    axes: Axes = None,
    denotation: str | None = None,
) -> Tensor:
    """A Tensor with one value everywhere. Its dtype is that of `tensor(value)` unless given."""
    fill = tensor(value, dtype)
    if fill.ndim:
        raise ShapeError(f"full: the value must be a single number, not {fill._type.type}")
    sizes = tuple(nested_lists.spread((shape,)))
    if dispatch.TRACER.get():
        result = dispatch.apply("Expand", (fill, sizes))
    else:
        result = wrap(np.full(_sizes(sizes), fill._data, fill.dtype))
    return tensor(result, axes=axes, denotation=denotation)


def _by_numpy(make: Callable[..., Array], shape: Any, dtype: Any) -> Tensor | None:
    """The usual eager call, at little more than NumPy's cost. None for any other."""
    if type(shape) not in (tuple, int) or dispatch.TRACER.get():
        return None
    try:
        array = make(shape, _USUAL_DTYPES[dtype])
    except (KeyError, TypeError, ValueError):
        return None
    return with_key(array, plain_key(array.dtype, array.shape))


def assemble(data: Any, dtype: DType | None = None) -> Tensor:
    """One Tensor of nested lists that hold Tensors or symbolic sizes among their numbers."""

    def first_dtype(item: object) -> DType | None:
        if isinstance(item, tuple | list):
            return next(filter(None, map(first_dtype, item)), None)
        return item._type.type.dtype if isinstance(item, Tensor) else None

    def build(item: Any, dtype: DType) -> Tensor:
        if isinstance(item, Tensor):
            return item
        if nested_lists.holds(item, Tensor):
            rows = [dispatch.apply("Unsqueeze", (build(row, dtype), (0,))) for row in item]
            return dispatch.apply("Concat", rows, {"axis": 0})
        if not dtype <= literal_type(item).dtype:
            raise DTypeError(f"{item!r:.60} does not fit {dtypes.describe(dtype)}")
        if nested_lists.holds(item, Expr):
            return _cast(dispatch.apply("Identity", (item,)), dtype)
        return tensor(item, min(dtype))

    own = first_dtype(data) or dtype or default_dtype(literal_type(data).dtype)
    result = build(data, own)
    return result if dtype is None or dtype == own else _cast(result, dtype)


def _cast(x: Tensor, dtype: DType) -> Tensor:
    return x.astype(to_numpy_dtype(dtype))


def _read_beside(shape: Shape, dtype: DTypeLike) -> DType:
    """In `zeros(2, 3)`, the second size would pass for ONNX's number of a dtype."""
    if isinstance(shape, int | Expr) and isinstance(dtype, int | Expr):
        raise ShapeError(f"write the shape as one tuple, such as ({shape}, {dtype})")
    return read_dtype(dtype)


def _sizes(sizes: tuple[object, ...]) -> list[int]:
    found = [index(size) for size in sizes if isinstance(size, SupportsIndex)]
    if len(found) != len(sizes) or min(found, default=0) < 0 or len(found) > MAX_RANK:
        raise ShapeError(f"a shape is up to {MAX_RANK} integers, none negative, not {sizes}")
    return found


def _converted(array: Array, dtype: DType) -> Array:
    if dtype == dtypes.STRING and array.dtype != object:
        return array.astype(str)
    try:
        return array.astype(to_numpy_dtype(dtype), copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise DTypeError(f"the data does not fit {dtypes.describe(dtype)}: {error}") from None


def _read(data: Any, dtype: DType | None) -> Array:
    if type(data).__name__ == "TensorProto":
        from shapeful.runtime.protos import from_proto

        data = from_proto(data)
    if not isinstance(data, list | tuple | range | int | float | complex | str | bytes):
        only_dlpack = hasattr(data, "__dlpack__") and not hasattr(data, "__array__")
        array = np.from_dlpack(data) if only_dlpack else np.asarray(data)
        if array.dtype == object and not array.ndim:
            raise DTypeError(f"{type(data).__name__} is not a tensor, a number or a string")
        return array if dtype is None else _converted(clean(array), dtype)
    try:
        array = np.array(data)
    except ValueError as error:
        raise ShapeError(f"the nested lists do not form a tensor: {error}") from None
    if array.dtype.kind in "SU":
        # NumPy would drop trailing NULs, and spell out any numbers among the strings.
        array = clean(np.array(data, object))
    elif array.dtype.kind != "b" or dtype is not None:
        own = _dtype_of_items(data)
        return _numbers(data, array, dtype or own)
    return array if dtype is None else _converted(array, dtype)


def _dtype_of_items(data: Any) -> DType:
    """That of any arrays and Tensors among the items, which Python's numbers take if they can."""
    items = [data]
    while not (kinds := set(map(type, items))).isdisjoint((list, tuple)):
        items = [i for row in items for i in (row if isinstance(row, list | tuple) else [row])]
    own = {item.dtype for item in items if hasattr(item, "dtype")} if kinds - _PYTHON else ()
    if not own and not all(issubclass(kind, (*_PYTHON, Sequence)) for kind in kinds):
        odd = next(kind for kind in kinds if not issubclass(kind, tuple(_PYTHON)))
        raise DTypeError(f"{odd.__name__} is not a tensor, a number or a string")
    if own:
        return from_numpy_dtype(np.result_type(*own, *(kind() for kind in kinds & _PYTHON)))
    if complex in kinds:
        return dtypes.BY_NAME["complex64"]
    whole = kinds and not any(issubclass(kind, float) for kind in kinds)
    return dtypes.INT64 if whole else dtypes.FLOAT32


def _numbers(data: Any, array: Array, dtype: DType) -> Array:
    """Python's numbers, which NumPy has read as `array`, in the dtype that we give them."""
    if dtype <= dtypes.INTEGER and array.size and array.dtype.kind != "c":
        exact = array if array.dtype.kind in "iub" else np.array(data, object)
        for bound in (exact.min(), exact.max()) if exact.ndim else (exact.item(),):
            if not -1e20 < bound < 1e20 or not dtype <= dtypes.holding(int(bound)):
                raise DTypeError(f"{bound} does not fit {dtypes.describe(dtype)}")
        return _converted(exact, dtype)
    return _converted(array, dtype)


def _labelled(x: Tensor, axes: Axes, denotation: str | None) -> Tensor:
    type = x._type.type
    if isinstance(axes, str):
        raise DenotationError(f"axes holds a label or None for each axis, so it is not {axes!r}")
    labels = type.labels if axes is None else tuple(axes)
    if axes is not None and len(labels) != type.rank:
        raise ShapeError(f"axes {labels} has {len(labels)} labels, but {type} has {type.rank} axes")
    for label in labels:
        if label is not None and not (isinstance(label, str) and label.isidentifier()):
            raise DenotationError(f'a label is a name such as "Batch", or None, not {label!r}')
    if denotation is not None and not (isinstance(denotation, str) and denotation):
        raise DenotationError(f'a denotation is a name such as "Image", not {denotation!r}')
    labels = labels if any(labels) else ()
    return x._retyped(TensorType(type.dtype, type.shape, labels, denotation or type.denotation))
