"""Reading a call's arguments for a table. `CannotTell` is raised for one that is not known."""

from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias, TypeGuard

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least, unify
from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Expr, Size, Variadic, is_vague
from shapeful.algebra.types import MAX_RANK, TensorType
from shapeful.analysis.plain import Many, Ratio, Value
from shapeful.errors import ShapeError
from shapeful.rules import find_operator
from shapeful.rules.guards import axis_index, axis_indices

DTypeRule: TypeAlias = Callable[..., DType]
"""(the array arguments) -> the result's dtype."""

_SCALARS: Final[dict[type, str]] = {
    bool: "bool", int: "int64", Expr: "int64", float: "float64", Ratio: "float64",
    complex: "complex128",
}  # fmt: skip


class Arrays(NamedTuple):
    """The arrays in a sequence: `items`, repeated `times` times."""

    items: Sequence[TensorType]
    times: Size = 1


def is_sequence(value: Value) -> TypeGuard[Sequence[Value]]:
    return type(value) in (tuple, list)


def is_size(value: Value) -> TypeGuard[Size]:
    return type(value) in (int, Expr)


def shaped(*shape: Size, dtype: DType = dtypes.ANY) -> TensorType:
    return TensorType(dtype, shape)


def array_of(value: Value, promoted: DTypeRule, depth: int = 0) -> TensorType:
    """The array made of a value, with the `promoted` dtype of its rows.

    A Python scalar is marked `literal`, since it is weakly typed.
    """
    if isinstance(value, TensorType):
        return TensorType(value.dtype, value.shape)
    if type(value) in _SCALARS:
        known = (value,) if is_size(value) else None
        huge = isinstance(value, int) and not -(2**63) <= value < 2**63
        dtype = dtypes.ANY if huge else dtypes.BY_NAME[_SCALARS[type(value)]]
        return TensorType(dtype, (), value=known, literal=True)
    if depth > MAX_RANK:
        return TensorType()
    if isinstance(value, Many):
        item = array_of(value.item, promoted, depth + 1)
        full = shaped(value.count, *item.shape, dtype=item.dtype)
        if at_least(value.count, 1):
            return full
        # Nothing is left of the items in an array that is made of none.
        return shaped(value.count, *[ANY_AXES] * bool(item.rank), dtype=item.dtype | dtypes.FLOAT64)
    if not is_sequence(value):
        return TensorType()
    if not value:
        return shaped(0, dtype=dtypes.FLOAT64)
    if any(type(item) is Variadic for item in value):
        return shaped(UNKNOWN, dtype=dtypes.INT64)
    rows = [array_of(item, promoted, depth + 1) for item in value]
    return shaped(len(rows), *_row_shape(rows), dtype=promoted(*rows))


def _row_shape(rows: Sequence[TensorType]) -> tuple[Size, ...]:
    definite = [row for row in rows if row.variadic_at is None]
    if not definite:
        return rows[0].shape if len({row.shape for row in rows}) == 1 else (ANY_AXES,)
    shape = definite[0].shape
    for row in definite:
        sizes = [unify(*pair) for pair in zip(shape, row.shape, strict=False)]
        if len(shape) != row.rank or None in sizes:
            raise ShapeError(f"the items of a list differ in shape: {shaped(*shape)} and {row}")
        shape = tuple(size for size in sizes if size is not None)
    return shape


def kept(first: TensorType, *_: TensorType) -> DType:
    """The dtype rule of a call that gives the dtype of its first array."""
    return first.dtype


def flag(value: Value) -> bool:
    if not isinstance(value, int):
        raise CannotTell
    return bool(value)


def number(value: Value) -> int:
    if not isinstance(value, int):
        raise CannotTell
    return int(value)


def size(value: Value) -> Size:
    """An int that the library refuses if it is negative."""
    if isinstance(value, TensorType) and value.value and not value.shape:
        value = value.value[0] if value.dtype <= dtypes.INTEGER else UNKNOWN
    return value if is_size(value) else UNKNOWN


def signed(value: Value) -> Size:
    """An int whose sign changes what it means. One that may have either sign is unknown."""
    found = size(value)
    decided = not is_vague(found) or at_least(found, 0) or at_least(0, found)
    return found if decided else UNKNOWN


def listed(value: Value) -> Sequence[Value]:
    """The items of an argument that is one number or a sequence of them."""
    if is_sequence(value) and not any(type(item) is Variadic for item in value):
        return value
    if is_size(value):
        return [value]
    if isinstance(value, TensorType) and value.rank <= 1:
        count = value.shape[0] if value.rank else 1
        if isinstance(count, int) and count <= MAX_RANK:
            return [size(value)] * count
    raise CannotTell


def new_shape(value: Value, parameter: str = "shape") -> tuple[Size, ...]:
    """The shape of an array to be made, which may hold `*batch`."""
    items = value if is_sequence(value) else listed(value)
    shape = tuple(item if isinstance(item, Variadic) else size(item) for item in items)
    runs = sum(type(each) is Variadic for each in shape)
    if runs > 1:
        raise CannotTell
    if any(type(each) is not Variadic and at_least(-1, each) for each in shape):
        raise ShapeError(f"{parameter} {shape} has a negative size")
    return shape


def one_axis(x: TensorType, axis: Value, rank: int | None = None) -> int:
    return axis_index(x, number(axis), rank)


def some_axes(x: TensorType, axis: Value, rank: int | None = None) -> list[int]:
    """None stands for all."""
    if axis is None:
        return list(range(x.rank))
    return axis_indices(x, [number(each) for each in listed(axis)], rank)


def constant(parameter: str, sizes: Sequence[Size]) -> TensorType:
    """A small input of an operator, which messages call by the library's name for it."""
    value = tuple(sizes)
    return TensorType(dtypes.INT64, (len(value),), value=value, name=f"{parameter} {value}")


def reshaped(x: TensorType, shape: Sequence[Size]) -> TensorType:
    """The same argument, as messages name it, seen with another shape."""
    return TensorType(x.dtype, tuple(shape), name=x.name)


def resized(x: TensorType, axis: int, *sizes: Size) -> TensorType:
    """With these sizes in place of one axis."""
    return reshaped(x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


def apply(operator: str, /, *inputs: TensorType | None, **attributes: Any) -> TensorType:
    """The shape that an ONNX operator's rule gives, with the dtype of its first input."""
    result = find_operator(operator).shapes(inputs, attributes, 1)[0]
    if not isinstance(result, TensorType) or result.variadic_at is not None:
        raise CannotTell
    return reshaped(inputs[0] or result, result.shape)
