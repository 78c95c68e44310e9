"""A U-Net. Its skip connections line up only if the height and width can be halved twice, and its
signature says so: mypy refuses a 30 by 30 image, and proves every size that it accepts.

Its classes are generic in their widths, so each is proved alone, with no weights at hand.

    python unet.py
"""

from collections.abc import Mapping
from typing import Generic, Literal, TypeVar

import numpy as np
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, checked, op

Weights = Mapping[str, np.ndarray]
I = TypeVar("I", bound=int)
O = TypeVar("O", bound=int)
K = TypeVar("K", bound=int)  # The number of classes


# mypy takes a field's annotation on trust, and @checked holds the weights against it as they load.
@checked
class Down(Generic[I, O]):
    first: Float32[Tensor, "O I 3 3"]
    second: Float32[Tensor, "O O 3 3"]

    def __init__(self, weights: Weights, name: str) -> None:
        self.first = sf.tensor(weights[f"{name}.first"])
        self.second = sf.tensor(weights[f"{name}.second"])

    def __call__(self, x: Float32[Tensor, "n I h w"]) -> Float32[Tensor, "n O h w"]:
        x = op.Relu(op.Conv(x, self.first, pads=(1, 1, 1, 1)))
        return op.Relu(op.Conv(x, self.second, pads=(1, 1, 1, 1)))


@checked
class Up(Generic[I, O]):
    enlarge: Float32[Tensor, "I O 2 2"]
    merge: Float32[Tensor, "O 2*O 3 3"]

    def __init__(self, weights: Weights, name: str) -> None:
        self.enlarge = sf.tensor(weights[f"{name}.enlarge"])
        self.merge = sf.tensor(weights[f"{name}.merge"])

    def __call__(
        self, x: Float32[Tensor, "n I h w"], skip: Float32[Tensor, "n O 2*h 2*w"]
    ) -> Float32[Tensor, "n O 2*h 2*w"]:
        x = op.Concat(skip, op.ConvTranspose(x, self.enlarge, strides=(2, 2)), axis=1)
        return op.Relu(op.Conv(x, self.merge, pads=(1, 1, 1, 1)))


def halve(x: Float32[Tensor, "n c h w"]) -> Float32[Tensor, "n c h//2 w//2"]:
    return op.MaxPool(x, kernel_shape=(2, 2), strides=(2, 2))


@checked
class UNet(Generic[K]):
    down1: Down[Literal[3], Literal[8]]
    down2: Down[Literal[8], Literal[16]]
    bottom: Down[Literal[16], Literal[32]]
    up2: Up[Literal[32], Literal[16]]
    up1: Up[Literal[16], Literal[8]]
    head: Float32[Tensor, "K 8 1 1"]

    def __init__(self, weights: Weights) -> None:
        self.down1 = Down(weights, "down1")
        self.down2 = Down(weights, "down2")
        self.bottom = Down(weights, "bottom")
        self.up2 = Up(weights, "up2")
        self.up1 = Up(weights, "up1")
        self.head = sf.tensor(weights["head"])

    def __call__(
        self, images: Float32[Tensor, "Batch=n Channel=3 4*h 4*w"]
    ) -> Float32[Tensor, "Batch=n K 4*h 4*w"]:
        """The probability of each class at each pixel."""
        full = self.down1(images)
        half = self.down2(halve(full))
        x = self.bottom(halve(half))
        x = self.up1(self.up2(x, half), full)
        return op.Softmax(op.Conv(x, self.head), axis=1)


def untrained(classes: int) -> Weights:
    shapes = {"head": (classes, 8, 1, 1)}
    for name, i, o in [("down1", 3, 8), ("down2", 8, 16), ("bottom", 16, 32)]:
        shapes |= {f"{name}.first": (o, i, 3, 3), f"{name}.second": (o, o, 3, 3)}
    for name, i, o in [("up2", 32, 16), ("up1", 16, 8)]:
        shapes |= {f"{name}.enlarge": (i, o, 2, 2), f"{name}.merge": (o, 2 * o, 3, 3)}
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}


def main() -> None:
    model: UNet[Literal[5]] = UNet(untrained(classes=5))
    print(op.ArgMax(model(sf.ones((1, 3, 8, 12))), axis=1, keepdims=False))


if __name__ == "__main__":
    main()
