"""Blocks of well-known models, as people write them. Each return type is proved."""

import math

from jaxtyping import Bool, Float32

from shapeful import Tensor, op


def gqa(q: Float32[Tensor, "b g*kv t hd"], k: Float32[Tensor, "b kv s hd"], v: Float32[Tensor, "b kv s hd"]) -> Float32[Tensor, "b g*kv t hd"]:
    b, hq, t, hd = q.shape
    _, hk, s, _ = k.shape
    rep = hq // hk
    k = op.Expand(k[:, :, None], (b, hk, rep, s, hd)).reshape(b, hk * rep, s, hd)
    v = op.Tile(op.Unsqueeze(v, [2]), [1, 1, rep, 1, 1]).reshape(b, -1, s, hd)
    return op.Softmax(q @ k.transpose(0, 1, 3, 2) / math.sqrt(hd)) @ v


def repeat_kv(x: Float32[Tensor, "b kv s hd"], rep: int) -> Float32[Tensor, "b kv*{rep} s hd"]:
    b, kv, s, hd = x.shape
    if rep == 1:
        return x
    return op.Expand(x[:, :, None, :, :], (b, kv, rep, s, hd)).reshape(b, kv * rep, s, hd)


def grouped_scores(q: Float32[Tensor, "b heads t hd"], k: Float32[Tensor, "b kv s hd"]) -> Float32[Tensor, "b heads t s"]:
    assert q.shape[1] % k.shape[1] == 0, "heads must be a multiple"
    return q @ repeat_kv(k, q.shape[1] // k.shape[1]).transpose(0, 1, 3, 2)


def bad_gqa(q: Float32[Tensor, "b 8 t hd"], k: Float32[Tensor, "b 2 s hd"]) -> None:
    q @ repeat_kv(k, 2).transpose(0, 1, 3, 2)  # E: shape


def rope(x: Float32[Tensor, "b t 2*k"], cos: Float32[Tensor, "t k"], sin: Float32[Tensor, "t k"]) -> Float32[Tensor, "b t 2*k"]:
    half = x.shape[-1] // 2
    x1, x2 = x[..., :half], x[..., half:]
    return op.Concat(x1 * cos - x2 * sin, x1 * sin + x2 * cos, axis=-1)


def rotate_half(x: Float32[Tensor, "*batch d"]) -> Float32[Tensor, "*batch d"]:
    x1 = x[..., : x.shape[-1] // 2]
    x2 = x[..., x.shape[-1] // 2 :]
    return op.Concat(-x2, x1, axis=-1)


def rope_interleaved(x: Float32[Tensor, "b t d"]) -> Float32[Tensor, "b t d"]:
    b, t, d = x.shape
    assert d % 2 == 0
    even, odd = x[..., 0::2], x[..., 1::2]
    return op.Concat(-odd[..., None], even[..., None], axis=-1).reshape(x.shape)


def causal_with_past(q: Float32[Tensor, "t d"], k: Float32[Tensor, "p+t d"]) -> Bool[Tensor, "t p+t"]:
    t, total = len(q), len(k)
    rows = op.Range(total - t, total, 1)
    return rows[:, None] >= op.Range(0, total, 1)[None]


def fused_qkv(x: Float32[Tensor, "b t d"], w: Float32[Tensor, "d 3*d"], heads: int) -> Float32[Tensor, "b {heads} t t"]:
    B, T, C = x.shape
    q, k, v = op.Split(x @ w, axis=2, num_outputs=3)
    q, k, v = (z.reshape(B, T, heads, C // heads).transpose(0, 2, 1, 3) for z in (q, k, v))
    return q @ k.transpose(0, 1, 3, 2)


def pixel_shuffle_r(x: Float32[Tensor, "n c h w"], r: int) -> Float32[Tensor, "n c//({r}*{r}) h*{r} w*{r}"]:
    n, c, h, w = x.shape
    c //= r * r
    return x.reshape(n, c, r, r, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c, h * r, w * r)


def patches(x: Float32[Tensor, "n 3 h w"], patch: int) -> Float32[Tensor, "n (h//{patch})*(w//{patch}) 3*{patch}*{patch}"]:
    n, c, h, w = x.shape
    gh, gw = h // patch, w // patch
    x = x.reshape(n, c, gh, patch, gw, patch).transpose(0, 2, 4, 1, 3, 5)
    return x.reshape(n, gh * gw, c * patch**2)


def vit(x: Float32[Tensor, "n 3 32 32"], k: Float32[Tensor, "d 3 4 4"], cls: Float32[Tensor, "1 1 d"], pos: Float32[Tensor, "1 65 d"]) -> Float32[Tensor, "n d"]:
    x = op.Conv(x, k, strides=k.shape[2:])
    x = x.reshape(*x.shape[:2], -1).transpose(0, 2, 1)
    x = op.Concat(op.Expand(cls, (x.shape[0], 1, 1)), x, axis=1) + pos
    return x[:, 0]


def window_partition(x: Float32[Tensor, "b h w c"]) -> Float32[Tensor, "b*(h//4)*(w//4) 16 c"]:
    B, H, W, C = x.shape
    x = x.reshape(B, H // 4, 4, W // 4, 4, C)
    return x.transpose(0, 1, 3, 2, 4, 5).reshape(-1, 16, C)


def channel_shuffle(x: Float32[Tensor, "n c h w"], g: int) -> Float32[Tensor, "n c h w"]:
    n, c, h, w = x.shape
    return x.reshape(n, g, -1, h, w).transpose(0, 2, 1, 3, 4).reshape(n, -1, h, w)


def same_conv(x: Float32[Tensor, "n c h w"], w: Float32[Tensor, "o c k k"]) -> Float32[Tensor, "n o h w"]:
    k = w.shape[-1]
    assert k % 2 == 1
    return op.Conv(x, w, pads=[k // 2] * 4)


def unet_pad(x: Float32[Tensor, "n c h w"], up: Float32[Tensor, "c c 2 2"]) -> Float32[Tensor, "n 2*c h w"]:
    y = op.ConvTranspose(op.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), up, strides=[2, 2])
    dy, dx = x.shape[2] - y.shape[2], x.shape[3] - y.shape[3]
    y = op.Pad(y, [0, 0, dy // 2, dx // 2, 0, 0, dy - dy // 2, dx - dx // 2])
    return op.Concat(x, y, axis=1)


def unet_loop(x: Float32[Tensor, "n c h w"]) -> Float32[Tensor, "n c h w"]:
    assert x.shape[2] % 4 == 0 and x.shape[3] % 4 == 0
    skips = []
    for _ in range(2):
        skips.append(x)
        x = op.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    for skip in reversed(skips):
        x = op.Resize(x, scales=[1, 1, 2, 2]) + skip
    return x


def lstm_cell(x: Float32[Tensor, "b d"], h: Float32[Tensor, "b e"], w: Float32[Tensor, "d+e 4*e"]) -> Float32[Tensor, "b e"]:
    gates = op.Concat(x, h, axis=1) @ w
    e = h.shape[1]
    i, f, g, o = gates[:, :e], gates[:, e : 2 * e], gates[:, 2 * e : 3 * e], gates[:, 3 * e :]
    return op.Sigmoid(o) * op.Tanh(f * h + i * g)


def yolo(x: Float32[Tensor, "n 255 h w"]) -> Float32[Tensor, "n 3*h*w 85"]:
    n, _, h, w = x.shape
    y = x.reshape(n, 3, 85, h, w).transpose(0, 1, 3, 4, 2)
    gx = op.Expand(op.Range(0, w, 1)[None, :], (h, w))
    gy = op.Expand(op.Range(0, h, 1)[:, None], (h, w))
    grid = op.Concat(gx[..., None], gy[..., None], axis=-1).astype("float32")
    xy, wh, rest = op.Split(y, (2, 2, 81), axis=-1)
    return op.Concat(xy + grid, op.Exp(wh), rest, axis=4).reshape(n, -1, 85)


def moe(x: Float32[Tensor, "t d"], router: Float32[Tensor, "d e"], experts: Float32[Tensor, "e d o"]) -> Float32[Tensor, "t o"]:
    w, idx = op.TopK(op.Softmax(x @ router), [2])
    return op.Einsum(x, experts[idx], w, equation="td,tkdo,tk->to")


def kv_step(k: Float32[Tensor, "b t d"], past: Float32[Tensor, "b p d"]) -> Float32[Tensor, "b t d"]:
    both = op.Concat(past, k, axis=1)
    return both[:, -k.shape[1] :]
