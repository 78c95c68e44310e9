"""Operators that regroup or reorder axes, and keep every element."""

from collections.abc import Sequence

from shapeful.algebra.facts import at_least, current_facts, equal, unify
from shapeful.algebra.size import (
    UNKNOWN,
    CannotTell,
    Expr,
    Size,
    divisions_in,
    extreme,
    is_vague,
    product,
)
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import DenotationError, ShapeError
from shapeful.rules.guards import (
    ints,
    known_axes,
    require_at_least,
    require_divisible,
    require_size,
    resized,
)
from shapeful.rules.registry import Ints, Rank4, rule


def _places(shape: Sequence[Size], axes: range) -> dict[tuple[Size, Size], list[int]]:
    """The axes by their size and the count of elements that come before, while that is known."""
    places: dict[tuple[Size, Size], list[int]] = {}
    before: Size = 1
    for axis in axes:
        if shape[axis] is UNKNOWN:
            break
        places.setdefault((before, shape[axis]), []).append(axis)
        before *= shape[axis]
    return places


def _regrouped(x: TensorType, shape: Sequence[Size], kept: Sequence[int] = ()) -> TensorType:
    """The same elements in another shape. An axis that is left whole keeps its label."""
    if not x.labels:
        return TensorType(x.dtype, tuple(shape), (), x.denotation)
    sources = {axis: axis for axis in kept}
    for step in (1, -1):
        old = _places(x.shape, range(x.rank)[::step])
        for place, axes in _places(shape, range(len(shape))[::step]).items():
            # Where axes of size 1 come or go, nothing says which is which.
            if len(old.get(place, ())) == len(axes):
                sources = dict(zip(axes, old[place], strict=True)) | sources
    return x.with_dims(
        Dim(size, x.labels[sources[axis]] if axis in sources else None)
        for axis, size in enumerate(shape)
    )


def _cancel(old: list[Size], new: list[Size]) -> None:
    """Drop the sizes that both sides have, so that what is left says more."""
    if all(isinstance(size, int) for size in (*old, *new)):
        return
    for size in list(new):
        if size is not UNKNOWN and size != 0 and size in old:
            old.remove(size)
            new.remove(size)


def _same_count(old: list[Size], new: list[Size]) -> bool:
    before, after = product(old), product(new)
    if isinstance(before, int) and isinstance(after, int):
        return before == after
    for sizes, count in ((old, after), (new, before)):
        factor = product([size for size in sizes if isinstance(size, int)])
        if isinstance(count, int) and factor != 0 and count % factor != 0:
            return False
    return bool(
        equal(before, after)
        or current_facts().assume_exact([*new, *old], before, after)
        or unify(before, after) is not None
    )


