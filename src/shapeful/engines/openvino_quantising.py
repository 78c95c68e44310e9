"""Quantising on OpenVINO, by ONNX's own formula.

OpenVINO reads QuantizeLinear as its FakeQuantize, which it feels free to merge with the operators
around it: a Cast before it is dropped, the bounds of a Clip after it are rounded, and a tie may go
either way. Written out as arithmetic, it is left alone.
"""

from typing import Any, Final

import numpy as np

from shapeful.algebra import dtypes
from shapeful.engines.openvino_gaps import bounds_of, nodes_in
from shapeful.engines.openvino_import import ov

_ops: Final = ov.opset13
_UINT8: Final = 2
"""ONNX's number for the dtype of a QuantizeLinear that names none."""


def exact_reader() -> Any:
    """A `Core` that is only for reading models."""
    core = ov.Core()
    core.add_extension(ov.frontend.ConversionExtension("QuantizeLinear", _quantize_linear))
    return core


def _quantize_linear(node: Any) -> list[Any]:
    x, scale, *zero = map(node.get_input, range(node.get_input_size()))
    zero = [each for each in zero if not each.element_type.is_dynamic()]
    named = dtypes.ONNX_NAMES[node.get_attribute("output_dtype", 0) or _UINT8]
    type = zero[0].element_type if zero else ov.Type(np.dtype(named))
    if not type.is_integral():
        raise RuntimeError(f"it cannot quantise to {type.to_string()}")

    def along_axis(value: Any) -> Any:
        shape, value = value.partial_shape, _ops.convert(value, "f32")
        if shape.is_static and np.prod(list(shape.to_shape())) == 1:
            return _ops.reshape(value, np.empty(0, np.int64), False)
        rank = x.partial_shape.rank.get_length()
        return _ops.reshape(value, [-1] + [1] * (~node.get_attribute("axis", 1) % rank), False)

    steps = _ops.round(_ops.divide(_ops.convert(x, "f32"), along_axis(scale)), "half_to_even")
    shifted = _ops.add(steps, along_axis(zero[0])) if zero else steps
    return [_ops.convert(_ops.clamp(shifted, *map(float, bounds_of(type))), type).output(0)]


def spell_out_fake_quantize(graph: Any) -> None:
    """For those that are left, which come from QLinearConv and its like."""
    for node in nodes_in(graph):
        if node.get_type_name() == "FakeQuantize":
            x, low, high, first, last = node.input_values()
            count = _ops.constant(node.get_attributes()["levels"] - 1, x.element_type)
            offset = _ops.subtract(_ops.minimum(_ops.maximum(x, low), high), low)
            step_in, step_out = (
                _ops.divide(_ops.subtract(*ends), count) for ends in ((high, low), (last, first))
            )
            level = _ops.round(_ops.divide(offset, step_in), "half_to_even")
            node.output(0).replace(_ops.add(_ops.multiply(level, step_out), first).output(0))
