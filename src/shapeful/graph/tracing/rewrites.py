"""Where two versions of an operator differ by more than their signatures show.

A rewrite may add nodes, and returns the last one, or None if the node needs no help.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Final, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.graph.tracing.recording import Node
from shapeful.runtime.arrays import onnx_number

if TYPE_CHECKING:
    from shapeful.graph.tracing.opsets import Converter

Rewrite: TypeAlias = Callable[["Converter", Node], Node | None]

REWRITES: Final[dict[str, list[tuple[int, bool, Rewrite]]]] = {}
"""For each operator: the opset that changed it, whether the way is to an older one, and how."""
_END: Final = 2**63 - 1
_REDUCTIONS: Final = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")


def _rewrite(boundary: int, older: bool, names: Sequence[str]) -> Callable[[Rewrite], Rewrite]:
    def register(function: Rewrite) -> Rewrite:
        for name in names:
            REWRITES.setdefault(name, []).append((boundary, older, function))
        return function

    return register


def _down_past(boundary: int, *names: str) -> Callable[[Rewrite], Rewrite]:
    return _rewrite(boundary, True, names)


def _up_past(boundary: int, *names: str) -> Callable[[Rewrite], Rewrite]:
    return _rewrite(boundary, False, names)


def _input(node: Node, at: int) -> str:
    return node.inputs[at] if at < len(node.inputs) else ""


def _changed(node: Node, **changes: Any) -> Node:
    """With other attributes. None leaves one out."""
    merged = node.attributes | changes
    return node._replace(attributes={n: x for n, x in merged.items() if x is not None})


def _size(c: Converter, x: str, axis: int) -> str:
    return c.op("Gather", c.op("Shape", x), [axis])


def _spread(c: Converter, others: str, given: str, places: Sequence[int], length: int) -> str:
    """A vector of that length, with `given` at these places and `others` elsewhere."""
    order = [length + places.index(at) if at in places else at for at in range(length)]
    return c.op("Gather", c.op("Concat", others, given, axis=0), order)


@_down_past(14, "Reshape")
def zero_means_zero(c: Converter, node: Node) -> Node | None:
    if not node.attributes.get("allowzero"):
        return None
    x, shape = node.inputs
    if 0 in (c.recording.tensor_type(shape).value or ()):
        return c.node("Expand", node.outputs, c.like(0, x), shape)
    return _changed(node, allowzero=None)


@_down_past(14, "Add", "Sub", "Mul", "Div")
def narrow_integers(c: Converter, node: Node) -> Node | None:
    dtype = c.recording.tensor_type(node.inputs[0]).dtype
    if not dtype <= {"int8", "uint8", "int16", "uint16"}:
        return None
    wide = [c.op("Cast", each, to=onnx_number(dtypes.INT64)) for each in node.inputs]
    return c.node("Cast", node.outputs, c.op(node.op, *wide), to=onnx_number(dtype))


@_down_past(14, "Relu")
def integer_relu(c: Converter, node: Node) -> Node | None:
    (x,) = node.inputs
    whole = c.recording.tensor_type(x).dtype <= dtypes.INTEGER
    return c.node("Clip", node.outputs, x, c.like(0, x)) if whole else None


@_down_past(14, "Trilu")
def triangle_by_positions(c: Converter, node: Node) -> Node:
    x = node.inputs[0]
    rows, columns = (c.op("Range", 0, c.op("Squeeze", _size(c, x, a)), 1) for a in (-2, -1))
    diagonal = c.op("Sub", columns, c.op("Unsqueeze", rows, [1]))
    compare = "GreaterOrEqual" if node.attributes.get("upper", 1) else "LessOrEqual"
    kept = c.op(compare, diagonal, _input(node, 1) or 0)
    if c.recording.tensor_type(x).dtype == dtypes.BOOL:
        return c.node("And", node.outputs, kept, x)
    return c.node("Where", node.outputs, kept, x, c.like(0, x))


@_down_past(15, "Shape")
def part_of_a_shape(c: Converter, node: Node) -> Node | None:
    start, end = node.attributes.get("start", 0), node.attributes.get("end", _END)
    if (start, end) == (0, _END):
        return None
    return c.node("Slice", node.outputs, c.op("Shape", *node.inputs), [start], [end])


@_down_past(16, "RoiAlign")
def only_one_way_to_align(c: Converter, node: Node) -> Node:
    if node.attributes.get("coordinate_transformation_mode") != "output_half_pixel":
        c.block("coordinate_transformation_mode='half_pixel' needs opset 16")
    return _changed(node, coordinate_transformation_mode=None)._replace(opset=10)


@_up_past(16, "RoiAlign")
def former_way_to_align(c: Converter, node: Node) -> Node:
    return _changed(node, coordinate_transformation_mode="output_half_pixel")._replace(opset=16)


@_down_past(18, *(f"Reduce{name}" for name in _REDUCTIONS))
def no_axes_means_none(c: Converter, node: Node) -> Node | None:
    if not node.attributes.get("noop_with_empty_axes"):
        return None
    if _input(node, 1) and c.contents(node.inputs[1]) != ():
        return _changed(node, noop_with_empty_axes=None)
    return c.node(node.op, node.outputs, c.op("Unsqueeze", node.inputs[0], [0]), [0], keepdims=0)


@_down_past(18, "Split")
def sizes_for_a_count(c: Converter, node: Node) -> Node | None:
    count, axis = node.attributes.get("num_outputs"), node.attributes.get("axis", 0)
    if count is None:
        return None
    size = _size(c, node.inputs[0], axis)
    part = c.op("Div", c.op("Add", size, count - 1), count)
    last = c.op("Sub", size, c.op("Mul", part, count - 1))
    sizes = c.op("Concat", *[part] * (count - 1), last, axis=0)
    return c.node("Split", node.outputs, node.inputs[0], c.contents(sizes) or sizes, axis=axis)


@_up_past(18, "Split")
def count_for_equal_parts(c: Converter, node: Node) -> Node | None:
    if _input(node, 1) or "split" in node.attributes:
        return None
    return _changed(node, num_outputs=len(node.outputs))._replace(inputs=node.inputs[:1], opset=18)


@_down_past(18, "Pad")
def pads_for_every_axis(c: Converter, node: Node) -> Node | None:
    if not _input(node, 3) or (axes := c.contents(node.inputs[3])) is None:
        return None
    x, pads, value, _ = node.inputs
    rank = c.rank(x)
    places = [axis % rank + side for side in (0, rank) for axis in axes]
    pads = _spread(c, c.name([0] * 2 * rank), pads, places, 2 * rank)
    return node._replace(inputs=(x, c.name(c.contents(pads) or pads), value))


@_down_past(18, "Resize")
def scales_for_every_axis(c: Converter, node: Node) -> Node | None:
    if not node.attributes.get("axes") or "keep_aspect_ratio_policy" in node.attributes:
        return None
    x, roi, scales, sizes = (_input(node, at) for at in range(4))
    rank = c.rank(x)
    axes = [axis % rank for axis in node.attributes["axes"]]
    both = [*axes, *(axis + rank for axis in axes)]
    roi = roi and _spread(c, c.like([0] * rank + [1] * rank, roi), roi, both, 2 * rank)
    sizes = sizes and _spread(c, c.op("Shape", x), sizes, axes, rank)
    scales = "" if sizes else _spread(c, c.like([1] * rank, scales), scales, axes, rank)
    return _changed(node, axes=None)._replace(inputs=(x, roi, scales, sizes))


@_down_past(20, "GridSample")
def former_names_of_modes(c: Converter, node: Node) -> Node:
    if c.rank(node.inputs[0]) != 4:
        c.block("an input with other than 4 axes needs opset 20")
    mode = node.attributes.get("mode", "linear")
    return _changed(node, mode=mode if mode == "nearest" else f"bi{mode}")._replace(opset=16)


@_up_past(20, "GridSample")
def present_names_of_modes(c: Converter, node: Node) -> Node:
    mode = node.attributes.get("mode", "linear").removeprefix("bi")
    return _changed(node, mode=mode)._replace(opset=20)


@_down_past(20, "DFT")
def axis_is_not_the_default(c: Converter, node: Node) -> Node | None:
    if _input(node, 2):
        return None
    return node._replace(inputs=(node.inputs[0], _input(node, 1), c.name(-2)))


@_down_past(20, "ReduceMax", "ReduceMin")
def any_and_all(c: Converter, node: Node) -> Node | None:
    x, *rest = node.inputs
    if c.recording.tensor_type(x).dtype != dtypes.BOOL:
        return None
    found = c.op(node.op, c.op("Cast", x, to=onnx_number(dtypes.INT32)), *rest, **node.attributes)
    return c.node("Greater", node.outputs, found, c.like(0, found))


@_down_past(28, "Mod")
def floored_remainder_of_floats(c: Converter, node: Node) -> Node | None:
    a, b = node.inputs
    if node.attributes.get("fmod") or not c.recording.tensor_type(a).dtype <= dtypes.FLOAT:
        return None
    rest, zero = c.op("Mod", a, b, fmod=1), c.like(0, a)
    opposed = c.op("Less", c.op("Mul", c.op("Sign", rest), c.op("Sign", b)), zero)
    return c.node("Where", node.outputs, opposed, c.op("Add", rest, b), rest)


@_down_past(29, "HammingWindow")
@_up_past(29, "HammingWindow")
def other_coefficients(c: Converter, node: Node) -> None:
    c.block("its coefficients change at opset 29")


@_up_past(21, "GroupNormalization")
@_up_past(9, "Scan")
def other_meaning(c: Converter, node: Node) -> None:
    c.block(f"its inputs mean something else than in opset {node.opset}, where it comes from")


@_up_past(13, "Softmax", "LogSoftmax", "Hardmax")
def over_all_later_axes(c: Converter, node: Node) -> Node:
    (x,), axis = node.inputs, node.attributes.get("axis", 1)
    found = c.recording.tensor_type(x)
    if axis == -1 or (found.variadic_at is None and axis == found.rank - 1):
        return c.node(node.op, node.outputs, x, axis=-1)
    rows = c.op(node.op, c.op("Flatten", x, axis=axis), axis=-1)
    return c.node("Reshape", node.outputs, rows, c.op("Shape", x), allowzero=1)


@_up_past(13, "Upsample")
@_up_past(11, "Resize")
def asymmetric_resize(c: Converter, node: Node) -> Node:
    scales = _input(node, 1) or np.array(node.attributes["scales"], np.float32)
    mode = node.attributes.get("mode", "nearest").removeprefix("bi")
    given = c.contents(c.name(scales))
    # onnxruntime's first Resize rounds up on an axis that shrinks.
    shrinks = {scale < 1 for scale in given or () if scale != 1}
    if node.op == "Resize" and mode == "nearest" and len(shrinks) > 1:
        c.block("it both grows and shrinks axes, which opset 10 rounds in different ways")
    rounding = {"nearest_mode": "ceil" if True in shrinks else "floor"}
    options = {"mode": mode, "coordinate_transformation_mode": "asymmetric", **rounding}
    return c.node("Resize", node.outputs, node.inputs[0], "", scales, **options)


@_up_past(13, "Resize")
def empty_means_absent(c: Converter, node: Node) -> Node | None:
    inputs = tuple(name and ("" if c.contents(name) == () else name) for name in node.inputs[1:])
    return None if inputs == node.inputs[1:] else node._replace(inputs=(node.inputs[0], *inputs))


@_up_past(11, "Pad")
def value_is_an_input(c: Converter, node: Node) -> Node:
    (x,), given = node.inputs, node.attributes
    value = c.like(given.get("value", 0), x)
    return c.node("Pad", node.outputs, x, given["pads"], value, mode=given.get("mode", "constant"))


@_up_past(13, "Scatter")
def present_name(c: Converter, node: Node) -> Node:
    return c.node("ScatterElements", node.outputs, *node.inputs, **node.attributes)


@_up_past(10, "Dropout")
def mask_is_bool(c: Converter, node: Node) -> Node:
    """Before opset 12 it never drops anything outside training, and nothing reads its mask."""
    return c.node("Identity", node.outputs[:1], *node.inputs)
