"""Classes that carry sizes, records, and classes with free names."""

from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, Protocol, TypedDict, TypeVar

from jaxtyping import Float32, Int64

import shapeful as sf
from shapeful import Tensor, op, reveal_shape

I = TypeVar("I", bound=int)
O = TypeVar("O", bound=int)
D = TypeVar("D", bound=int)


@dataclass
class Linear(Generic[I, O]):
    weight: Float32[Tensor, "I O"]
    bias: Float32[Tensor, "O"]

    def __call__(self, x: Float32[Tensor, "*batch I"]) -> Float32[Tensor, "*batch O"]:
        return x @ self.weight + self.bias

    @property
    def flat(self) -> Float32[Tensor, "I*O"]:
        return self.weight.reshape(-1)

    def wrong(self, x: Float32[Tensor, "n I"]) -> Float32[Tensor, "n O"]:
        return x @ self.weight.T  # E: shape

    def transposed(self) -> "Linear[O, I]":
        return Linear(self.weight.T, self.weight[:, 0])

    @classmethod
    def unbiased(cls, weight: Float32[Tensor, "I O"]) -> "Linear[I, O]":
        return cls(weight, weight[0] * 0)


@dataclass
class Mlp(Generic[D]):
    up: Float32[Tensor, "D 4*D"]
    down: Float32[Tensor, "4*D D"]

    def hidden(self, x: Float32[Tensor, "n D"]) -> Float32[Tensor, "n 4*D"]:
        return op.Relu(x @ self.up)

    def __call__(self, x: Float32[Tensor, "n D"]) -> Float32[Tensor, "n D"]:
        self.hidden(x) @ self.up  # E: shape
        return self.hidden(x) @ self.down


class Scaled(Linear[I, O]):
    def __call__(self, x: Float32[Tensor, "*lead I"]) -> Float32[Tensor, "*lead O"]:
        return super().__call__(x) * 2


class Head(Linear[Literal[4], Literal[10]]): ...


class Block(Generic[D]):
    def __init__(self, mlp: Mlp[D], gain: Float32[Tensor, "D"]) -> None:
        self.mlp = mlp
        self.gain = gain
        self.doubled = op.Concat(gain, gain, axis=0)

    def forward(self, x: Float32[Tensor, "n D"]) -> Float32[Tensor, "n D"]:
        reveal_shape(self.doubled)  # N: Float32[Tensor, "2*D"]
        return self.mlp(x * self.gain) + x


def layer_of(k: Float32[Tensor, "I O"]) -> Linear[I, O]:
    return Linear(k, k[0])


def using(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "4 16"], w: Float32[Tensor, "n m"]) -> None:
    linear = Linear(k, k[0])
    reveal_shape(linear(x))  # N: Float32[Tensor, "n 16"]
    reveal_shape(linear.flat)  # N: Float32[Tensor, "64"]
    reveal_shape(linear.transposed().weight)  # N: Float32[Tensor, "16 4"]
    reveal_shape(Linear.unbiased(k)(x))  # N: Float32[Tensor, "n 16"]
    reveal_shape(layer_of(w)(x.T))  # N: Float32[Tensor, "4 m"]
    reveal_shape(Scaled(k, k[0])(x))  # N: Float32[Tensor, "n 16"]
    linear(x.T)  # E: shape
    Head(k, k[0])  # E: shape
    mlp = Mlp(k, k.T)
    reveal_shape(mlp.up)  # N: Float32[Tensor, "4 16"]
    reveal_shape(mlp.hidden(x))  # N: Float32[Tensor, "n 16"]
    Mlp(k, k)  # E: shape
    block = Block(mlp, x[0])
    reveal_shape(block.forward(x))  # N: Float32[Tensor, "n 4"]
    reveal_shape(block.gain)  # N: Float32[Tensor, "4"]
    Block(mlp, k[0])  # E: shape
    for each in [mlp, mlp]:
        x = each(x)
    reveal_shape(x)  # N: Float32[Tensor, "n 4"]


def names_do_not_clash(w: Float32[Tensor, "n 4*n"], x: Float32[Tensor, "b n"]) -> None:
    reveal_shape(Mlp(w, w.T).hidden(x))  # N: Float32[Tensor, "b 4*n"]
    Mlp(w, w.T).hidden(x.T)  # E: shape


def layers_that_differ(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "4 8"]) -> None:
    layers = [layer_of(k), layer_of(k.T)]
    for layer in layers:
        x = layer(x)
    grown = [layer_of(k)]
    grown.append(layer_of(k.T))
    reveal_shape(grown[1].weight)  # N: Float32[Tensor, "8 4"]
    for each in (layer_of(k), layer_of(k.T)):
        x = each(x)


