"""The networks in plain NumPy and float64, written apart from the examples."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def windows(x, size, stride):
    padded = np.pad(x, [(0, 0), (0, 0), *[(size // 2, size // 2)] * 2])
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def convolved(x, kernel, stride=1):
    patches = windows(x.astype(np.float64), kernel.shape[-1], stride)
    return np.tensordot(patches, kernel, ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def resnet18(weights, x):
    def unit(x, conv, norm, stride):
        gain, shift, mean, variance = (
            weights[f"{norm}.{part}"][:, None, None]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        x = convolved(x, weights[f"{conv}.weight"], stride)
        return (x - mean) / np.sqrt(variance + 1e-5) * gain + shift

    x = windows(unit(x, "conv1", "bn1", 2).clip(0), 3, 2).max((4, 5))
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        stride = 2 if f"{name}.downsample.0.weight" in weights else 1
        y = unit(x, f"{name}.conv1", f"{name}.bn1", stride).clip(0)
        if stride == 2:
            x = unit(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        x = (x + unit(y, f"{name}.conv2", f"{name}.bn2", 1)).clip(0)
    return x.mean((2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]


def unet(weights, x):
    skips = []
    for name in ("down1", "down2", "bottom"):
        for part in ("first", "second"):
            x = convolved(x, weights[f"{name}.{part}"]).clip(0)
        skips.append(x)
        if name != "bottom":
            x = np.max([x[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)], 0)
    for name, skip in (("up2", skips[1]), ("up1", skips[0])):
        x = np.einsum("nihw,ioab->nohawb", x, weights[f"{name}.enlarge"]).reshape(skip.shape)
        x = convolved(np.hstack([skip, x]), weights[f"{name}.merge"]).clip(0)
    return softmax(convolved(x, weights["head"]), 1)


def normalised(weights, name, x, epsilon):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def attended(q, k, v, bias=0):
    heads = zip(*(np.hsplit(each, 12) for each in (q, k, v)), strict=True)
    return np.hstack([softmax(q @ k.T / q.shape[1] ** 0.5 + bias) @ v for q, k, v in heads])


def gpt2(weights, ids):
    """The logits after one sequence, with no padding and no cache."""
    weights = {name.removeprefix("transformer."): value for name, value in weights.items()}

    def dense(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][ids].astype(np.float64) + weights["wpe.weight"][: len(ids)]
    future = np.triu(np.full((len(ids), len(ids)), -np.inf), 1)
    for h in (f"h.{layer}" for layer in range(6)):
        qkv = dense(f"{h}.attn.c_attn", normalised(weights, f"{h}.ln_1", x, 1e-5))
        x = x + dense(f"{h}.attn.c_proj", attended(*np.hsplit(qkv, 3), future))
        y = dense(f"{h}.mlp.c_fc", normalised(weights, f"{h}.ln_2", x, 1e-5))
        y = y / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (y + 0.044715 * y**3)))
        x = x + dense(f"{h}.mlp.c_proj", y)
    return weights["wte.weight"] @ normalised(weights, "ln_f", x[-1], 1e-5)


def minilm(weights, ids):
    """The vector of one sentence, with no padding."""

    def dense(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def output(name, x, y):
        return normalised(weights, f"{name}.LayerNorm", x + dense(f"{name}.dense", y), 1e-12)

    rows = {"word": ids, "position": slice(len(ids)), "token_type": 0}
    x = sum(weights[f"embeddings.{table}_embeddings.weight"][at] for table, at in rows.items())
    x = normalised(weights, "embeddings.LayerNorm", x.astype(np.float64), 1e-12)
    for name in (f"encoder.layer.{layer}" for layer in range(6)):
        qkv = (dense(f"{name}.attention.self.{part}", x) for part in ("query", "key", "value"))
        x = output(f"{name}.attention.output", x, attended(*qkv))
        y = dense(f"{name}.intermediate.dense", x)
        x = output(f"{name}.output", x, y / 2 * (1 + np.vectorize(math.erf)(y / 2**0.5)))
    return x.mean(0) / np.linalg.norm(x.mean(0))


def smollm2(weights, ids, layers):
    """The logits after one sequence, with no cache. Rotations are products of complex numbers."""

    def dense(name, x):
        return x @ weights[f"model.{name}.weight"].T

    def norm(name, x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * weights[f"model.{name}.weight"]

    def rotated(head):
        real, imaginary = np.hsplit(head, 2)
        half = real.shape[1]
        angles = np.outer(np.arange(len(ids)), 1e5 ** (-np.arange(half) / half))
        turned = (real + 1j * imaginary) * np.exp(1j * angles)
        return np.hstack([turned.real, turned.imag])

    x = weights["model.embed_tokens.weight"][ids].astype(np.float64)
    future = np.triu(np.full((len(ids), len(ids)), -np.inf), 1)
    for name in (f"layers.{layer}" for layer in range(layers)):
        y = norm(f"{name}.input_layernorm", x)
        queries, keys, values = (
            np.hsplit(dense(f"{name}.self_attn.{part}_proj", y), count)
            for part, count in (("q", 9), ("k", 3), ("v", 3))
        )
        heads = [
            softmax(rotated(q) @ rotated(keys[at // 3]).T / q.shape[1] ** 0.5 + future)
            @ values[at // 3]
            for at, q in enumerate(queries)
        ]
        x = x + dense(f"{name}.self_attn.o_proj", np.hstack(heads))
        y = norm(f"{name}.post_attention_layernorm", x)
        gate, up = (dense(f"{name}.mlp.{part}_proj", y) for part in ("gate", "up"))
        x = x + dense(f"{name}.mlp.down_proj", gate / (1 + np.exp(-gate)) * up)
    return dense("embed_tokens", norm("norm", x[-1]))
