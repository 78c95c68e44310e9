"""Write rules/schemas.json: what the rules need of ONNX's schemas, so that they need no onnx.

Run `python tools/generate_schemas.py` after upgrading onnx or onnxruntime.
"""

import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import onnx

from shapeful.algebra.dtypes import ONNX_NAMES

TARGET = Path(__file__).parent.parent / "src/shapeful/rules/schemas.json"
DTYPES = {onnx.TensorProto.DataType.Name(n).lower(): name for n, name in ONNX_NAMES.items()}


def all_schemas() -> list[Any]:
    """ONNX's own, and onnxruntime's extensions."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    standard = [s for s in onnx.defs.get_all_schemas_with_history() if "preview" not in s.domain]
    extensions = [
        schema
        for schema in get_all_operator_schema()
        if schema.domain == "com.microsoft" or not (schema.domain or onnx.defs.has(schema.name))
    ]
    return standard + extensions


def allowed(type_strings: list[str]) -> str:
    """`tensor(float)` becomes `float32`, and `seq(tensor(float))` becomes `seq:float32`."""
    found = set()
    for text in type_strings:
        *wrappers, dtype = re.findall(r"\w+", text)
        kind = "" if wrappers in (["tensor"], ["sparse_tensor"]) else wrappers[0] + ":"
        found.add(kind + DTYPES[dtype])
    return " ".join(sorted(found))


def default_of(attribute: Any) -> object:
    proto = onnx.AttributeProto.FromString(attribute._default_value)
    if not proto.type:
        return None
    value = onnx.helper.get_attribute_value(proto)
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value


def render() -> str:
    constraints: dict[str, int] = {}
    operators = defaultdict(list)
    for schema in sorted(all_schemas(), key=lambda s: (s.domain, s.name, s.since_version)):
        variables = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
        sides = []
        for side in (schema.inputs, schema.outputs):
            rows = []
            for each in side:
                standard = hasattr(each, "type_str")
                variable = each.type_str if standard else each.typeStr
                shared = each.is_homogeneous if standard else each.isHomogeneous
                types = allowed(variables.get(variable, [variable]))
                number = constraints.setdefault(types, len(constraints))
                rows.append(
                    [each.name, each.option.name.lower(), variable if shared else "", number]
                )
            sides.append(rows)
        attributes = [
            [name, each.type.name.lower(), each.required, default_of(each)]
            for name, each in sorted(schema.attributes.items())
        ]
        operators[f"{schema.domain}:{schema.name}"].append(
            [schema.since_version, schema.deprecated, schema.min_input, *sides, attributes]
        )
    entries = {"constraints": list(constraints), **operators}
    lines = (
        f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in entries.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(render())