def _left_over(old: list[Size], new: list[Size]) -> Size | None:
    """The size that -1 stands for, or None if there is none."""
    count, taken = product(old), product(new)
    if taken == 0 or at_least(count % taken, 1):
        return None
    if isinstance(count, int) and isinstance(taken, int):
        return count // taken
    facts = current_facts()
    size = facts.simplify(count // taken)
    if is_vague(size) or facts.equal(count % taken, 0):
        return size
    hoped = facts.copy()
    for top, bottom in (*divisions_in(count), *divisions_in(taken)):
        hoped.assume_equal(top % bottom, 0)
    meant_exactly = isinstance(taken, Expr) and hoped.equal(count % taken, 0)
    facts.assume_equal(count % taken, 0)
    # In "n t d" to (n, -1, heads, d//heads) the -1 is t only if heads divides d, which a call that
    # runs does not show. A maximum keeps the true size, and fits wherever t is expected.
    return extreme("max", size, 0) if meant_exactly else size


def _asked_sizes(
    data: TensorType, shape: TensorType, allowzero: int
) -> tuple[list[Size], list[int]]:
    """The entries of `shape` with each 0 replaced by the size that it copies, and their axes."""
    sizes = list(ints(shape))
    if sizes.count(-1) > 1:
        raise ShapeError(f"{shape} has more than one -1")
    for size in sizes:
        if size != -1 and at_least(size, 0) is False:
            raise ShapeError(f"{shape} holds {size}, but only -1 may be negative")
    copied = [] if allowzero else [axis for axis, size in enumerate(sizes) if size == 0]
    for axis in copied:
        if axis >= data.rank:
            raise ShapeError(f"the 0 in {shape} copies axis {axis}, which {data} does not have")
        sizes[axis] = data.shape[axis]
    return sizes, copied


@rule("Reshape")
def reshape(data: TensorType, shape: Ints, *, allowzero: int = 0) -> TensorType:
    sizes, copied = _asked_sizes(data, shape, allowzero)
    # A copied axis cancels even if its size is not known, unless it may be the empty one.
    gone = [] if 0 in data.shape else copied
    old = [size for axis, size in enumerate(data.shape) if axis not in gone]
    new = [size for axis, size in enumerate(sizes) if axis not in gone and size != -1]
    _cancel(old, new)
    if -1 in sizes:
        if (size := _left_over(old, new)) is None:
            taken = product([size for size in sizes if size != -1])
            raise ShapeError(
                f"{data} has {_count(data.shape)}, which the {size_text(taken)} of the other "
                f"axes in {shape} does not divide"
            )
        sizes[sizes.index(-1)] = size
    elif not _same_count(old, new):
        raise ShapeError(
            f"{data} has {_count(data.shape)}, but {tensor_of(sizes)} has {_count(sizes)}"
        )
    elif new.count(UNKNOWN) == 1:
        count, taken = product(old), product([size for size in new if size is not UNKNOWN])
        if at_least(taken, 1) and equal(count % taken, 0):
            axis = next(a for a, size in enumerate(sizes) if size is UNKNOWN and a not in gone)
            sizes[axis] = count // taken
    return _regrouped(data, sizes, copied)


def _count(shape: Sequence[Size]) -> str:
    known = product([size for size in shape if not is_vague(size)])
    multiple = known != 0 and any(map(is_vague, shape))
    return f"{'a multiple of ' if multiple else ''}{known} elements"


@rule("Flatten")
def FlattenedShape(x: TensorType, *, axis: int = 1) -> TensorType:
    """A matrix: the axes before `axis` make its rows, and the others its columns."""
    if abs(axis) > x.rank:
        raise ShapeError(
            f"axis {axis} is out of range for {x}, which allows from {-x.rank} to {x.rank}"
        )
    simplify = current_facts().simplify
    sizes = [simplify(product(x.shape[:axis])), simplify(product(x.shape[axis:]))]
    flat = _regrouped(x, sizes)
    if not x.labels:
        return flat
    sides = x.dims[:axis], x.dims[axis:]
    return x.with_dims(
        side[0] if len(side) == 1 else dim for side, dim in zip(sides, flat.dims, strict=True)
    )


@rule("Squeeze")
def squeeze(data: TensorType, axes: Ints | None) -> TensorType:
    named = () if axes is None else ints(axes)
    if not named:
        if not all(equal(size, 1) or size == 0 or at_least(size, 2) for size in data.shape):
            raise CannotTell
        return data.with_dims(dim for dim in data.dims if not equal(dim.size, 1))
    if len(named) > data.rank:
        raise ShapeError(f"{axes} names {len(named)} axes, but {data} has only {data.rank}")
    if (indices := known_axes(data, named)) is None:
        return data.with_dims([UNKNOWN] * (data.rank - len(named)))
    for axis in indices:
        require_size(data, axis, 1, "to be squeezed")
    return data.with_dims(dim for axis, dim in enumerate(data.dims) if axis not in indices)


@rule("Unsqueeze")
def UnsqueezeShape(data: TensorType, axes: Ints) -> TensorType:
    """An axis of size 1 at each of `axes`, which count the axes of the result."""
    named = ints(axes)
    rank = data.rank + len(named)
    if (indices := known_axes(data, named, rank)) is None:
        return data.with_dims([1 if set(data.shape) <= {1} else UNKNOWN] * rank)
    dims, new = iter(data.dims), set(indices)
    return data.with_dims([1 if axis in new else next(dims) for axis in range(rank)])


@rule("Transpose")
def Reverse(data: TensorType, *, perm: tuple[Size, ...] | Size | None = None) -> TensorType:
    """The axes in the order of `perm`, or reversed if there is none."""
    dims = data.dims
    if perm is None:
        return data.with_dims(dims[::-1])
    if not isinstance(perm, tuple | list):
        return data.with_dims([UNKNOWN] * data.rank)
    known = [axis for axis in perm if isinstance(axis, int)]
    if len(perm) != data.rank or len(set(known) & set(range(data.rank))) != len(known):
        raise ShapeError(
            f"perm {tuple(perm)} must name each of the {data.rank} axes of {data} once, "
            "counting from 0"
        )
    return data.with_dims(dims[axis] if isinstance(axis, int) else UNKNOWN for axis in perm)


def _require_image(x: TensorType, blocksize: Size) -> None:
    require_at_least("blocksize", blocksize, 1)
    for wanted, label in enumerate(("Batch", "Channel")):
        if label in x.labels and x.labels[wanted] != label:
            raise DenotationError(
                f"{x} has {label} on axis {x.labels.index(label)}, but needs it on axis {wanted}"
            )


@rule("DepthToSpace")
def depth_to_space(x: Rank4, *, blocksize: Size) -> TensorType:
    _require_image(x, blocksize)
    _, channels, height, width = x.shape
    depth = require_divisible(channels, blocksize * blocksize, f"axis 1 of {x}")
    simplify = current_facts().simplify
    return resized(x, {1: depth, 2: simplify(height * blocksize), 3: simplify(width * blocksize)})


@rule("SpaceToDepth")
def space_to_depth(x: Rank4, *, blocksize: Size) -> TensorType:
    _require_image(x, blocksize)
    sizes = {
        axis: require_divisible(x.shape[axis], blocksize, f"axis {axis} of {x}") for axis in (2, 3)
    }
    return resized(x, {1: x.shape[1] * blocksize * blocksize, **sizes})
