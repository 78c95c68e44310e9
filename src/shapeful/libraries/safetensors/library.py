"""`load_file` and `safe_open` of a known file. Only its header is read."""

import json
from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.types import MAX_RANK, TensorType
from shapeful.analysis import containers, paths
from shapeful.analysis.library import Library
from shapeful.analysis.run import Run
from shapeful.analysis.values import DICT, Array, Class, Entries, Key, Obj, Value
from shapeful.libraries.known_files import find_file, head_of, unknown_file

LIBRARY: Final = Library()
_OPENED: Final = LIBRARY.define("safetensors.safe_open")
_TENSORS: Final = Key("tensors")

MAX_HEADER_BYTES: Final = 4 << 20
_ARRAYS: Final = {
    **dict.fromkeys(("np", "numpy"), "numpy.ndarray"),
    **dict.fromkeys(("pt", "torch", "pytorch"), "torch.Tensor"),
}
_DTYPES: Final = {
    "BOOL": "bool", "BF16": "bfloat16", "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}  # fmt: skip


def _stored_types(path: str) -> dict[str, TensorType] | None:
    length = int.from_bytes(head_of(path, 8), "little")
    if length > MAX_HEADER_BYTES:
        return None
    try:
        header = dict(json.loads(head_of(path, 8 + length)[8:]))
        header.pop("__metadata__", None)
        return {name: _type(each["dtype"], each["shape"]) for name, each in sorted(header.items())}
    except (ValueError, TypeError, LookupError, RecursionError):
        return None


def _type(code: str, shape: list[int]) -> TensorType:
    if len(shape) > MAX_RANK or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(shape)
    # The loader changes the shape of a dtype that is packed, as F4 is.
    return (
        TensorType(dtypes.BY_NAME[_DTYPES[code]], tuple(shape)) if code in _DTYPES else TensorType()
    )


def _load_file(framework: Value, run: Run, filename: Value, *_: Value, **__: Value) -> Value:
    paths.may_raise(run)
    path = find_file(run, filename)
    types = _stored_types(path) if path and framework in _ARRAYS else None
    cls = run.named(_ARRAYS[framework]) if types else None
    if types is None or type(cls) is not Class or len(types) > containers.MAX_ITEMS:
        return unknown_file(run, "safetensors file")
    return run.new(DICT, Entries({name: Array(cls, each) for name, each in types.items()}))


LIBRARY.function("safetensors.numpy.load_file")(partial(_load_file, "numpy"))
LIBRARY.function("safetensors.torch.load_file")(partial(_load_file, "torch"))


@LIBRARY.methods(_OPENED, "__new__")
def _open(run: Run, cls: Class, filename: Value, framework: Value, *_: Value, **__: Value) -> Value:
    tensors = _load_file(framework, run, filename)
    if type(tensors) is not Obj:
        return tensors
    opened = run.new(cls)
    opened.slots[_TENSORS] = tensors
    return opened


@LIBRARY.methods(_OPENED, "get_tensor")
def _get_tensor(run: Run, opened: Obj, name: Value) -> Value:
    found = run.method(opened.slots[_TENSORS], "__getitem__", name)
    return Array(found.cls, found.type) if type(found) is Array else found


LIBRARY.methods(_OPENED, "__enter__")(lambda run, opened: opened)
LIBRARY.methods(_OPENED, "__exit__")(lambda run, *_: None)
LIBRARY.methods(_OPENED, "keys")(
    lambda run, opened: run.list_of(tuple(containers.entries(opened.slots[_TENSORS]).known))
)
