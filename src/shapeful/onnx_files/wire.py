"""Skipping a model's weights in protobuf's wire format, which no protobuf library can do."""

from collections.abc import Iterator
from mmap import mmap
from typing import Final

from shapeful.varints import read_varint, write_varint

_LARGE: Final = 4096
"""Smaller tensors stay whole: they hold the shapes and axes that inference follows."""
_WAY_TO_TENSORS: Final = (7, 5)
"""ModelProto.graph, then GraphProto.initializer."""
_NUMBERS: Final = frozenset((4, 5, 7, 9, 10, 11))
"""TensorProto's raw_data, float_data and so on."""
_VARINT: Final = 0
_SIZED: Final = 2
_FIXED_BYTES: Final = {1: 8, 5: 4}


def without_weights(data: bytes | mmap) -> bytes:
    """The model with its large initializers emptied. Raises `ValueError` if it is malformed."""
    return _emptied(data, 0, len(data), _WAY_TO_TENSORS)


def _emptied(data: bytes | mmap, at: int, end: int, way: tuple[int, ...]) -> bytes:
    kept = bytearray()
    for tag, start, body, stop in _fields(data, at, end):
        if way and tag == way[0] << 3 | _SIZED and stop - body > _LARGE:
            inner = _emptied(data, body, stop, way[1:])
            kept += write_varint(tag) + write_varint(len(inner)) + inner
        elif way or tag >> 3 not in _NUMBERS:
            kept += data[start:stop]
    return bytes(kept)


def _fields(data: bytes | mmap, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's tag, and where it starts, where its contents start and where it stops."""
    while at < end:
        tag, body = read_varint(data, at, end)
        if tag & 7 == _SIZED:
            length, body = read_varint(data, body, end)
            stop = body + length
        elif tag & 7 == _VARINT:
            stop = read_varint(data, body, end)[1]
        else:
            stop = body + _FIXED_BYTES.get(tag & 7, end)
        if stop > end or tag < 8:
            raise ValueError("a field is malformed")
        yield tag, at, body, stop
        at = stop
