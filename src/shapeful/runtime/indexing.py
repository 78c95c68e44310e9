"""NumPy's indexing, in terms of ONNX's operators.

`rules.indexing` checks an index and types the result. Here it becomes a list of steps, which is
remembered for as long as the tensor's type and the index's numbers and types stay the same.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least
from shapeful.algebra.size import UNKNOWN, Expr
from shapeful.algebra.types import TensorType, literal_type
from shapeful.errors import DTypeError
from shapeful.rules.indexing import indexed
from shapeful.runtime import creation, eager, lowering
from shapeful.runtime.kernels import Table
from shapeful.runtime.tensor import Tensor

_Step: TypeAlias = Callable[[Tensor, Sequence[Any]], Tensor]
"""(the tensor so far, the index's items) -> the tensor after this step."""

_END: Final = 2**63 - 1


class _Selection(NamedTuple):
    steps: list[_Step]
    type: TensorType


_SELECTIONS: Final[Table[tuple[object, ...], _Selection]] = Table(4096)


def select(x: Tensor, index: object) -> Tensor:
    written = index if type(index) is tuple else (index,)
    items: list[Any] = []
    parts: list[object] = [x._type]
    for each in written:
        item, part = (each, each) if type(each) is int or each is None else _read(each)
        items.append(item)
        parts.append(part)
    # What is known of symbolic sizes may change during a trace.
    key = None if eager.TRACER.get() else tuple(parts)
    selection = _SELECTIONS.get(key) if key else None
    if selection is None:
        found = indexed(x._type.type, [_typed(*pair) for pair in zip(items, written, strict=True)])
        selection = _Selection(_steps(x._type.type, items), found)
        if key and not any(isinstance(each, list | tuple | range) for each in written):
            _SELECTIONS.put(key, selection)
    for step in selection.steps:
        x = step(x, items)
    made, wanted = x._type.type, selection.type
    if made[2:4] == wanted[2:4]:
        return x
    return x._retyped(TensorType(made.dtype, made.shape, wanted.labels, wanted.denotation))


def _read(item: Any) -> tuple[Any, Any]:
    """The item as a size, a slice of sizes, `...` or a Tensor, and its part in a key."""
    if isinstance(item, slice):
        bounds = _bound(item.start), _bound(item.stop), _bound(item.step)
        return slice(*bounds), bounds
    if item is Ellipsis or isinstance(item, Expr):
        return item, item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item), int(item)
    if isinstance(item, str | bytes | float):
        raise DTypeError(f"an index is an integer, a slice or a tensor, not {item!r:.60}")
    array = creation.tensor(item)
    if isinstance(item, Sequence):
        # A list keeps the label of its axis, so it must not be taken for a tensor of its type.
        return array if array.size else creation.tensor(item, np.int64), object()
    return array, array._type


def _bound(bound: Any) -> Any:
    if bound is None or type(bound) is int or isinstance(bound, Expr):
        return bound
    if isinstance(bound, Tensor) and type(bound) is not Tensor:
        return bound  # Traced, so it has no value yet.
    if not hasattr(bound, "__index__"):
        raise DTypeError(f"the bounds of a slice are integers, not {bound!r:.60}")
    return operator.index(bound)


def _typed(item: Any, written: object) -> Any:
    if isinstance(item, slice):
        bounds = item.start, item.stop, item.step
        return slice(*(UNKNOWN if isinstance(each, Tensor) else each for each in bounds))
    if not isinstance(item, Tensor):
        return item
    if isinstance(written, list | tuple | range) and not lowering.holds(written, Tensor):
        return literal_type(item.tolist() if type(item) is Tensor else written)
    return item._type.type


def _call(callee: str, *literals: object, **attributes: object) -> _Step:
    return lambda x, _: eager.apply(callee, (x, *literals), attributes)


def _is_mask(item: object) -> bool:
    return isinstance(item, Tensor) and item._type.type.dtype == dtypes.BOOL


def _axes_used(item: Any) -> int:
    return item.ndim if _is_mask(item) else 0 if item is None or item is Ellipsis else 1


def _steps(x: TensorType, items: Sequence[Any]) -> list[_Step]:
    """Cut, then add the new axes, then pick."""
    left_over = x.rank - sum(map(_axes_used, items))
    cuts: dict[int, slice] = {}
    new_axes: list[int] = []
    picks: dict[int, int] = {}
    """For each place in the index that picks, its first axis once the new ones are there."""
    axis = 0
    for place, item in enumerate(items):
        if isinstance(item, slice):
            if any(bound is not None for bound in (item.start, item.stop, item.step)):
                cuts[axis] = item
        elif item is not None and item is not Ellipsis:
            picks[place] = axis + len(new_axes)
        if item is None or (_is_mask(item) and not item.ndim):
            new_axes.append(axis + len(new_axes))
        axis += left_over if item is Ellipsis else _axes_used(item)
    steps = _cutting(x, cuts)
    if new_axes:
        steps.append(_call("Unsqueeze", tuple(new_axes)))
    if not any(isinstance(items[place], Tensor) for place in picks):
        steps += [_call("Gather", items[place], axis=at) for place, at in reversed(picks.items())]
    else:
        steps.append(lambda x, items: _pick(x, items, picks))
    return steps or [_call("Identity")]


def _cutting(x: TensorType, cuts: dict[int, slice]) -> list[_Step]:
    """ONNX clamps a backward slice unlike NumPy, but a forward one alike."""
    flips, rows = [], []
    for axis, cut in cuts.items():
        size, start, stop = x.shape[axis], cut.start, cut.stop
        step = 1 if cut.step is None else cut.step
        if isinstance(size, int) and not lowering.holds([start, stop, step], (Expr, Tensor)):
            taken = range(size)[cut]
            if len(taken) > 1:
                end = taken.stop if taken.stop >= 0 else -_END
                rows.append((taken.start, end, axis, taken.step))
            else:
                first = taken.start if taken else 0
                rows.append((first, first + len(taken), axis, 1))
            continue
        if at_least(step if isinstance(step, Expr) else operator.index(step), 0) is False:
            flips.append((-1, -_END, axis, -1))
            start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
            step = -step
        rows.append((0 if start is None else start, _END if stop is None else stop, axis, step))
    return [_call("Slice", *zip(*each, strict=True)) for each in (flips, rows) if each]


def _pick(x: Tensor, items: Sequence[Any], picks: dict[int, int]) -> Tensor:
    """Apply the integers, integer tensors and masks of an index, which broadcast together."""
    positions: dict[int, Tensor] = {}
    for place, axis in picks.items():
        item = _unlabelled(creation.tensor(items[place]))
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
