"""The operators' inputs, outputs, attributes and dtypes, as ONNX's schemas give them."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple

from shapeful.algebra.dtypes import DType

DEFAULT_OPSETS: Final = {"": 28, "ai.onnx.ml": 5, "com.microsoft": 1}


class UnknownOperator(ValueError):
    """No operator has this name, in this domain and opset."""


class Parameter(NamedTuple):
    """An input or an output."""

    name: str
    option: Literal["single", "optional", "variadic"]
    variable: str
    """Parameters with the same variable have the same dtype. Empty if each may have its own."""
    allowed: Mapping[str, DType]
    """The dtypes allowed for each kind of value: "tensor", "seq", "optional" and "map"."""


class Attribute(NamedTuple):
    name: str
    kind: str
    """"int", "ints", "float", "string", "tensor", "graph" and so on."""
    required: bool
    default: object


class Schema(NamedTuple):
    name: str
    domain: str
    version: int
    """The opset in which this form of the operator appeared."""
    deprecated: bool
    min_inputs: int
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    attributes: Mapping[str, Attribute]

    def input_at(self, index: int) -> Parameter:
        return self.inputs[min(index, len(self.inputs) - 1)]

    def output_at(self, index: int) -> Parameter:
        return self.outputs[min(index, len(self.outputs) - 1)]


@cache
def _table() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(Path(__file__).with_name("schemas.json").read_bytes())
    return table


@cache
def _allowed(number: int) -> Mapping[str, DType]:
    pairs = [entry.rpartition(":")[::2] for entry in _table()["constraints"][number].split()]
    return {
        kind or "tensor": frozenset(dtype for other, dtype in pairs if other == kind)
        for kind in {kind for kind, _ in pairs}
    }


def operator_names(domain: str = "") -> list[str]:
    """Every operator that the domain has had."""
    return [key.partition(":")[2] for key in _table() if key.startswith(domain + ":")]


@cache
def versions_of(name: str, domain: str = "") -> tuple[Schema, ...]:
    """Every form of the operator, oldest first."""

    def parameters(rows: list[Any]) -> tuple[Parameter, ...]:
        return tuple(Parameter(row[0], row[1], row[2], _allowed(row[3])) for row in rows)

    def attribute(name: str, kind: str, required: bool, default: object) -> Attribute:
        return Attribute(name, kind, required, tuple(default) if type(default) is list else default)

    return tuple(
        Schema(
            name,
            domain,
            version,
            deprecated,
            min_inputs,
            parameters(inputs),
            parameters(outputs),
            {row[0]: attribute(*row) for row in attributes},
        )
        for version, deprecated, min_inputs, inputs, outputs, attributes in _table()[
            f"{domain}:{name}"
        ]
    )


def find_schema(name: str, domain: str = "", opset: int | None = None) -> Schema | None:
    """The operator as it is at that opset. None if ONNX and onnxruntime do not define it."""
    if f"{domain}:{name}" not in _table():
        return None
    versions = versions_of(name, domain)
    opset = DEFAULT_OPSETS[domain] if opset is None else opset
    if opset < versions[0].version:
        raise UnknownOperator(f"{name} needs opset {versions[0].version} or later, not {opset}")
    return next(schema for schema in reversed(versions) if schema.version <= opset)
