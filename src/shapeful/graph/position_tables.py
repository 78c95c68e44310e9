"""The condition that a table has a row for each position that is looked up in it.

`Gather(table, Range(0, t, 1))` needs `t <= len(table)`. No type holds the largest element of a
tensor, so it is followed here, from each Range through the nodes that only move elements.
"""

from collections.abc import Iterator, Mapping
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import Facts
from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.algebra.types import TensorType, ValueType
from shapeful.graph.graph_facts import Need
from shapeful.graph.structure import Graph, Node

_MOVING: Final = frozenset(
    (
        "Cast",
        "Expand",
        "Flatten",
        "Identity",
        "Reshape",
        "Squeeze",
        "Tile",
        "Transpose",
        "Unsqueeze",
    )
)
_INDEX: Final = dtypes.INT32 | dtypes.INT64


def lookups(
    graph: Graph, values: Mapping[str, ValueType | None], facts: Facts
) -> Iterator[tuple[Need, Node]]:
    largest: dict[str, Size] = {}
    for node in graph.nodes:
        domain, name, _ = node.operator
        if domain or not (name == "Range" or largest.keys() & node.inputs) or not node.outputs:
            continue
        inputs, result = [values.get(each) for each in node.inputs], values.get(node.outputs[0])
        if not isinstance(result, TensorType) or result == TensorType():
            continue
        found: Size = UNKNOWN
        if name == "Range":
            start, limit, step = map(_number, inputs)
            found = limit - 1 if step == 1 and facts.at_least(limit, start + 1) else UNKNOWN
        elif name in _MOVING:
            found = largest.get(node.inputs[0], UNKNOWN)
        elif name == "Add":
            at = int(node.inputs[1] in largest)
            found = largest[node.inputs[at]] + _number(inputs[1 - at])
        elif name == "Gather" and node.inputs[1] in largest:
            rows, needed = _rows(node, inputs[0]), largest[node.inputs[1]] + 1
            if not facts.at_least(rows, needed):
                yield Need(rows, needed, relation=">=", is_table=True), node
        if isinstance(found, Expr) and not found.vague and result.dtype <= _INDEX:
            largest[node.outputs[0]] = found


def _number(x: ValueType | None) -> Size:
    items = x.value if isinstance(x, TensorType) else None
    return items[0] if items and len(items) == 1 and isinstance(items[0], int | Expr) else UNKNOWN


def _rows(node: Node, table: ValueType | None) -> Size:
    if not isinstance(table, TensorType) or table.variadic_at is not None:
        return UNKNOWN
    axis: int = node.attributes["axis"].value if "axis" in node.attributes else 0
    return table.shape[axis]