@dataclass
class Example:
    ids: Int64[Tensor, "n t"]
    weights: Float32[Tensor, "n t 2"]

    def scaled(self, by: Float32[Tensor, "t n 1"]) -> Float32[Tensor, "t n 2"]:
        return self.weights * by


def free_names(ids: Int64[Tensor, "t n"], weights: Float32[Tensor, "t n 2"]) -> Int64[Tensor, "t n"]:
    Example(ids.T, weights)  # E: shape
    example = Example(ids, weights)
    reveal_shape(example.weights)  # N: Float32[Tensor, "t n 2"]
    Example(ids, weights).ids = ids.T
    example.weights = weights[:, :, 0]  # E: shape
    return example.ids


class Cache:
    def __init__(self, k: Float32[Tensor, "d e"]) -> None:
        self.k = k
        self.fixed = sf.zeros((2, 3))
        self.keys = sf.zeros((0, 4))
        self.history = [sf.zeros(1)]

    def read(self) -> None:
        reveal_shape(self.k)  # N: Float32[Tensor, "_ _"]
        reveal_shape(self.fixed)  # N: Float32[Tensor, "2 3"]
        reveal_shape(self.keys)  # N: Its shape is not known
        reveal_shape(self.history[-1])  # N: Its shape is not known

    def add(self, key: Float32[Tensor, "1 4"]) -> None:
        self.keys = op.Concat(self.keys, key, axis=0)
        self.history.append(key)


class Output(NamedTuple):
    logits: Float32[Tensor, "n 10"]
    features: Float32[Tensor, "n d"]


def predict(x: Float32[Tensor, "n d"]) -> Output:
    return Output(sf.zeros((len(x), 10)), x)


def first(output: Output) -> Output:
    return Output(output.logits[:1], output.features[:1])


def named_tuples(x: Float32[Tensor, "2 5"]) -> None:
    reveal_shape(predict(x).features)  # N: Float32[Tensor, "2 5"]
    logits, _ = predict(x)
    reveal_shape(logits)  # N: Float32[Tensor, "2 10"]
    reveal_shape(first(predict(x)).logits)  # N: Float32[Tensor, "1 10"]
    Output(x, x)  # E: shape
    Output(logits, x.T)  # E: shape


class Batch(TypedDict):
    ids: Int64[Tensor, "n t"]
    mask: Float32[Tensor, "n t"]


def make_batch(ids: Int64[Tensor, "n t"]) -> Batch:
    return {"ids": ids, "mask": op.Cast(ids, to=1)}


def bad_batch(ids: Int64[Tensor, "n t"]) -> Batch:
    return {"ids": ids, "mask": ids}  # E: dtype


def lengths(batch: Batch) -> Float32[Tensor, "n"]:
    return op.ReduceSum(batch["mask"], (1,), keepdims=False)


def typed_dicts(ids: Int64[Tensor, "2 5"], mask: Float32[Tensor, "2 5"]) -> None:
    reveal_shape(make_batch(ids)["mask"])  # N: Float32[Tensor, "2 5"]
    reveal_shape(lengths(make_batch(ids)))  # N: Float32[Tensor, "2"]
    reveal_shape(lengths({"ids": ids, "mask": mask}))  # N: Float32[Tensor, "2"]
    lengths({"ids": ids, "mask": mask.T})  # E: shape
    lengths(Batch(ids=ids, mask=mask))
    Batch(ids=ids, mask=mask[0])  # E: shape


class Encoder(Protocol):
    def encode(self, x: Float32[Tensor, "n t d"]) -> Float32[Tensor, "n d"]: ...


class MeanEncoder:
    def encode(self, x: Float32[Tensor, "b s e"]) -> Float32[Tensor, "b e"]:
        return op.ReduceMean(x, (1,), keepdims=False)


def encode_with(encoder: Encoder, x: Float32[Tensor, "2 3 4"]) -> Float32[Tensor, "2 4"]:
    encode_with(MeanEncoder(), x)
    return encoder.encode(x)


class Base:
    def shrink(self, x: Float32[Tensor, "n h"]) -> Float32[Tensor, "n h//2"]:
        return x[:, 1::2]

    @property
    def table(self) -> Float32[Tensor, "v d"]:
        return sf.zeros((3, 4))


class Derived(Base):
    def shrink(self, x: Float32[Tensor, "b w"]) -> Float32[Tensor, "b w//2"]:
        return super().shrink(x)

    @property
    def table(self) -> Float32[Tensor, "v d"]:
        return sf.zeros((5, 4))
