"""How a checked call is carried out: the kernel, what to feed it, and how to type its outputs.

op.Add(sf.ones((2, 3)), 1)  # Checked in full. It makes a `Family`, and its first `Plan`.
op.Add(sf.ones((2, 3)), 1)  # The same plan.
op.Add(sf.ones((5, 4)), 2)  # The same family, which runs only the bare rule for a new plan.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.size import CannotTell
from shapeful.algebra.types import SequenceType, TensorType, ValueType, literal_type
from shapeful.engines import Program
from shapeful.errors import EngineError, TensorTypeError
from shapeful.ndarrays import NUMPY_OWN, Array, from_numpy_dtype, to_numpy_dtype
from shapeful.runtime import workarounds
from shapeful.runtime.arguments import calls
from shapeful.runtime.execution import one_node, views
from shapeful.runtime.execution.kernels import Kernel, Table
from shapeful.runtime.execution.model_bytes import input_name
from shapeful.runtime.interning import TypeKey, intern_type
from shapeful.runtime.tensor import Tensor, with_key, wrap

THREADED_WORK: Final = 1 << 18
"""From this many elements, threads save more time than it takes to wake them."""
LARGE_OUTPUT: Final = 1 << 16
"""From this many elements, outputs are written straight into NumPy's memory."""

_CONTRACTIONS: Final = (
    "Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "DeformConv", "MatMul", "Gemm",
    "MatMulInteger", "QLinearMatMul", "Einsum", "Attention", "RNN", "GRU", "LSTM",
)  # fmt: skip
_STEPS_IN_CONTRACTION: Final = 32

_FEW: Final = 32
"""The most elements of a literal, or of an input that the rule reads, in a family's calls."""
_MAX_ELEMENTS: Final = 1 << 56

Rows: TypeAlias = Sequence[Sequence[Any]]
"""Rows of numbers, such as shapes."""

_LITERALS: Final[Table[object, TensorType]] = Table(4096)


def small_literal(data: object, key: object) -> TensorType | None:
    """The type of a few Python numbers, such as a shape. None for anything else."""
    literal = _LITERALS.get(key)
    if literal is None and calls.is_plain(data):
        try:
            found = literal_type(data)
        except TensorTypeError:
            return None
        if found.dtype != dtypes.STRING and len(found.value or ()) <= _FEW:
            return _LITERALS.put(key, found)
    return literal


class _Way(NamedTuple):
    """What the sizes and the values of a call decide about how it is run."""

    route: workarounds.Route | None
    watch: workarounds.Route | None
    view: views.Attempt | None
    large: bool
    kernel: Kernel


class Family:
    """What calls have in common if they differ only in sizes and in their literals' values."""

    def __init__(self, call: calls.Call, engine: str, outputs: int | None) -> None:
        operator, schema = call.operator, call.operator.schema
        self.call: Final = call
        self.engine: Final = engine
        self.outputs: Final = outputs
        given = [(input_name(at), at, each) for at, each in enumerate(call.inputs) if each]
        self.literals: Final = [
            (name, at, to_numpy_dtype(each.dtype), each.shape)
            for name, at, each in given
            if getattr(each, "literal", False)
        ]
        self.fed: Final = [(n, at) for n, at, each in given if not getattr(each, "literal", False)]
        self.read: Final = [at for _, at in self.fed if operator.reads_value(at)]
        """The tensors whose contents decide the result's type."""
        types = [*(each for *_, each in given), *call.results]
        self.all_tensors: Final = all(type(each) is TensorType for each in types)
        self.native: Final = self.all_tensors and all(each.dtype <= NUMPY_OWN for each in types)
        self.bare: Final = len(call.results) == 1 and schema.name != "Split"
        """Whether the result is one value, and not a tuple."""
        self.seeded: Final = "seed" in call.attributes
        self._has_views: Final = not schema.domain and schema.name in views.OPERATORS
        steps = _STEPS_IN_CONTRACTION if schema.name in _CONTRACTIONS else 1
        self._threaded_from: Final = THREADED_WORK // steps
        self._kernels: Final[dict[bool, Kernel]] = {}
        self._rule: Final = operator.bound(len(call.inputs), call.attributes, outputs)

    def first_plan(self) -> Plan:
        values = [self.call.inputs[at].value for _, at, *_ in self.literals]
        return self._plan(self.call, values)

    def plan_for(self, operands: Sequence[Any], values: Rows) -> Plan | None:
        """For a new call, whose literals have these values. None if it needs the full check."""
        rows: list[Sequence[Any]] = []
        for _, at in self.fed:
            rows.append(operands[at]._type.type.shape)
        rows += values
        for at in self.read:
            if (data := operands[at]._data).size > _FEW:
                return None
            rows.append(data.ravel().tolist())
        call = self._call(rows)
        return None if call is None else self._plan(call, values)

    def _call(self, rows: Rows) -> calls.Call | None:
        """The rows hold the tensors' shapes, the literals' values, and the values that are read."""
        operator, opset, known, attributes, results = self.call
        inputs, row = list(known), iter(rows)
        for _, at in self.fed:
            old = known[at]
            inputs[at] = TensorType(old.dtype, tuple(next(row)), old.labels, old.denotation)
        for at in (*(at for _, at, *_ in self.literals), *self.read):
            inputs[at] = inputs[at]._replace(value=tuple(next(row)))
        try:
            found: Any = self._rule(*inputs)
        except (TensorTypeError, CannotTell):
            return None
        typed = [
            new.with_dtype(old.dtype)
            for new, old in zip(
                [found] if type(found) is TensorType else found, results, strict=False
            )
        ]
        if len(typed) != len(results):
            return None
        return calls.Call(operator, opset, tuple(inputs), attributes, tuple(typed))

    def _way(self, call: calls.Call) -> _Way:
        route, watch = workarounds.route_for(call), workarounds.watch_for(call)
        counts = list(map(_count, call.results))
        written = sum(count for count in counts if count is not None)
        if written > _MAX_ELEMENTS:
            name = call.operator.schema.name
            raise MemoryError(f"{name}: the result {call.results[0]} is larger than any memory")
        large = written >= LARGE_OUTPUT and self.native and None not in counts
        read = (_count(each) or 0 for each in call.inputs)
        threaded = any(count >= self._threaded_from for count in (written, *read))
        if threaded not in self._kernels:
            self._kernels[threaded] = one_node.kernel_for(self.call, self.engine, threaded)
        view = views.attempt_for(call) if self._has_views and None not in counts else None
        return _Way(route, watch, view, large, self._kernels[threaded])

    def _plan(self, call: calls.Call, values: Rows) -> Plan:
        keys = [None if _count(each) is None else intern_type(each) for each in call.results]
        return Plan(self, self._way(call), call.results, keys, values)


