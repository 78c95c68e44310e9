"""ResNet-18, for any batch size, height and width.

python resnet18.py photo.jpg
"""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from jaxtyping import Float32, UInt8
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import shapeful as sf
from shapeful import Tensor, checked, op

REPOSITORY = "timm/resnet18.a1_in1k"

Weights = Mapping[str, np.ndarray]


class BatchNorm:
    def __init__(self, weights: Weights, name: str) -> None:
        self.scale = sf.tensor(weights[f"{name}.weight"])
        self.bias = sf.tensor(weights[f"{name}.bias"])
        self.mean = sf.tensor(weights[f"{name}.running_mean"])
        self.variance = sf.tensor(weights[f"{name}.running_var"])

    def __call__(self, x: Tensor) -> Tensor:
        return op.BatchNormalization(x, self.scale, self.bias, self.mean, self.variance)


class Block:
    def __init__(self, weights: Weights, name: str) -> None:
        self.conv1 = sf.tensor(weights[f"{name}.conv1.weight"])
        self.conv2 = sf.tensor(weights[f"{name}.conv2.weight"])
        self.norm1 = BatchNorm(weights, f"{name}.bn1")
        self.norm2 = BatchNorm(weights, f"{name}.bn2")

    def __call__(self, x: Tensor) -> Tensor:
        y = op.Relu(self.norm1(op.Conv(x, self.conv1, pads=(1, 1, 1, 1))))
        y = self.norm2(op.Conv(y, self.conv2, pads=(1, 1, 1, 1)))
        return op.Relu(x + y)


class Stage:
    """A block that halves the height and width, then an ordinary one."""

    def __init__(self, weights: Weights, name: str) -> None:
        self.conv1 = sf.tensor(weights[f"{name}.0.conv1.weight"])
        self.conv2 = sf.tensor(weights[f"{name}.0.conv2.weight"])
        self.shortcut = sf.tensor(weights[f"{name}.0.downsample.0.weight"])
        self.norm1 = BatchNorm(weights, f"{name}.0.bn1")
        self.norm2 = BatchNorm(weights, f"{name}.0.bn2")
        self.shortcut_norm = BatchNorm(weights, f"{name}.0.downsample.1")
        self.block = Block(weights, f"{name}.1")

    def __call__(self, x: Tensor) -> Tensor:
        y = op.Relu(self.norm1(op.Conv(x, self.conv1, strides=(2, 2), pads=(1, 1, 1, 1))))
        y = self.norm2(op.Conv(y, self.conv2, pads=(1, 1, 1, 1)))
        x = self.shortcut_norm(op.Conv(x, self.shortcut, strides=(2, 2)))
        return self.block(op.Relu(x + y))


class ResNet18:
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
def classify(pixels: UInt8[Tensor, "h w 3"]) -> Float32[Tensor, "1000"]:
    """The probability of each ImageNet class."""
    model = ResNet18(pretrained())  # With the weights known here, every h and w is proved.
    x = op.Cast(pixels, to=np.float32) / 255
    x = (x - sf.tensor([0.485, 0.456, 0.406])) / sf.tensor([0.229, 0.224, 0.225])
    images = op.Unsqueeze(op.Transpose(x, perm=(2, 0, 1)), axes=(0,))
    return op.Softmax(model(images), axis=1)[0]


def pretrained() -> Weights:
    return load_file(hf_hub_download(REPOSITORY, "model.safetensors"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Name what a picture shows.")
    parser.add_argument("image", type=Path)
    image = ImageOps.fit(Image.open(parser.parse_args().image).convert("RGB"), (224, 224))
    probabilities = classify(sf.tensor(np.asarray(image)))
    # timm's repository has no class names.
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    for probability, index in zip(*op.TopK(probabilities, 5), strict=True):
        print(f"{float(probability):6.1%}  {names['id2label'][str(int(index))]}")


if __name__ == "__main__":
    main()
