"""Reading a model file, and saying in one line what is wrong with one that is unusable."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from itertools import accumulate
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import TYPE_CHECKING, Final, TypeAlias

from shapeful.errors import ModelError
from shapeful.onnx_files.protos import stored_bytes, text_of
from shapeful.onnx_files.wire import without_weights

if TYPE_CHECKING:
    import onnx

Source: TypeAlias = str | os.PathLike[str] | bytes

MAX_SUBGRAPH_DEPTH: Final = 30
"""How deeply If, Loop and Scan may nest. Protobuf itself reads only a little deeper."""
MAX_FILE_BYTES: Final = 2**31
"""Protobuf's limit. Larger models keep their weights in external data."""
SMALL_FILE_BYTES: Final = 2**22

_TOO_DEEP: Final = f"nests subgraphs more than {MAX_SUBGRAPH_DEPTH} deep"
_LFS_START: Final = b"version https://git-lfs"
_LFS_POINTER: Final = "is a Git LFS pointer, not the file itself: run `git lfs pull`"
_TEXT_FORMATS: Final = {
    **dict.fromkeys((".onnxtxt", ".onnxtext"), "onnxtxt"),
    **dict.fromkeys((".txtpb", ".textproto", ".prototxt", ".pbtxt"), "textproto"),
    **dict.fromkeys((".json", ".onnxjson"), "json"),
}
"""By suffix, as `onnx.save` chooses them."""
MODEL_SUFFIXES: Final = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson")
"""Those that nothing but a model has."""
_MAX_BRACKETS: Final = 200
_ORT_MARK: Final = b"ORTM"


class OrtFormatError(ModelError):
    """The file is in onnxruntime's own format, whose graph only onnxruntime reads."""


def name_of(source: Source) -> str:
    """How messages mention the model."""
    return "The model" if isinstance(source, bytes) else os.fspath(source)


def read_model(source: Source) -> onnx.ModelProto:
    """The model in a file or in bytes. External weights are looked for, but never loaded."""
    import onnx

    with _contents(source) as data:
        return _checked(_parse(onnx.ModelProto, data, bytes), source)


def is_text(source: Source) -> bool:
    """Whether the file is in one of ONNX's text formats, which engines do not read."""
    return not isinstance(source, bytes) and Path(source).suffix in _TEXT_FORMATS


def read_outline(source: Source, *, find_weights: bool = True) -> onnx.ModelProto:
    """As `read_model`, with the graph's large initializers left empty, and so much faster."""
    with _contents(source) as data:
        model = _parse(_model_class(), data, without_weights)
        return _checked(model, source) if find_weights else model


def outline_bytes(source: Source) -> bytes:
    """What `read_outline` parses. Files that differ only in their weights have the same."""
    with _contents(source) as data:
        try:
            return without_weights(data)
        except ValueError:
            return data[:SMALL_FILE_BYTES]  # Parsing it will tell what is wrong.


