"""`np.load` of a known `.npy` or `.npz` file. Only the headers are read."""

import ast
import re
import zipfile
import zlib
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.types import MAX_RANK, TensorType
from shapeful.libraries.known_files import head_of

_MAX_HEADER: Final = 10_000
"""NumPy's own limit."""
_MAX_MEMBERS: Final = 4096
_KINDS: Final = {"f": "float", "i": "int", "u": "uint", "c": "complex"}


def stored_types(path: str) -> TensorType | dict[str, TensorType] | None:
    """That of the array in a `.npy` file, or of each in a `.npz`. None for any other file."""
    head = head_of(path, _MAX_HEADER)
    if not head.startswith(b"PK"):
        return _from_header(head)
    found = {}
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            for name in names if len(names) <= _MAX_MEMBERS else ():
                with archive.open(name) as member:
                    found[name.removesuffix(".npy")] = _from_header(member.read(_MAX_HEADER))
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
        return None
    arrays = {name: each for name, each in found.items() if each}
    return arrays if arrays and len(arrays) == len(found) else None


def _from_header(head: bytes) -> TensorType | None:
    fields = re.match(rb"\x93NUMPY(?:\x01...|[\x02\x03].....)(\{[^\n]*\})", head, re.DOTALL)
    try:
        header = ast.literal_eval(fields[1].decode()) if fields else {}
        shape, code = tuple(header["shape"]), header["descr"]
    except (ValueError, TypeError, SyntaxError, LookupError, RecursionError, MemoryError):
        return None
    if len(shape) > MAX_RANK or not all(type(size) is int and size >= 0 for size in shape):
        return None
    number = re.fullmatch(r"[<|]([fiuc])(\d\d?)", str(code))
    name = f"{_KINDS[number[1]]}{8 * int(number[2])}" if number else "bool" * (code == "|b1")
    return TensorType(dtypes.BY_NAME.get(name, dtypes.ANY), shape)
