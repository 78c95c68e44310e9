"""The two operators for which a size of 0 changes the rules.

To Reshape, a 0 in `shape` means "copy this axis". So `x.reshape(t - 1, -1)` has `t - 1` rows only
if `t` is not 1. And onnxruntime's Concat does not look at the other sizes of an empty input.

Before either rule runs, `as_engine_reads` takes out of its inputs what would be untrue then.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, Final

from shapeful.algebra.bounds import nonnegative
from shapeful.algebra.facts import at_least, equal
from shapeful.algebra.size import (
    UNKNOWN,
    Expr,
    Size,
    lone_atom,
    substitute,
    symbol,
    symbols_of,
    terms_of,
)
from shapeful.algebra.types import TensorType, ValueType
from shapeful.errors import TensorTypeError
from shapeful.graph.graph_facts import GraphFacts
from shapeful.rules import infer
from shapeful.rules.guards import resized

WINDOWED: Final = frozenset(
    ("Conv", "ConvInteger", "QLinearConv", "FusedConv", "MaxPool", "AveragePool", "LpPool", "STFT")
)
"""An input is taken to be large enough for the windows that it meets, so these are never empty."""
_MAX_FILLED: Final = 64
_MAX_TRIED: Final = 4


def with_filled(filled: tuple[Size, ...], results: Iterable[ValueType]) -> tuple[Size, ...]:
    """Add the sizes of `results` to those that are known not to be 0."""
    for x in results:
        for size in x.shape if isinstance(x, TensorType) and x.variadic_at is None else ():
            if isinstance(size, Expr) and size not in (UNKNOWN, *filled) and not at_least(size, 1):
                filled = (size, *filled[:_MAX_FILLED])
    return filled


def _may_be_zero(size: Size, filled: Sequence[Size]) -> bool:
    if isinstance(size, int) or size is UNKNOWN:
        return size in (0, UNKNOWN)
    if size in filled or at_least(size, 1):
        return False
    related = [each for each in filled if symbols_of(each) <= size.symbols]
    # Where `h//4` is not 0, `h` is at least 4. Putting `h + 3` for it lets the algebra see that.
    raised = {name: symbol(name) + least - 1 for name, least in sorted(map(_least_symbol, related))}
    if nonnegative(substitute(size, raised) - 1, ()):
        return False
    factor = next((each for each in related if size % each == 0), None)
    return factor is None or _may_be_zero(size // factor, filled)


def _least_symbol(size: Size) -> tuple[str, int]:
    """For a size like `(t-10)//5 + 1`, its symbol and the least value that makes it positive."""
    terms = dict(terms_of(size))
    least = 1 - terms.pop((), 0)
    if list(terms.values()) != [1] or (atom := lone_atom(size + least - 1)) is None:
        return "", 1
    if atom.kind == "symbol" and not atom.vague:
        return str(atom), max(least, 1)
    if atom.kind == "//" and isinstance(bottom := atom.args[1], int) and bottom > 0:
        return _least_symbol(atom.args[0] - least * bottom + 1)
    return "", 1


def as_engine_reads(
    name: str,
    inputs: Sequence[ValueType | None],
    attributes: Mapping[str, Any],
    facts: GraphFacts,
    filled: Sequence[Size],
) -> Sequence[ValueType | None]:
    if name not in ("Reshape", "Concat"):
        return inputs
    tensors = [each for each in inputs if isinstance(each, TensorType)]
    if len(tensors) < max(len(inputs), 2):
        return inputs
    if name == "Concat":
        return _concat_inputs(tensors, attributes.get("axis", 1), filled)
    data, shape, *rest = tensors
    if attributes.get("allowzero"):
        return inputs
    return [data, _target(data, shape, facts, filled), *rest]


def _target(
    data: TensorType, shape: TensorType, around: GraphFacts, filled: Sequence[Size]
) -> TensorType:
    """Reshape's `shape`, with unknown for each entry that can be 0 in a call that succeeds."""
    sizes = shape.value or ()
    ranked = data.variadic_at is None
    doubtful = {
        axis: size
        for axis, size in enumerate(sizes)
        if isinstance(size, Expr) and size is not UNKNOWN
        if not ranked or (axis < data.rank and not equal(size, data.shape[axis]))
        if _may_be_zero(size, filled)
    }
    if not doubtful:
        return shape

    def with_entries(axes: Iterable[int], entry: Size) -> TensorType:
        chosen = set(axes)
        return shape._replace(value=tuple(entry if a in chosen else s for a, s in enumerate(sizes)))

    def can_succeed(zeros: Sequence[int]) -> bool:
        # The trial has its own list of needs, which are not the node's.
        with around.for_rule().in_force() as facts:
            for axis in zeros:
                facts.assume_equal(doubtful[axis], 0)
            try:
                infer("Reshape", data, with_entries(zeros, 0))
            except TensorTypeError:
                return False
        return True

    if len(doubtful) > _MAX_TRIED:
        return with_entries(doubtful, UNKNOWN)
    cases = (zeros for n in range(len(doubtful)) for zeros in combinations(doubtful, n + 1))
    return with_entries((axis for zeros in filter(can_succeed, cases) for axis in zeros), UNKNOWN)


def _concat_inputs(
    inputs: Sequence[TensorType], axis: int, filled: Sequence[Size]
) -> Sequence[TensorType]:
    """An input that may add nothing to `axis` says nothing about the result's other sizes."""
    rank = inputs[0].rank
    if not -rank <= axis < rank or any(x.rank != rank or x.variadic_at is not None for x in inputs):
        return inputs
    axis %= rank
    differing = [a for a in range(rank) if a != axis and len({x.shape[a] for x in inputs}) > 1]
    if not differing:
        return inputs
    may_be_empty = [_may_be_zero(x.shape[axis], filled) for x in inputs]

    def overlooked(x: TensorType) -> TensorType:
        # Sizes that surely clash are left for the rule to report, unless the input is surely empty.
        axes = [
            a
            for a in differing
            if x.shape[axis] == 0 or all(equal(x.shape[a], y.shape[a]) is not False for y in inputs)
        ]
        return resized(x, dict.fromkeys(axes, UNKNOWN))

    return [overlooked(x) if empty else x for x, empty in zip(inputs, may_be_empty, strict=True)]
