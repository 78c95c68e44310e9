"""What is reported in torch code, and what is not."""

import torch
import torch.nn.functional as F
from jaxtyping import Float16, Float32, Int64
from torch import Tensor, nn
from torch.export import Dim


class Mismatched(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(16, 4, 1))

    def forward(self, x):
        return self.layers(x)  # E: shape


class Skip(nn.Module):
    """Right only for equal widths, which is no mistake until it is built with others."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.fc = nn.Linear(inputs, outputs)

    def forward(self, x):
        return x + self.fc(x)


def built_with_equal_widths(x: Float32[Tensor, "n 4"]) -> Float32[Tensor, "n 4"]:
    return Skip(4, 4)(x)


class MayBeHalved(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x: Float16[Tensor, "n 4"]) -> Float16[Tensor, "n 2"]:
        return self.fc(x)


def not_halved(x: Float16[Tensor, "n 4"]) -> None:
    nn.Linear(4, 2)(x)  # E: dtype


def under_autocast(x: Float16[Tensor, "n 4"]) -> None:
    with torch.autocast("cuda"):
        nn.Linear(4, 2)(x)


def floats_as_ids(x: Float32[Tensor, "n t"]) -> None:
    nn.Embedding(10, 4)(x)  # E: dtype


def float_into_int(x: Int64[Tensor, "n"]) -> None:
    x /= 2  # E: dtype


def in_place_cannot_grow(x: Float32[Tensor, "n 1"], y: Float32[Tensor, "n 3"]) -> None:
    x.add_(y)  # E: shape


def wrong_rank_for_the_layer(x: Float32[Tensor, "n 3 t"]) -> None:
    nn.BatchNorm2d(3)(x)  # E: shape


def wrong_width_for_recurrence(x: Float32[Tensor, "t n 5"]) -> None:
    nn.GRU(4, 6)(x)  # E: shape


def column_against_vector(a: Float32[Tensor, "n 1"], b: Float32[Tensor, "n"]) -> None:
    nn.MSELoss()(a, b)  # E: outer-broadcast


def view_for_permute(x: Float32[Tensor, "n t 8"]) -> None:
    x.view(x.size(0), 8, -1)  # E: reshape-order


class FixedLength(nn.Module):
    def forward(self, x, mask):
        return F.relu(x) * mask.view(-1, 5, 1)  # E: shape


class FixedBatch(nn.Module):
    def forward(self, x):
        return x.reshape(2, 12)  # E: shape


class AnySize(nn.Module):
    def forward(self, x, mask):
        return x * mask[..., None]


def exports() -> None:
    x, mask = torch.zeros(2, 5, 3), torch.zeros(2, 5)
    batch, length = Dim("batch"), Dim("length")
    both = {"x": {0: batch, 1: length}, "mask": {0: batch, 1: length}}
    torch.onnx.export(AnySize(), (x, mask), "a.onnx", dynamic_shapes=both)
    torch.onnx.export(AnySize(), (x, mask), "b.onnx", dynamic_shapes=({0: Dim.DYNAMIC},) * 2)
    torch.onnx.export(FixedLength(), (x, mask), "c.onnx", dynamic_shapes=both)
    axes = {"x": {0: "batch"}}
    torch.onnx.export(FixedBatch(), torch.zeros(2, 3, 4), "d.onnx", input_names=["x"], dynamic_axes=axes)


class WithNumbers(nn.Module):
    """`features` and `channels` stand for numbers that the layers fix."""

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.fc = nn.Conv2d(3, 8, 3), nn.Linear(784, 10)

    def forward(self, x: Float32[Tensor, "batch features"]) -> Float32[Tensor, "batch classes"]:
        return self.fc(x)

    def flattened(self, x: Float32[Tensor, "batch channels h w"]) -> Float32[Tensor, "batch 10"]:
        return self.fc(self.conv(x).flatten(1))

    def transposed(self, x: Float32[Tensor, "batch features"]) -> None:
        self.fc(x.T)  # E: shape

    def twice(self, x: Float32[Tensor, "batch features"]) -> None:
        self.fc(x)
        x @ self.conv.bias  # E: shape
