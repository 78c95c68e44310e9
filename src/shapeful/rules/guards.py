"""The checks and small steps that rules are made of. Each guard words its own error."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least, current_facts, equal, larger, unify
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, Size, is_vague, product, stretched
from shapeful.algebra.types import MAX_VALUES, Dim, Element, TensorType, size_text, tensor_of
from shapeful.errors import DenotationError, DTypeError, ShapeError

Choice: TypeAlias = str | Expr
"""A string attribute that leaves most of the shape known even when it is `UNKNOWN`."""


def require_choice(name: str, value: Choice, choices: Sequence[str]) -> None:
    if isinstance(value, str) and value not in choices:
        raise ShapeError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_flag(name: str, value: Size) -> None:
    if isinstance(value, int) and value not in (0, 1):
        raise ShapeError(f"{name} must be 0 or 1, not {value}")


def require_at_least(what: str, size: Size, least: Size) -> None:
    """A symbol passes if it may be large enough."""
    if at_least(size, least) is False:
        raise ShapeError(f"{what} must be at least {size_text(least)}, not {size_text(size)}")


def require_rank(x: TensorType, least: int, most: int | None = None) -> None:
    """With no `most`, any rank from `least` up."""
    if x.rank < least or (most is not None and x.rank > most):
        wanted = f"at least {least}" if most is None else f"{least} to {most}"
        wanted = str(least) if most == least else wanted
        raise ShapeError(f"{x} must have {wanted} {'axis' if (most or least) == 1 else 'axes'}")


def axis_index(x: TensorType, axis: Size, rank: int | None = None) -> int:
    """The axis counted from the front. Give `rank` if it counts the axes of the result."""
    if not isinstance(axis, int):
        raise CannotTell
    rank = x.rank if rank is None else rank
    if not -rank <= axis < rank:
        allowed = f"from {-rank} to {rank - 1}" if rank else "none"
        raise ShapeError(f"axis {axis} is out of range for {x}, which allows {allowed}")
    return axis % rank


def axis_indices(x: TensorType, axes: Sequence[Size], rank: int | None = None) -> list[int]:
    indices = [axis_index(x, axis, rank) for axis in axes]
    if len(set(indices)) != len(indices):
        raise ShapeError(f"axes {tuple(axes)} name an axis of {x} twice")
    return indices


def elements(x: TensorType) -> tuple[Element, ...]:
    """The contents, with `UNKNOWN` for each not known. `CannotTell` if their count is not."""
    if x.value is not None:
        return x.value
    count = product(x.shape)
    if not isinstance(count, int) or count > MAX_VALUES:
        raise CannotTell
    return (UNKNOWN,) * count


def ints(x: TensorType) -> tuple[Size, ...]:
    """`elements` of an integer tensor."""
    return tuple(item if isinstance(item, int | Expr) else UNKNOWN for item in elements(x))


def scalar(x: TensorType) -> Element:
    """The one element of an input that may have no axes, or one axis of size 1."""
    if x.rank > 1 or (x.rank == 1 and unify(x.shape[0], 1) is None):
        raise ShapeError(f"{x} must be a single number")
    return x.value[0] if x.value else UNKNOWN


def dtype_numbered(number: Size) -> DType:
    """The dtype that an attribute such as `to` names."""
    if not isinstance(number, int):
        return dtypes.ANY
    if number not in dtypes.ONNX_NAMES:
        raise DTypeError(f"{number} is not the number of an ONNX dtype")
    return dtypes.BY_NAME[dtypes.ONNX_NAMES[number]]


def require_size(x: TensorType, axis: int, size: Size, why: str) -> Size:
    """The axis must have this size. `why` finishes "..., but needs 8 ", as in "to match W"."""
    found = unify(x.shape[axis], size)
    if found is None:
        raise ShapeError(
            f"{x} has {size_text(x.shape[axis])} on axis {axis}, but needs {size_text(size)} {why}"
        )
    return found


def require_shape(x: TensorType, shape: Sequence[Size], why: str) -> None:
    if x.rank != len(shape) or any(
        unify(*pair) is None for pair in zip(x.shape, shape, strict=True)
    ):
        raise ShapeError(f"{x} must be {tensor_of(shape)} {why}")


def require_divisible(size: Size, divisor: Size, what: str) -> Size:
    """The quotient. A symbol passes if it may divide, and from then on does. `what` names it."""
    if divisor == 0 or at_least(size % divisor, 1):
        raise ShapeError(f"{what}, {size_text(size)}, is not a multiple of {size_text(divisor)}")
    if isinstance(remainder := size % divisor, Expr) and not remainder.vague:
        current_facts().assume_equal(remainder, 0)
    return size // divisor


def same_label(a: TensorType, a_axis: int, b: TensorType, b_axis: int) -> str | None:
    """The label of two axes that meet."""
    left = a.labels[a_axis] if a.labels else None
    right = b.labels[b_axis] if b.labels else None
    if left and right and left != right:
        raise DenotationError(
            f"{left} on axis {a_axis} of {a} meets {right} on axis {b_axis} of {b}"
        )
    return left or right


def same_dim(a: TensorType, a_axis: int, b: TensorType, b_axis: int, hint: str = "") -> Dim:
    """Two axes that must be the same, in label and in size."""
    label = same_label(a, a_axis, b, b_axis)
    size = unify(a.shape[a_axis], b.shape[b_axis])
    if size is None:
        raise _mismatch(a, a_axis, b, b_axis, hint)
    return Dim(size, label)


def same_denotation(tensors: Sequence[TensorType]) -> str | None:
    """The denotation of tensors that meet."""
    marked = [each for each in tensors if each.denotation]
    for other in marked:
        if other.denotation != marked[0].denotation:
            raise DenotationError(
                f"{marked[0]} denotes {marked[0].denotation}, "
                f"but {other} denotes {other.denotation}"
            )
    return marked[0].denotation if marked else None


def _mismatch(a: TensorType, a_axis: int, b: TensorType, b_axis: int, hint: str) -> ShapeError:
    left, right = a.shape[a_axis], b.shape[b_axis]
    for whole, rounded in ((left, right), (right, left)):
        for divisor in (2, 3, 4, 8, 16, 32, 64):
            if not hint and isinstance(whole, Expr) and rounded == whole // divisor * divisor:
                hint = f"If {whole} is a multiple of {divisor}, say so with an assert"
    return ShapeError(
        f"{a} has {size_text(left)} on axis {a_axis}, but {b} has {size_text(right)} on axis "
        f"{b_axis}" + (f". {hint}" if hint else "")
    )


def broadcast_sizes(a: Size, b: Size) -> Size | None:
    """What two sizes broadcast to, or None if they do not."""
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, int) and isinstance(b, int):
        return None
    if equal(a, 1) or equal(b, 1):
        return b if equal(a, 1) else a
    for loose, other in ((a, b), (b, a)):
        if stretched(loose) != loose:
            if stretched(other) != other or is_vague(other):
                return UNKNOWN
            return unify(other, stretched(loose))
    facts = current_facts()
    a_yields, b_yields = facts.may_stretch(a, b), facts.may_stretch(b, a)
    if a_yields and b_yields:
        return larger(a, b) if at_least(a, 1) and at_least(b, 1) else UNKNOWN
    if a_yields or b_yields:
        return b if a_yields else a
    if not is_vague(a) and not is_vague(b):
        return unify(a, b)
    if equal(a, b) or (equal(a, 1) is False and equal(b, 1) is False):
        return unify(a, b)
    for size, other in ((a, b), (b, a)):
        # A symbol may be 1, and then the other size wins, unless that is no larger.
        if size == 0 or at_least(size, 2) or (at_least(size, other) and at_least(other, 1)):
            return size
    return UNKNOWN


def broadcast(*tensors: TensorType, skip: int = 0) -> TensorType:
    """NumPy's broadcasting, of all but the last `skip` axes of each. The dtype is the first's."""
    first = tensors[0]
    if not skip and all(each[1:4] in (first[1:4], ((), (), None)) for each in tensors):
        return first if first.value is None else first.with_dtype(first.dtype)
    dims = []
    for axis in range(-max(each.rank for each in tensors), -skip):
        size: Size = 1
        sized = labelled = None
        for each in tensors:
            if each.rank < -axis:
                continue
            merged = broadcast_sizes(size, each.shape[axis]) if sized else each.shape[axis]
            if each.labels and each.labels[axis]:
                same_label(labelled or each, axis, each, axis)
                labelled = each
            if merged is None:
                raise _mismatch(sized or first, axis, each, axis, "")
            if not sized or (merged is not size and merged != size):
                size, sized = merged, each
        dims.append(Dim(size, labelled.labels[axis] if labelled else None))
    return tensor_of(dims, first.dtype, same_denotation(tensors))


def broadcast_to(x: TensorType, target: TensorType) -> None:
    """`x` must stretch to the target's shape, which stays as it is."""
    if x.rank > target.rank:
        raise ShapeError(f"{x} has more axes than {target}, to which it must broadcast")
    for axis in range(-x.rank, 0):
        same_label(target, axis, x, axis)
        size = x.shape[axis]
        if equal(size, 1) or current_facts().may_stretch(size, target.shape[axis]):
            continue
        if unify(stretched(size), target.shape[axis]) is None:
            raise _mismatch(x, axis, target, axis, "")


