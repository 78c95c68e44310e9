"""einops on torch's tensors, and its layers."""

import torch
from einops import repeat
from einops.layers.torch import Rearrange, Reduce
from jaxtyping import Float32
from torch import nn

from shapeful import reveal_shape


def layers(x: Float32[torch.Tensor, "n 3 32 32"]) -> None:
    embed = nn.Sequential(Rearrange("n c (h p) (w q) -> n (h w) (p q c)", p=4, q=4), nn.Linear(48, 16))
    reveal_shape(embed(x))  # N: Float32[torch.Tensor, "n 64 16"]
    reveal_shape(Reduce("n t d -> n d", "mean")(embed(x)))  # N: Float32[torch.Tensor, "n 16"]
    reveal_shape(repeat(torch.zeros(1, 1, 16), "1 1 d -> n 1 d", n=len(x)))  # N: Float32[torch.Tensor, "n 1 16"]
    embed(x[..., :30])  # E: shape is not a multiple of 4
