"""Where two versions of an operator differ by more than their signatures show.

A rewrite may add nodes, and returns the last one, or None if the node needs no help.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.types import SequenceType, TensorType, ValueType, tensor_in
from shapeful.ndarrays import onnx_number, to_numpy_dtype
from shapeful.rules.engine_differences import written_windows
from shapeful.tracing.node_builder import NodeBuilder
from shapeful.tracing.recording import Graph, Node

Rewrite: TypeAlias = Callable[[NodeBuilder, Node], Node | None]
_Applies: TypeAlias = Callable[[int, int], bool]
"""Takes the node's version, and the opset that is wanted."""

REWRITES: Final[dict[str, list[tuple[_Applies, Rewrite]]]] = {}
_END: Final = 2**63 - 1
_SCALARS: Final = {
    "Range": (0, 1, 2), "DFT": (1, 2), "STFT": (1, 3), "Dropout": (1, 2), "HannWindow": (0,),
    "HammingWindow": (0,), "BlackmanWindow": (0,), "MelWeightMatrix": (0, 1), "If": (0,),
}  # fmt: skip
"""The inputs that must have no axes."""
_REDUCTIONS: Final = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")


def _rewrite(applies: _Applies, names: Sequence[str]) -> Callable[[Rewrite], Rewrite]:
    def register(function: Rewrite) -> Rewrite:
        for name in names:
            REWRITES.setdefault(name, []).append((applies, function))
        return function

    return register


def _down_past(boundary: int, *names: str) -> Callable[[Rewrite], Rewrite]:
    return _rewrite(lambda old, new: new < boundary <= old, names)


def _up_past(boundary: int, *names: str) -> Callable[[Rewrite], Rewrite]:
    return _rewrite(lambda old, new: old < boundary <= new, names)


def _always(*names: str) -> Callable[[Rewrite], Rewrite]:
    """For what onnxruntime accepts, but onnx's checker or OpenVINO does not."""
    return _rewrite(lambda *_: True, names)


def _input(node: Node, at: int) -> str:
    return node.inputs[at] if at < len(node.inputs) else ""


def _changed(node: Node, **changes: Any) -> Node:
    """With other attributes. None leaves one out."""
    merged = node.attributes | changes
    return node._replace(attributes={n: x for n, x in merged.items() if x is not None})


def _size(c: NodeBuilder, x: str, axis: int) -> str:
    return c.op("Gather", c.op("Shape", x), [axis])


def _spread(c: NodeBuilder, others: str, given: str, places: Sequence[int], length: int) -> str:
    """A vector of that length, with `given` at these places and `others` elsewhere."""
    order = [length + places.index(at) if at in places else at for at in range(length)]
    return c.op("Gather", c.op("Concat", others, given, axis=0), order)


@_always(*_SCALARS)
def scalars_have_no_axes(c: NodeBuilder, node: Node) -> Node | None:
    inputs = tuple(
        c.op("Reshape", name, np.zeros(0, np.int64))
        if name and at in _SCALARS[node.op] and c.recording.tensor_type(name).rank
        else name
        for at, name in enumerate(node.inputs)
    )
    return None if inputs == node.inputs else node._replace(inputs=inputs)


@_always("Gather")
def part_of_an_input(c: NodeBuilder, node: Node) -> Node | None:
    """OpenVINO cannot gather from an empty tensor, such as a cache at its first step."""
    (x, index), axis = node.inputs, node.attributes.get("axis", 0)
    shape, at = c.recording.tensor_type(x).shape, c.contents(index)
    if x not in c.recording.graph.inputs or not at or c.recording.tensor_type(index).rank:
        return None
    if not isinstance(size := shape[axis], int) or not -size <= at[0] < size:
        return None
    start = at[0] % size
    return c.node("Squeeze", node.outputs, c.op("Slice", x, [start], [start + 1], [axis]), [axis])


@_always("MeanVarianceNormalization")
def axes_are_written(c: NodeBuilder, node: Node) -> Node | None:
    return None if "axes" in node.attributes else _changed(node, axes=(0, 2, 3))


