"""The types of NumPy's calls, from the rules of ONNX's operators and NumPy 2's promotion."""

from collections.abc import Mapping, Sequence
from typing import Final

from shapeful_mypy.values import OPAQUE, Value

NAMES: Final[frozenset[str]] = frozenset()
BROADCASTING: Final[frozenset[str]] = frozenset()
RESHAPING: Final[frozenset[str]] = frozenset()


def call(name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    return OPAQUE
