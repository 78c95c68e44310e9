"""The sentence encoder all-MiniLM-L6-v2: a small BERT, averaged over the tokens.

python minilm.py "A cat sleeps." "The kitten naps." "Rates rose again."
"""

import argparse
from collections.abc import Mapping

import numpy as np
from huggingface_hub import hf_hub_download
from jaxtyping import Float32, Int64
from safetensors.numpy import load_file
from tokenizers import Padding, Tokenizer

import shapeful as sf
from shapeful import Tensor, op

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS = 6
HEADS = 12

Weights = Mapping[str, np.ndarray]


class Linear:
    def __init__(self, weights: Weights, name: str) -> None:
        self.weight = sf.tensor(weights[f"{name}.weight"]).T
        self.bias = sf.tensor(weights[f"{name}.bias"])

    def __call__(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class LayerNorm:
    def __init__(self, weights: Weights, name: str) -> None:
        self.scale = sf.tensor(weights[f"{name}.LayerNorm.weight"])
        self.bias = sf.tensor(weights[f"{name}.LayerNorm.bias"])

    def __call__(self, x: Tensor) -> Tensor:
        return op.LayerNormalization(x, self.scale, self.bias, epsilon=1e-12)


def split_heads(x: Tensor) -> Tensor:
    n, t, d = x.shape
    return x.reshape(n, t, HEADS, d // HEADS).transpose(0, 2, 1, 3)


class Layer:
    def __init__(self, weights: Weights, name: str) -> None:
        self.query = Linear(weights, f"{name}.attention.self.query")
        self.key = Linear(weights, f"{name}.attention.self.key")
        self.value = Linear(weights, f"{name}.attention.self.value")
        self.out = Linear(weights, f"{name}.attention.output.dense")
        self.norm1 = LayerNorm(weights, f"{name}.attention.output")
        self.up = Linear(weights, f"{name}.intermediate.dense")
        self.down = Linear(weights, f"{name}.output.dense")
        self.norm2 = LayerNorm(weights, f"{name}.output")

    def __call__(self, x: Tensor, mask: Tensor) -> Tensor:
        queries = split_heads(self.query(x))
        keys = split_heads(self.key(x))
        values = split_heads(self.value(x))
        scale = op.Sqrt(op.Cast(keys.shape[3], to=np.float32))
        scores = op.Where(mask[:, None, None] > 0, queries @ keys.transpose(0, 1, 3, 2), -1e9)
        y = (op.Softmax(scores / scale, axis=-1) @ values).transpose(0, 2, 1, 3).reshape(x.shape)
        x = self.norm1(x + self.out(y))
        return self.norm2(x + self.down(op.Gelu(self.up(x))))


class MiniLM:
    def __init__(self, weights: Weights) -> None:
        self.tokens = sf.tensor(weights["embeddings.word_embeddings.weight"])
        self.positions = sf.tensor(weights["embeddings.position_embeddings.weight"])
        self.segments = sf.tensor(weights["embeddings.token_type_embeddings.weight"])
        self.norm = LayerNorm(weights, "embeddings")
        self.layers = [Layer(weights, f"encoder.layer.{index}") for index in range(LAYERS)]

    def __call__(
        self, ids: Int64[Tensor, "n t"], mask: Int64[Tensor, "n t"]
    ) -> Float32[Tensor, "n d"]:
        """A unit vector for each sentence. The mask is 0 at padding."""
        positions = op.Gather(self.positions, op.Range(0, ids.shape[1], 1))
        x = self.norm(op.Gather(self.tokens, ids) + positions + self.segments[0])
        for layer in self.layers:
            x = layer(x, mask)
        total = op.ReduceSum(x * mask[:, :, None].astype(np.float32), axes=(1,), keepdims=False)
        return op.LpNormalization(total, axis=1)


def embed(ids: Int64[Tensor, "n t"]) -> Float32[Tensor, "n d"]:
    model = MiniLM(pretrained())  # With the weights known here, every n and t is proved.
    return model(ids, (ids != 0).astype(np.int64))


def pretrained() -> Weights:
    return load_file(hf_hub_download(REPOSITORY, "model.safetensors"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare sentences with the first one.")
    parser.add_argument("sentences", nargs="+")
    sentences = parser.parse_args().sentences
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(sentences, padding=Padding())
    vectors = embed(sf.tensor([each.ids for each in encodings]))
    for similarity, sentence in zip(vectors @ vectors[0], sentences, strict=True):
        print(f"{float(similarity):5.2f}  {sentence}")


if __name__ == "__main__":
    main()
