"""Checks added to a converted graph, for values on which OpenVINO would be silently wrong.

Its CPU plugin holds every wide integer in 32 bits, computes most integer operations in float32,
saturates narrow integers where ONNX wraps them, and reads an index out of range as a zero.

A wide integer that does not fit 32 bits comes in saturated. It can then be moved about, or end a
slice, but it fails the check of any node that computes with it, and that of the graph's outputs.
"""

from collections.abc import Iterator
from typing import Any, Final, Literal, NamedTuple, TypeAlias

import numpy as np

from shapeful.engines.openvino_gaps import bodies_of, bounds_of, replace_input
from shapeful.engines.openvino_import import ov
from shapeful.engines.openvino_nan import loses_nan, may_leave_the_numbers
from shapeful.errors import EngineError

SATURATED: Final = 2**31 - 1
TRAP: Final = "shapeful's check: "
"""Starts the name of the node that fails on purpose, inside a body."""
NOT_FINITE: Final = "a value is not finite"
"""The fault of a run that needs the thorough checks for NaN. See `openvino_nan`."""
NanChecks: TypeAlias = Literal["origins", "losses"] | None

_IN_FLOAT32: Final = 2**24 - 1
_IN_INT32: Final = 2**31 - 2**10
"""The margin covers the rounding of the float32 copy on which the check is made."""

_MOVES: Final = frozenset((
    "Broadcast", "Concat", "Constant", "DepthToSpace", "Gather", "Identity", "If", "Loop",
    "Parameter", "Reshape", "Result", "ShapeOf", "Slice", "SpaceToDepth", "Split", "Squeeze",
    "StridedSlice", "TensorIterator", "Tile", "Transpose", "Unsqueeze", "VariadicSplit",
))  # fmt: skip
_EXACT: Final = frozenset(("Add", "Subtract", "Multiply", "Convert", "ConvertLike"))
_OPERANDS: Final = {
    **dict.fromkeys(("Abs", "Negative", "CumSum", "ReduceSum", "ReduceProd"), 1),
    **dict.fromkeys(("ReduceL1", "ReduceL2", "ReduceMean"), 1),
    **dict.fromkeys(("Add", "Subtract", "Multiply", "Divide", "Mod", "FloorMod", "Power"), 2),
    **dict.fromkeys(("MatMul", "Convolution", "GroupConvolution"), 2),
    "Einsum": None,
}
"""The operations that can overflow or divide by zero, and how many inputs are their numbers."""
_COMPARES: Final = frozenset((
    "Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "Minimum", "Maximum",
    "NonMaxSuppression",
))  # fmt: skip
"""A huge constant, which exporters write for "no bound", keeps its meaning in these."""
_INDEXES: Final = {"Gather": 2, "GatherElements": None, "ScatterElementsUpdate": 3}
"""Their second input indexes an axis, which is this input or else an attribute."""
_NEED_ELEMENTS: Final = frozenset(("Gather", "ReduceMax", "ReduceMin", "ROIAlign", "Unique"))

_HALVES: Final = (ov.Type.f16, ov.Type.bf16)
_ops: Final = ov.opset13


class Check(NamedTuple):
    passed: Any
    """A node that gives one bool."""
    fault: str


def add_checks(model: Any, nan: NanChecks) -> list[str]:
    """Append an output with a bool for each fault that this returns, unless there is none."""
    checks = list(_checks_of(model, nan))
    if checks:
        model.add_results([_ops.result(_ops.concat([each.passed for each in checks], 0))])
    return [each.fault for each in checks]


def _checks_of(graph: Any, nan: NanChecks) -> Iterator[Check]:
    for node in graph.get_ordered_ops():
        kind = node.get_type_name()
        _refuse_types(node, kind)
        for body in bodies_of(node):
            _trap(body, nan)
        yield from _nan_checks(node, kind, nan)
        if kind == "Pad":
            yield from _pad_checks(node)
        if kind in ("ReduceMax", "ReduceMin") and node.get_element_type().is_real():
            yield _infinity_check(node, kind)
        if kind in _INDEXES:
            yield from _index_checks(node, _INDEXES[kind])
        if kind not in _MOVES:
            yield from _integer_checks(node, kind)


def _refuse_types(node: Any, kind: str) -> None:
    if kind != "Constant" and any(each.element_type == ov.Type.f64 for each in node.outputs()):
        raise EngineError(f"{_named(node)} is float64, which it computes in 32 bits")
    if kind in _NEED_ELEMENTS and _is_empty(node.input_value(0)):
        raise EngineError(f"{_named(node)} has an empty input, on which it crashes or is wrong")
    if kind == "Convert" and node.get_element_type() == ov.Type.f32:
        half = node.input_value(0)
        if half.node.get_type_name() == "Convert" and half.element_type in _HALVES:
            before = half.node.input_value(0)
            if before.element_type == ov.Type.f32:
                raise EngineError(f"{_named(node)} undoes a cast to 16 bits, which it would skip")
    blends = kind == "Interpolate" and node.get_attributes()["mode"] != "nearest"
    if blends and _is_integer(node.output(0)):
        raise EngineError(f"{_named(node)} blends integers, which it rounds the wrong way")


