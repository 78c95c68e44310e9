"""The values of one model call: made safe for the engine, checked, and handed back."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Final

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.types import (
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    tensor_in,
)
from shapeful.errors import DTypeError, TensorTypeError
from shapeful.ndarrays import Array, clean, from_numpy_dtype, onnx_number, read_dtype
from shapeful.runtime.checks.matching import Declared, Found
from shapeful.runtime.creation import tensor
from shapeful.runtime.tensor import Tensor, wrap
from shapeful.signatures.names import label
from shapeful.signatures.signature import Signature, stands_for_scalar

_PYTHON_DATA: Final = (list, tuple, range, int, float, complex, str, bytes)
_WRITTEN_AS: Final = {
    "b": dtypes.BOOL | dtypes.NUMBER,
    "i": dtypes.NUMBER,
    "u": dtypes.NUMBER,
    "f": dtypes.FLOAT | dtypes.COMPLEX,
    "c": dtypes.COMPLEX,
    "S": dtypes.STRING,
    "U": dtypes.STRING,
}
"""The dtypes that Python data of each NumPy kind can take with its meaning intact."""


class Port:
    """An input or an output, ready to be held against values."""

    __slots__ = ("declared", "name", "type")

    def __init__(self, name: str, type: ValueType) -> None:
        self.name, self.type, self.declared = name, type, Declared(tensor_in(type))


class Ports:
    """A signature's ports. Only a stub's word on the outputs is enforced; a file's may be wrong."""

    def __init__(self, signature: Signature, stub_inputs: Collection[str] | None) -> None:
        self.inputs: Final = {n: Port(label(n), value) for n, value in signature.inputs.items()}
        self.outputs: Final = [Port(f"output {label(n)}", v) for n, v in signature.outputs]
        self.from_stub: Final = stub_inputs is not None
        self.unforeseen: Final = signature.inputs.keys() - (stub_inputs or ())
        """The initializers that a stub takes for constants, and a call may yet replace."""


class Call:
    """Inputs that have passed their checks. It keeps their types and none of their data."""

    __slots__ = (
        "_found",
        "_is_proved",
        "_ports",
        "gives_raw",
        "has_tensors",
        "last",
        "takes_raw",
        "types",
    )

    def __init__(self, ports: Ports, feed: dict[str, Any]) -> None:
        """Check the feed, and put in it the values that the engine takes."""
        self._ports, self._found = ports, Found({}, {})
        self.has_tensors = False
        self.takes_raw = True
        """No value was changed, so the verdict holds for any others of the same types."""
        self.last: tuple[object, Sequence[Any]] = (None, ())
        """The shapes of the latest outputs that passed, and their type keys."""
        self.types: dict[str, TensorType] = {}
        """Of the inputs that are tensors."""
        self._is_proved = ports.unforeseen.isdisjoint(feed)
        """A stub's outputs are proved for its own inputs, if not empty and of the declared rank."""
        for name, value in feed.items():
            port = ports.inputs[name]
            declared = port.type.element if isinstance(port.type, OptionalType) else port.type
            if isinstance(declared, TensorType):
                feed[name], self.types[name] = self._array(port, declared, port.name, value)
            else:
                feed[name] = self._taken(port, declared, port.name, value)
        self._found.verify()
        self.gives_raw = not (self.has_tensors or ports.from_stub)
        """The engine's outputs go to the caller as they are."""

    def _taken(self, port: Port, declared: ValueType, name: str, value: object) -> object:
        if isinstance(declared, TensorType):
            return self._array(port, declared, name, value)[0]
        if isinstance(declared, OptionalType):
            return self._taken(port, declared.element, name, value)
        self.takes_raw = False
        if isinstance(declared, MapType):
            return _map(declared, name, value)
        if not isinstance(value, list | tuple):
            raise TensorTypeError(f"{name} is {type(value).__name__}, but must be a list")
        return [
            self._taken(port, declared.element, f"{name}[{at}]", item)
            for at, item in enumerate(value)
        ]

    def _array(
        self, port: Port, declared: TensorType, name: str, value: Any
    ) -> tuple[object, TensorType]:
        array: object
        if isinstance(value, Tensor):
            self.has_tensors = True
            array, given = value._data, value._type.type
        elif type(value).__name__ == "OrtValue":
            # Its data may be on a GPU, so it goes to onnxruntime as it is.
            array, self.takes_raw = value, False
            given = TensorType(read_dtype(value.element_type()), tuple(value.shape()))
        else:
            try:
                array = clean(value) if isinstance(value, np.ndarray) else _read(declared, value)
                given = TensorType(from_numpy_dtype(array.dtype), array.shape)
            except TensorTypeError as error:
                raise type(error)(f"{name}: {error}") from None
            self.takes_raw &= array is value
        shape, labels = given.shape, given.labels
        if shape and stands_for_scalar(declared, given):
            shape, labels, self._is_proved = (), (), False
        self._found.add(
            name, (port.declared, given.dtype, len(shape), labels, given.denotation), shape
        )
        return array, given

    def finished(self, outputs: Sequence[Any]) -> list[Any]:
        """The engine's outputs, checked, and as Tensors if any input was one."""
        ports, found = self._ports, self._found.blank()
        pairs = list(zip(ports.outputs, outputs, strict=True))
        if ports.from_stub and self._is_proved and 0 not in self._found.sizes:
            for port, value in pairs:
                _collect(port, port.type, port.name, value, found)
            found.verify(self._found)
        if not self.has_tensors:
            return list(outputs)
        types = [port.declared.type for port in ports.outputs]
        if ports.from_stub and any(form[3] for form in self._found.forms):
            # Labels follow names from the inputs, as they do in the analysis.
            types = list(map(self._found.bindings()[0].apply, types))
        return list(map(_as_tensors, outputs, types))


