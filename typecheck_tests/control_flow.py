"""Rebinding, branches, loops and containers."""

from collections.abc import Iterator, Sequence

from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op, reveal_shape

STATE = sf.zeros((1, 4))


def grow_state() -> None:
    global STATE
    STATE = op.Concat(STATE, sf.zeros((1, 4)), axis=0)


def read_state() -> Float32[Tensor, "3 4"]:
    return STATE


def branches(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "4 8"], wide: bool) -> Float32[Tensor, "n m"]:
    if wide:
        x = x @ k
        bias = sf.zeros(8)
    else:
        bias = sf.zeros(4)
    reveal_shape(x)  # N: Float32[Tensor, "n _"]
    reveal_shape(x + bias)  # N: Float32[Tensor, "n _"]
    reveal_shape(x if wide else x[0])  # N: Float32[Tensor, "..."]
    x + sf.zeros((3, 1))  # E: shape
    return x


def loops(x: Float32[Tensor, "n t"], steps: int) -> Float32[Tensor, "n total"]:
    grown = sf.zeros((x.shape[0], 0))
    for _ in range(steps):
        grown = op.Concat(grown, x, axis=1)
        x += 1
        reveal_shape(grown)  # N: Float32[Tensor, "n _"]
    reveal_shape(x)  # N: Float32[Tensor, "n t"]
    while x.shape[1] > 1:
        x = x[:, ::2]
    reveal_shape(x)  # N: Float32[Tensor, "n _"]
    return grown


def first_turn_is_checked(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "5 8"]) -> None:
    for _ in range(3):
        x = x @ k  # E: shape


def placeholder(x: Float32[Tensor, "n 4"]) -> None:
    total = sf.zeros(0)
    for turn in range(3):
        if turn == 0:
            total = x
        else:
            total = op.Concat(total, x, axis=0)


def rows(x: Float32[Tensor, "n t d"]) -> Iterator[Float32[Tensor, "t d"]]:
    for row in x:
        reveal_shape(row)  # N: Float32[Tensor, "t d"]
        yield row
        yield row.T  # E: shape


def lists(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "4 8"], other: Tensor) -> None:
    both = [x, x @ k]
    reveal_shape(both[0])  # N: Float32[Tensor, "n 4"]
    reveal_shape(op.Concat(*both, axis=1))  # N: Float32[Tensor, "n 12"]
    skips = []
    skips.append(x)
    skips.append(x @ k)
    reveal_shape(skips.pop())  # N: Float32[Tensor, "n 8"]
    same = [x]
    same.append(x + 1)
    reveal_shape(same[-1])  # N: Float32[Tensor, "n 4"]
    reveal_shape(op.Concat(*same, axis=1))  # N: Float32[Tensor, "n 8"]
    same += [other]
    reveal_shape(same[-1])  # N: Shaped[Tensor, "..."]
    named = {"x": x}
    named["k"] = k
    reveal_shape(named["k"])  # N: Float32[Tensor, "4 8"]
    pairs = [(x, k)]
    pairs.append((x @ k, k))
    reveal_shape(pairs[0][1])  # N: Float32[Tensor, "4 8"]
    reveal_shape([each @ k for each in (x, x)][0])  # N: Float32[Tensor, "n 8"]


def declared_lists(x: Float32[Tensor, "n 4"]) -> list[Float32[Tensor, "n 4"]]:
    found: list[Float32[Tensor, "n 4"]] = [x]
    found.append(x.T)  # E: shape
    found[0] = x.T  # E: shape
    loose: list[Tensor] = [x, x.T]
    loose.append(x[0])
    return [x.T]  # E: shape


def total(parts: Sequence[Float32[Tensor, "n d"]], *more: Float32[Tensor, "n d"]) -> Float32[Tensor, "n d"]:
    return op.Sum(*parts, *more)


def passing_lists(x: Float32[Tensor, "2 4"]) -> None:
    reveal_shape(total([x, x], x))  # N: Float32[Tensor, "2 4"]
    total([x, x.T])  # E: shape parts[1]
    total((x,), x, x.T)  # E: shape more[1]


def optional(x: Float32[Tensor, "n d"], bias: Float32[Tensor, "d"] | None = None) -> Float32[Tensor, "n d"]:
    if bias is not None:
        x = x + bias
    return x


def passing_optional(x: Float32[Tensor, "2 4"], maybe: Float32[Tensor, "3"] | None) -> None:
    reveal_shape(optional(x, None))  # N: Float32[Tensor, "2 4"]
    optional(x, bias=maybe)  # E: shape


def cached(x: Float32[Tensor, "n 1"]) -> None:
    past = None
    for _ in range(3):
        past = x if past is None else op.Concat(past, x, axis=1)
        reveal_shape(past)  # N: Float32[Tensor, "n _"]


def annotated(x: Float32[Tensor, "n d"], anything: Tensor) -> None:
    y: Float32[Tensor, "rows d"] = x
    y + x
    z: Float32[Tensor, "n 3"] = anything
    reveal_shape(z)  # N: Float32[Tensor, "n 3"]
    z = x.T  # E: shape
    w: Float32[Tensor, "d n"] = x  # E: shape


def one_mistake_one_error(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "5 8"]) -> Float32[Tensor, "n 8"]:
    y = op.Dropout(op.Relu(x @ k))  # E: shape MatMul
    return y + 1


def ignored(x: Float32[Tensor, "n 4"]) -> Float32[Tensor, "4"]:
    x @ x  # type: ignore[shape]
    return x  # type: ignore[shape]


async def later(x: Float32[Tensor, "n d"]) -> Float32[Tensor, "d n"]:
    return x.T


async def waiting(x: Float32[Tensor, "2 3"]) -> Float32[Tensor, "2 3"]:
    return await later(x)  # E: shape
