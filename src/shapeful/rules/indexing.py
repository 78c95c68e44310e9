"""NumPy's indexing, for Tensor and ndarray alike."""

from collections.abc import Sequence
from types import EllipsisType
from typing import NamedTuple, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, Size, product
from shapeful.algebra.types import (
    MAX_RANK,
    MAX_VALUES,
    Dim,
    Element,
    TensorType,
    ValueType,
    default_dtype,
    tensor_of,
)
from shapeful.errors import DTypeError, ShapeError
from shapeful.rules.element_positions import extents, numbers, offsets, stretched_to, taken
from shapeful.rules.families.gathering import require_in_range, require_indices
from shapeful.rules.families.slicing import sliced_size
from shapeful.rules.guards import broadcast, same_dim
from shapeful.rules.ranks import Inputs, over_ranks

Index: TypeAlias = Size | slice | EllipsisType | TensorType | None


class _Pick(NamedTuple):
    """Positions on one axis. All the picks of an index are broadcast together."""

    axis: int | None
    """None for a mask with no axes, which picks from a new one."""
    positions: TensorType


class _Cut(NamedTuple):
    """An axis of the result that a slice leaves, or a new one."""

    axis: int | None
    dim: Dim
    part: slice = slice(None)


def indexed(x: TensorType, index: Sequence[Index]) -> TensorType:
    """The type of `x[index]`."""
    if sum(item is Ellipsis for item in index) > 1:
        raise ShapeError("an index can have only one '...'")
    items = [_named(item) for item in index]
    arrays = [item for item in items if isinstance(item, TensorType)]

    def apply(inputs: Inputs) -> Sequence[ValueType]:
        source, *ranked = (each for each in inputs if isinstance(each, TensorType))
        return [_index(source, [ranked.pop(0) if type(i) is TensorType else i for i in items])]

    try:
        if x.variadic_at is None and not arrays:
            return _index(x, items)
        result = over_ranks(apply, [x._replace(name=str(x)), *arrays], sum(map(_axes_used, items)))[
            0
        ]
    except CannotTell:
        return TensorType(x.dtype, denotation=x.denotation)
    assert isinstance(result, TensorType)
    return result


def _named(item: Index) -> Index:
    """An array as errors mention it. True and False are masks with no axes."""
    if isinstance(item, bool):
        return TensorType(dtypes.BOOL, (), value=(item,), name=str(item))
    if isinstance(item, TensorType) and not item.name:
        return item._replace(name=f"the index {item}")
    return item


def _is_mask(array: TensorType) -> bool:
    if array.dtype == dtypes.BOOL:
        return True
    if array.dtype.isdisjoint(dtypes.INTEGER):
        dtype = default_dtype(array.dtype) if array.literal else array.dtype
        raise DTypeError(f"{array} is {dtypes.describe(dtype)}, but must be an integer or bool")
    if array.dtype >= dtypes.BOOL and not array.literal:
        raise CannotTell
    return False


def _axes_used(item: Index) -> int:
    if isinstance(item, TensorType):
        return item.rank if _is_mask(item) else 1
    return 0 if item is None or item is Ellipsis else 1


def _index(x: TensorType, index: Sequence[Index]) -> TensorType:
    used = sum(map(_axes_used, index))
    if used > x.rank:
        raise ShapeError(
            f"the index is for {used} {'axis' if used == 1 else 'axes'}, but {x} has only {x.rank}"
        )
    dims, axis = x.dims, 0
    cuts: list[_Cut] = []
    picks: list[_Pick] = []
    picked_at: list[tuple[int, int]] = []
    for place, item in enumerate(index):
        if item is None:
            cuts.append(_Cut(None, Dim(1)))
        elif item is Ellipsis:
            cuts += [_Cut(each, dims[each]) for each in range(axis, axis + x.rank - used)]
            axis += x.rank - used
        elif isinstance(item, slice):
            step = 1 if item.step is None else item.step
            size = sliced_size(x.shape[axis], item.start, item.stop, step)
            cuts.append(_Cut(axis, Dim(size, dims[axis].label), item))
        else:
            picks += _picks(x, axis, item)
            picked_at.append((place, len(cuts)))
        axis += _axes_used(item)
    cuts += [_Cut(each, dims[each]) for each in range(axis, x.rank)]
    # The picked axes stand where the picks did, or first if anything came between those.
    together = picks and picked_at[-1][0] - picked_at[0][0] == len(picked_at) - 1
    at = picked_at[0][1] if together else 0
    block = _block(x, picks)
    kept = [cut.dim for cut in cuts]
    result = x.with_dims([*kept[:at], *block.dims, *kept[at:]])
    if result.rank > MAX_RANK:
        raise ShapeError(f"the result would have {result.rank} axes, but {MAX_RANK} is the most")
    count = product(result.shape) if x.value is not None else UNKNOWN
    if not isinstance(count, int) or count > MAX_VALUES:
        return result
    try:
        return result._replace(value=tuple(_contents(x, cuts, at, picks, block) if count else ()))
    except CannotTell:
        return result


def _picks(x: TensorType, axis: int, item: Size | TensorType) -> list[_Pick]:
    if isinstance(item, int | Expr):
        require_in_range(x, axis, [item])
        return [_Pick(axis, TensorType(dtypes.INT64, (), value=(item,)))]
    if not _is_mask(item):
        require_indices(x, axis, item)
        return [_Pick(axis, item._replace(denotation=None))]
    dims = [same_dim(x, axis + each, item, each) for each in range(item.rank)]
    count: Size = UNKNOWN
    if item.value is not None and all(isinstance(each, int) for each in item.value):
        count = sum(numbers(item.value))
    chosen = tensor_of([Dim(count, dims[0].label if item.rank == 1 else None)], dtypes.INT64)
    name = f"the choice of {item}"
    return [_Pick(axis if item.rank else None, chosen._replace(name=name))]


def _block(x: TensorType, picks: Sequence[_Pick]) -> TensorType:
    """The axes that the picks leave."""
    arrays = [pick for pick in picks if pick.positions.rank]
    if not arrays:
        return tensor_of(())
    axis, first = arrays[0]
    if len(arrays) == 1 and first.literal and first.rank == 1 and axis is not None:
        return tensor_of([Dim(first.shape[0], x.dims[axis].label)])
    # Each pick runs over its own axis of x, so labels that differ are dropped and do not clash.
    sizes = broadcast(*(pick.positions._replace(labels=()) for pick in arrays)).shape
    labels = [
        {each.labels[axis] for _, each in arrays if len(each.labels) >= -axis} - {None}
        for axis in range(-len(sizes), 0)
    ]
    return tensor_of(
        Dim(size, found.pop() if len(found) == 1 else None)
        for size, found in zip(sizes, labels, strict=True)
    )


def _contents(
    x: TensorType, cuts: Sequence[_Cut], at: int, picks: Sequence[_Pick], block: TensorType
) -> list[Element]:
    shape = extents(x)
    axes = []
    for axis, _, part in cuts:
        numbers(bound for bound in (part.start, part.stop, part.step) if bound is not None)
        axes.append([0] if axis is None else offsets(x, axis, range(shape[axis])[part]))
    parts = []
    for axis, positions in picks:
        if axis is None:
            raise CannotTell
        parts.append(offsets(x, axis, numbers(stretched_to(positions, block))))
    if parts:
        axes.insert(at, [sum(each) for each in zip(*parts, strict=True)])
    return taken(x, axes)
