"""What a graph needs of its inputs' sizes, beyond what it declares."""

from collections.abc import Mapping

from shapeful.algebra.size import Size, is_vague, symbols_of
from shapeful.algebra.types import TensorType, ValueType
from shapeful.graph.assumptions import GraphFacts, Need, pins_sizes, solved
from shapeful.graph.problems import Findings, quoted
from shapeful.graph.structure import Node


class Demands:
    """Reports each need once, at the first node that has it."""

    def __init__(self, inputs: Mapping[str, ValueType], findings: Findings) -> None:
        self._findings = findings
        self._axes: dict[str, str] = {}
        for name, value in inputs.items():
            for axis, size in enumerate(value.shape if isinstance(value, TensorType) else ()):
                for each in symbols_of(size):
                    self._axes.setdefault(each, f"axis {axis} of input {quoted(name)}")
        self._fixed: set[str] = set()
        self._intended = GraphFacts()
        """Takes sizes that are broadcast to be equal, so it is never used to state a size."""

    def settled(self, a: Size, b: Size) -> bool:
        """Whether the two are equal, given all that is already reported."""
        return bool(self._fixed & (symbols_of(a) | symbols_of(b)) or self._intended.equal(a, b))

    def add(self, need: Need, gap: Size, node: Node) -> None:
        names = symbols_of(gap) or symbols_of(need.size) | symbols_of(need.other)
        if is_vague(need.size) or is_vague(need.other) or not names <= self._axes.keys():
            return
        if names <= self._fixed or self._intended.equal(gap, 0):
            return
        operator = node.operator[1]
        equation = " = ".join(map(str, sorted(need[:2], key=lambda size: isinstance(size, int))))
        if isinstance(gap, int) or pins_sizes(gap):
            self._fixed |= names
            if len(names) == 1 and isinstance(value := solved(gap, min(names)), int) and value > 0:
                equation = f"{min(names)} = {value}"
            elif isinstance(gap, int):
                equation = f"{equation}, which never holds"
            axes = " and ".join(f"{self._axes[name]} ({name})" for name in sorted(names))
            text = (
                f"{operator}: {axes} {'is' if len(names) == 1 else 'are'} declared dynamic, but "
                f"this node needs {equation}" + f" (or {need.size} = 1, to broadcast)" * need.or_one
            )
            self._findings.add(node.problem("fixed-axis", text), (node, "fixed"))
        else:
            text = f"{operator}: needs {equation}" + ", or one to be broadcast from 1" * need.or_one
            self._findings.add(node.problem("note", text), frozenset((gap, -gap)))
        if not isinstance(gap, int) and self._intended.has_room():
            self._intended.assume_equal(gap, 0)
