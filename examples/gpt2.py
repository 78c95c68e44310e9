"""GPT-2 with a key/value cache: `t` new tokens attend to themselves and to `p` past ones.

The classes are plain. shapeful reads the weights' shapes from their file, once it is downloaded.

python gpt2.py "The best way to learn a language is"
"""

import argparse
from collections.abc import Iterator, Mapping

import numpy as np
from huggingface_hub import hf_hub_download
from jaxtyping import Float32, Int64
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import shapeful as sf
from shapeful import Tensor, op

REPOSITORY = "distilbert/distilgpt2"
LAYERS = 6
HEADS = 12

Weights = Mapping[str, np.ndarray]


class LayerNorm:
    def __init__(self, weights: Weights, name: str) -> None:
        self.scale = sf.tensor(weights[f"{name}.weight"])
        self.bias = sf.tensor(weights[f"{name}.bias"])

    def __call__(self, x: Tensor) -> Tensor:
        return op.LayerNormalization(x, self.scale, self.bias)


class FeedForward:
    def __init__(self, weights: Weights, name: str) -> None:
        self.up = sf.tensor(weights[f"{name}.c_fc.weight"])
        self.up_bias = sf.tensor(weights[f"{name}.c_fc.bias"])
        self.down = sf.tensor(weights[f"{name}.c_proj.weight"])
        self.down_bias = sf.tensor(weights[f"{name}.c_proj.bias"])

    def __call__(self, x: Tensor) -> Tensor:
        return op.Gelu(x @ self.up + self.up_bias, approximate="tanh") @ self.down + self.down_bias


class Attention:
    def __init__(self, weights: Weights, name: str) -> None:
        self.qkv = sf.tensor(weights[f"{name}.c_attn.weight"])
        self.qkv_bias = sf.tensor(weights[f"{name}.c_attn.bias"])
        self.out = sf.tensor(weights[f"{name}.c_proj.weight"])
        self.out_bias = sf.tensor(weights[f"{name}.c_proj.bias"])

    def __call__(self, x: Tensor, mask: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        n, t, d = x.shape
        p = past.shape[3]
        qkv = (x @ self.qkv + self.qkv_bias).reshape(n, t, 3, HEADS, d // HEADS)
        qkv = qkv.transpose(2, 0, 3, 1, 4)
        present = op.Concat(past, qkv[1:], axis=3)
        queries, keys, values = qkv[0], present[0], present[1]
        scores = queries @ keys.transpose(0, 1, 3, 2) / op.Sqrt(op.Cast(d // HEADS, to=np.float32))
        causal = op.Range(p, p + t, 1)[:, None] >= op.Range(0, p + t, 1)
        scores = op.Where(causal & (mask[:, None, None] > 0), scores, -1e9)
        y = (op.Softmax(scores, axis=-1) @ values).transpose(0, 2, 1, 3).reshape(n, t, d)
        return y @ self.out + self.out_bias, present


class Block:
    def __init__(self, weights: Weights, name: str) -> None:
        self.norm1 = LayerNorm(weights, f"{name}.ln_1")
        self.attention = Attention(weights, f"{name}.attn")
        self.norm2 = LayerNorm(weights, f"{name}.ln_2")
        self.feed_forward = FeedForward(weights, f"{name}.mlp")


class GPT2:
    def __init__(self, weights: Weights) -> None:
        self.tokens = sf.tensor(weights["transformer.wte.weight"])
        self.positions = sf.tensor(weights["transformer.wpe.weight"])
        self.blocks = [Block(weights, f"transformer.h.{layer}") for layer in range(LAYERS)]
        self.norm = LayerNorm(weights, "transformer.ln_f")
        self.size = self.tokens.shape[1] // HEADS

    def __call__(
        self,
        ids: Int64[Tensor, "n t"],
        mask: Int64[Tensor, "n p+t"],
        past: Float32[Tensor, "{LAYERS} 2 n {HEADS} p {self.size}"],
    ) -> tuple[
        Float32[Tensor, "n vocabulary"], Float32[Tensor, "{LAYERS} 2 n {HEADS} p+t {self.size}"]
    ]:
        """The next token's logits, and the longer cache. The mask is 0 at padding, on the left."""
        p = past.shape[4]
        places = op.CumSum(mask, 1, exclusive=True)[:, p:]
        x = op.Gather(self.tokens, ids) + op.Gather(self.positions, places)
        layers = []
        for layer, block in enumerate(self.blocks):
            y, present = block.attention(block.norm1(x), mask, past[layer])
            x = x + y
            x = x + block.feed_forward(block.norm2(x))
            layers.append(present)
        return op.Gemm(self.norm(x[:, -1]), self.tokens, transB=True), sf.stack(layers)


def generate(model: GPT2, ids: Int64[Tensor, "n t"], steps: int) -> Iterator[Int64[Tensor, "n"]]:
    """The likeliest next token of each sequence, again and again."""
    n = len(ids)
    mask = sf.ones(ids.shape, np.int64)
    logits, cache = model(ids, mask, sf.zeros((LAYERS, 2, n, HEADS, 0, model.size)))
    for _ in range(steps):
        token = op.ArgMax(logits, axis=1)
        yield token[:, 0]
        mask = op.Concat(mask, sf.ones((n, 1), np.int64), axis=1)
        logits, cache = model(token, mask, cache)


def pretrained() -> Weights:
    return load_file(hf_hub_download(REPOSITORY, "model.safetensors"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a text.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20)
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    model = GPT2(pretrained())
    ids = sf.tensor([tokenizer.encode(arguments.prompt).ids])
    tokens = [int(token[0]) for token in generate(model, ids, arguments.tokens)]
    print(arguments.prompt + tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
