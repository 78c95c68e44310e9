"""ONNX's graphs and functions as recorded nodes, under names of their own."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any, Final

import numpy as np
import onnx
from onnx import AttributeProto, helper

from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import TensorType, map_sizes
from shapeful.errors import ModelError
from shapeful.models import contents
from shapeful.onnx_files import protos
from shapeful.onnx_files.loading import Source
from shapeful.rules.schema import DEFAULT_OPSETS
from shapeful.runtime.protos import to_proto
from shapeful.tracing.recording import Graph, Node, Recording

_Names = MutableMapping[str, str]
_CONSTANT_DTYPES: Final = {"float": np.float32, "int": np.int64, "string": object}


class Importer:
    """Local functions are replaced by their bodies, and all constants become the recording's."""

    def __init__(
        self,
        recording: Recording,
        opsets: Mapping[str, int],
        source: Source = b"",
        functions: Iterable[onnx.FunctionProto] = (),
        arguments: Mapping[str, AttributeProto] | None = None,
    ) -> None:
        self._recording, self._opsets, self._source = recording, opsets, source
        self._functions = {(protos.domain_of(f), f.name, f.overload): f for f in functions}
        self._arguments = arguments or {}

    def nodes(self, graph: onnx.GraphProto, names: _Names) -> list[Node]:
        """`names` holds ours for the graph's inputs, and gets those for its other values."""
        for name, tensor in contents.Parameters(graph, self._source).items():
            if name not in (names.maps[0] if isinstance(names, ChainMap) else names):
                names[name] = self._recording.constant(tensor._data, name)
        return [new for node in graph.node for new in self._node(node, names)]

    def subgraph(self, graph: onnx.GraphProto, outer: _Names) -> Graph:
        recording, names = self._recording, ChainMap[str, str]({}, outer)
        inputs = [each for each in graph.input if each.name in protos.required_inputs(graph)]
        names.update({each.name: recording.new_name(each.name) for each in inputs})
        nodes = self.nodes(graph, names)
        outputs = [recording.new_name(each.name) for each in graph.output]
        sources = [self._defined(each.name, names) for each in graph.output]
        found = Graph([names[each.name] for each in inputs], nodes, outputs)
        found.nodes += self._copies(sources, outputs)
        for name, each in zip([*found.inputs, *outputs], [*inputs, *graph.output], strict=True):
            if (declared := protos.read_type(each.type)) != TensorType():
                recording.types[name] = map_sizes(declared, lambda _: UNKNOWN)
        return found

    def call(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: Iterable[AttributeProto],
    ) -> list[Node]:
        arguments = {each.name: each for each in (*function.attribute_proto, *attributes)}
        opsets = {**self._opsets, **protos.opsets_of(function)}
        inner = Importer(self._recording, opsets, self._source, self._functions.values(), arguments)
        names = dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
        nodes = [new for node in function.node for new in inner._node(node, names)]
        return nodes + self._copies([names.get(name, "") for name in function.output], outputs)

    def _copies(self, sources: Sequence[str], targets: Sequence[str]) -> list[Node]:
        pairs = zip(sources, targets, strict=False)
        return [Node("Identity", (a,), (b,), {}, DEFAULT_OPSETS[""]) for a, b in pairs if a and b]

    def _defined(self, name: str, names: _Names) -> str:
        if name and name not in names:
            raise ModelError(
                f"a graph uses {name!r} before any node, input or initializer makes it"
            )
        return name and names[name]

    def _node(self, node: onnx.NodeProto, names: _Names) -> list[Node]:
        domain, given = protos.domain_of(node), []
        for each in node.attribute:
            if not each.ref_attr_name:
                given.append(each)
            elif each.ref_attr_name in self._arguments:
                given.append(renamed := AttributeProto())
                renamed.CopyFrom(self._arguments[each.ref_attr_name])
                renamed.name = each.name
        if (domain, node.op_type) == ("", "Constant") and given[0].name != "sparse_value":
            names[node.output[0]] = self._recording.constant(self._constant(given[0]))
            return []
        inputs = tuple(self._defined(name, names) for name in node.input)
        outputs = tuple(name and self._recording.new_name(name) for name in node.output)
        if function := self._functions.get((domain, node.op_type, node.overload)):
            found = self.call(function, inputs, outputs, given)
        else:
            attributes = {each.name: self._attribute(each, names) for each in given}
            opset = self._opsets.get(domain, 1)
            found = [Node(node.op_type, inputs, outputs, attributes, opset, domain)]
        names.update(zip(node.output, outputs, strict=True))
        return found

    def _constant(self, attribute: AttributeProto) -> Any:
        if attribute.name == "value":
            return contents.stored_tensor(attribute.t, self._source)._data
        dtype = _CONSTANT_DTYPES[attribute.name.removeprefix("value_").removesuffix("s")]
        return np.array(self._attribute(attribute, {}), dtype)

    def _attribute(self, attribute: AttributeProto, names: _Names) -> object:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return self.subgraph(value, names)
        if isinstance(value, onnx.TensorProto) and value.data_location == value.EXTERNAL:
            return to_proto(contents.stored_tensor(value, self._source))
        try:
            if isinstance(value, list):
                # Only the message says what an empty list would hold.
                return tuple(x.decode() if isinstance(x, bytes) else x for x in value) or attribute
            return value.decode() if isinstance(value, bytes) else value
        except UnicodeDecodeError:
            return attribute


def imported_graph(recording: Recording, graph: onnx.GraphProto, opset: int) -> Graph:
    """A graph that an operator call has as an attribute."""
    return Importer(recording, DEFAULT_OPSETS | {"": opset}).subgraph(graph, {})
