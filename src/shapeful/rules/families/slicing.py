"""Operators that cut, join, pad or repeat along axes."""

from collections.abc import Sequence
from typing import Final

from shapeful.algebra.facts import at_least, current_facts, equal, larger, smaller, unify
from shapeful.algebra.size import UNKNOWN, CannotTell, Size, ceil_divide, total
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    Choice,
    axis_index,
    broadcast,
    ints,
    known_axes,
    listed,
    require_choice,
    require_divisible,
    require_rank,
    require_sizes,
    resized,
    same_denotation,
    same_dim,
    scalar,
    shared_dims,
    unsized,
)
from shapeful.rules.registry import Ints, Rank1, rule

_FAR: Final = 2**31 - 1
"""Exporters write this, or more, for "to the end". No symbol is taken to be as large."""
_MAX_PARTS: Final = 2**16


def sliced_size(
    size: Size, start: Size | None, stop: Size | None, step: Size, *, onnx: bool = False
) -> Size:
    """How many elements `start:stop:step` takes. With `onnx`, bounds are clamped as Slice does."""
    if step == 0:
        raise ShapeError("the step of a slice cannot be 0")
    if (
        type(size) is int  # A range would hide the arithmetic from `runtime.shortcuts`.
        and isinstance(start, int | None)
        and isinstance(stop, int | None)
        and isinstance(step, int)
    ):
        return len(sliced_range(size, start, stop, step, onnx=onnx))
    if size == 0:
        return 0
    facts = current_facts()
    if size is not UNKNOWN and not at_least(size, 0):
        facts = facts.copy()
        facts.assume_at_least(size, 0)
    with facts.in_force():
        if at_least(step, 1):
            span = _position(stop, size, 0, size, size) - _position(start, size, 0, size, 0)
        elif at_least(-step, 1):
            first = _position(start, size, 0 if onnx else -1, size - 1, size - 1)
            span, step = first - _position(stop, size, -1, size - 1, -1), -step
        else:
            return UNKNOWN
        count = ceil_divide(span, step)
        return facts.simplify(count if at_least(span, 0) else larger(count, 0))


def sliced_range(size: int, start: int | None, stop: int | None, step: int, *, onnx: bool) -> range:
    # Going backwards from before the first element, NumPy takes nothing and ONNX takes that one.
    return range(size)[max(start, -size) if onnx and start is not None else start : stop : step]


def _position(bound: Size | None, size: Size, least: Size, most: Size, default: Size) -> Size:
    """Where a bound falls on an axis, from `least` to `most`."""
    if bound is None:
        return default
    if isinstance(bound, int) and abs(bound) >= _FAR and not isinstance(size, int):
        return most if bound > 0 else least if least == -1 else smaller(least, most)
    if bound == 0 and least == 0 and most is size:
        return 0
    from_front = at_least(bound, 0)
    if from_front is None:
        return UNKNOWN
    if from_front:
        return smaller(bound, most)
    position = larger(size + bound, least)
    return position if most is size or least == -1 else smaller(position, most)


def _common_length(*inputs: TensorType | None) -> int | None:
    """The length of small inputs that hold one entry for each axis, where any of them shows it."""
    sized = [each for each in inputs if each is not None and isinstance(each.shape[0], int)]
    for other in sized:
        if other.shape != sized[0].shape:
            raise ShapeError(f"{sized[0]} and {other} must have the same length")
    return next((size for each in sized if isinstance(size := each.shape[0], int)), None)


def _require_length(x: TensorType, count: int, what: str, data: TensorType) -> None:
    if unify(x.shape[0], count) is None:
        raise ShapeError(f"{x} must have length {count}: {what} {data}")


def _entries(x: TensorType, count: int) -> Sequence[Size]:
    return ints(x) if x.value is not None else [UNKNOWN] * count


