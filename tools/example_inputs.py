"""Random weights under the names that the examples load, for their tests and their mutants."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Final, TypeAlias

import numpy as np
import numpy.typing as npt
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

Shapes: TypeAlias = Iterator[tuple[str, tuple[int, ...]]]
Weights: TypeAlias = Mapping[str, npt.NDArray[Any]]


def _drawn(shapes: Shapes) -> Weights:
    """Scaled so that a deep network's output neither vanishes nor explodes."""
    random = np.random.default_rng(0)
    return {
        name: random.uniform(0.5, 1, shape).astype(np.float32) * (-0.3 if "bias" in name else 1)
        if len(shape) == 1
        else random.standard_normal(shape, np.float32) / float(np.prod(shape[1:])) ** 0.5
        for name, shape in shapes
    }


def _layer(name: str, weight: tuple[int, ...], bias: int) -> Shapes:
    yield f"{name}.weight", weight
    yield f"{name}.bias", (bias,)


def resnet18_weights() -> Weights:
    def conv(name: str, norm: str, outputs: int, inputs: int, kernel: int) -> Shapes:
        yield f"{name}.weight", (outputs, inputs, kernel, kernel)
        for part in ("weight", "bias", "running_mean", "running_var"):
            yield f"{norm}.{part}", (outputs,)

    def shapes() -> Shapes:
        yield from conv("conv1", "bn1", 64, 3, 7)
        yield from _layer("fc", (1000, 512), 1000)
        inputs = 64
        for stage, width in enumerate((64, 128, 256, 512), 1):
            for name in (f"layer{stage}.0", f"layer{stage}.1"):
                yield from conv(f"{name}.conv1", f"{name}.bn1", width, inputs, 3)
                yield from conv(f"{name}.conv2", f"{name}.bn2", width, width, 3)
                if inputs != width:
                    shortcut = f"{name}.downsample"
                    yield from conv(f"{shortcut}.0", f"{shortcut}.1", width, inputs, 1)
                inputs = width

    return _drawn(shapes())


def gpt2_weights(vocabulary: int = 101, d: int = 156) -> Weights:
    def shapes() -> Shapes:
        yield "transformer.wte.weight", (vocabulary, d)
        yield "transformer.wpe.weight", (1024, d)
        yield from _layer("transformer.ln_f", (d,), d)
        for layer in range(6):
            for name, weight in {
                "ln_1": (d,),
                "ln_2": (d,),
                "attn.c_attn": (d, 3 * d),
                "attn.c_proj": (d, d),
                "mlp.c_fc": (d, 4 * d),
                "mlp.c_proj": (4 * d, d),
            }.items():
                yield from _layer(f"transformer.h.{layer}.{name}", weight, weight[-1])

    return _drawn(shapes())


def minilm_weights(vocabulary: int = 101, d: int = 156, hidden: int = 37) -> Weights:
    def shapes() -> Shapes:
        for table, rows in {"word": vocabulary, "position": 512, "token_type": 2}.items():
            yield f"embeddings.{table}_embeddings.weight", (rows, d)
        yield from _layer("embeddings.LayerNorm", (d,), d)
        for layer in range(6):
            for name, weight in {
                "attention.self.query": (d, d),
                "attention.self.key": (d, d),
                "attention.self.value": (d, d),
                "attention.output.dense": (d, d),
                "attention.output.LayerNorm": (d,),
                "intermediate.dense": (hidden, d),
                "output.dense": (d, hidden),
                "output.LayerNorm": (d,),
            }.items():
                yield from _layer(f"encoder.layer.{layer}.{name}", weight, weight[0])

    return _drawn(shapes())


def smollm2_config(layers: int = 2) -> dict[str, int]:
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
    return {**heads, "num_hidden_layers": layers, "rope_theta": 100_000}


def smollm2_weights(
    vocabulary: int = 101, head_size: int = 14, hidden: int = 37, layers: int = 2
) -> Weights:
    def shapes() -> Shapes:
        d, shared = 9 * head_size, 3 * head_size
        yield "model.embed_tokens.weight", (vocabulary, d)
        yield "model.norm.weight", (d,)
        for layer in range(layers):
            for name, weight in {
                "input_layernorm": (d,),
                "self_attn.q_proj": (d, d),
                "self_attn.k_proj": (shared, d),
                "self_attn.v_proj": (shared, d),
                "self_attn.o_proj": (d, d),
                "post_attention_layernorm": (d,),
                "mlp.gate_proj": (hidden, d),
                "mlp.up_proj": (hidden, d),
                "mlp.down_proj": (d, hidden),
            }.items():
                yield f"model.layers.{layer}.{name}.weight", weight

    return _drawn(shapes())


HUB: Final = Path("hub")
"""In the working folder, a stand-in for Hugging Face's cache."""


def publish(example: str, repository: str) -> Weights:
    """Put small weights where the analysis looks for the example's real ones."""
    makers = {"resnet18": resnet18_weights, "gpt2": gpt2_weights, "minilm": minilm_weights}
    weights = smollm2_weights() if example == "smollm2" else makers[example]()
    folder, commit = HUB / f"models--{repository.replace('/', '--')}", "0" * 40
    snapshot = folder / "snapshots" / commit
    snapshot.mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(commit)
    save_file(dict(weights), snapshot / "model.safetensors")
    if example == "smollm2":
        (snapshot / "config.json").write_text(json.dumps(smollm2_config()))
    return weights


def borrow(repository: str, filename: str) -> str:
    """Download a real file, and link its repository into the stand-in."""
    path = hf_hub_download(repository, filename)
    real = Path(path).parents[len(Path(filename).parts) + 1]
    HUB.mkdir(exist_ok=True)
    if not (HUB / real.name).exists():
        (HUB / real.name).symlink_to(real)
    return path