def _count(result: Any) -> Any:
    """The number of elements, or None if the rule leaves anything open."""
    exact = type(result) is TensorType and len(result.dtype) == 1
    return prod(result.shape) if exact and all(isinstance(s, int) for s in result.shape) else None


class Plan:
    """All that the repeat of a call needs."""

    __slots__ = ("constants", "family", "fed", "kernel", "key", "keys", "results", "way")

    def __init__(
        self, family: Family, way: _Way, results: Sequence[Any], keys: list[Any], values: Rows
    ) -> None:
        self.family: Final = family
        self.fed: Final = family.fed
        self.way: Final = way
        self.kernel: Final = way.kernel
        self.keys: Final = keys
        """Each output's `TypeKey`, or None if the rule leaves something open."""
        self.results: Final = results
        """Each output's type, if it has no key."""
        self.key: TypeKey | None = None
        """The result's type, once a run has shown that the bare kernel gives just that."""
        self.constants: Final[dict[str, Array]] = {}
        if values:
            for (name, _, dtype, shape), row in zip(family.literals, values, strict=True):
                array = np.array(row, dtype)
                self.constants[name] = array if len(shape) == 1 else array.reshape(shape)

    def run(self, operands: Sequence[calls.Operand]) -> Any:
        family = self.family
        route, watch, view, large, kernel = self.way
        if view is not None and (result := view(operands, self.keys[0])) is not None:
            return result
        if route is not None:
            found = route(*operands[: len(family.call.inputs)])
            values = [each.numpy() for each in (found if isinstance(found, tuple) else (found,))]
        else:
            feeds = self.constants.copy()
            for name, at in self.fed:
                feeds[name] = operands[at]._data if family.all_tensors else _raw(operands[at])
            if watch is not None:
                watch(*[feeds.get(input_name(at)) for at in range(len(family.call.inputs))])
            try:
                if large:
                    values = [np.empty(each.type.shape, each.dtype) for each in self.keys]
                    self._program().run_into(feeds, values)
                else:
                    values = (self._program() if family.seeded else kernel).run(feeds)
            except EngineError as error:
                raise self.explained(error, operands) from None
        if not family.bare:
            return tuple(map(self._typed, values, self.results, self.keys))
        result = self._typed(values[0], self.results[0], self.keys[0])
        if family.all_tensors and not (route or watch or view or large or family.seeded):
            self.key = self.keys[0]
        return result

    def _program(self) -> Program:
        # A session draws on from where it stopped, but a seed must mean the same each time.
        return self.kernel.compile() if self.family.seeded else self.kernel.open()

    def _typed(self, value: Any, type: Any, key: TypeKey | None) -> Any:
        if key is not None:
            type = key.type
            if value.shape == type.shape and value.dtype == key.dtype:
                return with_key(value, key)
        if isinstance(value, np.ndarray):
            while not isinstance(type, TensorType):
                type = type.element
            if not _fits(value, type):
                family = self.family
                raise EngineError(
                    f"{family.call.operator.schema.name}: {family.engine} gives {value.dtype} "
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
        operator, opset, _, attributes, _ = self.family.call
        engine, operands = self.family.engine, calls.read_operands(operator, inputs)
        try:
            # The rule can word some faults in the data, such as an index that is out of range.
            calls.check(operator, opset, operands, attributes, self.family.outputs, all_values=True)
        except TensorTypeError as fault:
            return fault
        reason = one_node.missing_kernel(self.family.call, engine)
        return EngineError(f"{operator.schema.name}: {reason or f'{engine} refuses: {error}'}")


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
