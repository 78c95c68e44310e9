"""Adding nodes to a finished recording, for the passes that prepare it for an engine or a file.

    positive = builder.op("Greater", x, builder.like(0, x))

Values are names, and anything else that is given as an input becomes a constant.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Final, NoReturn

import numpy as np

from shapeful.algebra.size import Expr
from shapeful.ndarrays import to_numpy_dtype
from shapeful.rules.schema import DEFAULT_OPSETS
from shapeful.tracing.recording import Node, Recording


class Blocked(Exception):
    """Why a node cannot stand as it is."""


class NodeBuilder(ABC):
    def __init__(self, recording: Recording) -> None:
        self.recording: Final = recording.with_graph(recording.graph)

    @abstractmethod
    def add(self, node: Node) -> None: ...

    def op(self, name: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, written for the default opset. An input that is no name is a constant."""
        output = self.recording.new_name(name)
        self.add(self.node(name, (output,), *inputs, **attributes))
        return output

    def node(self, name: str, outputs: tuple[str, ...], /, *inputs: Any, **attributes: Any) -> Node:
        return Node(name, tuple(map(self.name, inputs)), outputs, attributes, DEFAULT_OPSETS[""])

    def name(self, value: Any) -> str:
        return value if isinstance(value, str) else self.recording.constant(np.asarray(value))

    def like(self, value: Any, other: str) -> str:
        """A constant with the dtype of another value."""
        dtype = self.recording.tensor_type(other).dtype
        if len(dtype) != 1:
            return self.op("CastLike", np.asarray(value), other)
        return self.name(np.asarray(value).astype(to_numpy_dtype(dtype)))

    def contents(self, name: str) -> tuple[Any, ...] | None:
        """A small value's elements, if they are the same in every run."""
        value = self.recording.tensor_type(name).value
        return None if value is None or Expr in map(type, value) else value

    def rank(self, name: str) -> int:
        found = self.recording.tensor_type(name)
        if found.variadic_at is not None:
            self.block("it needs the number of its input's axes, which is not known")
        return found.rank

    def block(self, reason: str) -> NoReturn:
        raise Blocked(reason)
