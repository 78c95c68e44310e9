"""The operator whose rule types each of Python's operators on Tensor."""

from typing import Final

BINARY: Final = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "truediv": "Div", "floordiv": "Div", "mod": "Mod",
    "pow": "Pow", "matmul": "MatMul", "and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor",
}  # fmt: skip
"""By the name of the special method. Each has a reflected form too."""
COMPARISONS: Final = {
    "eq": "Equal", "ne": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater",
    "ge": "GreaterOrEqual",
}  # fmt: skip
UNARY: Final = {"neg": "Neg", "pos": "Identity", "abs": "Abs", "invert": "BitwiseNot"}
ON_BOOL: Final = {"BitwiseAnd": "And", "BitwiseOr": "Or", "BitwiseXor": "Xor", "BitwiseNot": "Not"}
"""What takes each bitwise operator's place on bool tensors."""
