"""`{NAME}` in a shape string, for constants and variables."""

from typing import Final

from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, reveal_shape

HEADS = 4
WIDTH = 6 * HEADS
ROWS, COLUMNS = 3, 5
LAYERS: Final = 2
CHANGED = 2


def change() -> None:
    global CHANGED
    CHANGED = 3


class Table:
    cells: Float32[Tensor, "{LAYERS} {ROWS} {COLUMNS} {WIDTH}"]


def split(x: Float32[Tensor, "t d"]) -> Float32[Tensor, "t {HEADS} d//{HEADS}"]:
    return x.reshape(len(x), HEADS, -1)


def hidden_by_argument(HEADS: int) -> Float32[Tensor, "{HEADS}"]:
    return sf.zeros(HEADS)


def not_constant() -> Float32[Tensor, "{CHANGED}"]:
    return sf.zeros(CHANGED)


def wrong() -> Float32[Tensor, "{HEADS}"]:
    return sf.zeros(WIDTH)  # E: shape


def using(x: Float32[Tensor, "t {WIDTH}"], table: Table, anything: Tensor, k: int) -> None:
    reveal_shape(split(x))  # N: Float32[Tensor, "t 4 6"]
    reveal_shape(table.cells)  # N: Float32[Tensor, "2 3 5 24"]
    reveal_shape(hidden_by_argument(7))  # N: Float32[Tensor, "7"]
    reveal_shape(not_constant())  # N: Float32[Tensor, "_"]
    twice = 2 * len(x)
    reveal_shape(sf.expect(anything, Float32[Tensor, "{HEADS} {twice} {k}"]))  # N: Float32[Tensor, "4 2*t {k}"]
    sf.expect(Float32[Tensor, "{HEADS}"], anything)  # E: shape the value goes first