def _nan_checks(node: Any, kind: str, nan: NanChecks) -> Iterator[Check]:
    if nan == "origins" and may_leave_the_numbers(node) and node.get_element_type().is_real():
        yield Check(_all(_ops.is_finite(node.output(0))), NOT_FINITE)
    if nan == "losses" and loses_nan(node):
        for value in node.input_values():
            if value.element_type.is_real():
                # Softmax subtracts the largest value, which makes NaN of an infinity.
                below = _ops.less(value, _ops.constant(np.inf, value.element_type))
                fine = below if "Softmax" in kind else _ops.logical_not(_ops.is_nan(value))
                yield Check(_all(fine), f"{_named(node)} meets NaN, which it turns into a number")


def _pad_checks(node: Any) -> Iterator[Check]:
    for at in (1, 2):
        pads = node.input_value(at)
        # Clamped, since the crash would come before the check is read.
        zero = _ops.constant(0, pads.element_type)
        replace_input(node, at, _ops.maximum(pads, zero))
        passed = _between(pads, np.float32(-1), np.float32(_IN_INT32))
        yield Check(passed, f"{_named(node)} has negative pads, on which it may crash")


def _infinity_check(node: Any, kind: str) -> Check:
    """These start from the last finite number, and so give that in place of an infinity."""
    last = np.finfo(np.float32).max
    found = _ops.not_equal(_as_float(node.output(0)), -last if kind == "ReduceMax" else last)
    return Check(_all(found), f"{_named(node)} cannot give an infinity")


def _trap(body: Any, nan: NanChecks) -> None:
    """A body cannot give another output, so a failed check makes its first one impossible."""
    checks = list(_checks_of(body, nan))
    if not checks:
        return
    passed = _ops.reduce_logical_and(_ops.concat([each.passed for each in checks], 0), [0])
    one_or_none = _ops.range(0, _ops.convert(passed, "i32"), 1, "i32")
    zero = _ops.reshape(one_or_none, np.empty(0, np.int64), False)
    zero.friendly_name = TRAP
    result = body.get_results()[0]
    replace_input(result, 0, _ops.gather(_ops.unsqueeze(result.input_value(0), 0), zero, 0))


def _integer_checks(node: Any, kind: str) -> Iterator[Check]:
    inputs, limit = node.input_values(), _IN_INT32 if kind in _EXACT else _IN_FLOAT32
    converts = kind.startswith("Convert")
    for value in inputs[: 1 if converts else None]:
        constant = value.node.get_type_name() == "Constant"
        if _is_integer(value) and value.element_type.bitwidth > 16:
            if constant and (kind in _COMPARES or _fits(value.node.get_data(), limit)):
                continue
            yield _range_check(node, value, value, limit)
    for value in filter(_is_integer, node.outputs()):
        if not value.get_target_inputs():
            continue  # Reading MaxPool's unused indices would take it off its fast kernel.
        if converts:
            if not _always_fits(inputs[0], value):
                yield _range_check(node, inputs[0], value, limit)
        elif kind in _OPERANDS:
            count = _OPERANDS[kind] or len(inputs)
            operands = [*map(_as_float, inputs[:count]), *inputs[count:]]
            factory = ov.utils.node_factory.NodeFactory(node.get_type_info().version_id)
            twin = factory.create(kind, operands, node.get_attributes())
            yield _range_check(node, twin.output(0), value, limit)
        elif value.element_type.bitwidth > 16:
            yield _range_check(node, value, value, limit)


def _is_empty(value: Any) -> bool:
    return bool(value.partial_shape.is_static) and 0 in list(value.shape)


def _is_integer(value: Any) -> bool:
    return bool(value.element_type.is_integral() and value.element_type != ov.Type.boolean)


def _always_fits(source: Any, target: Any) -> bool:
    if not _is_integer(source):
        return bool(source.element_type == ov.Type.boolean)
    (low, high), (least, most) = bounds_of(source.element_type), bounds_of(target.element_type)
    return least <= low and high <= most


def _fits(array: Any, limit: int) -> bool:
    return not array.size or -limit <= int(array.min()) <= int(array.max()) <= limit


def _as_float(value: Any) -> Any:
    return _ops.convert(value, "f32").output(0)


def _range_check(node: Any, value: Any, like: Any, limit: int) -> Check:
    """That `value` is within the limit, and within the dtype of `like`."""
    least, most = bounds_of(like.element_type)
    low, high = max(least, -limit), min(most, limit)
    fault = f"{_named(node)} meets a value that is no integer from {low} to {high}"
    return Check(
        _between(value, np.float32(low - 1), np.float32(high + 1)),
        f"{fault}, and beyond those it is not exact",
    )


def _index_checks(node: Any, axis_at: int | None) -> Iterator[Check]:
    data, indices = node.input_values()[:2]
    if data.node.get_type_name() == "ShapeOf" and indices.node.get_type_name() == "Constant":
        return  # The conversion has checked it.
    axis = node.get_attributes()["axis"] if axis_at is None else node.input_value(axis_at)
    size = _as_float(_ops.gather(_ops.shape_of(data), axis, 0))
    below = _ops.subtract(np.float32(-1), size)
    yield Check(_between(indices, below, size), f"{_named(node)} has an index out of range")


def _between(value: Any, below: Any, above: Any) -> Any:
    value = _as_float(value)
    return _all(_ops.logical_and(_ops.greater(value, below), _ops.less(value, above)))


def _all(flags: Any) -> Any:
    flat = _ops.reshape(flags, [-1], False)
    # The extra element keeps the reduction off an empty tensor.
    return _ops.reduce_logical_and(_ops.concat([flat, _ops.constant([True])], 0), [0], True)


def _named(node: Any) -> str:
    return f"its {node.get_type_name()} {node.friendly_name!r}"
