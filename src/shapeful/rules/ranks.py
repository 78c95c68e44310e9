"""Applying a rule, which knows only definite ranks, to shapes that hold `*batch` or `...`.

The rule runs once for each likely number of axes, on stand-ins that fit anything. What all the
runs that pass agree on is the result, and the call is wrong only if none passes.

One more thing is wrong: `*batch` out of line with itself, as in "*batch d" + "*batch". That passes
only if there are no such axes, or if their sizes happen to be equal.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count, product
from typing import Final, TypeAlias

from shapeful.algebra.facts import current_facts
from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Size, Variadic, symbol, symbols_of
from shapeful.algebra.types import MAX_RANK, Dim, SequenceType, TensorType, ValueType, join
from shapeful.errors import TensorTypeError

Inputs: TypeAlias = Sequence[ValueType | None]
_Runs: TypeAlias = dict[Dim, tuple[Dim, ...]]

_MAX_GROUPS: Final = 2
_MAX_PAIRED: Final = 12
"""The most axes tried for each of two groups before a call is taken to be wrong."""
_STAND_IN: Final = "?*"


def has_variadic(inputs: Inputs) -> bool:
    for each in inputs:  # noqa: SIM110 (a generator would cost as much as most rules)
        if type(each) is TensorType and Variadic in map(type, each.shape):
            return True
    return False


def over_ranks(
    apply: Callable[[Inputs], Sequence[ValueType]], inputs: Inputs, reach: int = 0
) -> Sequence[ValueType]:
    """`apply(inputs)`, whatever the ranks. `reach` is the most axes that the call refers to."""
    stars: dict[int, Dim] = {}
    for index, each in enumerate(inputs):
        if isinstance(each, TensorType):
            reach = max(reach, each.rank)
            if (at := each.variadic_at) is not None:
                # Each `...` is its own run of axes.
                star = each.shape[at]
                stars[index] = Dim(star, str(index) if star == ANY_AXES else None)
    if not stars:
        return apply(inputs)
    groups = list(dict.fromkeys(stars.values()))
    if len(groups) > _MAX_GROUPS or reach > 12:
        raise CannotTell
    passes: list[tuple[_Runs, Sequence[ValueType]]] = []
    failures: list[TensorTypeError] = []
    likely = max(reach, 3) + 2
    enough = MAX_RANK if len(groups) == 1 else _MAX_PAIRED
    for counts in _counts(len(groups)):
        if max(counts) > enough:
            break
        runs = {star: _run(group, counts[group]) for group, star in enumerate(groups)}
        try:
            outputs = apply(_expand_all(inputs, stars, runs))
        except TensorTypeError as error:
            failures += [error] * (max(counts) <= likely)
            continue
        if not passes:
            # Go on until the axes counted from the back are clear of those counted from the front.
            enough = max(likely, max(counts) + max(reach, 2))
        passes.append((runs, outputs))
    if not passes:
        times = Counter(map(str, failures))
        raise max(failures, key=lambda error: times[str(error)])
    for odd in _out_of_line(inputs, stars):
        _require_any_sizes(apply, inputs, stars, odd, [runs for runs, _ in passes if runs[odd]])
    return [
        _generalise([(runs, outputs[index]) for runs, outputs in passes])
        for index in range(min(len(outputs) for _, outputs in passes))
    ]


def _out_of_line(inputs: Inputs, stars: dict[int, Dim]) -> list[Dim]:
    """The declared `*names` that have different numbers of axes after them in two inputs."""
    after: dict[Dim, set[int]] = {}
    for index, star in stars.items():
        each = inputs[index]
        if isinstance(each, TensorType) and star.size != ANY_AXES and "?" not in str(star.size):
            after.setdefault(star, set()).add(each.rank - each.shape.index(star.size))
    return [star for star, numbers in after.items() if len(numbers) > 1]


def _require_any_sizes(
    apply: Callable[[Inputs], object],
    inputs: Inputs,
    stars: dict[int, Dim],
    star: Dim,
    passed: Sequence[_Runs],
) -> None:
    """At one of the ranks that passed, the call must hold whatever sizes the `star` has."""
    failures = []
    for runs in passed:
        name = str(star.size).lstrip("*")
        named = tuple(Dim(symbol(f"{name}[{axis}]")) for axis in range(-len(runs[star]), 0))
        try:
            with current_facts().copy().in_force():
                apply(_expand_all(inputs, stars, runs | {star: named}))
            return
        except TensorTypeError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _expand_all(inputs: Inputs, stars: dict[int, Dim], runs: _Runs) -> Inputs:
    return [
        _expand(each, runs[stars[index]])
        if index in stars and isinstance(each, TensorType)
        else each
        for index, each in enumerate(inputs)
    ]


def _counts(groups: int) -> Iterator[tuple[int, ...]]:
    """Every number of axes for each group, the fewest first. One axis comes before none."""
    yield from product((1, 0), repeat=groups)
    for most in count(2):
        yield from (each for each in product(range(most + 1), repeat=groups) if most in each)


@cache
def _run(group: int, length: int) -> tuple[Dim, ...]:
    return tuple(Dim(symbol(f"{_STAND_IN}{group}.{axis}")) for axis in range(length))


def _expand(tensor: TensorType, run: tuple[Dim, ...]) -> TensorType:
    dims = [new for dim in tensor.dims for new in (run if type(dim.size) is Variadic else [dim])]
    return tensor.with_dims(dims)._replace(name=tensor.name)


def _is_stand_in(size: Size) -> bool:
    return any(name.startswith(_STAND_IN) for name in symbols_of(size))


def _forget(tensor: TensorType) -> TensorType:
    return tensor.with_dims(
        Dim(UNKNOWN, dim.label) if _is_stand_in(dim.size) else dim for dim in tensor.dims
    )


def _generalise(results: list[tuple[_Runs, ValueType]]) -> ValueType:
    tensors = [(runs, each) for runs, each in results if isinstance(each, TensorType)]
    if len(tensors) != len(results):
        sequences = [(runs, each) for runs, each in results if isinstance(each, SequenceType)]
        first = results[0][1]
        if isinstance(first, TensorType):
            raise CannotTell
        element = _generalise(
            [(runs, each.element) for runs, each in results if not isinstance(each, TensorType)]
        )
        if not sequences:
            return first._replace(element=element)
        lengths = {each.length for _, each in sequences}
        length = lengths.pop() if len(lengths) == 1 else UNKNOWN
        return SequenceType(element, UNKNOWN if _is_stand_in(length) else length)
    longest_runs, longest = max(tensors, key=lambda found: sum(map(len, found[0].values())))
    one_rank = len({tensor.rank for _, tensor in tensors}) == 1
    for star, run in longest_runs.items():
        if one_rank and star.size == ANY_AXES:
            continue
        if run and run[0].size in longest.shape:
            at = longest.shape.index(run[0].size)
            folded = [_fold(tensor, at, runs[star], star.size) for runs, tensor in tensors]
            kept = [each for each in folded if each is not None]
            if len(kept) == len(folded) and len({each.rank for each in kept}) == 1:
                return join(kept)
    return join([_forget(tensor) for _, tensor in tensors])


def _fold(tensor: TensorType, at: int, run: tuple[Dim, ...], star: Size) -> TensorType | None:
    """The tensor with the variadic back in place of its stand-ins, if they are all there."""
    end = at + len(run)
    if end > tensor.rank or tensor.shape[at:end] != tuple(dim.size for dim in run):
        return None
    return _forget(tensor.with_dims([*tensor.dims[:at], star, *tensor.dims[end:]]))
