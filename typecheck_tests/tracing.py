"""A fused function keeps its type, and Python bodies give their operators' results one."""

from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op, reveal_shape


@sf.fuse
def project(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "4 m"]) -> Float32[Tensor, "n m"]:
    return x @ k


def fused(x: Float32[Tensor, "a 4"], k: Float32[Tensor, "4 7"]) -> None:
    reveal_shape(project(x, k))  # N: Float32[Tensor, "a 7"]
    reveal_shape(sf.fuse(project, engine="openvino")(x, k))  # N: Float32[Tensor, "a 7"]
    project(k, k)  # E: shape


def bodies(x: Float32[Tensor, "h w"]) -> Float32[Tensor, "h w"]:
    state, rows = op.Scan(x[0], x, body=lambda s, row: (s + row, s), num_scan_inputs=1)
    reveal_shape(state)  # N: Float32[Tensor, "w"]
    reveal_shape(op.Loop(3, None, x, body=lambda i, c, y: (c, y + x)))  # N: Float32[Tensor, "h w"]
    op.Loop(3, body=lambda i, c: (c, i))
    op.ConcatFromSequence(op.Loop(3, None, [], body=lambda i, c, s: (c, op.SequenceInsert(s, x))), axis=0)
    return op.If(x.shape[0] > 2, then_branch=lambda: x, else_branch=lambda: rows)


class Head:
    def __init__(self) -> None:
        self.weight = sf.ones((4, 6))

    def forward(self, x: Float32[Tensor, "n 4"]) -> Tensor:
        return x @ self.weight


@sf.using("openvino")
def turned(x: Tensor) -> Tensor:
    return x.T


def exporting(x: Float32[Tensor, "a 4"], parts: int) -> None:
    head = Head()
    sf.export(head.forward, "head.onnx", example=(x,))
    with sf.using("openvino"):
        reveal_shape(turned(head.forward(x)))  # N: Float32[Tensor, "6 a"]
    reveal_shape(op.Split(x, num_outputs=parts, axis=1)[0])  # N: Float32[Tensor, "a _"]
    reveal_shape(sf.from_proto(sf.to_proto(x)).reshape(2, 3).astype("float32"))  # N: Float32[Tensor, "2 3"]
    sf.fuse(project, example=(x, sf.ones((5, 7))))  # E: shape