@cache
def _model_class() -> type[onnx.ModelProto]:
    """onnx's generated class, without the rest of the package, which is slow to import."""
    package = find_spec("onnx")
    assert package and package.origin
    spec = spec_from_file_location("onnx_ml_pb2", Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    found: type[onnx.ModelProto] = module.ModelProto
    return found


def subgraphs_of(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """The nodes of the graph, of its local functions, and of every subgraph in them."""
    level = [*model.graph.node, *(node for each in model.functions for node in each.node)]
    for _ in range(MAX_SUBGRAPH_DEPTH + 1):
        yield from level
        level = [inner for node in level for graph in subgraphs_of(node) for inner in graph.node]
    if level:
        raise ModelError(_TOO_DEEP)


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every initializer and tensor attribute, at any depth."""
    yield from _initializers(model.graph)
    for node in all_nodes(model):
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
        for graph in subgraphs_of(node):
            yield from _initializers(graph)


def _initializers(graph: onnx.GraphProto) -> Iterable[onnx.TensorProto]:
    return [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]


@contextmanager
def _contents(source: Source) -> Iterator[bytes | mmap]:
    """The model's bytes. Whatever goes wrong with them is told under the model's name."""
    try:
        if isinstance(source, bytes):
            yield source
            return
        if os.path.isdir(source):
            raise ModelError("is a directory, not an .onnx file")
        with open(source, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_FILE_BYTES:
                raise ModelError("is over 2 GB, which no .onnx file is: is it external data?")
            if is_text(source):
                yield _from_text(file.read(), _TEXT_FORMATS[Path(source).suffix])
                return
            if size < SMALL_FILE_BYTES:
                yield file.read()
                return
            with mmap(file.fileno(), 0, access=ACCESS_READ) as data:
                yield data
    except FileNotFoundError:
        fault = "does not exist"
    except (OSError, ValueError) as error:
        fault = f"cannot be read: {getattr(error, 'strerror', error)}"
    except ModelError as error:
        raise type(error)(f"{name_of(source)} {error}") from None
    else:
        return
    raise ModelError(f"{name_of(source)} {fault}") from None


def _from_text(data: bytes, format: str) -> bytes:
    from google.protobuf import json_format, text_format
    from onnx import ModelProto, parser, serialization

    if data.startswith((_LFS_START, b"\x08")) or not data:
        return data  # It is not text, whatever its name says.
    # onnx's parser has no limit of its own, and would overflow the stack.
    brackets = re.sub(rb'"(?:[^"\\]|\\.)*"|[^(){}"]+|"', b"", data)
    if max(accumulate(1 if each in b"({" else -1 for each in brackets), default=0) > _MAX_BRACKETS:
        raise ModelError(_TOO_DEEP)
    try:
        with warnings.catch_warnings(action="ignore"):
            model = serialization.registry.get(format).deserialize_proto(data, ModelProto())
    except (
        json_format.ParseError,
        text_format.ParseError,
        parser.ParseError,
        ValueError,
        IndexError,
        RuntimeError,
    ) as error:
        detail = error.args[0] if error.args else ""
        reason = " ".join(text_of(detail if isinstance(detail, bytes) else str(error)).split())
        raise ModelError(f"is not a model in ONNX's {format} format: {reason[:200]}") from None
    return bytes(model.SerializeToString())


def _parse(
    kind: type[onnx.ModelProto], data: bytes | mmap, wanted: Callable[[bytes | mmap], bytes]
) -> onnx.ModelProto:
    from google.protobuf.message import DecodeError

    start = data[: len(_LFS_START)]
    if not start:
        raise ModelError("is empty")
    if start == _LFS_START:
        raise ModelError(_LFS_POINTER)
    if data[4:8] == _ORT_MARK:
        raise OrtFormatError(
            "is in onnxruntime's own format, whose graph cannot be read. sf.Model runs it; for "
            "anything else, use the .onnx file that it was made from"
        )
    # Every exporter writes the IR version first: field 1, and a small number.
    starts_well = start[0] == 0x08 and start[1:2] < b"\x40"
    unusable = "is truncated or damaged" if starts_well else "is not an ONNX model"
    try:
        model: onnx.ModelProto = kind.FromString(wanted(data))
    except (DecodeError, ValueError) as error:
        raise ModelError(_TOO_DEEP if "depth" in str(error).lower() else unusable) from None
    if not model.HasField("graph") or not (model.opset_import or 0 < model.ir_version < 3):
        raise ModelError(unusable)
    return model


def _checked(model: onnx.ModelProto, source: Source) -> onnx.ModelProto:
    """The model, once its nesting and its external data are found sound."""
    needed: dict[str, int] = {}
    for tensor in all_tensors(model):
        if tensor.data_location == tensor.EXTERNAL:
            location, offset, length = external_span(tensor)
            needed[location] = max(needed.get(location, 0), offset + length)
    for location, end in needed.items():
        path = external_path(source, location)
        size = path.stat().st_size
        if size < end:
            with path.open("rb") as file:
                pointer = file.read(len(_LFS_START)) == _LFS_START
            fault = _LFS_POINTER if pointer else f"is truncated: it has {size} bytes of {end}"
            raise ModelError(f"keeps its weights in the external data {location!r}, which {fault}")
    return model


def external_files(model: onnx.ModelProto) -> set[str]:
    """The names of the files that hold the model's external data."""
    return {external_span(t)[0] for t in all_tensors(model) if t.data_location == t.EXTERNAL}


def external_span(tensor: onnx.TensorProto) -> tuple[str, int, int]:
    """The file, offset and length of a tensor's external data."""
    fields = {entry.key: entry.value for entry in tensor.external_data}
    try:
        location = fields["location"]
        offset, length = int(fields.get("offset", 0)), int(fields.get("length", 0))
        if offset >= 0 and length >= 0 and isinstance(location, str):
            return location, offset, length or stored_bytes(tensor)
    except (KeyError, ValueError):
        pass
    raise ModelError(f"is damaged: it does not say where the external data of {tensor.name!r} is")


def external_path(source: Source, location: str) -> Path:
    """Where a model's external data is. It must be in the model's folder."""
    fault = f"keeps its weights in the external data {location!r}"
    if isinstance(source, bytes):
        raise ModelError(f"{fault}, so it must be loaded by its path and not as bytes")
    model = Path(source)
    if "\0" in location or not os.path.isfile(path := model.parent / location):
        raise ModelError(f"{fault}, which is missing from its folder")
    # In Hugging Face's cache, the model and its data are both links into one other folder.
    folders = (model.parent.resolve(), model.resolve().parent)
    if os.path.isabs(location) or not any(map(path.resolve().is_relative_to, folders)):
        raise ModelError(f"{fault}, which is outside its folder")
    if not os.access(path, os.R_OK):
        raise ModelError(f"{fault}, which cannot be read")
    return path
