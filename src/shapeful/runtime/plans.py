"""How a checked call is carried out: the kernel, what to feed it, and how to type its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, Final

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.size import CannotTell
from shapeful.algebra.types import SequenceType, TensorType, ValueType, literal_type
from shapeful.engines import Program
from shapeful.errors import EngineError, TensorTypeError
from shapeful.runtime import calls, detours, one_node
from shapeful.runtime.arrays import NUMPY_OWN, Array, from_numpy_dtype, to_numpy_dtype
from shapeful.runtime.interning import TypeKey, intern_type
from shapeful.runtime.kernels import Kernel, Table
from shapeful.runtime.tensor import Tensor, with_key, wrap
from shapeful.runtime.wire import input_name

THREADED_WORK: Final = 1 << 18
"""From this many elements, threads save more time than it takes to wake them."""
LARGE_OUTPUT: Final = 1 << 16
"""From this many elements, outputs are written straight into NumPy's memory."""

_CONTRACTIONS: Final = (
    "Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "DeformConv", "MatMul", "Gemm",
    "MatMulInteger", "QLinearMatMul", "Einsum", "Attention", "RNN", "GRU", "LSTM",
)  # fmt: skip
_STEPS_IN_CONTRACTION: Final = 32

_SMALL_LITERAL: Final = 32
_MAX_ELEMENTS: Final = 1 << 56

_LITERALS: Final[Table[object, TensorType]] = Table(4096)
_SETTLED: Final[Table[object, tuple[TensorType, Array]]] = Table(4096)
_new_tuple: Final = tuple.__new__


def small_literal(data: object, key: object) -> TensorType | None:
    """The type of a few Python numbers, such as a shape. None for anything else."""
    literal = _LITERALS.get(key)
    if literal is None and calls.is_plain(data):
        with suppress(TensorTypeError):
            found = literal_type(data)
            if found.dtype != dtypes.STRING and len(found.value or ()) <= _SMALL_LITERAL:
                literal = _LITERALS.put(key, found)
    return literal


class Family:
    """What calls have in common if they differ only in sizes, labels and their literals' values."""

    def __init__(self, call: calls.Call, engine: str, outputs: int | None) -> None:
        schema = call.operator.schema
        self.call: Final = call
        self.engine: Final = engine
        self.outputs: Final = outputs
        given = [(input_name(at), at, each) for at, each in enumerate(call.inputs) if each]
        self.literals: Final = [(n, at) for n, at, each in given if getattr(each, "literal", False)]
        self.fed: Final = [(n, at) for n, at, _ in given if (n, at) not in self.literals]
        self.kernels: Final[dict[bool, Kernel]] = {}
        types = [*(each for *_, each in given), *call.results]
        self.all_tensors: Final = all(type(each) is TensorType for each in types)
        self.native: Final = self.all_tensors and all(each.dtype <= NUMPY_OWN for each in types)
        self.bare: Final = len(call.results) == 1 and schema.name != "Split"
        """Whether the result is one value, and not a tuple."""
        self.seeded: Final = "seed" in call.attributes
        self.guarded: Final = schema.name in detours.DETOURS or schema.name in detours.WATCHES
        steps = _STEPS_IN_CONTRACTION if schema.name in _CONTRACTIONS else 1
        self.threaded_from: Final = THREADED_WORK // steps
        self.rule: Final = call.operator.bound(len(call.inputs), call.attributes, outputs)

    def plan_for(self, operands: Sequence[Any], parts: Sequence[object]) -> Plan | None:
        """For a new call, whose inputs have these keys. None if it needs the full check."""
        operator, opset, known, attributes, results = self.call
        inputs = list(known)
        for _, at in self.fed:
            inputs[at] = operands[at]._type.type
        constants = {}
        for name, at in self.literals:
            key = parts[at], known[at].dtype, known[at].shape
            settled = _SETTLED.get(key)
            if settled is None:
                literal = known[at]._replace(value=literal_type(operands[at]).value)
                settled = _SETTLED.put(key, (literal, _constant(literal)))
            inputs[at], constants[name] = settled
        try:
            found = self.rule(*inputs)
        except (TensorTypeError, CannotTell):
            return None
        typed = []
        for new, old in zip([found] if type(found) is TensorType else found, results, strict=False):
            fields = old.dtype, new.shape, new.labels, new.denotation, None, False, ""  # type: ignore[union-attr]
            typed.append(_new_tuple(TensorType, fields))
        call = _new_tuple(calls.Call, (operator, opset, tuple(inputs), attributes, tuple(typed)))
        return Plan(self, call, constants)

    def first_plan(self) -> Plan:
        constants = {name: _constant(self.call.inputs[at]) for name, at in self.literals}
        return Plan(self, self.call, constants)


