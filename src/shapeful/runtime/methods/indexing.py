"""NumPy's indexing, in terms of ONNX's operators.

    x[1, ::2]  # Gather on axis 0, then Slice

`rules.indexing` checks an index and types the result. Here it becomes a list of steps, which is
remembered by the pattern of the index, whatever its numbers and the tensor's sizes. Outside a
trace, NumPy itself applies an index that has no arrays, and so reads only the elements it picks.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from types import EllipsisType, NoneType
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, Expr
from shapeful.algebra.types import TensorType, literal_type
from shapeful.errors import DTypeError, EngineError
from shapeful.rules.indexing import indexed
from shapeful.runtime import creation, eager, nested_lists
from shapeful.runtime.execution.kernels import Table
from shapeful.runtime.interning import plain_key
from shapeful.runtime.sharing import LEAST_VIEW, lend
from shapeful.runtime.stand_ins import plain
from shapeful.runtime.tensor import Tensor, view_of, with_key

_Step: TypeAlias = Callable[[Tensor, Sequence[Any]], Tensor]
"""(the tensor so far, the index's items) -> the tensor after this step."""

_BASIC: Final = frozenset((int, slice, NoneType, EllipsisType))
_MISFITS: Final = (IndexError, TypeError, ValueError, OverflowError)
_tracer: Final = eager.TRACER.get
_END: Final = 2**63 - 1
_FAR: Final = 2**62
"""Past the end of any axis, with room to spare for arithmetic in int64."""


class _Selection(NamedTuple):
    steps: list[_Step]
    labels: tuple[str | None, ...]
    denotation: str | None


_SELECTIONS: Final[Table[tuple[object, ...], _Selection]] = Table(4096)


def select(x: Tensor, index: Any) -> Tensor:
    kind = type(index)
    is_basic = kind in _BASIC or (kind is tuple and _BASIC.issuperset(map(type, index)))
    if is_basic and x._type.is_plain and not _tracer():
        try:
            return _part(x, index)
        except _MISFITS:
            pass  # The rule words it.
    return _select_by_rule(x, index, is_basic)


def _part(x: Tensor, index: Any) -> Tensor:
    """The elements that a basic index picks, without labels."""
    lent, dtype = x._lent, x._type.dtype
    part = np.asarray((x._data if lent is None else lent)[index], dtype)
    key = plain_key(dtype, part.shape)
    if part.size >= LEAST_VIEW:
        del part  # Or it would count as another holder of the memory.
        lent, part = lend(x), x._elements()[index]
        # A view of a small part would keep all the rest alive.
        if lent is not None and 2 * part.nbytes >= getattr(part.base, "nbytes", 0):
            return view_of(part, key)
    return with_key(part.copy(), key)


def rows(x: Tensor) -> Iterator[Tensor]:
    count = len(x)
    is_quick = type(x) is Tensor and x._lent is None and x._type.is_plain and not _tracer()
    if not is_quick or not count:
        return map(x.__getitem__, range(count))
    key, data = plain_key(x.dtype, x.shape[1:]), x._data
    if x.ndim == 1:
        return (with_key(np.array(item, key.dtype), key) for item in data)
    return (with_key(row.copy(), key) for row in data)


def _select_by_rule(x: Tensor, index: object, is_basic: bool) -> Tensor:
    written = index if type(index) is tuple else (index,)
    if tracer := eager.TRACER.get():
        written = plain(written)
    source = x._type.type
    items: list[Any] = []
    parts: list[object] = [len(source.shape), source.labels, source.denotation]
    for each in written:
        item, part = (each, int) if type(each) is int else _read(each)
        items.append(item)
        parts.append(part)
        if isinstance(item, Tensor):
            parts.append(x._type)
    key = None if tracer else tuple(parts)
    selection = _SELECTIONS.get(key) if key else None
    if selection is None:
        found = indexed(source, list(map(_typed, items, written)))
        selection = _Selection(_steps(source.rank, items), found.labels, found.denotation)
        if key:
            _SELECTIONS.put(key, selection)
    try:
        if is_basic and not tracer:
            x = _part(x, tuple(items))
        else:
            for step in selection.steps:
                x = step(x, items)
    except (*_MISFITS, EngineError):
        # The steps check the numbers too, but speak of operators that the user did not write.
        indexed(source, list(map(_typed, items, written)))
        raise
    made = x._type.type
    if made[2:4] == selection[1:]:
        return x
    return x._retyped(TensorType(made.dtype, made.shape, selection.labels, selection.denotation))


def _read(item: Any) -> tuple[Any, object]:
    """The item as a size, a slice of sizes, None, `...` or a Tensor, and its part in a key."""
    if isinstance(item, slice):
        cut = slice(_bound(item.start), _bound(item.stop), _bound(item.step))
        return cut, (_cuts(cut), _is_backward(cut))
    if item is None or item is Ellipsis or isinstance(item, Expr):
        return item, item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item), int
    if isinstance(item, str | bytes | float):
        raise DTypeError(f"an index is an integer, a slice or a tensor, not {item!r:.60}")
    array = creation.tensor(item)
    if isinstance(item, Sequence):
        # A list keeps the label of its axis, so it must not be taken for a tensor of its type.
        array = creation.tensor(item, np.int64) if 0 in array.shape else array
        return array, (array._type, type(item), nested_lists.holds(item, Tensor))
    return array, array._type


def _is_backward(cut: slice) -> bool:
    if cut.step is None:
        return False
    return (
        at_least(cut.step if isinstance(cut.step, Expr) else operator.index(cut.step), 0) is False
    )


