"""Every exception that shapeful raises on purpose."""

import re
from typing import ClassVar, Final

FAILED_CHECK: Final = "requires: "
"""Starts the name of a node that a traced graph has only to fail, if what follows is untrue."""


def failed_check(error: Exception) -> str | None:
    """What the graph needed, if an engine's error comes from such a node."""
    found = re.search(rf"{FAILED_CHECK}(.*?)(?:\.\d+)+'", str(error))
    return found[1] if found else None


class TensorTypeError(TypeError):
    """A tensor does not fit the place where it is used."""

    code: ClassVar[str] = "shape"
    """The error code under which mypy and `shapeful check` report the same fault."""


class ShapeError(TensorTypeError):
    """A rank, size, axis or index is wrong."""


class DTypeError(TensorTypeError):
    """An element type is wrong."""

    code = "dtype"


class DenotationError(TensorTypeError):
    """An axis label or a tensor's denotation is wrong."""

    code = "denotation"


class FeedError(TensorTypeError):
    """An input of a model is missing, or the model has no input or output of that name."""

    code = "feed"


class ModelError(Exception):
    """A model file is unusable, or is not the one that was expected."""


class EngineError(RuntimeError):
    """The call is well typed, but the engine refuses it."""


class EngineShapeError(ShapeError, EngineError):
    """The engine has refused a call, and the rules tell which sizes are to blame."""


class TraceError(TensorTypeError):
    """A function cannot be made into one graph, or that graph cannot be written as asked."""
