"""Element types. A `DType` is the set of those that a tensor may have, by NumPy's names.

One name is a known dtype, several are a family such as `Float`, and all of them are "unknown".
"""

from functools import cache
from typing import Final, TypeAlias

DType: TypeAlias = frozenset[str]

ONNX_NAMES: Final = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    8: "string", 9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
    14: "complex64", 15: "complex128", 16: "bfloat16", 17: "float8_e4m3fn",
    18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz", 21: "uint4", 22: "int4",
    23: "float4_e2m1fn", 24: "float8_e8m0fnu", 25: "uint2", 26: "int2", 27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}  # fmt: skip
"""Each dtype's name, by its number in `TensorProto`."""
ONNX_NUMBERS: Final = {name: number for number, name in ONNX_NAMES.items()}

BY_NAME: Final = {name: frozenset((name,)) for name in (*ONNX_NUMBERS, "float8_e4m3b11fnuz")}
ANY: Final = frozenset(BY_NAME)
BOOL: Final = BY_NAME["bool"]
STRING: Final = BY_NAME["string"]
UINT8: Final = BY_NAME["uint8"]
INT32: Final = BY_NAME["int32"]
INT64: Final = BY_NAME["int64"]
FLOAT32: Final = BY_NAME["float32"]
FLOAT64: Final = BY_NAME["float64"]
INT: Final = frozenset(name for name in ANY if name.startswith("int"))
UINT: Final = frozenset(name for name in ANY if name.startswith("uint"))
FLOAT: Final = frozenset(name for name in ANY if "float" in name)
COMPLEX: Final = frozenset(name for name in ANY if name.startswith("complex"))
INTEGER: Final = INT | UINT
NUMBER: Final = INTEGER | FLOAT | COMPLEX


def _marker(name: str) -> str:
    return name.replace("_", "").capitalize().replace("Ui", "UI").replace("Bf", "BF")


MARKERS: Final = {_marker(name): dtype for name, dtype in BY_NAME.items()} | {
    "Int": INT,
    "UInt": UINT,
    "Float": FLOAT,
    "Complex": COMPLEX,
    "Integer": INTEGER,
    "Inexact": FLOAT | COMPLEX,
    "Real": INTEGER | FLOAT,
    "Num": NUMBER,
    "Shaped": ANY,
}
"""The dtypes that each annotation, such as `Float32` or `Float`, allows."""


def marker_of(dtype: DType) -> str:
    """The narrowest annotation that allows all of these dtypes."""
    return min((name for name in MARKERS if dtype <= MARKERS[name]), key=lambda n: len(MARKERS[n]))


def describe(dtype: DType) -> str:
    """For messages: `float32`, `any Float`, or `int32 or int64`."""
    if len(dtype) > 1 and MARKERS[marker := marker_of(dtype)] == dtype:
        return "any dtype" if dtype == ANY else f"any {marker}"
    *others, last = sorted(dtype, key=lambda name: (name.rstrip("0123456789"), len(name), name))
    return f"{', '.join(others)} or {last}" if others else last


def holding(value: int) -> DType:
    """The dtypes that a Python int fits."""
    bits = min(64, (value if value >= 0 else ~value).bit_length()) + (abs(value) >= 1 << 64)
    return _holding(-1 << bits if value < 0 else (1 << bits) - 1)


@cache
def _holding(value: int) -> DType:
    def fits(name: str) -> bool:
        bits = int(name.rpartition("t")[2])
        return 0 <= value < 1 << bits if name in UINT else -1 << bits - 1 <= value < 1 << bits - 1

    return FLOAT | COMPLEX | frozenset(filter(fits, INTEGER))
