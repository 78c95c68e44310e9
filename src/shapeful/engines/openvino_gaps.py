"""Uses of operators that OpenVINO accepts and then gets wrong: each is refused or repaired."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np

from shapeful.engines.openvino_import import ov
from shapeful.errors import EngineError
from shapeful.onnx_files import protos
from shapeful.onnx_files.loading import all_nodes

if TYPE_CHECKING:
    import onnx

_ops: Final = ov.opset13


class _Use(NamedTuple):
    node: onnx.NodeProto
    opset: int
    results: Set[str]
    """The model's outputs."""

    def get(self, name: str, default: Any = None) -> Any:
        for each in self.node.attribute:
            if each.name == name:
                return list(each.ints) or protos.text_of(each.s) or each.i
        return default

    def has_input(self, at: int) -> bool:
        return any(self.node.input[at : at + 1])


def _may_start_in_padding(use: _Use) -> bool:
    kernel = use.get("kernel_shape", [])
    strides, dilations = (use.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    ends = use.get("pads", [0, 0] * len(kernel))[len(kernel) :]
    axes = zip(kernel, strides, dilations, ends, strict=False)
    return any(stride + end > (size - 1) * step + 1 for size, stride, step, end in axes)


_Gaps = dict[str, Callable[[_Use], object]]
_BLOCKS: Final[_Gaps] = {"block_size": lambda use: use.get("block_size")}
_NO_AXES: Final[_Gaps] = {"noop_with_empty_axes": lambda use: use.get("noop_with_empty_axes")}

_GAPS: Final[dict[str, _Gaps]] = {
    "Attention": {
        "a window": lambda use: any(
            use.get(f"{s}_window_size", -1) >= 0 for s in ("left", "right")
        ),
        "is_causal and past_key": lambda use: use.get("is_causal") and use.has_input(4),
    },
    "AveragePool": {
        "ceil_mode and count_include_pad": (
            lambda use: use.get("ceil_mode") and use.get("count_include_pad")
        )
    },
    "DequantizeLinear": _BLOCKS,
    "DFT": {
        "axis as an input": lambda use: use.has_input(2),
        "onesided": lambda use: use.get("onesided"),
    },
    "DynamicQuantizeLinear": {
        "its integers as a result, since it may round a tie the other way": (
            lambda use: use.results & set(use.node.output)
        )
    },
    "HammingWindow": {"the coefficients of opset 29": lambda use: use.opset >= 29},
    "LSTM": {
        "peepholes": lambda use: use.has_input(7),
        "input_forget": lambda use: use.get("input_forget"),
    },
    "LpPool": {"ceil_mode": lambda use: use.get("ceil_mode")},
    "MaxPool": {
        "storage_order": lambda use: use.get("storage_order") and any(use.node.output[1:]),
        "ceil_mode, where a window may start past the input": (
            lambda use: use.get("ceil_mode") and _may_start_in_padding(use)
        ),
    },
    "QuantizeLinear": _BLOCKS,
    "ReduceL1": _NO_AXES,
    "ReduceL2": _NO_AXES,
    "Resize": {
        "antialias": lambda use: use.get("antialias"),
        "exclude_outside": lambda use: use.get("exclude_outside"),
        "keep_aspect_ratio_policy": (
            lambda use: use.get("keep_aspect_ratio_policy", "stretch") != "stretch"
        ),
    },
    "RoiAlign": {"mode 'max'": lambda use: use.get("mode") == "max"},
    "SpaceToDepth": {"mode 'CRD'": lambda use: use.get("mode") == "CRD"},
    "Unique": {
        "an axis": lambda use: use.get("axis") is not None,
        "sorted=0, unless its inverse indices are a result": (
            lambda use: use.get("sorted") == 0 and not use.results & set(use.node.output[2:3])
        ),
    },
}


def refuse_gaps(model: onnx.ModelProto) -> None:
    opset, results = protos.opsets_of(model).get("", 0), {o.name for o in model.graph.output}
    for node in all_nodes(model):
        for what, applies in _GAPS.get(protos.operator_name(node), {}).items():
            if applies(_Use(node, opset, results)):
                raise EngineError(f"it gives wrong results for {node.op_type} with {what}")


def bodies_of(node: Any) -> list[Any]:
    kind = node.get_type_name()
    if kind == "If":
        return [node.get_function(0), node.get_function(1)]
    return [node.get_function()] if kind in ("Loop", "TensorIterator") else []


def nodes_in(graph: Any) -> Iterator[Any]:
    """A converted graph's nodes, at any depth."""
    for node in graph.get_ordered_ops():
        yield node
        for body in bodies_of(node):
            yield from nodes_in(body)


def bounds_of(type: Any) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    half = 1 << type.bitwidth - 1
    return (-half, half - 1) if type.is_signed() else (0, 2 * half - 1)


def replace_input(node: Any, at: int, source: Any) -> None:
    node.input(at).replace_source_output(source.output(0))


def repair(graph: Any, model: onnx.ModelProto) -> None:
    """Edit the converted graph of the model, so that it means what ONNX does."""
    made_by = {node.output[0]: node.op_type for node in all_nodes(model) if node.output}
    for node in nodes_in(graph):
        kind = node.get_type_name()
        if kind in _REPAIRS:
            _REPAIRS[kind](node)
        elif kind == "Divide" and node.get_element_type().is_integral():
            _divide_in_int32(node)
        elif kind in ("Divide", "Multiply"):
            origins = {made_by.get(name) for name in node.output(0).names}
            if kind == "Divide" and "LpNormalization" in origins:
                _drop_epsilon(node)
            elif kind == "Multiply" and "ThresholdedRelu" in origins:
                _select_for_product(node)


def _divide_in_int32(divide: Any) -> None:
    """In other integer types it rounds a quotient to the nearest, and not towards zero."""
    type = divide.get_element_type()
    if type not in (ov.Type.i32, ov.Type.i64):
        wide = [_ops.convert(each, "i32") for each in divide.input_values()]
        factory = ov.utils.node_factory.NodeFactory("opset1")
        quotient = factory.create("Divide", wide, divide.get_attributes())
        quotient.friendly_name = divide.friendly_name
        divide.output(0).replace(_ops.convert(quotient, type).output(0))


def _select_for_product(product: Any) -> None:
    """Multiplying by 0 does not clear NaN or an infinity."""
    x, mask = product.input_values()
    zero = _ops.constant(0, x.element_type)
    replace_input(product, 0, _ops.select(_ops.equal(mask, zero), zero, x))


def _drop_epsilon(divide: Any) -> None:
    """The 1e-7 that it adds to a norm swamps a short vector."""
    node = divide.input_value(1).node
    while node.get_type_name() != "Add":
        node = node.input_value(0).node
    dtype = node.get_element_type().to_dtype()
    replace_input(node, 1, _ops.constant(np.finfo(dtype).tiny))


def _keep_ties_in_order(node: Any) -> None:
    if "stable" in node.get_attributes():
        node.set_attribute("sort", "value")
        node.set_attribute("stable", True)


def _keep_boxes_at_the_threshold(node: Any) -> None:
    """OpenVINO drops a box whose overlap equals the threshold, and reads -1 boxes as all."""
    most, threshold = node.input_values()[2:4]
    replace_input(node, 2, _ops.maximum(most, _ops.constant(0, most.element_type)))
    above = _ops.multiply(threshold, np.float32(1 + 2**-23))
    replace_input(node, 3, _ops.maximum(above, np.finfo(np.float32).tiny))


def _tile_by_broadcasting(node: Any) -> None:
    """From four axes up, and with repeats that are not constant, Tile leaves memory unwritten."""
    data, repeats = node.input_values()
    rank = data.partial_shape.rank
    if rank.is_dynamic or rank.get_length() < 4 or repeats.node.get_type_name() == "Constant":
        return
    sizes, wanted = _ops.shape_of(data), _ops.convert(repeats, "i64")
    # Broadcasting to no elements crashes, so those are cut off afterwards.
    counts = _ops.maximum(wanted, np.int64(1))
    pairs = _ops.concat([_ops.unsqueeze(counts, 1), _ops.unsqueeze(sizes, 1)], 1)
    spaced = _ops.unsqueeze(data, np.arange(rank.get_length()) * 2)
    spread = _ops.broadcast(spaced, _ops.reshape(pairs, [-1], False))
    tiled = _ops.reshape(spread, _ops.multiply(sizes, counts), False)
    steps = np.ones(rank.get_length(), np.int64)
    node.output(0).replace(
        _ops.slice(tiled, steps * 0, _ops.multiply(sizes, wanted), steps).output(0)
    )


_REPAIRS: Final = {
    "NonMaxSuppression": _keep_boxes_at_the_threshold,
    "Tile": _tile_by_broadcasting,
    "TopK": _keep_ties_in_order,
}
