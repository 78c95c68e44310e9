"""A step of the SmolLM2 example, beside the same arithmetic in torch. The weights are random."""

from collections.abc import Iterator
from functools import partial
from runpy import run_path
from typing import Any

import numpy as np

import shapeful as sf
from benchmarks.harness import Row, report, side_by_side
from tools.example_inputs import smollm2_config, smollm2_weights
from tools.mutate_examples import EXAMPLES

PAST = 32


def _torch_step(
    weights: dict[str, Any], ids: Any, past: list[tuple[Any, Any]], *, fused_layers: bool
) -> Any:
    """Operator for operator as in the example, or with torch's kernels for whole layers."""
    import torch
    from torch.nn import functional

    def linear(name: str, x: Any) -> Any:
        return functional.linear(x, weights[f"model.{name}.weight"])

    def norm(name: str, x: Any) -> Any:
        scale = weights[f"model.{name}.weight"]
        if fused_layers:
            return functional.rms_norm(x, x.shape[-1:], scale, 1e-5)
        return x / torch.sqrt((x * x).mean(-1, keepdim=True) + 1e-5) * scale

    def attend(q: Any, keys: Any, values: Any) -> Any:
        if fused_layers:
            return functional.scaled_dot_product_attention(q, keys, values, enable_gqa=True)
        scores = q.reshape(1, 3, 3, 1, 64) @ keys[:, :, None].swapaxes(3, 4) * 64**-0.5
        return torch.where(visible, scores, -torch.inf).softmax(-1) @ values[:, :, None]

    def silu(x: Any) -> Any:
        return functional.silu(x) if fused_layers else x * torch.sigmoid(x)

    def rotate(x: Any) -> Any:
        first, second = x.chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    visible = torch.ones(1, PAST + 1, dtype=torch.bool)
    angles = PAST * 1e5 ** (torch.arange(0, 64, 2) / -64)
    cos, sin, x = angles.cos(), angles.sin(), weights["model.embed_tokens.weight"][ids]
    for layer, (keys, values) in enumerate(past):
        name = f"layers.{layer}"
        y = norm(f"{name}.input_layernorm", x)
        q, k, v = (linear(f"{name}.self_attn.{each}_proj", y) for each in "qkv")
        q, k, v = (each.reshape(1, 1, -1, 64).swapaxes(1, 2) for each in (q, k, v))
        keys, values = torch.cat([keys, rotate(k)], 2), torch.cat([values, v], 2)
        y = attend(rotate(q), keys, values)
        x = x + linear(f"{name}.self_attn.o_proj", y.reshape(1, 1, -1))
        y = norm(f"{name}.post_attention_layernorm", x)
        gate, up = (linear(f"{name}.mlp.{each}_proj", y) for each in ("gate", "up"))
        x = x + linear(f"{name}.mlp.down_proj", silu(gate) * up)
    return linear("embed_tokens", norm("norm", x[:, -1]))


def measure() -> Iterator[Row]:
    import torch

    weights = smollm2_weights(vocabulary=49152, head_size=64, hidden=1536, layers=30)
    network = run_path(str(EXAMPLES / "smollm2.py"))["SmolLM2"]
    # As in the example, nothing else holds the model's weights, so `.T` is a view.
    model = network(smollm2_config(layers=30), {name: w.copy() for name, w in weights.items()})
    _, cache = model(sf.tensor(np.arange(PAST)[None]), model.empty_cache(1))
    ours = partial(model, sf.tensor([[5]]), cache)
    theirs = partial(
        _torch_step,
        {name: torch.from_numpy(each) for name, each in weights.items()},
        torch.tensor([[5]]),
        [(torch.tensor(keys.numpy()), torch.tensor(values.numpy())) for keys, values in cache],
    )
    for name, fused_layers in (("torch, eager", False), ("torch, with its fused layers", True)):
        step = partial(theirs, fused_layers=fused_layers)
        with torch.inference_mode():
            np.testing.assert_allclose(ours()[0], step(), atol=1e-3)
            # Taking turns would time us while the peer's threads still spin.
            (mine,), (peer,) = side_by_side(ours), side_by_side(step)
        yield Row("Eager SmolLM2-135M, one token", name, mine, peer, None if fused_layers else 1)


if __name__ == "__main__":
    report(measure())
