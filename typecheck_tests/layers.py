"""Layers inside layers, overrides, protocols, and the names in records."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, Self, TypedDict, TypeVar

import numpy as np
from jaxtyping import Float, Float32

import shapeful as sf
from shapeful import Reverse, Tensor, op, reveal_shape

I = TypeVar("I", bound=int)
O = TypeVar("O", bound=int)
D = TypeVar("D", bound=int)


class Dense(Generic[I, O]):
    weight: Float32[Tensor, "I O"]

    def __init__(self, inputs: I, outputs: O) -> None:
        self.weight = sf.zeros((inputs, outputs))

    @classmethod
    def of(cls, inputs: I, outputs: O) -> Self:
        return cls(inputs, outputs)

    def __call__(self, x: Float32[Tensor, "*b I"]) -> Float32[Tensor, "*b O"]:
        return x @ self.weight


class Mlp(Generic[D]):
    def __init__(self, width: D) -> None:
        self.up = Dense(width, 4 * width)
        self.down = Dense(4 * width, width)

    def __call__(self, x: Float32[Tensor, "n D"]) -> Float32[Tensor, "n D"]:
        self.down(x)  # E: shape x "n D" has D on axis -1, but "*b I" needs I (I = 4*D)
        return self.down(self.up(x))


@dataclass
class Residual(Generic[D]):
    layer: Dense[D, D]

    def __call__(self, x: Float32[Tensor, "n D"]) -> Float32[Tensor, "n 2*(D//2)"]:
        assert x.shape[1] % 2 == 0
        return x + self.layer(x)


def nested() -> None:
    reveal_shape(Dense.of(2, 3).weight)  # N: Float32[Tensor, "2 3"]
    reveal_shape(Mlp(4).up.weight)  # N: Float32[Tensor, "4 16"]
    Residual(Dense(4, 8))  # E: shape layer "4 8" has 8 on axis 1, but "D D" needs D


class Layer(ABC):
    @abstractmethod
    def forward(self, x: Float32[Tensor, "n d"]) -> Float32[Tensor, "n d"]: ...


class OnlyWide(Layer):
    def forward(self, x: Float32[Tensor, "n 784"]) -> Float32[Tensor, "n 784"]:
        return x


class Activation(Protocol):
    def __call__(self, x: Float32[Tensor, "n d"], /) -> Float32[Tensor, "n d"]: ...


def gelu(x: Float[Tensor, "*s"]) -> Float[Tensor, "*s"]:
    return x * op.Sigmoid(1.702 * x)


def flip(x: Float32[Tensor, "a b"]) -> Float32[Tensor, "b a"]:
    return x.T


def apply(f: Activation, x: Float32[Tensor, "n d"], name: str) -> None:
    apply(gelu, x, name)
    apply(flip, x, name)  # E: shape the result of f
    {"gelu": gelu, "flip": flip}[name](x)


class Detections(NamedTuple):
    boxes: Float32[Tensor, "n 4"]
    scores: Float32[Tensor, "n"]


class Batch(TypedDict):
    rows: Float32[Tensor, "n d"]
    weights: Float32[Tensor, "n"]


def everything(x: Float32[Tensor, "n 5"]) -> Detections:
    return Detections(x[:, :4], x[:, 4])


def confident(x: Float32[Tensor, "n 5"]) -> Detections:
    x = x[x[:, 4] > 0.5]
    return Detections(x[:, :4], x[:, 4])


def all_but_one(x: Float32[Tensor, "n 5"]) -> Batch:
    return {"rows": x[1:], "weights": x[1:, 4]}


def against(found: Detections, truth: Float32[Tensor, "n 4"]) -> None: ...


def records(x: Float32[Tensor, "7 5"]) -> None:
    reveal_shape(everything(x).boxes)  # N: Float32[Tensor, "7 4"]
    reveal_shape(confident(x).boxes)  # N: Float32[Tensor, "_ 4"]
    reveal_shape(all_but_one(x)["weights"])  # N: Float32[Tensor, "6"]
    against(everything(x), sf.zeros((3, 4)))


def only_in_the_result(x: Float32[Tensor, "n d"]) -> tuple[Float32[Tensor, "k d"], Float32[Tensor, "k"]]:
    return x[1:], x[:, 0]  # E: shape


def misspelt(x: Float32[Tensor, "n {haeds}"], heads: int) -> None: ...  # E: shape mentions haeds
def misnamed(x: Tensor) -> Reverse[Tensor, "y"]:  # E: shape mentions y
    return x


@dataclass
class Heads(Generic[D, O]):
    out: Float32[Tensor, "D D"]
    count: O

    def __post_init__(self) -> None:
        if len(self.out) % self.count:
            raise ValueError

    def merge(self, x: Float32[Tensor, "t O D//O"]) -> Float32[Tensor, "t D"]:
        return x.reshape(len(x), -1) @ self.out


Array = TypeVar("Array", np.ndarray, Tensor)


class Outputs(NamedTuple, Generic[Array]):
    scores: Float32[Array, "n t"]
    pooled: Float32[Array, "n t//2"]


def stubs(net: "Net", x: Float32[Tensor, "b 8"], array: Float32[np.ndarray, "2 s"]) -> None:
    reveal_shape(net(x).pooled)  # N: Float32[Tensor, "b 4"]
    reveal_shape(net(array).pooled)  # N: Float32[np.ndarray, "2 s//2"]


class Net(sf.Model):
    def __call__(self, x: Float32[Array, "n t"]) -> Outputs[Array]:
        return self.forward(x=x)


def weigh(batch: Batch, x: Float32[Tensor, "2 3"]) -> None:
    weigh(Batch(rows=x, weights=x[:, 0]), x)
    weigh(Batch(rows=x, weights=x[0]), x)  # E: shape
