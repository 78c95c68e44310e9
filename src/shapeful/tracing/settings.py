"""Telling whether an argument that is no array is still the one that a graph was traced for.

fused(x, settings)
settings.scale = 50.0
fused(x, settings)  # The same object, but it needs another graph.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Final

import numpy as np

from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Tensor
from shapeful.tracing import trees
from shapeful.tracing.python_state import IMMUTABLE, Snapshot

_MAX_OBJECTS: Final = 64


class SettingKeys:
    """Gives keys that are equal only for values which a function cannot tell apart."""

    def __init__(self) -> None:
        self._states: Final[dict[Hashable, Snapshot]] = {}

    def of_leaf(self, value: Any) -> Hashable:
        """That of an object is a `Snapshot`, which is replaced when the object changes."""
        kind: Any = type(value)
        if issubclass(kind, IMMUTABLE) or kind.__hash__ is None or issubclass(kind, StandIn):
            # It tells 1 from 1.0 and True, and 0.0 from -0.0.
            return kind, repr(value) if issubclass(kind, float | complex | np.inexact) else value
        state = self._states.get((kind, value))
        if state is None or next(state.changes(), None):
            if len(self._states) >= _MAX_OBJECTS:
                self._states.clear()
            state = self._states[kind, value] = Snapshot({"": value}, every_name=True)
        return kind, value, state

    def of_argument(self, value: Any) -> Hashable:
        """None for what cannot be a setting: it holds an array, or has no hash."""
        tree = trees.flatten(value, leaves := list[Any]())
        if holds_arrays(value):
            return None
        try:
            hash(key := (tree, *map(self.of_leaf, leaves)))
        except TypeError:
            return None
        return key


def holds_arrays(value: Any) -> bool:
    trees.flatten(value, leaves := list[Any]())
    return any(isinstance(each, Tensor | np.ndarray | StandIn) for each in leaves)


def is_portable(key: object) -> bool:
    """Whether a key that is made of these means the same in another process."""
    return all(map(is_portable, key)) if type(key) is tuple else not isinstance(key, Snapshot)