def _read(declared: TensorType, value: object) -> Array:
    """Python's data takes the declared dtype. Anything else keeps its own."""
    if isinstance(value, Mapping):
        raise TensorTypeError("a dict is no tensor. To pass inputs by name, write model(**feed)")
    adapts = isinstance(value, _PYTHON_DATA) and not isinstance(value, np.generic)
    if adapts and len(declared.dtype) == 1 and _keeps_meaning(value, declared.dtype):
        return tensor(value, onnx_number(declared.dtype))._data
    return tensor(value)._data


def _keeps_meaning(data: object, dtype: dtypes.DType) -> bool:
    try:
        natural = np.asarray(data)
    except ValueError:
        return False
    if not natural.size or dtype <= _WRITTEN_AS.get(natural.dtype.kind, frozenset()):
        return True
    # NumPy reads integers past int64 as floats or objects.
    return dtype <= dtypes.NUMBER and all(type(x) is int for x in np.array(data, object).flat)


def _map(declared: MapType, name: str, value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TensorTypeError(f"{name} is {type(value).__name__}, but must be a dict")
    parts = []
    sides = (("keys", declared.key, value), ("values", tensor_in(declared).dtype, value.values()))
    for side, dtype, items in sides:
        array = _read(TensorType(dtype), list(items))
        if not (found := from_numpy_dtype(array.dtype)) <= dtype:
            text = f"{dtypes.describe(found)}, but must be {dtypes.describe(dtype)}"
            raise DTypeError(f"the {side} of {name} are {text}")
        parts.append(array.tolist())
    return dict(zip(*parts, strict=True))


def _collect(port: Port, declared: ValueType, name: str, value: Any, found: Found) -> None:
    if value is None:
        return
    if isinstance(declared, OptionalType):
        _collect(port, declared.element, name, value, found)
    elif isinstance(declared, SequenceType):
        if not isinstance(declared.element, MapType):
            for at, item in enumerate(value):
                _collect(port, declared.element, f"{name}[{at}]", item, found)
    elif isinstance(value, np.ndarray):
        form = (port.declared, from_numpy_dtype(value.dtype), value.ndim, (), None)
        found.add(name, form, value.shape)


def _as_tensors(value: object, declared: TensorType) -> object:
    if isinstance(value, list):
        return [_as_tensors(item, declared) for item in value]
    return wrap(value, declared) if isinstance(value, np.ndarray) else value