def _cuts(cut: slice) -> bool:
    """Whether the slice may leave anything out."""
    whole_step = cut.step is None or (type(cut.step) is int and abs(cut.step) == 1)
    return not (cut.start is None and cut.stop is None and whole_step)


def _bound(bound: Any) -> Any:
    if bound is None or isinstance(bound, Expr):
        return bound
    if isinstance(bound, Tensor) and type(bound) is not Tensor:
        return bound  # Traced, so it has no value yet.
    if not hasattr(bound, "__index__"):
        raise DTypeError(f"the bounds of a slice are integers, not {bound!r:.60}")
    return max(-_FAR, min(operator.index(bound), _FAR))


def _typed(item: Any, written: object) -> Any:
    if isinstance(item, slice):
        bounds = item.start, item.stop, item.step
        return slice(*(UNKNOWN if isinstance(each, Tensor) else each for each in bounds))
    if not isinstance(item, Tensor):
        return item
    if isinstance(written, list | tuple | range) and not nested_lists.holds(written, Tensor):
        return literal_type(item.tolist() if type(item) is Tensor else written)
    return item._type.type


def _call(callee: str, *literals: object) -> _Step:
    return lambda x, _: eager.apply(callee, (x, *literals))


def _is_mask(item: object) -> bool:
    return isinstance(item, Tensor) and item._type.type.dtype == dtypes.BOOL


def _axes_used(item: Any) -> int:
    return item.ndim if _is_mask(item) else 0 if item is None or item is Ellipsis else 1


def _steps(rank: int, items: Sequence[Any]) -> list[_Step]:
    """Take the single positions, reverse, cut, add the new axes, and last pick by tensors."""
    by_tensors = any(isinstance(item, Tensor) for item in items)
    left_over = rank - sum(map(_axes_used, items))
    steps: list[_Step] = []
    # By their places in the index. Each axis is counted as it will be when its step runs.
    cuts: dict[int, int] = {}
    picks: dict[int, int] = {}
    flips: list[int] = []
    new_axes: list[int] = []
    axis = 0
    for place, item in enumerate(items):
        if isinstance(item, slice):
            flips += [axis] * _is_backward(item)
            if _cuts(item):
                cuts[place] = axis
        elif item is not None and item is not Ellipsis:
            if not by_tensors:
                steps.append(partial(_take, place, axis))
                continue
            picks[place] = axis + len(new_axes)
        if item is None or (_is_mask(item) and not item.ndim):
            new_axes.append(axis + len(new_axes))
        axis += left_over if item is Ellipsis else _axes_used(item)
    if flips:
        backwards = (-1,) * len(flips)
        steps.append(_call("Slice", backwards, (-_END,) * len(flips), flips, backwards))
    if cuts:
        steps.append(partial(_cut, cuts))
    if new_axes:
        steps.append(_call("Unsqueeze", new_axes))
    if picks:
        steps.append(partial(_pick, picks))
    return steps or [_call("Identity")]


def _take(place: int, axis: int, x: Tensor, items: Sequence[Any]) -> Tensor:
    return eager.apply("Gather", (x, items[place]), {"axis": axis})


def _cut(cuts: dict[int, int], x: Tensor, items: Sequence[Any]) -> Tensor:
    """Always forwards, on axes that are already reversed: only then ONNX clamps as NumPy does."""
    rows = []
    for place, axis in cuts.items():
        cut = items[place]
        start, stop, step = cut.start, cut.stop, 1 if cut.step is None else cut.step
        if _is_backward(cut):
            start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
            step = -step
        rows.append((0 if start is None else start, _END if stop is None else stop, axis, step))
    return eager.apply("Slice", (x, *zip(*rows, strict=True)))


def _pick(picks: dict[int, int], x: Tensor, items: Sequence[Any]) -> Tensor:
    """Apply the integers, integer tensors and masks of an index, which broadcast together."""
    positions: dict[int, Tensor] = {}
    for place, axis in picks.items():
        item = _unlabelled(creation.tensor(items[place]))
        if _is_mask(item) and len(picks) == 1 and item.ndim in (1, x.ndim):
            along = {"axis": axis if item.ndim == 1 else None}
            return eager.apply("Compress", (_unlabelled(x), item.reshape(-1)), along)
        if _is_mask(item):
            found = eager.apply("NonZero", (item if item.ndim else item.reshape(1),))
            positions.update((axis + row, found[row]) for row in range(max(item.ndim, 1)))
        else:
            positions[axis] = item if item.dtype == np.int64 else item.astype(np.int64)
    x, (first, *others) = _unlabelled(x), positions
    if not others:
        return eager.apply("Gather", (x, positions[first]), {"axis": first})
    zero = reduce(operator.add, (each * 0 for each in positions.values()))
    columns = [(each + zero)[..., None] for each in positions.values()]
    kept = [axis for axis in range(x.ndim) if axis not in positions]
    rows = eager.apply("Concat", columns, {"axis": -1})
    x = eager.apply("GatherND", (x.transpose(*positions, *kept), rows))
    # The picked axes stand where the picks did, or first if anything came between those.
    if max(picks) - min(picks) >= len(picks) or not first:
        return x
    block = zero.ndim
    return x.transpose(*range(block, block + first), *range(block), *range(block + first, x.ndim))


def _unlabelled(x: Tensor) -> Tensor:
    return x._retyped(TensorType(*x._type.type[:2]))