@rule("Slice")
def SlicedShape(
    data: TensorType, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> TensorType:
    """Each of `axes` cut to `start:end:step`. Bounds past either end are clamped."""
    require_rank(data, 1)
    count = _common_length(starts, ends, axes, steps)
    if count is None:
        return unsized(data)
    if count > data.rank:
        raise ShapeError(f"{starts} is for {count} axes, but {data} has only {data.rank}")
    indices = known_axes(data, range(count) if axes is None else _entries(axes, count))
    if indices is None:
        return unsized(data)
    strides = [1] * count if steps is None else _entries(steps, count)
    cuts = zip(indices, _entries(starts, count), _entries(ends, count), strides, strict=True)
    return resized(
        data,
        {
            axis: sliced_size(data.shape[axis], start, end, step, onnx=True)
            for axis, start, end, step in cuts
        },
    )


@rule("Concat")
def AddGivenAxisSize(*inputs: TensorType, axis: int) -> TensorType:
    """The sizes on `axis` add up, and all the others must agree."""
    along = axis_index(inputs[0], axis)
    dims = shared_dims(inputs, apart=along)
    size = total([each.shape[along] for each in inputs])
    dims[along] = Dim(current_facts().simplify(size), dims[along].label)
    return tensor_of(dims, inputs[0].dtype, same_denotation(inputs))


@rule("Split")
def split(
    x: TensorType,
    split: Ints | None,
    *,
    axis: int,
    num_outputs: Size | None,
    outputs: int | None,
    version: int,
) -> list[TensorType]:
    along = axis_index(x, axis)
    size, what = x.shape[along], f"axis {axis} of {x}"
    if split is not None and num_outputs is not None:
        raise ShapeError("give either split or num_outputs, not both")
    if split is None and num_outputs is None and version >= 18:
        raise ShapeError("give either split or num_outputs")
    asked = num_outputs if split is None else split.shape[0]
    count = asked if isinstance(asked, int) else outputs
    if count is None:
        raise CannotTell
    if not 1 <= count <= _MAX_PARTS:
        raise ShapeError(f"gives 1 to {_MAX_PARTS} parts, not {count}")
    if outputs not in (None, count):
        raise ShapeError(f"gives {count} parts, but {outputs} outputs are wanted")
    if split is not None:
        sizes = _given_parts(size, split, count, what)
    elif num_outputs is None:
        sizes = [require_divisible(size, count, what)] * count
    else:
        sizes = _even_parts(size, count, what)
    return [resized(x, {along: part}) for part in sizes]


def _given_parts(size: Size, split: TensorType, count: int, what: str) -> list[Size]:
    parts = list(_entries(split, count))
    require_sizes(parts, split)
    known = total([part for part in parts if part is not UNKNOWN])
    if UNKNOWN in parts:
        fits = at_least(size, known) is not False
    else:
        fits = bool(
            equal(size, known)
            or current_facts().assume_exact(parts, size, known)
            or unify(size, known) is not None
        )
    if not fits:
        raise ShapeError(f"{split} adds up to {size_text(known)}, but {what} is {size_text(size)}")
    if parts.count(UNKNOWN) == 1:
        parts[parts.index(UNKNOWN)] = size - known
    return parts


def _even_parts(size: Size, count: int, what: str) -> list[Size]:
    """All as large as the first, but for the last, which takes what is left."""
    simplify = current_facts().simplify
    part = size // count if equal(size % count, 0) else simplify(ceil_divide(size, count))
    last = part if equal(size % count, 0) else simplify(size - part * (count - 1))
    if at_least(last, 0) is False:
        raise ShapeError(
            f"{what}, {size_text(size)}, is too small for {count - 1} parts of "
            f"{size_text(part)} and one more. Give the sizes with split"
        )
    return [*[part] * (count - 1), last]


@rule("Pad")
def PaddedShape(
    data: TensorType,
    pads: Ints,
    constant_value: TensorType | None = None,
    axes: Ints | None = None,
    *,
    mode: Choice = "constant",
) -> TensorType:
    """`pads` holds what goes before each of `axes`, then what goes after. A negative one crops."""
    require_choice("mode", mode, ("constant", "reflect", "edge", "wrap"))
    if constant_value is not None:
        scalar(constant_value)
    named = range(data.rank) if axes is None else listed(axes)
    if named is None:
        return unsized(data)
    count = len(named)
    _require_length(
        pads, 2 * count, "all the starts, then all the ends, for the padded axes of", data
    )
    if (indices := known_axes(data, named)) is None:
        return unsized(data)
    amounts, sizes = _entries(pads, 2 * count), {}
    for axis, before, after in zip(indices, amounts, amounts[count:], strict=False):
        sizes[axis] = size = data.shape[axis] + before + after
        if at_least(size, 0) is False:
            raise ShapeError(f"{pads} crops more than axis {axis} of {data} has")
        if data.shape[axis] == 0 and mode not in ("constant", UNKNOWN) and at_least(size, 1):
            raise ShapeError(f"axis {axis} of {data} is empty, so {mode} mode has nothing to copy")
    return resized(data, sizes)


@rule("Tile")
def TiledShape(x: TensorType, repeats: Ints) -> TensorType:
    """Each axis times its entry of `repeats`."""
    _require_length(repeats, x.rank, "one for each axis of", x)
    times = _entries(repeats, x.rank)
    require_sizes(times, repeats)
    return resized(x, {axis: size * times[axis] for axis, size in enumerate(x.shape)})


@rule("Expand")
def expand(x: TensorType, shape: Ints) -> TensorType:
    sizes = ints(shape)
    if -1 in sizes:
        raise ShapeError(f"{shape} holds -1. To keep the size of an axis, write 1")
    require_sizes(sizes, shape)
    target = tensor_of(sizes)
    return broadcast(x, target.called("shape") if x.name else target)


@rule("CenterCropPad")
def center_crop_pad(
    input_data: TensorType, shape: Ints, *, axes: tuple[Size, ...] | Size | None
) -> TensorType:
    named = range(input_data.rank) if axes is None else axes
    if not isinstance(named, Sequence) or (indices := known_axes(input_data, named)) is None:
        return unsized(input_data)
    _require_length(shape, len(indices), "one for each chosen axis of", input_data)
    sizes = _entries(shape, len(indices))
    require_sizes(sizes, shape)
    return resized(input_data, dict(zip(indices, sizes, strict=True)))


@rule("ReverseSequence")
def reverse_sequence(
    x: TensorType, sequence_lens: Rank1, *, batch_axis: int, time_axis: int
) -> TensorType:
    require_rank(x, 2)
    if {batch_axis, time_axis} != {0, 1}:
        raise ShapeError(
            f"batch_axis and time_axis must be 0 and 1 in either order, not {batch_axis} and "
            f"{time_axis}"
        )
    same_dim(x, batch_axis, sequence_lens, 0)
    for length in sequence_lens.value or ():
        if isinstance(length, int) and (
            length < 0 or at_least(x.shape[time_axis], length) is False
        ):
            raise ShapeError(
                f"{sequence_lens} holds {length}, which axis {time_axis} of {x} does not fit"
            )
    return x