@_always("Pad")
def axes_are_int64(c: NodeBuilder, node: Node) -> Node | None:
    if c.recording.tensor_type(_input(node, 3)).dtype != dtypes.INT32:
        return None
    axes = c.op("Cast", node.inputs[3], to=onnx_number(dtypes.INT64))
    return node._replace(inputs=(*node.inputs[:3], axes))


@_down_past(22, "MaxPool", "AveragePool", "LpPool")
def no_window_starts_in_padding(c: NodeBuilder, node: Node) -> Node | None:
    """Before opset 22, shape inference counts such a window, and engines trust its count."""
    given = node.attributes
    if not given.get("ceil_mode") or given.get("auto_pad", "NOTSET") != "NOTSET":
        return None
    moves: list[Any] = written_windows(given["kernel_shape"], given)
    if node.op != "LpPool" and all(each.after + each.stride <= each.span for each in moves):
        return None
    afters = [min(each.after + each.stride, each.span) - 1 for each in moves]
    fits = all(after < each.kernel for after, each in zip(afters, moves, strict=True))
    if fits and not given.get("count_include_pad"):
        return _changed(node, ceil_mode=None, pads=(*(each.before for each in moves), *afters))
    sizes = (c.recording.tensor_type(name).shape[2:] for name in (node.inputs[0], node.outputs[0]))
    for each, old, new in zip(moves, *sizes, strict=False):
        room = old + each.before + each.after - each.span
        if isinstance(old, int) and new != -(-room // each.stride) + 1:
            c.block("leaving out a last window that starts in the padding needs opset 22")
    return None


@_down_past(14, "Reshape")
def zero_means_zero(c: NodeBuilder, node: Node) -> Node | None:
    if not node.attributes.get("allowzero"):
        return None
    x, shape = node.inputs
    if 0 in (c.recording.tensor_type(shape).value or ()):
        return c.node("Expand", node.outputs, c.like(0, x), shape)
    return _changed(node, allowzero=None)


@_down_past(14, "Add", "Sub", "Mul", "Div")
def narrow_integers(c: NodeBuilder, node: Node) -> Node | None:
    dtype = c.recording.tensor_type(node.inputs[0]).dtype
    if not dtype <= {"int8", "uint8", "int16", "uint16"}:
        return None
    wide = [c.op("Cast", each, to=onnx_number(dtypes.INT64)) for each in node.inputs]
    return c.node("Cast", node.outputs, c.op(node.op, *wide), to=onnx_number(dtype))


@_down_past(14, "Identity")
def copy_of_a_sequence(c: NodeBuilder, node: Node) -> Node | None:
    found = c.recording.types.get(node.inputs[0])
    if not isinstance(found, SequenceType):
        return None
    item = np.zeros((), to_numpy_dtype(tensor_in(found).dtype))
    return c.node("SequenceErase", node.outputs, c.op("SequenceInsert", node.inputs[0], item))


@_always("Relu")
def integer_relu(c: NodeBuilder, node: Node) -> Node | None:
    """It needs opset 14, and onnxruntime cannot load a graph in which a Clip follows it."""
    (x,) = node.inputs
    whole = c.recording.tensor_type(x).dtype <= dtypes.INTEGER
    return c.node("Clip", node.outputs, x, c.like(0, x)) if whole else None


@_down_past(14, "Trilu")
def triangle_by_positions(c: NodeBuilder, node: Node) -> Node:
    x = node.inputs[0]
    rows, columns = (c.op("Range", 0, c.op("Squeeze", _size(c, x, a)), 1) for a in (-2, -1))
    diagonal = c.op("Sub", columns, c.op("Unsqueeze", rows, [1]))
    compare = "GreaterOrEqual" if node.attributes.get("upper", 1) else "LessOrEqual"
    kept = c.op(compare, diagonal, _input(node, 1) or 0)
    if c.recording.tensor_type(x).dtype == dtypes.BOOL:
        return c.node("And", node.outputs, kept, x)
    return c.node("Where", node.outputs, kept, x, c.like(0, x))


@_down_past(15, "Shape")
def part_of_a_shape(c: NodeBuilder, node: Node) -> Node | None:
    start, end = node.attributes.get("start", 0), node.attributes.get("end", _END)
    if (start, end) == (0, _END):
        return None
    return c.node("Slice", node.outputs, c.op("Shape", *node.inputs), [start], [end])


@_down_past(16, "RoiAlign")
def only_one_way_to_align(c: NodeBuilder, node: Node) -> Node:
    if node.attributes.get("coordinate_transformation_mode") != "output_half_pixel":
        c.block("coordinate_transformation_mode='half_pixel' needs opset 16")
    return _changed(node, coordinate_transformation_mode=None)._replace(opset=10)


@_up_past(16, "RoiAlign")
def former_way_to_align(c: NodeBuilder, node: Node) -> Node:
    return _changed(node, coordinate_transformation_mode="output_half_pixel")._replace(opset=16)


@_down_past(17, "SequenceMap")
def loop_over_items(c: NodeBuilder, node: Node) -> Node:
    body, types = node.attributes["body"], c.recording.types

    def new(type: ValueType) -> str:
        types[name := c.recording.new_name("item")] = type
        return name

    lists = [SequenceType(TensorType(c.recording.tensor_type(x).dtype)) for x in body.outputs]
    turn, going, again = (new(TensorType(x, ())) for x in (dtypes.INT64, dtypes.BOOL, dtypes.BOOL))
    before, after = [*map(new, lists)], [*map(new, lists)]
    nodes = [
        c.node("SequenceAt", (inner,), outer, turn)
        if isinstance(types.get(outer), SequenceType)
        else c.node("Identity", (inner,), outer)
        for inner, outer in zip(body.inputs, node.inputs, strict=True)
    ]
    nodes += [*body.nodes, c.node("Identity", (again,), going)]
    rows = zip(after, before, body.outputs, strict=True)
    nodes += [c.node("SequenceInsert", (longer,), *inputs) for longer, *inputs in rows]
    empty = [c.op("SequenceEmpty", dtype=onnx_number(tensor_in(each).dtype)) for each in lists]
    loop = Graph([turn, going, *before], nodes, [again, *after])
    count = c.op("SequenceLength", node.inputs[0])
    return c.node("Loop", node.outputs, count, True, *empty, body=loop)


@_down_past(18, *(f"Reduce{name}" for name in _REDUCTIONS))
def no_axes_means_none(c: NodeBuilder, node: Node) -> Node | None:
    if not node.attributes.get("noop_with_empty_axes"):
        return None
    if _input(node, 1) and c.contents(node.inputs[1]) != ():
        return _changed(node, noop_with_empty_axes=None)
    return c.node(node.op, node.outputs, c.op("Unsqueeze", node.inputs[0], [0]), [0], keepdims=0)


@_down_past(18, "Split")
def sizes_for_a_count(c: NodeBuilder, node: Node) -> Node | None:
    count, axis = node.attributes.get("num_outputs"), node.attributes.get("axis", 0)
    if count is None:
        return None
    size = _size(c, node.inputs[0], axis)
    part = c.op("Div", c.op("Add", size, count - 1), count)
    last = c.op("Sub", size, c.op("Mul", part, count - 1))
    sizes = c.op("Concat", *[part] * (count - 1), last, axis=0)
    return c.node("Split", node.outputs, node.inputs[0], c.contents(sizes) or sizes, axis=axis)


@_up_past(18, "Split")
def count_for_equal_parts(c: NodeBuilder, node: Node) -> Node | None:
    if _input(node, 1) or "split" in node.attributes:
        return None
    return _changed(node, num_outputs=len(node.outputs))._replace(inputs=node.inputs[:1], opset=18)


@_down_past(18, "Pad")
def pads_for_every_axis(c: NodeBuilder, node: Node) -> Node | None:
    if not _input(node, 3) or (axes := c.contents(node.inputs[3])) is None:
        return None
    x, pads, value, _ = node.inputs
    rank = c.rank(x)
    places = [axis % rank + side for side in (0, rank) for axis in axes]
    pads = _spread(c, c.name([0] * 2 * rank), pads, places, 2 * rank)
    return node._replace(inputs=(x, c.name(c.contents(pads) or pads), value))


@_down_past(18, "Resize")
def scales_for_every_axis(c: NodeBuilder, node: Node) -> Node | None:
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
def former_names_of_modes(c: NodeBuilder, node: Node) -> Node:
    if c.rank(node.inputs[0]) != 4:
        c.block("an input with other than 4 axes needs opset 20")
    mode = node.attributes.get("mode", "linear")
    return _changed(node, mode=mode if mode == "nearest" else f"bi{mode}")._replace(opset=16)


@_up_past(20, "GridSample")
def present_names_of_modes(c: NodeBuilder, node: Node) -> Node:
    mode = node.attributes.get("mode", "linear").removeprefix("bi")
    return _changed(node, mode=mode)._replace(opset=20)


@_down_past(20, "DFT")
def axis_is_not_the_default(c: NodeBuilder, node: Node) -> Node | None:
    if _input(node, 2):
        return None
    return node._replace(inputs=(node.inputs[0], _input(node, 1), c.name(-2)))


@_down_past(20, "ReduceMax", "ReduceMin")
def any_and_all(c: NodeBuilder, node: Node) -> Node | None:
    x, *rest = node.inputs
    if c.recording.tensor_type(x).dtype != dtypes.BOOL:
        return None
    found = c.op(node.op, c.op("Cast", x, to=onnx_number(dtypes.INT32)), *rest, **node.attributes)
    return c.node("Greater", node.outputs, found, c.like(0, found))


@_down_past(28, "Mod")
def floored_remainder_of_floats(c: NodeBuilder, node: Node) -> Node | None:
    a, b = node.inputs
    if node.attributes.get("fmod") or not c.recording.tensor_type(a).dtype <= dtypes.FLOAT:
        return None
    rest, zero = c.op("Mod", a, b, fmod=1), c.like(0, a)
    opposed = c.op("Less", c.op("Mul", c.op("Sign", rest), c.op("Sign", b)), zero)
    return c.node("Where", node.outputs, opposed, c.op("Add", rest, b), rest)


@_down_past(29, "HammingWindow")
@_up_past(29, "HammingWindow")
def other_coefficients(c: NodeBuilder, node: Node) -> None:
    c.block("its coefficients change at opset 29")


@_up_past(21, "GroupNormalization")
@_up_past(9, "Scan")
def other_meaning(c: NodeBuilder, node: Node) -> None:
    c.block(f"its inputs mean something else than in opset {node.opset}, where it comes from")


@_up_past(13, "Softmax", "LogSoftmax", "Hardmax")
def over_all_later_axes(c: NodeBuilder, node: Node) -> Node:
    (x,), axis = node.inputs, node.attributes.get("axis", 1)
    found = c.recording.tensor_type(x)
    if axis == -1 or (found.variadic_at is None and axis == found.rank - 1):
        return c.node(node.op, node.outputs, x, axis=-1)
    rows = c.op(node.op, c.op("Flatten", x, axis=axis), axis=-1)
    return c.node("Reshape", node.outputs, rows, c.op("Shape", x), allowzero=1)


@_up_past(13, "Upsample")
@_up_past(11, "Resize")
def asymmetric_resize(c: NodeBuilder, node: Node) -> Node:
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
def empty_means_absent(c: NodeBuilder, node: Node) -> Node | None:
    inputs = tuple(name and ("" if c.contents(name) == () else name) for name in node.inputs[1:])
    return None if inputs == node.inputs[1:] else node._replace(inputs=(node.inputs[0], *inputs))


@_up_past(11, "Pad")
def value_is_an_input(c: NodeBuilder, node: Node) -> Node:
    (x,), given = node.inputs, node.attributes
    value = c.like(given.get("value", 0), x)
    return c.node("Pad", node.outputs, x, given["pads"], value, mode=given.get("mode", "constant"))


@_up_past(13, "Scatter")
def present_name(c: NodeBuilder, node: Node) -> Node:
    return c.node("ScatterElements", node.outputs, *node.inputs, **node.attributes)


@_up_past(10, "Dropout")
def mask_is_bool(c: NodeBuilder, node: Node) -> Node:
    """Before opset 12 it never drops anything outside training, and nothing reads its mask."""
    return c.node("Identity", node.outputs[:1], *node.inputs)