class Plan:
    """All that the repeat of a call needs."""

    __slots__ = (
        "call", "constants", "family", "fed", "kernel", "key", "keys", "large", "route", "watch",
    )  # fmt: skip

    def __init__(self, family: Family, call: calls.Call, constants: dict[str, Array]) -> None:
        self.family: Final = family
        self.call: Final = call
        self.fed: Final = family.fed
        self.key: TypeKey | None = None
        """The result's type, once a run has shown that the bare kernel gives just that."""
        self.route: Final = detours.route_for(call) if family.guarded else None
        self.watch: Final = detours.watch_for(call) if family.guarded else None
        self.constants: Final = constants
        self.keys: Final[list[Any]] = []
        """Each output's `TypeKey`, or None if the rule leaves something open."""
        work: Any = 0
        for each in call.results:
            single = type(each) is TensorType and len(each.dtype) == 1
            count: Any = prod(each.shape) if single else None
            exact = type(count) is int and (count or all(type(s) is int for s in each.shape))
            self.keys.append(intern_type(each) if exact else None)
            work += count if exact else 0
        if work > _MAX_ELEMENTS:
            name = call.operator.schema.name
            raise MemoryError(f"{name}: the result {call.results[0]} is larger than any memory")
        self.large: Final = work >= LARGE_OUTPUT and family.native and all(self.keys)
        for each in call.inputs:
            if type(each) is TensorType and (count := prod(each.shape)) > work:
                work = count
        threaded = work >= family.threaded_from
        if threaded not in family.kernels:
            family.kernels[threaded] = one_node.kernel_for(call, family.engine, threaded)
        self.kernel: Final = family.kernels[threaded]

    def run(self, operands: Sequence[calls.Operand]) -> Any:
        family = self.family
        if self.route is not None:
            found = self.route(*operands[: len(self.call.inputs)])
            values = [_raw(each) for each in (found if isinstance(found, tuple) else (found,))]
        else:
            feeds = self.constants.copy()
            for name, at in self.fed:
                feeds[name] = operands[at]._data if family.all_tensors else _raw(operands[at])
            if self.watch is not None:
                self.watch(*[feeds.get(input_name(at)) for at in range(len(self.call.inputs))])
            try:
                if self.large:
                    values = [np.empty(each.type.shape, each.dtype) for each in self.keys]
                    self._program().run_into(feeds, values)
                else:
                    values = (self._program() if family.seeded else self.kernel).run(feeds)
            except EngineError as error:
                raise self.explained(error, operands) from None
        if not family.bare:
            return tuple(map(self._typed, values, self.call.results, self.keys))
        result = self._typed(values[0], self.call.results[0], self.keys[0])
        if family.all_tensors and not (self.route or self.watch or self.large or family.seeded):
            self.key = self.keys[0]
        return result

    def _program(self) -> Program:
        # A session draws on from where it stopped, but a seed must mean the same each time.
        return self.kernel.compile() if self.family.seeded else self.kernel.open()

    def _typed(self, value: Any, type: Any, key: TypeKey | None) -> Any:
        if key is not None and value.shape == key.type.shape and value.dtype == key.dtype:
            return with_key(value, key)
        if isinstance(value, np.ndarray):
            while not isinstance(type, TensorType):
                type = type.element
            if not _fits(value, type):
                raise EngineError(
                    f"{self.call.operator.schema.name}: {self.family.engine} gives {value.dtype} "
                    f"{TensorType(shape=value.shape)}, where the specification gives "
                    f"{dtypes.describe(type.dtype)} {type}"
                )
            return wrap(value, type)
        if not isinstance(value, list):
            return value
        items = type.items if isinstance(type, SequenceType) else None
        types: Sequence[ValueType] = (
            items if items and len(items) == len(value) else [type] * len(value)
        )
        return [self._typed(*pair, None) for pair in zip(value, types, strict=True)]

    def explained(self, error: EngineError, inputs: Sequence[object]) -> Exception:
        """The engine's complaint, in terms of the call."""
        operator, opset, _, attributes, _ = self.call
        engine, operands = self.family.engine, calls.read_operands(operator, inputs)
        try:
            # The rule can word some faults in the data, such as an index that is out of range.
            calls.check(operator, opset, operands, attributes, self.family.outputs, all_values=True)
        except TensorTypeError as fault:
            return fault
        reason = one_node.missing_kernel(self.call, engine)
        return EngineError(f"{operator.schema.name}: {reason or f'{engine} refuses: {error}'}")


def _constant(literal: Any) -> Array:
    """A literal's array, once its dtype is settled."""
    array: Array = np.array(literal.value, to_numpy_dtype(literal.dtype)).reshape(literal.shape)
    return array


def _raw(operand: calls.Operand) -> Any:
    if isinstance(operand, Tensor):
        return operand._data
    return list(map(_raw, operand)) if isinstance(operand, list) else operand


def _fits(array: Array, type: TensorType) -> bool:
    if not from_numpy_dtype(array.dtype) <= type.dtype:
        return False
    sizes = zip(array.shape, type.shape, strict=False)
    return type.variadic_at is not None or (
        array.ndim == type.rank and all(a == b or not isinstance(b, int) for a, b in sizes)
    )
