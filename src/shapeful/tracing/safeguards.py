"""Nodes that keep an engine from killing the process, or from changing a result as it optimises.

They are part of the graph, so they work in whatever runs an exported file. ONNX has no assert, but
every engine refuses an index that is out of range. So `a // b` on integers is written as

    Div(a + Gather([0], b == 0), b)

which adds 0 if all is well, and otherwise fails before the division is reached.
"""

from __future__ import annotations

from typing import Final

import numpy as np

from shapeful.algebra import dtypes
from shapeful.errors import FAILED_CHECK
from shapeful.ndarrays import onnx_number, to_numpy_dtype
from shapeful.tracing.node_builder import NodeBuilder
from shapeful.tracing.recording import Node

_INT64: Final = onnx_number(dtypes.INT64)
_MERGED_WITH_QUANTISING: Final = frozenset((
    "QuantizeLinear", "Identity", "Dropout", "Cast", "Reshape", "Transpose", "Squeeze", "Unsqueeze",
    "Slice", "Expand", "MaxPool", "Relu", "Clip",
))  # fmt: skip
"""onnxruntime makes one rounding of two, if only these stand between them."""
_FLOAT_DIGITS: Final = {"ReduceL2": 53, "Resize": 24, "Upsample": 24}
"""It computes these in floats with so many binary digits, even for integers."""


class Safeguards:
    def __init__(self, builder: NodeBuilder) -> None:
        self._builder: Final = builder
        self._dequantised: Final[set[str]] = set()

    def applied(self, node: Node) -> Node:
        """The node to add in place of this one. Nodes come in the graph's order."""
        if node.domain or not node.inputs:
            return node
        first, *rest = node.inputs
        if node.op in ("Div", "Mod"):
            return self._division(node)
        if node.op in ("GRU", "LSTM"):
            return self._recurrence(node)
        if node.line and node.op in _FLOAT_DIGITS:
            return self._through_floats(node)
        if node.op == "DequantizeLinear" and first not in self._builder.recording.constants:
            self._dequantised.update(node.outputs)
        elif node.line and node.op in _MERGED_WITH_QUANTISING and first in self._dequantised:
            # It leaves a Max of one input alone.
            return node._replace(inputs=(self._builder.op("Max", first), *rest))
        return node

    def _unless(self, bad: str, x: str, need: str) -> str:
        """`x`, or a failure if any element of `bad` is true."""
        c = self._builder
        zero = c.recording.new_name(FAILED_CHECK + need)
        c.add(c.node("Gather", (zero,), c.like([0], x), c.op("Cast", bad, to=_INT64)))
        return c.op("Add", x, zero)

    def _division(self, node: Node) -> Node:
        """It also keeps onnxruntime from turning `1 / a * b` into `b / a`."""
        c, (a, b) = self._builder, node.inputs
        dtype, constants = c.recording.tensor_type(a).dtype, c.recording.constants
        if len(dtype) != 1 or not dtype <= dtypes.INTEGER:
            return node
        divisors = constants.get(b, c.contents(b))
        if divisors is not None and a not in constants and not np.isin(divisors, (0, -1)).any():
            return node
        wide = b if dtype == dtypes.INT64 else c.op("Cast", b, to=_INT64)
        bad = c.op("Equal", wide, 0)
        if dtype <= dtypes.INT32 | dtypes.INT64:
            flips = c.op("Equal", wide, -1)
            if node.op == "Mod":
                b = c.op("Where", flips, c.like(1, b), b)
            else:
                least = c.like(np.iinfo(to_numpy_dtype(dtype)).min, a)
                bad = c.op("Or", bad, c.op("And", flips, c.op("Equal", a, least)))
        need = "a division of integers that neither is by zero nor overflows"
        return node._replace(inputs=(self._unless(bad, a, need), b))

    def _through_floats(self, node: Node) -> Node:
        c, (x, *rest) = self._builder, node.inputs
        blends = node.op == "ReduceL2" or node.attributes.get("mode", "nearest") != "nearest"
        if not blends or not c.recording.tensor_type(x).dtype <= dtypes.INT32 | dtypes.INT64:
            return node
        wide, most = c.op("Cast", x, to=_INT64), 1 << _FLOAT_DIGITS[node.op]
        bad = c.op("Or", c.op("Greater", wide, most), c.op("Less", wide, -most))
        need = f"integers up to {most} in {node.op}"
        return node._replace(inputs=(self._unless(bad, x, need), *rest))

    def _recurrence(self, node: Node) -> Node:
        c, (x, *rest) = self._builder, node.inputs
        found = c.recording.tensor_type(x)
        if found.variadic_at is None and all(isinstance(s, int) and s for s in found.shape):
            return node
        # An LSTM can take no steps, as long as there is a batch.
        batch = 0 if node.attributes.get("layout") else 1
        size = c.op("Size", x) if node.op == "GRU" else c.op("Gather", c.op("Shape", x), batch)
        need = f"an input to {node.op} that is not empty"
        return node._replace(inputs=(self._unless(c.op("Equal", size, 0), x, need), *rest))
