"""What a few calls need to know about graphs, such as `op.If` with an `onnx.GraphProto`.

`graph/` builds on `runtime/`, and takes most of a second to import. So `runtime/` states its needs
here, and the package's `__init__` says who meets them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from shapeful.algebra.types import ValueType
    from shapeful.rules import Operator


class GraphSupport(Protocol):
    def rule_attribute(self, kind: str, proto: Any, opsets: Mapping[str, int]) -> object:
        """A graph, a sparse tensor or a type, in the form that rules take."""

    def as_declared(self, found: ValueType | None, declaration: Any) -> ValueType | None:
        """The type of a loop's input, with what the body's `TypeProto` adds to it."""

    def results_of_no_turns(
        self, operator: Operator, opset: int, operands: Sequence[Any], attributes: Mapping[str, Any]
    ) -> list[Any]:
        """What a Loop, Scan or SequenceMap gives if its Python function never runs."""

    def is_traced(self, values: Sequence[Any]) -> bool:
        """Whether any of them is a value of the running trace."""

    def inline_model(
        self,
        source: bytes | str,
        ports: Any,
        signature: Any,
        outputs: Sequence[str],
        feed: Mapping[str, Any],
    ) -> list[Any]:
        """Make a model part of the running trace, and give its outputs."""


load: Callable[[], GraphSupport]
