"""The parts that attention operators share: a tensor seen as heads, and a cache of them."""

from typing import NamedTuple

from shapeful.algebra.facts import unify
from shapeful.algebra.size import Size
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    require_at_least,
    require_divisible,
    require_rank,
    require_size,
    same_dim,
    same_label,
)


class Heads(NamedTuple):
    """A tensor that is (batch, heads, length, width), or (batch, length, heads*width)."""

    tensor: TensorType
    batch: Dim
    heads: Dim
    length: Dim
    width: Dim

    @property
    def length_axis(self) -> int:
        return self.tensor.rank - 2

    @property
    def hidden(self) -> Size:
        """The size of all the heads together."""
        packed = self.tensor.rank == 3
        return self.tensor.shape[2] if packed else self.heads.size * self.width.size

    def unpacked(self) -> TensorType:
        return tensor_of((self.batch, self.heads, self.length, self.width), self.tensor.dtype)


def as_heads(x: TensorType, count: Size | None, attribute: str) -> Heads:
    """`count` is the value of the attribute that gives the number of heads."""
    require_rank(x, 3, 4)
    if count is not None:
        require_at_least(attribute, count, 1)
    if x.rank == 4:
        batch, heads, length, width = x.dims
        if count is not None:
            heads = Dim(require_size(x, 1, count, f"to match {attribute}"), heads.label)
        return Heads(x, batch, heads, length, width)
    if count is None:
        raise ShapeError(f"{x} has 3 axes, so {attribute} must say how many heads it holds")
    size = require_divisible(x.shape[2], count, f"for {attribute}, axis 2 of {x}")
    return Heads(x, x.dims[0], Dim(count), x.dims[1], Dim(size))


def same_width(a: Heads, b: Heads) -> None:
    if a.tensor.rank == b.tensor.rank == 4:
        same_label(a.tensor, 3, b.tensor, 3)
    if unify(a.width.size, b.width.size) is None:
        raise ShapeError(
            f"{a.tensor} has heads of size {size_text(a.width.size)}, but {b.tensor} has heads of "
            f"size {size_text(b.width.size)}"
        )


def same_count(a: Heads, b: Heads) -> None:
    if unify(a.heads.size, b.heads.size) is None:
        raise ShapeError(
            f"{a.tensor} has {size_text(a.heads.size)} heads, but {b.tensor} has "
            f"{size_text(b.heads.size)}"
        )


def attend(query: Heads, key: Heads, value: Heads) -> tuple[Dim, Size]:
    """Check that the three fit. The batch axis, and how many query heads share a key's."""
    same_dim(key.tensor, 0, value.tensor, 0)
    same_dim(key.tensor, key.length_axis, value.tensor, value.length_axis)
    same_count(key, value)
    same_width(query, key)
    sharing = require_divisible(
        query.heads.size, key.heads.size, f"to share {key.tensor}, the heads of {query.tensor}"
    )
    return same_dim(query.tensor, 0, key.tensor, 0), sharing


def cached(new: Heads, past: TensorType | None) -> Heads:
    """The past and the new together."""
    if past is None:
        return new
    old = Heads(past, *past.dims)
    same_count(old, new)
    same_width(old, new)
    label = same_label(past, 2, new.tensor, new.length_axis)
    length = Dim(old.length.size + new.length.size, label)
    return old._replace(batch=same_dim(past, 0, new.tensor, 0), length=length)


def require_both(first: TensorType | None, second: TensorType | None, names: str) -> None:
    if (first is None) != (second is None):
        raise ShapeError(f"give both of {names}, or neither")
