"""Calls that are legal but almost surely wrong. Only the analysis reports these."""

from shapeful.algebra.facts import equal
from shapeful.algebra.size import Size, Variadic, is_vague, product
from shapeful.algebra.types import TensorType


def misordered_reshape(x: TensorType, result: TensorType) -> str | None:
    """A reshape that moves a symbolic axis, or only permutes the sizes."""
    before, after = ([size for size in each.shape if size != 1] for each in (x, result))
    if before[:1] == after[:1] and before and isinstance(before[0], Variadic):
        before, after = before[1:], after[1:]
    if before == after or 0 in before or any(isinstance(size, Variadic) for size in before + after):
        return None
    text = f"{x} to {result} keeps the elements in their order, so "
    if sorted(map(str, before)) == sorted(map(str, after)) and not any(map(is_vague, before)):
        text += "it mixes the axes up. To move axes, transpose"
        if x.rank == result.rank and sorted(map(str, x.shape)) == sorted(map(str, result.shape)):
            unused = list(range(x.rank))
            perm = [
                unused.pop([x.shape[axis] for axis in unused].index(size)) for size in result.shape
            ]
            text += f" with perm={tuple(perm)}"
        return text
    for size in before:
        named = not is_vague(size) and (
            not isinstance(size, int) or _stands_apart(size, before, after)
        )
        if named and size in after and _moved(size, before, after):
            return text + f"the new axis {size} is not the old one. To move an axis, transpose"
    return None


def _stands_apart(number: int, before: list[Size], after: list[Size]) -> bool:
    """Whether the same number on both sides is the same axis, and no coincidence.

    It is if a transpose would explain the reshape: the other axes are only merged, or only split.
    """
    if (
        number < 3
        or max(len(before), len(after)) < 3
        or not before.count(number) == after.count(number) == 1
    ):
        return False
    rests = ([size for size in shape if size != number] for shape in (before, after))
    old, new = ({product(rest[:end]) for end in range(len(rest))} for rest in rests)
    return old <= new or new <= old


def _moved(size: Size, before: list[Size], after: list[Size]) -> bool:
    def offsets(shape: list[Size]) -> list[Size]:
        return [product(shape[:axis]) for axis, each in enumerate(shape) if each == size]

    return all(equal(old, new) is False for old in offsets(before) for new in offsets(after))


def misplaced_channels(x: TensorType, wanted: TensorType) -> str | None:
    """`"1 _ _ 3"` where `"n 3 h w"` is wanted, or the other way round."""
    if x.rank != wanted.rank or x.rank not in (3, 4) or x.variadic_at is not None:
        return None
    first = x.rank - 3
    for layout, expected, found in (("last", first, -1), ("first", -1, first)):
        channels = wanted.shape[expected]
        there = x.shape[found] == channels and not isinstance(wanted.shape[found], int)
        if channels in (3, 4) and there and is_vague(x.shape[expected]):
            return f"{x} looks channels-{layout}, but {wanted} is wanted. Transpose it"
    return None


def outer_broadcast(column: TensorType, vector: TensorType) -> str | None:
    """`(n, 1)` with `(n,)`."""
    if vector.rank != 1 or column.shape != (vector.shape[0], 1):
        return None
    size = vector.shape[0]
    if size == 1 or is_vague(size):
        return None
    return (
        f'{column} with {vector} broadcasts to "{size} {size}". Drop the last axis of the first, '
        "or write [:, None] here if every pair is meant"
    )
