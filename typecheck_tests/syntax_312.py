"""Type parameters and `type` statements."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32

from shapeful import Tensor, reveal_shape

type Rows = Float32[Tensor, "n d"]


@dataclass
class Linear[I, O]:
    weight: Float32[Tensor, "I O"]
    bias: Float32[Tensor, "O"]

    def __call__(self, x: Float32[Tensor, "*batch I"]) -> Float32[Tensor, "*batch O"]:
        return x @ self.weight + self.bias


class Gate[D]:
    def __init__(self, both: Float32[np.ndarray, "D 2*D"]) -> None:
        self.both = both

    def __call__(self, x: Float32[np.ndarray, "n D"]) -> Float32[np.ndarray, "n 2*D"]:
        self.both @ x.T  # E: shape
        return x @ self.both


def layer_of[I, O](k: Float32[Tensor, "I O"]) -> Linear[I, O]:
    return Linear(k, k[0])


def flipped(x: Rows) -> Float32[Tensor, "d n"]:
    return x.T


def using(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "4 8"]) -> None:
    reveal_shape(Linear(k, k[0])(x))  # N: Float32[Tensor, "n 8"]
    reveal_shape(layer_of(k)(x))  # N: Float32[Tensor, "n 8"]
    reveal_shape(flipped(k))  # N: Float32[Tensor, "8 4"]
    reveal_shape(Gate(k.numpy())(x.numpy()))  # N: Float32[np.ndarray, "n 8"]
    Linear(k, x[0])  # E: shape
    Linear(k, k[0])(k)  # E: shape
    Gate(k.T.numpy())  # E: shape
    for layer in [layer_of(k), layer_of(k.T)]:
        x = layer(x)
