"""How a checked call is carried out: the kernel, what to feed it, and how to type its outputs."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, Final

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.types import SequenceType, TensorType, ValueType
from shapeful.engines import compile_model
from shapeful.errors import EngineError
from shapeful.runtime import calls, detours
from shapeful.runtime.arrays import Array, from_numpy_dtype, to_numpy_dtype
from shapeful.runtime.interning import TypeKey, intern_type
from shapeful.runtime.kernels import Kernel, Table
from shapeful.runtime.tensor import Tensor, with_key, wrap
from shapeful.runtime.wire import input_name, one_node_model

THREADED_WORK: Final = 1 << 18
"""From this many elements, threads save more time than it takes to wake them."""
LARGE_OUTPUT: Final = 1 << 15
"""From this many elements, outputs are written straight into NumPy's memory."""

_NEWEST_OPSETS: Final = {
    **dict.fromkeys(
        ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli",
         "Multinomial", "GlobalLpPool", "MaxRoiPool", "RoiAlign"), 21),
    **dict.fromkeys(
        ("QuantizeLinear", "DequantizeLinear", "Optional", "OptionalGetElement",
         "OptionalHasElement"), 27),
    "Swish": 24,
}  # fmt: skip
"""The last opset at which onnxruntime runs these. Later ones add only dtypes."""
_NEED_SHAPES: Final = ("LinearAttention", "CausalConvWithState")
"""onnxruntime expands these into other operators, for which it must know the inputs' shapes."""
_CONTRACTIONS: Final = frozenset(
    ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "DeformConv", "MatMul", "Gemm",
     "MatMulInteger", "QLinearMatMul", "Einsum", "Attention", "RNN", "GRU", "LSTM")
)  # fmt: skip
"""These do many steps for each element."""
_NUMPY_OWN: Final = frozenset(
    name for name in dtypes.ANY if name[-2:] in ("t8", "16", "32", "64", "ol") and name[:2] != "bf"
)

_KERNELS: Final[Table[object, Kernel]] = Table(4096)


class Plan:
    """All that a repeat of a call needs."""

    __slots__ = ("call", "constants", "fed", "kernel", "key", "keys", "large", "route", "watch")

    def __init__(self, call: calls.Call, engine: str) -> None:
        self.call: Final = call
        self.route: Final = detours.route_for(call)
        self.watch: Final = detours.watch_for(call)
        self.constants: Final = {
            input_name(at): constant(each)
            for at, each in enumerate(call.inputs)
            if type(each) is TensorType and each.literal
        }
        self.fed: Final = tuple(
            (input_name(at), at)
            for at, each in enumerate(call.inputs)
            if each is not None and input_name(at) not in self.constants
        )
        self.keys: Final = [intern_type(each) if _is_exact(each) else None for each in call.results]
        tensors = [each for each in (*call.inputs, *call.results) if each is not None]
        native = all(_is_exact(each) and each.dtype <= _NUMPY_OWN for each in tensors)
        self.large: Final = native and sum(prod(r.shape) for r in call.results) >= LARGE_OUTPUT
        self.kernel: Final = _kernel_for(call, engine)
        self.key: TypeKey | None = None
        """The result's type, once it is known that a bare run of the kernel gives just that."""

    def run(self, operands: Sequence[calls.Operand]) -> Any:
        call = self.call
        if self.route is not None:
            found = self.route(*operands[: len(call.inputs)])
            values = [_raw(each) for each in (found if isinstance(found, tuple) else (found,))]
        else:
            feeds = self.constants.copy()
            for name, at in self.fed:
                feeds[name] = _raw(operands[at])
            if self.watch is not None:
                self.watch(*[feeds.get(input_name(at)) for at in range(len(call.inputs))])
            try:
                values = self._run_kernel(feeds)
            except EngineError as error:
                raise self.explained(error) from None
        results = list(map(self._typed, values, call.results, self.keys))
        if len(results) > 1 or call.operator.schema.name == "Split":
            return tuple(results)
        if not (self.route or self.watch or self.large or "seed" in call.attributes) and all(
            type(call.inputs[at]) is TensorType for _, at in self.fed
        ):
            self.key = self.keys[0]
        return results[0]

    def _run_kernel(self, feeds: Mapping[str, Any]) -> list[Any]:
        if "seed" in self.call.attributes:
            # A session draws on from where it stopped, but a seed must mean the same each time.
            return self.kernel.compile().run(feeds)
        if not self.large:
            return self.kernel.run(feeds)
        arrays = [np.empty(key.type.shape, key.dtype) for key in self.keys]  # type: ignore[union-attr, arg-type]
        self.kernel.run_into(feeds, arrays)
        return arrays

    def _typed(self, value: Any, type: ValueType, key: TypeKey | None) -> Any:
        if isinstance(value, np.ndarray):
            if key is not None and value.shape == key.type.shape and value.dtype == key.dtype:
                return with_key(value, key)
            while not isinstance(type, TensorType):
                type = type.element
            if not _fits(value, type):
                raise EngineError(
                    f"{self.call.operator.schema.name}: {self.kernel.engine} gives {value.dtype} "
                    f"{TensorType(shape=value.shape)} where the specification gives "
                    f"{dtypes.describe(type.dtype)} {type}"
                )
            return wrap(value, type)
        if not isinstance(value, list):
            return value
        items = type.items if isinstance(type, SequenceType) else None
        if items is None or len(items) != len(value):
            items = (type,) * len(value)  # type: ignore[assignment]
        return [self._typed(*pair, None) for pair in zip(value, items or (), strict=True)]

    def explained(self, error: EngineError) -> EngineError:
        """The engine's complaint, in terms of the call."""
        call, engine = self.call, self.kernel.engine
        name = call.operator.schema.name
        if not compiles(call, engine) and (reason := _missing_kernel(call, engine)):
            return EngineError(f"{name}: {engine} {reason}")
        return EngineError(f"{name}: {engine} refuses the call: {error}")


