"""What `@checked` adds to a call, beside what jaxtyping with beartype adds."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from beartype import beartype
from jaxtyping import Float32, jaxtyped

import shapeful as sf
from benchmarks.harness import Row, report, side_by_side

_GOAL = 1 / 20
_CHANGING = 20_000
"""More distinct shapes than any cache holds."""


def _functions(array: Any) -> dict[str, Callable[..., object]]:
    """They do no work, so only the checks are timed."""

    def of(shape: str) -> Any:
        marker: Any = Float32
        return marker[array, shape]

    def linear(x: object, weight: object, bias: object) -> object:
        return x

    def heads(x: object, heads: int) -> object:
        return x

    def stack(xs: Sequence[object]) -> object:
        return xs[0]

    linear.__annotations__ = {
        "x": of("*batch d"), "weight": of("d d"), "bias": of("d"), "return": of("*batch d"),
    }  # fmt: skip
    heads.__annotations__ = {"x": of("n {heads} d"), "heads": int, "return": of("n {heads} d")}
    stack.__annotations__ = {"xs": list.__class_getitem__(of("n d")), "return": of("n d")}
    return {"linear": linear, "heads": heads, "stack": stack}


def _row(
    work: str,
    function: Callable[..., object],
    calls: Sequence[tuple[object, ...]],
    goal: float | None,
) -> Row:
    def caller(target: Callable[..., object]) -> Callable[[], object]:
        arguments = cycle(calls)
        return lambda: target(*next(arguments))

    versions = (function, sf.checked(function), jaxtyped(typechecker=beartype)(function))
    bare, ours, peer = side_by_side(*map(caller, versions))
    return Row(work, "jaxtyping with beartype", ours - bare, peer - bare, goal)


def measure() -> Iterator[Row]:
    kinds: list[tuple[type, Callable[[Any], object]]] = [
        (sf.Tensor, sf.tensor),
        (np.ndarray, np.asarray),
    ]
    for kind, convert in kinds:

        def ones(*shape: int, convert: Callable[[Any], object] = convert) -> object:
            return convert(np.broadcast_to(np.float32(1), shape))

        functions, on = _functions(kind), f"`@checked` on {kind.__name__}s"
        linear, weights = functions["linear"], (ones(8, 8), ones(8))
        changing = [(ones(1 + at % 100, 1 + at // 100, 8), *weights) for at in range(_CHANGING)]
        yield _row(f"{on}, three arguments", linear, [(ones(2, 5, 8), *weights)], _GOAL)
        yield _row(f"{on}, with `{{heads}}`", functions["heads"], [(ones(2, 4, 8), 4)], _GOAL)
        yield _row(f"{on}, new shapes at each call", linear, changing, None)
        every = f"{on}, all 8 items of a list (the peer samples one)"
        yield _row(every, functions["stack"], [([ones(2, 8)] * 8,)], None)


if __name__ == "__main__":
    report(measure())
