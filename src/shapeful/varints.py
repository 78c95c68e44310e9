"""Protobuf's variable-length integers."""

from mmap import mmap


def write_varint(number: int) -> bytes:
    number &= 2**64 - 1
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)
    return bytes(data)


def read_varint(data: bytes | mmap, at: int, end: int) -> tuple[int, int]:
    """The number, and where it stops."""
    number = shift = 0
    while at < end and shift < 70:
        byte = data[at]
        number |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return number, at
    raise ValueError("a number is cut short")
