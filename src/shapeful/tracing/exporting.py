"""`export`: a function as an ONNX file."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from shapeful.algebra.size import UNKNOWN, Expr, Size, substitute, symbol
from shapeful.algebra.types import TensorType, ValueType, map_sizes
from shapeful.errors import TraceError
from shapeful.signatures.names import identifiers
from shapeful.tracing.blueprint import Blueprint
from shapeful.tracing.guards import Requirement, symbols_in
from shapeful.tracing.opsets import NEWEST_OPSET, OLDEST_OPSET, converted
from shapeful.tracing.recording import Graph
from shapeful.tracing.to_onnx import Draft
from shapeful.tracing.variants import Variants


def export(
    function: Callable[..., Any], path: str | os.PathLike[str], *, opset: int | None = None
) -> None:
    """Trace a function from its annotations, and write its graph as a model file.

    >>> def double(x: Float32[Tensor, "n 3"]) -> Float32[Tensor, "n 3"]:
    ...     return x * 2
    >>> export(double, "double.onnx", opset=17)

    The default opset is 21, or a later one if an operator needs it. The file is written whole or
    not at all, and weights of more than 2 GB go into a second file beside it.
    """
    from shapeful.tracing.fusing import Fused

    if opset is not None and (type(opset) is not int or not OLDEST_OPSET <= opset <= NEWEST_OPSET):
        raise ValueError(f"opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset!r}")
    path = os.fspath(path)
    if isinstance(function, Fused):
        blueprint = function.blueprint
    else:
        variants = Variants(function)
        blueprint = variants.trace(variants.first)
    for name, (_, type_) in zip(blueprint.recording.graph.outputs, blueprint.outputs, strict=False):
        if isinstance(type_, TensorType) and type_.variadic_at is not None:
            raise TraceError(
                f"{blueprint.title}: a model file must say how many axes its output {name!r} has. "
                "Declare them in the function's return annotation"
            )
    draft_of(blueprint, opset, with_measured=False).save(path)


def draft_of(blueprint: Blueprint, opset: int | None, *, with_measured: bool) -> Draft:
    recording, graph = blueprint.recording, blueprint.recording.graph
    outputs = graph.outputs[: None if with_measured else len(blueprint.outputs)]
    try:
        written, opsets = converted(
            recording.with_graph(Graph(graph.inputs, graph.nodes, outputs)), opset
        )
    except TraceError as error:
        raise TraceError(f"{blueprint.title}: {error}") from None
    types = {name: recording.types[name] for name in graph.inputs}
    # A file spells a record's own sizes as `example_n`, and has no name for an int parameter.
    ours = sorted(n for n in symbols_in(types.values()) if n.isidentifier() or "." in n[1:])
    names = {a: symbol(b) for a, b in zip(ours, identifiers(ours, "size"), strict=True)}

    def spelt(size: Expr) -> Size:
        return substitute(size, names) if size.symbols <= names.keys() else UNKNOWN

    types.update((name, each.type) for name, each in zip(outputs, blueprint.outputs, strict=False))
    declared: dict[str, ValueType] = {n: map_sizes(each, spelt) for n, each in types.items()}
    needs = [x for x in blueprint.guards if isinstance(x, Requirement)]
    metadata = {"requires": "; ".join(dict.fromkeys(map(str, needs)))} if needs else {}
    return Draft(written, opsets, blueprint.title, declared, metadata)
