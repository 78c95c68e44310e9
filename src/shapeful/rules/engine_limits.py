"""Calls that ONNX allows and onnxruntime's CPU provider refuses.

`kernels.json` lists the provider's kernels, so that no engine has to be installed.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.types import TensorType
from shapeful.rules.schema import find_schema

_Inputs: TypeAlias = Mapping[int, TensorType]
_Attributes: TypeAlias = Mapping[str, Any]

_FOR_ACCELERATORS: Final = dtypes.FLOAT - dtypes.FLOAT32 - dtypes.FLOAT64
"""A model with these is meant for another provider, or gets casts as it is loaded."""


class Kernels(NamedTuple):
    release: str
    ir_version: int
    operators: Mapping[str, Sequence[Mapping[str, str]]]
    """For `domain:name@version`, each kernel's dtypes by type variable."""


@cache
def cpu_kernels() -> Kernels:
    return Kernels(**json.loads(Path(__file__).with_name("kernels.json").read_bytes()))


@lru_cache(maxsize=4096)
def missing_kernel(
    domain: str, name: str, opset: int, inputs: tuple[DType, ...], outputs: tuple[DType, ...]
) -> str | None:
    """What the provider has no kernel for. A dtype that is not known fits any kernel."""
    schema = find_schema(name, domain, opset)
    kernels = cpu_kernels().operators.get(f"{domain}:{name}@{schema and schema.version}")
    if schema is None or kernels is None:
        return None
    if not kernels:
        return f"has no kernel for it at opset {opset}"
    sides = [
        *((schema.input_at(at), each) for at, each in enumerate(inputs) if schema.inputs),
        *((schema.output_at(at), each) for at, each in enumerate(outputs)),
    ]
    known = {parameter.variable: min(dtype) for parameter, dtype in sides if len(dtype) == 1}
    if _FOR_ACCELERATORS.intersection(known.values()) or any(
        all(known[v] in allowed.split() for v, allowed in kernel.items() if v in known)
        for kernel in kernels
    ):
        return None
    used = dict.fromkeys(dtype for v, dtype in known.items() if any(v in each for each in kernels))
    return f"has no kernel for it with {' and '.join(used)}"


def _even_window(_: _Inputs, attributes: _Attributes) -> str | None:
    return None if attributes.get("size", 1) % 2 else "needs an odd size"


def _wide_pads(_: _Inputs, attributes: _Attributes) -> str | None:
    kernel, pads = attributes.get("kernel_shape", ()), attributes.get("pads", ())
    wide = any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False))
    return "needs pads that are smaller than kernel_shape" if wide else None


def _wide_reflection(inputs: _Inputs, attributes: _Attributes) -> str | None:
    pads = inputs[1].value if 1 in inputs else attributes.get("pads")
    x = inputs.get(0, TensorType())
    if attributes.get("mode") != "reflect" or len(pads or ()) != 2 * x.rank or 3 in inputs:
        return None
    for size, pad in zip(x.shape * 2, pads or (), strict=True):
        if isinstance(size, int) and isinstance(pad, int) and 0 < size <= pad:
            return f"cannot reflect {pad} elements from an axis of {size}"
    return None


def _zero_divisor(inputs: _Inputs, _: _Attributes) -> str | None:
    divisor = inputs.get(1, TensorType())
    is_zero = divisor.dtype <= dtypes.INTEGER and 0 in (divisor.value or ())
    return "refuses an integer division by zero" if is_zero else None


def _floored_floats(inputs: _Inputs, attributes: _Attributes) -> str | None:
    floats = inputs.get(0, TensorType()).dtype <= dtypes.FLOAT
    if floats and not attributes.get("fmod") and attributes["version"] < 28:
        return "needs fmod=1 for floats before opset 28"
    return _zero_divisor(inputs, attributes)


def _skipped_options(inputs: _Inputs, _: _Attributes) -> str | None:
    return None if 2 in inputs and 5 in inputs else "needs both length_penalty and min_length"


LIMITS: Final[Mapping[str, Callable[[_Inputs, _Attributes], str | None]]] = {
    "AveragePool": _wide_pads,
    "BeamSearch": _skipped_options,
    "Div": _zero_divisor,
    "LpPool": _wide_pads,
    "LRN": _even_window,
    "MaxPool": _wide_pads,
    "Mod": _floored_floats,
    "Pad": _wide_reflection,
}
"""From the inputs that are given, and the attributes with the schema's `version`, to a refusal."""
