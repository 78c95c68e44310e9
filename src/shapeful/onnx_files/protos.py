"""ONNX's types to ours and back. This is the one place that knows exporters' habits."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.parser import ShapeSyntaxError, parse_size
from shapeful.algebra.size import UNKNOWN, Size, is_vague, symbol, symbols_of
from shapeful.algebra.types import (
    MAX_RANK,
    Dim,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    tensor_of,
)
from shapeful.signatures.names import identifiers

if TYPE_CHECKING:
    import onnx

_AXIS_LABELS: Final = {
    "DATA_BATCH": "Batch",
    "DATA_CHANNEL": "Channel",
    "DATA_TIME": "Time",
    "DATA_FEATURE": "Feature",
    "FILTER_IN_CHANNEL": "InChannel",
    "FILTER_OUT_CHANNEL": "OutChannel",
    "FILTER_SPATIAL": "FilterSpatial",
}
_DENOTATIONS: Final = {"TENSOR": "Tensor", "IMAGE": "Image", "AUDIO": "Audio", "TEXT": "Text"}
_ONNX_AXIS_LABELS: Final = {ours: theirs for theirs, ours in _AXIS_LABELS.items()}
_ONNX_DENOTATIONS: Final = {ours: theirs for theirs, ours in _DENOTATIONS.items()}

_PLACEHOLDER: Final = re.compile(
    r"[\W_]*|none|null|nan|any|dyn|dynamic|unk|unknown|undefined|unk__\d+|\?.*"
    # Optimum writes this for the mask and the new cache, however many tokens are passed.
    r"|past_\w*sequence_length \+ 1",
    re.IGNORECASE,
)
"""What exporters write for "any size", often on axes that have nothing to do with each other."""
_NUMBERED: Final = re.compile(r"([A-Za-z_][\w.]*)[-.:]\d+")
_MAX_NAME: Final = 60


def text_of(field: str | bytes) -> str:
    """A string field. Protobuf hands over bytes when one is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


@lru_cache(maxsize=4096)
def read_size(dim_param: str) -> Size:
    """The size that a `dim_param` stands for. Any text is accepted."""
    text = dim_param.strip()
    if _PLACEHOLDER.fullmatch(text):
        return UNKNOWN
    try:
        size = parse_size(re.sub(r"\bM(ax|in)\(", r"m\1(", text))
    except ShapeSyntaxError:
        return symbol(_as_name(text))
    names = symbols_of(size)
    # Engines let a number that is written as a name, such as "1" or "-1", be any size.
    if not names or any(map(_PLACEHOLDER.fullmatch, names)):
        return UNKNOWN
    plain = "#" not in text and all(map(_is_name, names))
    return size if plain else symbol(_as_name(text))


def _is_name(text: str) -> bool:
    return text.isidentifier() and text.isprintable() and text[0] != "_"


def _as_name(text: str) -> str:
    """A name that can stand in a shape string. Different texts keep different names."""
    if re.fullmatch(r"[A-Za-z]+( [A-Za-z0-9]+)+", text) and len(text) <= _MAX_NAME:
        return text.replace(" ", "_") + "_"
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", text))[:_MAX_NAME]
    stem = stem if stem[:1].isalpha() else f"size_{stem}".rstrip("_")
    return f"{stem}_{zlib.crc32(text.encode()):08x}"


def _read_label(field: str, standard: dict[str, str]) -> str | None:
    text = text_of(field)
    return standard.get(text) or (text if _is_name(text) else _as_name(text) if text else None)


def read_dtype(number: int) -> DType:
    """A `TensorProto` dtype; unknown if it is undefined, or newer than we are."""
    name = dtypes.ONNX_NAMES.get(number)
    return dtypes.BY_NAME[name] if name else dtypes.ANY


def _readable_names(graph: onnx.GraphProto) -> dict[str, Size]:
    """A name for each of the inputs' and outputs' `dim_param`s that is no name as it stands.

    `batch size` becomes `batch_size`. One that the exporter has only numbered, such as `dim-1`,
    is called after its first axis, as in `image_dim1`.
    """
    places: dict[str, str] = {}
    for each in (*graph.input, *graph.output):
        for axis, dim in enumerate(each.type.tensor_type.shape.dim):
            places.setdefault(text_of(dim.dim_param), f"{text_of(each.name)}_dim{axis}")
    numbered = {text: found for text in places if (found := _NUMBERED.fullmatch(text))}
    taken = {name for text in places.keys() - numbered for name in symbols_of(read_size(text))}
    stems = Counter(found[1] for found in numbered.values())
    wanted = {}
    for text, place in places.items():
        size = read_size(text)
        if text in numbered and numbered[text][1] not in taken and stems[numbered[text][1]] > 1:
            wanted[text] = place
        elif not _is_name(text.strip()) and str(size) == _as_name(text.strip()):
            wanted[text] = place if text in numbered else text
    names = identifiers([*sorted(taken), *wanted.values()], "size")[len(taken) :]
    return dict(zip(wanted, map(symbol, names), strict=True))


