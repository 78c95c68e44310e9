"""A method is proved for all sizes on the instance that the program makes."""

from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor


class Layer:
    def __init__(self, weight: Tensor) -> None:
        self.weight = weight

    def right(self, x: Float32[Tensor, "n t d"]) -> Tensor:
        return x + x @ self.weight

    def right_only_for_one(self, x: Float32[Tensor, "n t d"]) -> Tensor:
        return sf.concat([x, (x @ self.weight).swapaxes(0, 1)], axis=2)  # E: shape

    def with_a_mask(self, x: Float32[Tensor, "n t d"], mask: Tensor) -> Tensor:
        return sf.concat([x @ self.weight, mask], axis=2)

    def one_channel(self, x: Float32[Tensor, "n t d"]) -> Tensor:
        return x @ self.weight


def main(width: int) -> None:
    layer, x = Layer(sf.ones((4, 4))), sf.ones((1, 1, 4))
    layer.right(sf.ones((1, 1, width)))
    layer.right_only_for_one(x)
    layer.with_a_mask(x, sf.ones((1, 1, 2)))
    Layer(sf.ones((1, 4))).one_channel(sf.ones((1, 1, 1)))
