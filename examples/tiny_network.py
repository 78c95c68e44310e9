"""A small classifier with random weights. mypy proves it for every batch and image size."""

import numpy as np
from jaxtyping import Float32, UInt8

import shapeful as sf
from shapeful import Tensor, checked, op


@checked
def classify(
    images: UInt8[Tensor, "Batch=n h w Channel=3"],
    kernel: Float32[Tensor, "16 3 3 3"],
    head: Float32[Tensor, "16 classes"],
) -> Float32[Tensor, "Batch=n classes"]:
    x = images.astype(np.float32) / 255
    x = op.Transpose(x, perm=(0, 3, 1, 2))
    x = op.Relu(op.Conv(x, kernel, pads=(1, 1, 1, 1)))
    x = op.MaxPool(x, kernel_shape=(2, 2), strides=(2, 2))
    return op.Softmax(op.Flatten(op.GlobalAveragePool(x)) @ head)


def main() -> None:
    random = np.random.default_rng(0)
    images = sf.tensor(random.integers(0, 256, (2, 32, 48, 3)), np.uint8)
    kernel = sf.tensor(random.normal(size=(16, 3, 3, 3)), np.float32)
    head = sf.tensor(random.normal(size=(16, 4)) / 4, np.float32)
    print(classify(images, kernel, head))


if __name__ == "__main__":
    main()
