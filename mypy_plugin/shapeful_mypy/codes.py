"""The error codes."""

from typing import Final

from mypy.errorcodes import ErrorCode

SHAPE: Final = ErrorCode("shape", "Check ranks, sizes and axes of tensors", "shapeful")
DTYPE: Final = ErrorCode("dtype", "Check element types of tensors", "shapeful")
DENOTATION: Final = ErrorCode("denotation", "Check axis labels and denotations", "shapeful")
RESHAPE_ORDER: Final = ErrorCode("reshape-order", "Find a reshape meant as a transpose", "shapeful")
OUTER_BROADCAST: Final = ErrorCode("outer-broadcast", "Find (n, 1) meeting (n,)", "shapeful")
UNKNOWN_SHAPE: Final = ErrorCode(
    "unknown-shape", "Show where a shape is lost", "shapeful", default_enabled=False
)

BY_NAME: Final = {
    code.code: code
    for code in (SHAPE, DTYPE, DENOTATION, RESHAPE_ORDER, OUTER_BROADCAST, UNKNOWN_SHAPE)
}

OUR_BUG: Final = "shapeful could not follow this, which is a bug in it"
