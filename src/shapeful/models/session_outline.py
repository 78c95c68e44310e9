"""A model's inputs, outputs and metadata as an `InferenceSession` tells them, with no graph.

It stands in for the file where that is in onnxruntime's own format, or is no longer there.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnx


def outline_of(session: Any) -> onnx.ModelProto:
    from onnx import ModelProto, helper

    model = ModelProto(ir_version=4)
    graph, defaulted = model.graph, session.get_overridable_initializers()
    for side, values in (
        (graph.input, [*session.get_inputs(), *defaulted]),
        (graph.output, session.get_outputs()),
    ):
        side.extend(helper.make_value_info(x.name, _type(x.type, x.shape)) for x in values)
    for each in defaulted:
        graph.initializer.add(name=each.name)
    helper.set_model_props(model, session.get_modelmeta().custom_metadata_map)
    return model


def describes(model: onnx.ModelProto, session: Any) -> bool:
    """Whether the file still has the inputs and outputs that the session was made from."""
    sizes = {
        each.name: [dim.dim_param or dim.dim_value or None for dim in shape.dim]
        for each in model.graph.input
        for shape in [each.type.tensor_type.shape]
    }
    outputs = [each.name for each in model.graph.output]
    return outputs == [each.name for each in session.get_outputs()] and all(
        _open_as_none(sizes.get(each.name, [0])) == _open_as_none(each.shape)
        for each in session.get_inputs()
    )


def _open_as_none(shape: list[Any]) -> list[Any]:
    return [None if size in (-1, 0, "") else size for size in shape]


def _type(text: str, shape: list[Any]) -> onnx.TypeProto:
    """`text` is such as `tensor(float)` or `seq(map(int64,tensor(float)))`."""
    from onnx import TensorProto, helper

    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(_type(inner, []))
    if kind == "optional":
        return helper.make_optional_type_proto(_type(inner, shape))
    if kind == "map":
        key, _, value = inner.partition(",")
        return helper.make_map_type_proto(getattr(TensorProto, key.upper()), _type(value, []))
    # A session has the same empty shape for a scalar and for a rank that is not known.
    return helper.make_tensor_type_proto(getattr(TensorProto, inner.upper(), 0), shape or None)
