"""A PyTorch model, checked from its source to its ONNX export.

    shapeful show examples/torch_export.py     # every line's shape, without importing torch
    python examples/torch_export.py            # writes tagger.onnx with onnxscript, and runs it

Only `tag` is annotated. Change `x.reshape(n, t, width)` to `x.reshape(2, t, width)`: the example
input still runs, and `shapeful check` says that the export's batch cannot be dynamic.
"""

import sys

import numpy as np
import onnxruntime as ort
import torch
import torch.nn.functional as F
from jaxtyping import Float32, Int64
from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)

    def forward(self, x: Tensor) -> Tensor:
        n, t, width = x.shape
        q, k, v = self.qkv(x).view(n, t, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        x = F.scaled_dot_product_attention(q, k, v).transpose(1, 2)
        return x.reshape(n, t, width)


class Tagger(nn.Module):
    """Scores each tag for each token."""

    def __init__(self, words: int, tags: int, width: int = 32) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.blocks = nn.ModuleList(Attention(width, heads=4) for _ in range(2))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tags))

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embedding(ids)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


def tag(ids: Int64[Tensor, "n t"]) -> Float32[Tensor, "n t 9"]:
    return Tagger(words=100, tags=9)(ids)


def export(path: str) -> None:
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    example = torch.zeros(2, 5, dtype=torch.long)
    model = Tagger(words=100, tags=9).eval()
    torch.onnx.export(model, (example,), path, dynamic_shapes={"ids": sizes}, verbose=False)


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "tagger.onnx"
    export(path)
    (scores,) = ort.InferenceSession(path).run(None, {"ids": np.zeros((3, 7), np.int64)})
    print(scores.shape)