def _read_dim(dim: onnx.TensorShapeProto.Dimension, names: Mapping[str, Size]) -> Dim:
    if dim.HasField("dim_value"):
        size: Size = dim.dim_value if dim.dim_value >= 0 else UNKNOWN
    else:
        text = text_of(dim.dim_param)
        size = names[text] if text in names else read_size(text)
    return Dim(size, _read_label(dim.denotation, _AXIS_LABELS))


def read_type(proto: onnx.TypeProto, names: Mapping[str, Size] | None = None) -> ValueType:
    """What a declared type says. One that says nothing is `TensorType()`."""
    match proto.WhichOneof("value"):
        case "sequence_type":
            return SequenceType(read_type(proto.sequence_type.elem_type))
        case "optional_type":
            return OptionalType(read_type(proto.optional_type.elem_type, names))
        case "map_type":
            key = read_dtype(proto.map_type.key_type)
            return MapType(key, read_type(proto.map_type.value_type))
    tensor = proto.sparse_tensor_type if proto.HasField("sparse_tensor_type") else proto.tensor_type
    dtype, denotation = read_dtype(tensor.elem_type), _read_label(proto.denotation, _DENOTATIONS)
    if not tensor.HasField("shape") or len(tensor.shape.dim) > MAX_RANK:
        return TensorType(dtype, denotation=denotation)
    return tensor_of((_read_dim(dim, names or {}) for dim in tensor.shape.dim), dtype, denotation)


def write_type(value: ValueType) -> onnx.TypeProto:
    """The type as a model file declares it. What is not known exactly is left out."""
    from onnx import TypeProto, helper

    match value:
        case SequenceType():
            return helper.make_sequence_type_proto(write_type(value.element))
        case OptionalType():
            return helper.make_optional_type_proto(write_type(value.element))
        case MapType():
            return helper.make_map_type_proto(_dtype_number(value.key), write_type(value.element))
    proto = TypeProto()
    proto.tensor_type.elem_type = _dtype_number(value.dtype)
    if value.denotation:
        proto.denotation = _ONNX_DENOTATIONS.get(value.denotation, value.denotation)
    if value.variadic_at is not None:
        return proto
    proto.tensor_type.shape.SetInParent()
    for size, label in value.dims:
        dim = proto.tensor_type.shape.dim.add()
        if isinstance(size, int) and 0 <= size < 2**63:
            dim.dim_value = size
        elif not isinstance(size, int) and not is_vague(size):
            dim.dim_param = str(size)
        if label:
            dim.denotation = _ONNX_AXIS_LABELS.get(label, label)
    return proto


def _dtype_number(dtype: DType) -> int:
    return dtypes.ONNX_NUMBERS.get(min(dtype), 0) if len(dtype) == 1 else 0


def stored_type(tensor: onnx.TensorProto) -> TensorType:
    """The dtype and shape of an initializer or a tensor attribute, without its contents."""
    shape = tuple(size if size >= 0 else UNKNOWN for size in tensor.dims)
    dtype = read_dtype(tensor.data_type)
    return TensorType(dtype, shape) if len(shape) <= MAX_RANK else TensorType(dtype)


def stored_count(tensor: onnx.TensorProto) -> int:
    """How many elements the tensor declares."""
    return prod(max(size, 0) for size in tensor.dims[:MAX_RANK])


def stored_bytes(tensor: onnx.TensorProto) -> int:
    """How much room the elements take, packed as ONNX packs them."""
    bits = re.search(r"\d+", dtypes.ONNX_NAMES.get(tensor.data_type, ""))
    if tensor.data_type == tensor.STRING:
        return sum(map(len, tensor.string_data))
    return (stored_count(tensor) * (int(bits[0]) if bits else 8) + 7) // 8


def _initialized(graph: onnx.GraphProto) -> set[str]:
    names = {tensor.name for tensor in graph.initializer}
    return names | {sparse.values.name for sparse in graph.sparse_initializer}


def required_inputs(graph: onnx.GraphProto) -> dict[str, ValueType]:
    """The graph's true inputs, in order: those that are not initializers too."""
    stored = _initialized(graph)
    return _declared(graph, [each for each in graph.input if each.name not in stored])


def defaulted_inputs(graph: onnx.GraphProto) -> dict[str, ValueType]:
    """The initializers that are listed as inputs, which a call may leave out."""
    stored = _initialized(graph)
    return _declared(graph, [each for each in graph.input if each.name in stored])


def declared_outputs(graph: onnx.GraphProto) -> dict[str, ValueType]:
    """The outputs as the exporter declared them, which is not always how they come out."""
    return _declared(graph, graph.output)


def _declared(
    graph: onnx.GraphProto, values: Sequence[onnx.ValueInfoProto]
) -> dict[str, ValueType]:
    names = _readable_names(graph) if values else {}
    return {text_of(each.name): read_type(each.type, names) for each in values}


def opsets_of(model: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    """Each domain's version. The default domain is `""`, however the file spells it."""
    return {domain_of(each): each.version for each in model.opset_import}


def operator_name(node: onnx.NodeProto) -> str:
    """`Conv`, or `com.microsoft.Gelu`."""
    return f"{domain_of(node)}.{text_of(node.op_type)}".removeprefix(".")


def domain_of(proto: onnx.NodeProto | onnx.OperatorSetIdProto | onnx.FunctionProto) -> str:
    return "" if proto.domain == "ai.onnx" else text_of(proto.domain)
