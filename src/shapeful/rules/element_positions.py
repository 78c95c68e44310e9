"""Moving the elements of small tensors about. `CannotTell` wherever a size is not a number."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod

from shapeful.algebra.size import CannotTell
from shapeful.algebra.types import MAX_VALUES, Element, TensorType
from shapeful.rules.guards import elements


def numbers(items: Iterable[Element]) -> list[int]:
    found = []
    for item in items:
        if not isinstance(item, int):
            raise CannotTell
        found.append(item)
    return found


def extents(x: TensorType) -> list[int]:
    """The shape of a small tensor. An empty one can have a huge axis, and is not small then."""
    shape = numbers(x.shape)
    if max(shape, default=0) > MAX_VALUES:
        raise CannotTell
    return shape


def offsets(x: TensorType, axis: int, positions: Iterable[int] | None = None) -> list[int]:
    """How far into the elements these positions on the axis lead. By default, all of them."""
    size, *inner = extents(x)[axis:]
    stride = prod(inner)
    return [at % size * stride for at in (range(size) if positions is None else positions)]


def taken(x: TensorType, axes: Sequence[Sequence[int]]) -> list[Element]:
    """The elements of a tensor that is cut from `x`, given the `offsets` along each of its axes."""
    source = elements(x)
    return [source[sum(parts)] for parts in product(*axes)]


def stretched_to(x: TensorType, result: TensorType) -> list[Element]:
    """The elements of `x` once it is broadcast to the result's shape."""
    axes = [
        offsets(x, axis, range(size)) if axis >= -x.rank else [0] * size
        for axis, size in enumerate(extents(result), -result.rank)
    ]
    return taken(x, axes)
