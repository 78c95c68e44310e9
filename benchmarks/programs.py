"""Programs to check, of any size. Each has no mistake."""

from random import Random

_OPERATOR_HEAD = "from jaxtyping import Float32\nfrom shapeful import Tensor, op\n"
_NUMPY_HEAD = "import numpy as np\nfrom jaxtyping import Float32, UInt8\n"
_TORCH_HEAD = "import torch\nfrom jaxtyping import Float32\nfrom torch import nn\n"
_CALLS_PER_FUNCTION = 20


def operator_code(calls: int, seed: int = 0) -> str:
    """Functions that are nothing but operator calls, with sizes drawn afresh for each."""
    random = Random(seed)
    lines = [_OPERATOR_HEAD]
    for number in range(calls // _CALLS_PER_FUNCTION):
        c, m, classes = (random.randrange(2, 512) for _ in range(3))
        k = random.choice((1, 3, 5, 7))
        pads = (k // 2,) * 4
        lines.append(f"""
def network_{number}(
    x: Float32[Tensor, "n {c} h w"],
    first: Float32[Tensor, "{m} {c} {k} {k}"],
    second: Float32[Tensor, "{m} {m} {k} {k}"],
    gain: Float32[Tensor, "{m} 1 1"],
    head: Float32[Tensor, "{m} {classes}"],
) -> Float32[Tensor, "n {classes}"]:
    a = op.Relu(op.Conv(x, first, strides=(2, 2), pads={pads}))
    b = op.Sigmoid(op.Conv(a, second, pads={pads})) * gain
    c = op.MaxPool(op.Add(a, b), kernel_shape=(2, 2), strides=(2, 2))
    c = op.Tanh(op.Conv(c, second, pads={pads})) + c
    d = op.Concat(c, op.Neg(c), axis=2)
    e = op.Transpose(op.Reshape(d, (0, 0, -1)), perm=(0, 2, 1))
    f = op.Softmax(e @ head)
    g = op.ReduceMean(f, axes=(1,), keepdims=False)
    return op.Log(op.Abs(g) / 2.0)
""")
    return "".join(lines)


def numpy_code(pipelines: int, seed: int = 0) -> str:
    """The code around a detector, in 30 lines for each, with sizes drawn afresh."""
    random = Random(seed)
    lines = [_NUMPY_HEAD]
    for n in range(pipelines):
        side, classes = 32 * random.randrange(2, 40), random.randrange(2, 500)
        lines.append(f"""
def normalise_{n}(image):
    x = image.astype(np.float32) / 255
    x = (x - np.array([0.4, 0.5, 0.6], np.float32)) / np.float32(0.2)
    return np.ascontiguousarray(x.transpose(2, 0, 1))[None]

def softmax_{n}(x, axis=-1):
    shifted = np.exp(x - x.max(axis=axis, keepdims=True))
    return shifted / shifted.sum(axis=axis, keepdims=True)

def overlaps_{n}(boxes):
    low = np.maximum(boxes[:, None, :2], boxes[None, :, :2])
    high = np.minimum(boxes[:, None, 2:], boxes[None, :, 2:])
    shared = np.clip(high - low, 0, None).prod(axis=2)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return shared / (areas[:, None] + areas[None, :] - shared)

def detect_{n}(
    image: UInt8[np.ndarray, "{side} {side} 3"], head: Float32[np.ndarray, "3072 {classes + 4}"]
) -> Float32[np.ndarray, "{(side // 32) ** 2} 6"]:
    x = normalise_{n}(image)
    cells = x.reshape(3, {side // 32}, 32, {side // 32}, 32).transpose(1, 3, 0, 2, 4)
    raw = cells.reshape(-1, 3072) @ head
    centres, extents = raw[:, :2], np.exp(raw[:, 2:4])
    boxes = np.concatenate([centres - extents / 2, centres + extents / 2], axis=1)
    scores = softmax_{n}(raw[:, 4:]).max(axis=1)
    crowding = np.triu(overlaps_{n}(boxes), 1).max(axis=0)
    return np.column_stack([boxes, scores, crowding])
""")
    return "".join(lines)


def transformer_classes(n: int, mixing: str) -> str:
    """`Block{n}` and its attention, in which the code `mixing` makes `mixed` of q, k and v."""
    return f"""
class Attention{n}(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x):
        b, t, d = x.shape
        q, k, v = self.project(x).view(b, t, 3 * self.heads, -1).transpose(1, 2).chunk(3, dim=1)
        {mixing}
        return self.out(mixed.transpose(1, 2).reshape(b, t, d))

class Block{n}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = Attention{n}(width, 4)
        self.mlp = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, width))

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)
"""


def torch_code(networks: int, seed: int = 0) -> str:
    """Transformers of plain classes, in 30 lines for each."""
    random = Random(seed)
    lines = [_TORCH_HEAD]
    for n in range(networks):
        width = 16 * random.randrange(2, 64)
        lines.append(
            transformer_classes(n, "mixed = (q @ k.transpose(-2, -1)).softmax(dim=-1) @ v")
        )
        lines.append(f"""
def encode{n}(x: Float32[torch.Tensor, "n t {width}"]) -> Float32[torch.Tensor, "n {width}"]:
    blocks = nn.Sequential(*[Block{n}({width}) for _ in range(4)])
    return blocks(x).mean(dim=1)
""")
    return "".join(lines)


def project(files: int) -> dict[str, str]:
    """Packages of ten modules of about 100 lines. In each, a module calls the one before it."""
    sources = {}
    for number in range(files):
        package, place = f"package_{number // 10}", number % 10
        text = numpy_code(3, number)
        if place:
            text += f"""
from {package}.module_{place - 1} import normalise_0 as prepare

def blank() -> Float32[np.ndarray, "1 3 8 8"]:
    return prepare(np.zeros((8, 8, 3), np.uint8))
"""
        sources[f"{package}/module_{place}.py"] = text
        sources[f"{package}/__init__.py"] = ""
    return sources
