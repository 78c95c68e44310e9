"""Operators that read or write elements by their indices."""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any

from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, Size, product
from shapeful.algebra.types import MAX_VALUES, Dim, Element, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    axis_index,
    require_at_least,
    require_rank,
    require_shape,
    require_size,
    resized,
    same_dim,
    same_label,
    scalar,
    shared_dims,
)
from shapeful.rules.registry import Known, Rank1, rule


def require_in_range(x: TensorType, axis: int, indices: Iterable[Element]) -> None:
    """Each index must be on the axis, counted from either end."""
    size = x.shape[axis]
    for index in indices:
        if isinstance(index, int | Expr) and (
            size == 0 or at_least(index, size) or at_least(index, -size) is False
        ):
            raise ShapeError(
                f"index {size_text(index)} is out of range for axis {axis} of {x}, which has "
                f"{size_text(size)}"
            )


def require_indices(x: TensorType, axis: int, indices: TensorType) -> None:
    if indices.value is not None:
        picked: Sequence[Any] = indices.value
        if len(picked) > MAX_VALUES and set(map(type, picked)) == {int}:
            picked = (min(picked), max(picked))  # Of many numbers, the two ends decide.
        require_in_range(x, axis, picked)
    elif x.shape[axis] == 0 and at_least(product(indices.shape), 1):
        raise ShapeError(f"{x} has no elements on axis {axis} for {indices} to pick")


@rule("Gather")
def GatheredShape(data: TensorType, indices: TensorType, *, axis: int = 0) -> TensorType:
    """The axes of `indices` take the place of `axis`."""
    along = axis_index(data, axis)
    require_indices(data, along, indices)
    if indices.literal and indices.rank == 1:
        # A written-out choice of channels is still channels, but ids are not a vocabulary.
        return resized(data, {along: indices.shape[0]})
    dims = data.dims
    return data.with_dims([*dims[:along], *indices.dims, *dims[along + 1 :]])


def _element_dims(data: TensorType, indices: TensorType, axis: int) -> list[Dim]:
    """The axes of `indices`, which holds a place along `axis` for each of its own places."""
    along = axis_index(data, axis)
    if indices.rank != data.rank:
        raise ShapeError(f"{data} and {indices} must have the same number of axes")
    require_indices(data, along, indices)
    dims = list(indices.dims)
    for other, size in enumerate(indices.shape):
        if other == along:
            continue
        dims[other] = Dim(size, same_label(data, other, indices, other))
        if at_least(data.shape[other], size) is False:
            raise ShapeError(
                f"{indices} has {size_text(size)} on axis {other}, but {data} has only "
                f"{size_text(data.shape[other])}"
            )
    return dims


@rule("GatherElements")
def gather_elements(data: TensorType, indices: TensorType, *, axis: int) -> TensorType:
    return data.with_dims(_element_dims(data, indices, axis))


@rule("Scatter", "ScatterElements")
def scatter_elements(
    data: TensorType, indices: TensorType, updates: TensorType, *, axis: int
) -> TensorType:
    _element_dims(data, indices, axis)
    shared_dims([indices, updates])
    return data


@rule("GatherND")
def gather_nd(data: TensorType, indices: TensorType, *, batch_dims: int = 0) -> TensorType:
    require_rank(data, 1)
    require_rank(indices, 1)
    if not 0 <= batch_dims < min(data.rank, indices.rank):
        raise ShapeError(
            f"batch_dims is {batch_dims}, but must leave an axis of both {data} and {indices}"
        )
    batch = [same_dim(data, axis, indices, axis) for axis in range(batch_dims)]
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        raise CannotTell
    if batch_dims + depth > data.rank:
        raise ShapeError(
            f"the last axis of {indices} indexes {depth} axes, but {data} has only "
            f"{data.rank - batch_dims}" + (" after its batch axes" if batch_dims else "")
        )
    for offset in range(depth):
        if indices.value is None:
            require_indices(data, batch_dims + offset, indices)
        else:
            require_in_range(data, batch_dims + offset, indices.value[offset::depth])
    return data.with_dims([*batch, *indices.dims[batch_dims:-1], *data.dims[batch_dims + depth :]])


@rule("ScatterND")
def scatter_nd(data: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
    try:
        picked = gather_nd(data, indices)
    except CannotTell:
        return data
    require_shape(updates, picked.shape, f"to fill what {indices} picks from {data}")
    return data


@rule("TensorScatter")
def tensor_scatter(
    past_cache: TensorType, update: TensorType, write_indices: Rank1 | None, *, axis: int
) -> TensorType:
    along = axis_index(past_cache, axis)
    if along == 0:
        raise ShapeError(f"axis {axis} is the batch axis of {past_cache}, not its sequence axis")
    dims = shared_dims([past_cache, update], apart=along)
    if at_least(past_cache.shape[along], update.shape[along]) is False:
        raise ShapeError(
            f"{update} has {size_text(update.shape[along])} on axis {axis}, but {past_cache} has "
            f"room for only {size_text(past_cache.shape[along])}"
        )
    if write_indices is not None:
        same_dim(past_cache, 0, write_indices, 0)
    return past_cache.with_dims(dims)


@rule("OneHot")
def one_hot(indices: TensorType, depth: Known, values: Rank1, *, axis: int) -> TensorType:
    along = axis_index(indices, axis, indices.rank + 1)
    require_size(values, 0, 2, "for the off value and the on value")
    given = scalar(depth)
    classes: Size = given if isinstance(given, int | Expr) else UNKNOWN
    if isinstance(given, float) and isfinite(given):
        classes = int(given)
    require_at_least("depth", classes, 1)
    return tensor_of([*indices.dims[:along], classes, *indices.dims[along:]], values.dtype)
