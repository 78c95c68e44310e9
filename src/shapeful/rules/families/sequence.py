"""Sequences and optionals."""

from collections.abc import Sequence

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, equal, unify
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, Size, ceil_divide, total
from shapeful.algebra.types import (
    MAX_VALUES,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    join,
    sequence_of,
    size_text,
    tensor_of,
)
from shapeful.errors import DTypeError, ShapeError
from shapeful.rules.guards import (
    axis_index,
    dtype_numbered,
    ints,
    require_rank,
    require_sizes,
    scalar,
    size_from,
    with_size,
)
from shapeful.rules.operator import named_input, shape_by
from shapeful.rules.ranks import Inputs, over_ranks
from shapeful.rules.registry import AnyRank, Known, rule


def element_of(sequence: SequenceType) -> TensorType:
    if not isinstance(sequence.element, TensorType):
        raise DTypeError("the sequence must hold tensors")
    return sequence.element


def _index(position: TensorType | None, length: Size, places: Size) -> int | None:
    """The position counted from the front, if known. It is the last of `places` by default."""
    index = places - 1
    if position is not None:
        if position.variadic_at is not None or not isinstance(given := scalar(position), int):
            return None
        if at_least(length, -given) is False or at_least(given, places):
            raise ShapeError(f"{position} is out of range for a sequence of {size_text(length)}")
        index = given + length if given < 0 else given
    return index if isinstance(index, int) else None


@rule("SequenceEmpty")
def sequence_empty(*, dtype: Size = 1) -> SequenceType:
    return SequenceType(TensorType(dtype_numbered(dtype)), 0, ())


@rule("SequenceConstruct")
def sequence_construct(*inputs: AnyRank) -> SequenceType:
    dtype = dtypes.ANY.intersection(*(each.dtype for each in inputs))
    return sequence_of([each.with_dtype(dtype) for each in inputs])


@rule("SequenceLength")
def sequence_length(input_sequence: SequenceType) -> TensorType:
    return TensorType(shape=(), value=(input_sequence.length,))


@rule("SequenceAt")
def sequence_at(input_sequence: SequenceType, position: Known) -> TensorType:
    _, length, items = input_sequence
    index = _index(position, length, length)
    return element_of(input_sequence) if index is None or items is None else items[index]


@rule("SequenceInsert")
def sequence_insert(
    input_sequence: SequenceType, tensor: AnyRank, position: Known | None
) -> SequenceType:
    element, (_, length, items) = element_of(input_sequence), input_sequence
    dtype = element.dtype & tensor.dtype
    if not dtype:
        raise DTypeError(
            f"{tensor} is {dtypes.describe(tensor.dtype)}, but the sequence holds "
            f"{dtypes.describe(element.dtype)}"
        )
    index, tensor = _index(position, length, length + 1), tensor.with_dtype(dtype)
    if length == 0:
        return sequence_of([tensor])
    common = join([element.with_dtype(dtype), tensor])
    if index is None or items is None or len(items) >= MAX_VALUES:
        return SequenceType(common, length + 1)
    return SequenceType(common, length + 1, (*items[:index], tensor, *items[index:]))


@rule("SequenceErase")
def sequence_erase(input_sequence: SequenceType, position: Known | None) -> SequenceType:
    element, length, items = input_sequence
    if length == 0:
        raise ShapeError("the sequence is empty")
    index = _index(position, length, length)
    if index is None or items is None:
        return SequenceType(element, length - 1)
    left = items[:index] + items[index + 1 :]
    return sequence_of(left) if left else SequenceType(element, 0, ())


@rule("SplitToSequence")
def split_to_sequence(
    input: TensorType, split: Known | None, *, axis: int, keepdims: int
) -> SequenceType:
    at = axis_index(input, axis)
    whole = input.shape[at]

    def parts(part: TensorType, count: Size) -> SequenceType:
        if isinstance(count, int) and count <= MAX_VALUES:
            return SequenceType(part, count, (part,) * count)
        return SequenceType(part, count)

    if split is None:
        without = input.with_dims(input.dims[:at] + input.dims[at + 1 :])
        return parts(with_size(input, at, 1) if keepdims else without, whole)
    require_rank(split, 0, 1)
    if split.rank == 0:
        step = size_from(split, 1)
        count = ceil_divide(whole, step)
        if equal(whole % step, 0):
            return parts(with_size(input, at, step), count)
        if isinstance(count, Expr) or count > MAX_VALUES:
            return SequenceType(with_size(input, at, UNKNOWN), count)
        sizes: Sequence[Size] = [*[step] * (count - 1), whole - step * (count - 1)]
    elif split.value is None:
        return parts(with_size(input, at, UNKNOWN), split.shape[0])
    else:
        sizes = ints(split)
        require_sizes(sizes, split)
        if unify(total(list(sizes)), whole) is None:
            raise ShapeError(
                f"{split} adds up to {size_text(total(list(sizes)))}, but {input} has "
                f"{size_text(whole)} on axis {at}"
            )
    return sequence_of([with_size(input, at, size) for size in sizes]) if sizes else parts(input, 0)


@rule("ConcatFromSequence")
def concat_from_sequence(input_sequence: SequenceType, *, axis: int, new_axis: int) -> ValueType:
    if input_sequence.length == 0:
        raise ShapeError("the sequence is empty")
    element, (_, length, items) = element_of(input_sequence), input_sequence

    def concatenate(inputs: Inputs) -> list[TensorType]:
        tensors = [each for each in inputs if isinstance(each, TensorType)]
        if new_axis:
            tensors = [_with_new_axis(each, axis) for each in tensors]
        result = shape_by("Concat", *tensors, axis=axis)
        return [result if items else with_size(result, axis, result.shape[axis] * length)]

    named = [named_input(each, f"item {at}") for at, each in enumerate(items or ())]
    try:
        return over_ranks(concatenate, named or [named_input(element, "each item")], abs(axis))[0]
    except CannotTell:
        return TensorType(element.dtype)


def _with_new_axis(x: TensorType, axis: int) -> TensorType:
    at = axis_index(x, axis, x.rank + 1)
    return x.with_dims([*x.dims[:at], 1, *x.dims[at:]])._replace(name=x.name)


@rule("Optional")
def optional(input: AnyRank | SequenceType | None, *, type: ValueType | Expr | None) -> ValueType:
    if input is not None:
        return OptionalType(input)
    if type is None:
        raise ShapeError("give either an input or the attribute type")
    return OptionalType(type if isinstance(type, ValueType) else TensorType())


@rule("OptionalGetElement")
def optional_get_element(input: AnyRank | SequenceType | OptionalType) -> ValueType:
    return input.element if isinstance(input, OptionalType) else input


@rule("OptionalHasElement")
def optional_has_element() -> TensorType:
    return tensor_of(())