def listed(x: TensorType) -> tuple[Size, ...] | None:
    """`ints`, or None if their count is not known."""
    try:
        return ints(x)
    except CannotTell:
        return None


def known_axes(
    x: TensorType, axes: Sequence[Size] | None, rank: int | None = None
) -> list[int] | None:
    """`axis_indices`, or None if any is not known. Those that are known are still checked."""
    if axes is None:
        return None
    indices = axis_indices(x, [axis for axis in axes if isinstance(axis, int)], rank)
    return indices if len(indices) == len(axes) else None


def require_sizes(sizes: Sequence[Size], source: object) -> None:
    """None of the sizes, which `source` holds, may be negative."""
    for size in sizes:
        if at_least(size, 0) is False:
            raise ShapeError(f"{source} holds {size_text(size)}, but a size cannot be negative")


def resized(x: TensorType, sizes: Mapping[int, Size]) -> TensorType:
    """The tensor with new sizes on some axes, counted from the front. They keep their labels."""
    shape = tuple(sizes.get(axis, size) for axis, size in enumerate(x.shape))
    return TensorType(x.dtype, shape, x.labels, x.denotation)


def unsized(x: TensorType) -> TensorType:
    """The same axes, each of unknown size."""
    return resized(x, dict.fromkeys(range(x.rank), UNKNOWN))


def shared_dims(tensors: Sequence[TensorType], apart: int | None = None) -> list[Dim]:
    """The axes of tensors that must have one shape, but for their sizes on the axis `apart`."""
    first = tensors[0]
    for other in tensors:
        if other.rank != first.rank:
            raise ShapeError(f"{first} and {other} must have the same number of axes")
    dims = []
    for axis in range(first.rank):
        sized = labelled = first
        size, label = first.shape[axis], same_label(first, axis, first, axis)
        for other in tensors[1:]:
            if other.labels and other.labels[axis]:
                label, labelled = same_label(labelled, axis, other, axis), other
            if axis != apart and other.shape[axis] != size:
                size = same_dim(sized, axis, other, axis).size
                sized = other if size == other.shape[axis] else sized
        dims.append(Dim(size, label))
    return dims


def with_size(x: TensorType, axis: int, size: Size) -> TensorType:
    """`resized` on one axis, which may count from the back."""
    return resized(x, {axis % x.rank: size})


def size_from(x: TensorType, least: int = 0) -> Size:
    """The `scalar` of an input that gives a length or a count."""
    size = scalar(x)
    if not isinstance(size, int | Expr):
        return UNKNOWN
    require_at_least(str(x), size, least)
    return size
