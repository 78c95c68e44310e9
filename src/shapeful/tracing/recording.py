"""A traced graph as plain data, before it is written for any one opset."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from shapeful.algebra.types import MAX_VALUES, TensorType, ValueType
from shapeful.ndarrays import Array, array_type


class Node(NamedTuple):
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    """Plain values, ONNX's messages, or a `Graph`."""
    opset: int
    """That in which the node has its meaning."""
    domain: str = ""
    line: str = ""
    """The user's line of source that made it. A node from a model file has none."""
    owner: str = ""
    """The path of the object whose method made it, such as `layers.0.attention`."""

    def graphs(self) -> Iterator[Graph]:
        return (each for each in self.attributes.values() if isinstance(each, Graph))

    def with_graphs(self, change: Callable[[Graph], Graph]) -> Node:
        given = self.attributes.items()
        return self._replace(
            attributes={name: change(x) if isinstance(x, Graph) else x for name, x in given}
        )


@dataclass
class Graph:
    inputs: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def all_nodes(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for graph in node.graphs():
                yield from graph.all_nodes()

    def pruned(self, needed: set[str]) -> Graph:
        """Without the nodes that no output rests on. The names that it uses join `needed`."""
        needed.update(self.outputs)
        kept = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(filter(None, node.outputs)):
                kept.append(node.with_graphs(lambda graph: graph.pruned(needed)))
                needed.update(node.inputs)
        return Graph(self.inputs, kept[::-1], self.outputs)

    def renamed(self, rename: Callable[[str], str]) -> Graph:
        nodes = [
            node.with_graphs(lambda graph: graph.renamed(rename))._replace(
                inputs=tuple(name and rename(name) for name in node.inputs),
                outputs=tuple(name and rename(name) for name in node.outputs),
            )
            for node in self.nodes
        ]
        return Graph([*map(rename, self.inputs)], nodes, [*map(rename, self.outputs)])


@dataclass
class Recording:
    """A graph with its values. Every name is unique, in subgraphs too."""

    graph: Graph = field(default_factory=Graph)
    types: dict[str, ValueType] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    """Copies of their own, which every subgraph may use."""
    count: int = 0
    labels: dict[str, str] = field(default_factory=dict)
    """The path of each constant that is a weight, such as `layers.0.bias`."""
    _by_contents: dict[Hashable, str] = field(default_factory=dict)

    def new_name(self, stem: str) -> str:
        """It is no identifier, so it is never that of a parameter or a result."""
        self.count += 1
        return f"{stem}.{self.count}"

    def constant(self, array: Array, stem: str = "constant") -> str:
        """The name of these contents as they are now. Equal arrays share one."""
        is_text = array.dtype == object
        contents: Any = tuple(array.flat) if is_text else array.tobytes()
        key = array.dtype, array.shape, contents
        if key not in self._by_contents:
            name = self._by_contents[key] = self.new_name(stem)
            own = array.copy() if is_text else np.frombuffer(contents, array.dtype)
            self.constants[name] = own.reshape(array.shape)
            value = tuple(array.ravel().tolist()) if array.size <= MAX_VALUES else None
            self.types[name] = array_type(array)._replace(value=value)
        return self._by_contents[key]

    @property
    def weight_bytes(self) -> int:
        return sum(each.nbytes for each in self.constants.values())

    def release(self) -> None:
        """Let go of the constants now, since reference cycles keep a trace alive for a while."""
        self.constants.clear()
        self._by_contents.clear()

    def tensor_type(self, name: str) -> TensorType:
        found = self.types.get(name)
        return found if isinstance(found, TensorType) else TensorType()

    def with_graph(self, graph: Graph) -> Recording:
        """A copy that holds only what the graph's outputs need."""
        needed: set[str] = set()
        graph = graph.pruned(needed)
        constants = {name: array for name, array in self.constants.items() if name in needed}
        return Recording(graph, dict(self.types), constants, self.count, dict(self.labels))

    def fingerprint(self, known: Mapping[str, Hashable]) -> bytes:
        """Equal for recordings that compute the same, whatever they call their values.

        `known` has the `checksum` of values that follow from constants alone.
        """
        marks = {name: repr(checksum(array)) for name, array in self.constants.items()}
        marks |= {name: repr(each) for name, each in known.items()}

        def of_graph(graph: Graph, depth: int) -> list[str]:
            marks.update({name: f"{depth} {at}" for at, name in enumerate(graph.inputs)})
            for node in graph.nodes:
                given = [
                    (name, of_graph(x, depth + 1) if isinstance(x, Graph) else _plain(x))
                    for name, x in node.attributes.items()
                ]
                call = repr((node.op, node.domain, given, [*map(marks.get, node.inputs)]))
                for at, name in enumerate(node.outputs):
                    marks.setdefault(name, blake2b(f"{call}{at}".encode()).hexdigest())
            return [marks[name] for name in graph.outputs]

        return blake2b(repr(of_graph(self.graph, 0)).encode()).digest()


def _plain(attribute: Any) -> object:
    is_message = hasattr(attribute, "SerializeToString")
    return zlib.crc32(attribute.SerializeToString()) if is_message else attribute


def checksum(array: Array) -> Hashable:
    if array.dtype.hasobject:
        return array.shape, zlib.crc32(repr(array.tolist()).encode())
    return str(array.dtype), array.shape, zlib.crc32(np.asarray(array).ravel().view(np.uint8).data)


def location(array: Array) -> Hashable:
    """Equal for an array and for the Tensors that are made of it."""
    return array.__array_interface__["data"][0], array.shape, array.strides
