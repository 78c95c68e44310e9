"""Typed tensors for ONNX."""

from importlib import import_module
from typing import TYPE_CHECKING

from shapeful.errors import DenotationError as DenotationError
from shapeful.errors import DTypeError as DTypeError
from shapeful.errors import EngineError as EngineError
from shapeful.errors import ModelError as ModelError
from shapeful.errors import ShapeError as ShapeError
from shapeful.errors import TensorTypeError as TensorTypeError

__version__ = "0.1.0"

# Names load on first use, so that the mypy plugin can import the rules without NumPy.
_HOMES: dict[str, str] = {
    "op": "shapeful.op",
}

if TYPE_CHECKING:
    from shapeful import op as op
else:
    __all__ = [name for name in globals() if name.endswith("Error")] + list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'shapeful' has no attribute {name!r}")
        home = import_module(_HOMES[name])
        globals()[name] = value = home if name == "op" else getattr(home, name)
        return value

    def __dir__():
        return sorted({*globals(), *_HOMES})
