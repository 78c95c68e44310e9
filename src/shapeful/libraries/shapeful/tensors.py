"""Tensor's own methods, and the functions that make one, on plain values."""

from collections.abc import Mapping, Sequence

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, Variadic
from shapeful.algebra.types import Dim, Element, TensorType, default_dtype
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.libraries.arguments import is_sequence, is_size
from shapeful.libraries.numpy.arguments import dtype_named
from shapeful.libraries.shapeful import operators
from shapeful.libraries.shapeful.inputs import as_tensor, dtype_number
from shapeful.rules import find_operator
from shapeful.rules.indexing import Index, indexed
from shapeful.rules.python_operators import ON_BOOL


def _apply(name: str, *inputs: Value, **attributes: Value) -> Value:
    return operators.call(find_operator(name), inputs, attributes)


def operator(name: str, step: int, args: Sequence[Value], _: Mapping[str, Value]) -> Value:
    """`step` is -1 for a reflected one."""
    x = args[0]
    on_bool = isinstance(x, TensorType) and x.dtype == dtypes.BOOL
    if isinstance(x, TensorType) and name in ON_BOOL and not on_bool and "bool" in x.dtype:
        name = "Equal" if len(args) == 2 else "Identity"
        found = _apply(name, *args[::step])
        return found.with_dtype(x.dtype) if isinstance(found, TensorType) else found
    return _apply(ON_BOOL.get(name, name) if on_bool else name, *args[::step])


def rounded(name: str, step: int, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """One whose elements are not those of the operator that gives its type."""
    result = operator(name, step, args, kwargs)
    return result.with_dtype(result.dtype) if isinstance(result, TensorType) else result


def _spread(given: Sequence[Value]) -> Value:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    lone = given[0] if len(given) == 1 else 0
    number = isinstance(lone, int | Expr) or (isinstance(lone, TensorType) and not lone.shape)
    return tuple(given) if number else lone


def reshape(x: Value, *shape: Value) -> Value:
    return _apply("Reshape", x, _spread(shape), allowzero=1)


def transpose(x: Value, *axes: Value) -> Value:
    order = _spread(axes)
    if is_sequence(order):
        count = len(order)
        order = tuple(a + count if isinstance(a, int) and -count <= a < 0 else a for a in order)
    return _apply("Transpose", x, perm=order or None)


def astype(x: Value, dtype: Value) -> Value:
    return _apply("Cast", x, to=dtype_number(dtype))  # type: ignore[arg-type]


def _as_index(value: Value) -> Index:
    if isinstance(value, slice):
        parts = (value.start, value.stop, value.step)
        return slice(*(each if each is None or is_size(each) else UNKNOWN for each in parts))
    if value is None or value is ... or is_size(value):
        return value
    tensor = as_tensor(value)
    return tensor._replace(dtype=default_dtype(tensor.dtype)) if tensor.literal else tensor


def select(x: TensorType, index: Value) -> Value:
    items = index if type(index) is tuple else [index]
    # What is not followed may be a slice or a whole tuple.
    if isinstance(index, Many) or any(each is OPAQUE or type(each) is Variadic for each in items):
        return TensorType(x.dtype)
    try:
        return indexed(x, [_as_index(item) for item in items])
    except TensorTypeError as error:
        raise type(error)(f"indexing: {error}") from None


def _with_dtype(data: Value, dtype: Value) -> TensorType:
    x = as_tensor(data)
    wanted = default_dtype(x.dtype) if x.literal else x.dtype
    if x.literal and x.shape and 0 in x.shape:
        wanted = dtypes.ANY
    wanted = wanted if dtype is None else dtype_named(dtype)
    exact = wanted <= x.dtype and all(_is_exact(each, wanted) for each in x.value or ())
    return x.with_dtype(wanted)._replace(value=x.value if exact else None)


def _is_exact(element: Element, dtype: dtypes.DType) -> bool:
    if type(element) is not float:
        return len(dtype) == 1 and dtype <= dtypes.INTEGER
    small = element.is_integer() and abs(element) <= 256
    return dtype == dtypes.FLOAT32 or (small and dtype <= {"float64", "float16", "bfloat16"})


def _labelled(x: TensorType, axes: Value, denotation: Value) -> TensorType:
    if denotation is not None:
        x = x._replace(denotation=denotation if isinstance(denotation, str) else None)
    if axes is None:
        return x
    if is_sequence(axes) and x.shape == (ANY_AXES,):
        x = x._replace(shape=(UNKNOWN,) * len(axes))
    if not is_sequence(axes) or x.variadic_at is not None:
        return x._replace(labels=())
    if len(axes) != x.rank:
        raise ShapeError(f"axes has {len(axes)} labels, but {x} has {x.rank} axes")
    return x.with_dims(map(Dim, x.shape, [e if isinstance(e, str) else None for e in axes]))


def tensor(
    data: Value, dtype: Value = None, *, axes: Value = None, denotation: Value = None
) -> Value:
    return _labelled(_with_dtype(data, dtype), axes, denotation)


def full(
    shape: Value, value: Value, dtype: Value = None, *, axes: Value = None, denotation: Value = None
) -> Value:
    x = _apply("ConstantOfShape", (shape,) if is_size(shape) else shape)
    assert isinstance(x, TensorType)
    return _labelled(x.with_dtype(_with_dtype(value, dtype).dtype), axes, denotation)


def zeros(
    shape: Value, dtype: Value = None, *, axes: Value = None, denotation: Value = None
) -> Value:
    return full(shape, 0.0, dtype, axes=axes, denotation=denotation)
