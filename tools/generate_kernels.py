"""Write rules/kernels.json: the dtypes for which onnxruntime's CPU provider has each operator.

Run `python -m tools.generate_kernels` after upgrading onnxruntime.
"""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import onnx

from shapeful.runtime.execution.model_bytes import IR_VERSION
from tools.generate_schemas import allowed

TARGET = Path(__file__).parent.parent / "src/shapeful/rules/kernels.json"
OPEN_END = 2**31 - 1


def serves(kernel: Any, version: int) -> bool:
    """A kernel whose range has no end serves only the version at which it starts."""
    first, last = kernel.version_range
    return bool(first == version or first < version <= last < OPEN_END)


def render() -> str:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    kernels = defaultdict(list)
    for kernel in onnxruntime.capi._pybind_state.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            kernels[kernel.domain, kernel.op_name].append(kernel)
    operators = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        # Where it has no kernel, onnxruntime expands a function. A Constant becomes a weight.
        expands = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
        if expands or schema.name == "Constant" or "preview" in schema.domain:
            continue
        found = {
            json.dumps({v: allowed(types) for v, types in sorted(each.type_constraints.items())})
            for each in kernels[schema.domain, schema.name]
            if serves(each, schema.since_version)
        }
        operators[f"{schema.domain}:{schema.name}@{schema.since_version}"] = sorted(found)
    lines = ",\n".join(f'"{key}": [{", ".join(each)}]' for key, each in sorted(operators.items()))
    release = onnxruntime.__version__.rpartition(".")[0]
    return f'{{"release": "{release}", "ir_version": {IR_VERSION}, "operators": {{\n{lines}\n}}}}\n'


if __name__ == "__main__":
    TARGET.write_text(render())