def constant(literal: TensorType) -> Array:
    """A literal's array, once its dtype is settled."""
    with np.errstate(over="ignore"):
        array = np.array(literal.value, to_numpy_dtype(literal.dtype))
    return array.reshape(literal.shape)  # type: ignore[arg-type, no-any-return]


def _raw(operand: calls.Operand) -> Any:
    if isinstance(operand, Tensor):
        return operand._data
    return list(map(_raw, operand)) if isinstance(operand, list) else operand


def _is_exact(value: ValueType) -> bool:
    return (
        type(value) is TensorType and len(value.dtype) == 1 and set(map(type, value.shape)) <= {int}
    )


def _fits(array: Array, type: TensorType) -> bool:
    if not from_numpy_dtype(array.dtype) <= type.dtype:
        return False
    return type.variadic_at is not None or (
        array.ndim == type.rank
        and all(
            a == b or not isinstance(b, int) for a, b in zip(array.shape, type.shape, strict=True)
        )
    )


def _declared(call: calls.Call, shapes: bool) -> list[ValueType | None]:
    """The inputs' types as a model declares them. Without shapes, one session serves them all."""

    def declare(type: ValueType) -> ValueType:
        if isinstance(type, TensorType):
            if len(type.dtype) > 1:
                # An empty list has no dtype of its own.
                others = (each for each in call.inputs[1:2] if isinstance(each, TensorType))
                return TensorType(next(others, TensorType(dtypes.FLOAT32)).dtype)
            return TensorType(type.dtype, type.shape) if shapes else TensorType(type.dtype)
        if isinstance(type, SequenceType):
            return SequenceType(declare(type.element))
        return type

    return [each and declare(each) for each in call.inputs]


def model_of(call: calls.Call, *, complete: bool = False) -> bytes:
    """The call's model. A `complete` one declares every shape and output, as a file should."""
    schema, attributes, opset = call.operator.schema, call.attributes, call.opset
    if not schema.domain:
        opset = min(opset, _NEWEST_OPSETS.get(schema.name, opset))
    if not complete and "seed" in schema.attributes and "seed" not in attributes:
        # Left to itself, onnxruntime starts every session of a process from the same seed.
        seed = secrets.randbelow(1 << 24)
        attributes = {**attributes, "seed": seed if schema.name == "Dropout" else float(seed)}
    inputs = _declared(call, complete or schema.name in _NEED_SHAPES)
    outputs = [each if complete and _has_dtype(each) else None for each in call.results]
    return one_node_model(schema, opset, inputs, attributes, outputs)


def _has_dtype(type: ValueType) -> bool:
    return len(type.dtype) == 1 if isinstance(type, TensorType) else _has_dtype(type.element)


def _kernel_for(call: calls.Call, engine: str) -> Kernel:
    schema = call.operator.schema
    work = max(
        (prod(each.shape) for each in (*call.inputs, *call.results) if each and _is_exact(each)),
        default=0,
    )
    threaded = work * (32 if schema.name in _CONTRACTIONS else 1) >= THREADED_WORK
    attributes = calls.attributes_key(call.attributes)
    inputs = tuple(_declared(call, schema.name in _NEED_SHAPES))
    key = (call.operator, call.opset, attributes, inputs, len(call.results), engine, threaded)
    return _KERNELS.get(key) or _KERNELS.put(
        key, Kernel(partial(model_of, call), engine, threaded), len(attributes)
    )


def compiles(call: calls.Call, engine: str) -> bool:
    try:
        compile_model(model_of(call), engine=engine, one_of_many=True, threaded=False)
    except EngineError:
        return False
    return True


def running_dtypes(call: calls.Call, variable: str, engine: str) -> dtypes.DType:
    """The dtypes of one type variable with which the engine accepts the call."""
    schema = call.operator.schema
    places = [
        at
        for at, each in enumerate(call.inputs)
        if type(each) is TensorType and schema.input_at(at).variable == variable
    ]

    def runs(name: str) -> bool:
        inputs = list(call.inputs)
        for at in places:
            inputs[at] = inputs[at]._replace(dtype=dtypes.BY_NAME[name])
        return compiles(call._replace(inputs=tuple(inputs)), engine)

    return frozenset(filter(runs, schema.input_at(places[0]).allowed["tensor"]))


def _missing_kernel(call: calls.Call, engine: str) -> str | None:
    schema = call.operator.schema
    variables = {
        schema.input_at(at).variable: (schema.input_at(at).name, each.dtype)
        for at, each in reversed(list(enumerate(call.inputs)))
        if type(each) is TensorType
    }
    for variable, (name, dtype) in reversed(variables.items()):
        if running := running_dtypes(call, variable, engine):
            return (
                f"has no kernel for {dtypes.describe(dtype)} {name}. It runs "
                f"{dtypes.describe(running)}: convert with op.Cast or .astype"
            )
    return None
