"""ResNet-18, proved by mypy for every batch size, height and width.

python resnet18.py photo.jpg
"""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Generic, Literal, TypeVar

import numpy as np
from huggingface_hub import hf_hub_download
from jaxtyping import Float32, UInt8
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import shapeful as sf
from shapeful import Tensor, checked, op

Weights = Mapping[str, np.ndarray]
C = TypeVar("C", bound=int)
I = TypeVar("I", bound=int)
O = TypeVar("O", bound=int)


# mypy takes a field's annotation on trust, and @checked holds the weights against it as they load.
@checked
class BatchNorm(Generic[C]):
    scale: Float32[Tensor, "C"]
    bias: Float32[Tensor, "C"]
    mean: Float32[Tensor, "C"]
    variance: Float32[Tensor, "C"]

    def __init__(self, weights: Weights, name: str) -> None:
        self.scale = sf.tensor(weights[f"{name}.weight"])
        self.bias = sf.tensor(weights[f"{name}.bias"])
        self.mean = sf.tensor(weights[f"{name}.running_mean"])
        self.variance = sf.tensor(weights[f"{name}.running_var"])

    def __call__(self, x: Float32[Tensor, "n C h w"]) -> Float32[Tensor, "n C h w"]:
        return op.BatchNormalization(x, self.scale, self.bias, self.mean, self.variance)


@checked
class Block(Generic[C]):
    conv1: Float32[Tensor, "C C 3 3"]
    conv2: Float32[Tensor, "C C 3 3"]
    norm1: BatchNorm[C]
    norm2: BatchNorm[C]

    def __init__(self, weights: Weights, name: str) -> None:
        self.conv1 = sf.tensor(weights[f"{name}.conv1.weight"])
        self.conv2 = sf.tensor(weights[f"{name}.conv2.weight"])
        self.norm1 = BatchNorm(weights, f"{name}.bn1")
        self.norm2 = BatchNorm(weights, f"{name}.bn2")

    def __call__(self, x: Float32[Tensor, "n C h w"]) -> Float32[Tensor, "n C h w"]:
        y = op.Relu(self.norm1(op.Conv(x, self.conv1, pads=(1, 1, 1, 1))))
        y = self.norm2(op.Conv(y, self.conv2, pads=(1, 1, 1, 1)))
        return op.Relu(x + y)


@checked
class Stage(Generic[I, O]):
    """A block that halves the height and width, then an ordinary one."""

    conv1: Float32[Tensor, "O I 3 3"]
    conv2: Float32[Tensor, "O O 3 3"]
    shortcut: Float32[Tensor, "O I 1 1"]
    norm1: BatchNorm[O]
    norm2: BatchNorm[O]
    shortcut_norm: BatchNorm[O]
    block: Block[O]

    def __init__(self, weights: Weights, name: str) -> None:
        self.conv1 = sf.tensor(weights[f"{name}.0.conv1.weight"])
        self.conv2 = sf.tensor(weights[f"{name}.0.conv2.weight"])
        self.shortcut = sf.tensor(weights[f"{name}.0.downsample.0.weight"])
        self.norm1 = BatchNorm(weights, f"{name}.0.bn1")
        self.norm2 = BatchNorm(weights, f"{name}.0.bn2")
        self.shortcut_norm = BatchNorm(weights, f"{name}.0.downsample.1")
        self.block = Block(weights, f"{name}.1")

    def __call__(self, x: Float32[Tensor, "n I h w"]) -> Float32[Tensor, "n O (h+1)//2 (w+1)//2"]:
        y = op.Relu(self.norm1(op.Conv(x, self.conv1, strides=(2, 2), pads=(1, 1, 1, 1))))
        y = self.norm2(op.Conv(y, self.conv2, pads=(1, 1, 1, 1)))
        x = self.shortcut_norm(op.Conv(x, self.shortcut, strides=(2, 2)))
        return self.block(op.Relu(x + y))


@checked
class ResNet18:
    stem: Float32[Tensor, "64 3 7 7"]
    stem_norm: BatchNorm[Literal[64]]
    stage1: list[Block[Literal[64]]]
    stage2: Stage[Literal[64], Literal[128]]
    stage3: Stage[Literal[128], Literal[256]]
    stage4: Stage[Literal[256], Literal[512]]
    head: Float32[Tensor, "1000 512"]
    head_bias: Float32[Tensor, "1000"]

    def __init__(self, weights: Weights) -> None:
        self.stem = sf.tensor(weights["conv1.weight"])
        self.stem_norm = BatchNorm(weights, "bn1")
        self.stage1 = [Block(weights, "layer1.0"), Block(weights, "layer1.1")]
        self.stage2 = Stage(weights, "layer2")
        self.stage3 = Stage(weights, "layer3")
        self.stage4 = Stage(weights, "layer4")
        self.head = sf.tensor(weights["fc.weight"])
        self.head_bias = sf.tensor(weights["fc.bias"])

    def __call__(
        self, images: Float32[Tensor, "Batch=n Channel=3 h w"]
    ) -> Float32[Tensor, "Batch=n 1000"]:
        x = op.Conv(images, self.stem, strides=(2, 2), pads=(3, 3, 3, 3))
        x = op.Relu(self.stem_norm(x))
        x = op.MaxPool(x, kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1))
        for block in self.stage1:
            x = block(x)
        x = self.stage4(self.stage3(self.stage2(x)))
        return op.Gemm(op.Flatten(op.GlobalAveragePool(x)), self.head, self.head_bias, transB=True)


@checked
def classify(model: ResNet18, pixels: UInt8[Tensor, "h w 3"]) -> Float32[Tensor, "1000"]:
    """The probability of each ImageNet class."""
    x = op.Cast(pixels, to=np.float32) / 255
    x = (x - sf.tensor([0.485, 0.456, 0.406])) / sf.tensor([0.229, 0.224, 0.225])
    images = op.Unsqueeze(op.Transpose(x, perm=(2, 0, 1)), axes=(0,))
    return op.Softmax(model(images), axis=1)[0]


def pretrained() -> Weights:
    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Name what a picture shows.")
    parser.add_argument("image", type=Path)
    image = ImageOps.fit(Image.open(parser.parse_args().image).convert("RGB"), (224, 224))
    pixels: UInt8[Tensor, "224 224 3"] = sf.tensor(np.asarray(image))
    probabilities = classify(ResNet18(pretrained()), pixels)
    # timm's repository has no class names.
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    for probability, index in zip(*op.TopK(probabilities, 5), strict=True):
        print(f"{float(probability):6.1%}  {names['id2label'][str(int(index))]}")


if __name__ == "__main__":
    main()
