"""SmolLM2-135M in plain classes: `t` new tokens attend to themselves and to `p` past ones.

shapeful reads the config and the weights' shapes from their files, once they are downloaded.

python smollm2.py "The best way to learn a language is" [--fuse | --export smollm2.onnx]
"""

import argparse
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, in which the weights are stored.
import numpy as np
from huggingface_hub import hf_hub_download
from jaxtyping import Float32, Int64
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import shapeful as sf
from shapeful import Tensor, op

REPOSITORY = "HuggingFaceTB/SmolLM2-135M"

Config = Mapping[str, int]
Weights = Mapping[str, np.ndarray]
# For each layer, the keys and the values of the tokens so far.
Cache = list[tuple[Tensor, Tensor]]


class Linear:
    def __init__(self, weights: Weights, name: str) -> None:
        self.weight = sf.tensor(weights[f"{name}.weight"], np.float32)

    def __call__(self, x: Tensor) -> Tensor:
        return x @ self.weight.T


class RMSNorm:
    def __init__(self, weights: Weights, name: str) -> None:
        self.scale = sf.tensor(weights[f"{name}.weight"], np.float32)

    def __call__(self, x: Tensor) -> Tensor:
        return x / op.Sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5) * self.scale


class FeedForward:
    def __init__(self, weights: Weights, name: str) -> None:
        self.gate = Linear(weights, f"{name}.gate_proj")
        self.up = Linear(weights, f"{name}.up_proj")
        self.down = Linear(weights, f"{name}.down_proj")

    def __call__(self, x: Tensor) -> Tensor:
        gate = self.gate(x)
        return self.down(gate * op.Sigmoid(gate) * self.up(x))


class Positions:
    """What every layer needs to know about where the new tokens stand."""

    def __init__(self, past: int, new: int, head_size: int, base: float) -> None:
        places = op.Range(past, past + new, 1)
        rates = base ** (op.Range(0, head_size, 2).astype(np.float32) / -head_size)
        angles = places.astype(np.float32)[:, None] * rates
        self.cos, self.sin = op.Cos(angles), op.Sin(angles)
        self.visible = places[:, None] >= op.Range(0, past + new, 1)

    def rotate(self, x: Tensor) -> Tensor:
        """Rotary embedding: each pair of a head's elements turns by an angle for its place."""
        first, second = op.Split(x, num_outputs=2, axis=-1)
        turned = [first * self.cos - second * self.sin, second * self.cos + first * self.sin]
        return sf.concat(turned, axis=-1)


class Attention:
    def __init__(self, config: Config, weights: Weights, name: str) -> None:
        self.heads = config["num_attention_heads"]
        self.key_heads = config["num_key_value_heads"]  # Each serves a group of query heads.
        self.query = Linear(weights, f"{name}.q_proj")
        self.key = Linear(weights, f"{name}.k_proj")
        self.value = Linear(weights, f"{name}.v_proj")
        self.out = Linear(weights, f"{name}.o_proj")

    def __call__(
        self, x: Tensor, positions: Positions, past: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        n, t, d = x.shape
        size, groups = d // self.heads, self.key_heads
        queries = self.query(x).reshape(n, t, groups, self.heads // groups, size)
        queries = positions.rotate(queries.transpose(0, 2, 3, 1, 4))
        keys = positions.rotate(self.key(x).reshape(n, t, groups, size).swapaxes(1, 2))
        values = self.value(x).reshape(n, t, groups, size).swapaxes(1, 2)
        keys, values = sf.concat([past[0], keys], axis=2), sf.concat([past[1], values], axis=2)
        scores = queries @ keys[:, :, None].swapaxes(3, 4) * size**-0.5
        shares = op.Softmax(op.Where(positions.visible, scores, -np.inf), axis=-1)
        y = (shares @ values[:, :, None]).transpose(0, 3, 1, 2, 4).reshape(n, t, d)
        return self.out(y), (keys, values)


class Block:
    def __init__(self, config: Config, weights: Weights, name: str) -> None:
        self.norm1 = RMSNorm(weights, f"{name}.input_layernorm")
        self.attention = Attention(config, weights, f"{name}.self_attn")
        self.norm2 = RMSNorm(weights, f"{name}.post_attention_layernorm")
        self.feed_forward = FeedForward(weights, f"{name}.mlp")


class SmolLM2:
    def __init__(self, config: Config, weights: Weights) -> None:
        self.tokens = Linear(weights, "model.embed_tokens")  # It also turns vectors into logits.
        layers = range(config["num_hidden_layers"])
        self.blocks = [Block(config, weights, f"model.layers.{layer}") for layer in layers]
        self.norm = RMSNorm(weights, "model.norm")
        self.head_size = self.tokens.weight.shape[1] // config["num_attention_heads"]
        self.key_heads, self.rope_base = config["num_key_value_heads"], float(config["rope_theta"])

    def empty_cache(self, n: int) -> Cache:
        nothing = sf.zeros((n, self.key_heads, 0, self.head_size))
        return [(nothing, nothing) for _ in self.blocks]

    def __call__(
        self,
        ids: Int64[Tensor, "n t"],
        past: list[tuple[Float32[Tensor, "n heads p size"], Float32[Tensor, "n heads p size"]]],
    ) -> tuple[Float32[Tensor, "n vocabulary"], Cache]:
        """The next token's logits, and the longer cache."""
        positions = Positions(past[0][0].shape[2], ids.shape[1], self.head_size, self.rope_base)
        x = self.tokens.weight[ids]
        cache = []
        for block, earlier in zip(self.blocks, past, strict=True):
            y, present = block.attention(block.norm1(x), positions, earlier)
            x = x + y
            x = x + block.feed_forward(block.norm2(x))
            cache.append(present)
        return self.tokens(self.norm(x[:, -1])), cache


def generate(
    step: Callable[[Tensor, Cache], tuple[Tensor, Cache]], ids: Tensor, cache: Cache, count: int
) -> Iterator[Tensor]:
    """The likeliest next token of each sequence, again and again."""
    for _ in range(count):
        logits, cache = step(ids, cache)
        ids = logits.argmax(axis=1, keepdims=True)
        yield ids[:, 0]


def pretrained() -> SmolLM2:
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    return SmolLM2(config, load_file(hf_hub_download(REPOSITORY, "model.safetensors")))


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a text.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--fuse", action="store_true", help="run each step as one graph")
    parser.add_argument("--export", metavar="FILE", help="also write that graph to an ONNX file")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    model = pretrained()
    ids, cache = sf.tensor([tokenizer.encode(arguments.prompt).ids]), model.empty_cache(1)
    if arguments.export:
        sf.export(model, arguments.export, example=(ids, cache))
    step = sf.fuse(model, example=(ids, cache)) if arguments.fuse else model
    tokens = [int(token[0]) for token in generate(step, ids, cache, arguments.tokens)]
    print(arguments.prompt + tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
