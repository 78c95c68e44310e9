"""Where NaN may arise in a converted graph, and where OpenVINO would lose it.

Its Relu, Max, Softmax and others make a number of NaN. Watching all their inputs would slow every
call, so an ordinary run watches only the graph's inputs and the few operators that can make NaN or
an infinity of finite numbers. If one shows up, the call is run again with the thorough checks.
"""

from typing import Any, Final

import numpy as np

from shapeful.engines.openvino_import import ov

_LOSE_NAN: Final = frozenset((
    "Clamp", "Elu", "Exp", "HardSigmoid", "LogSoftmax", "MaxPool", "Maximum", "Minimum",
    "ReduceMax", "ReduceMin", "Relu", "ScaledDotProductAttention", "Softmax", "TopK", "Unique",
))  # fmt: skip
_PARTIAL: Final = frozenset(("Acos", "Acosh", "Asin", "Atanh", "Mod", "FloorMod"))
"""These are defined for only some numbers."""
_NEVER_NEGATIVE: Final = frozenset(("Abs", "Exp", "Relu", "Sigmoid", "ReduceL1", "ReduceL2"))
_KEEP_SIGN: Final = frozenset(("Sqrt", "ReduceMean", "ReduceSum", "Reshape", "Unsqueeze"))
_DEPTH: Final = 6


def loses_nan(node: Any) -> bool:
    kind = node.get_type_name()
    to_bool = kind == "Convert" and node.get_element_type() == ov.Type.boolean
    return kind in _LOSE_NAN or bool(to_bool and node.input_value(0).element_type.is_real())


def may_leave_the_numbers(node: Any) -> bool:
    """Whether the node may give NaN or an infinity for finite inputs, other than by overflow."""
    kind, inputs = node.get_type_name(), node.input_values()
    if kind in ("Sqrt", "Log"):
        return _sign(inputs[0]) < int(kind == "Log")
    if kind == "Divide":
        return _sign(inputs[1]) < 1
    if kind == "Power":
        exponent = _constant(inputs[1])
        natural = exponent is not None and (exponent == abs(exponent.round())).all()
        return not natural and _sign(inputs[0]) < 1
    return kind in _PARTIAL


def _constant(value: Any) -> Any:
    return value.node.get_data() if value.node.get_type_name() == "Constant" else None


def _sign(value: Any, depth: int = _DEPTH) -> int:
    """1 for a value that is positive, 0 for one that is never negative, and else -1."""
    kind, inputs = value.node.get_type_name(), value.node.input_values()
    if (data := _constant(value)) is not None:
        return 1 if np.all(data > 0) else 0 if np.all(data >= 0) else -1
    if depth and (kind in _KEEP_SIGN or kind in ("Convert", "ConvertLike")):
        return _sign(inputs[0], depth - 1) if value.element_type.is_real() else -1
    if depth and kind in ("Add", "Maximum"):
        signs = [_sign(each, depth - 1) for each in inputs]
        return max(signs) if kind == "Maximum" or min(signs) >= 0 else -1
    squares = (kind == "Multiply" and inputs[0] == inputs[1]) or (
        kind == "Power" and np.all(_constant(inputs[1]) == 2)
    )
    return 0 if squares or kind in _NEVER_NEGATIVE else -1
