"""The checks of a model's calls that come from its graph, and not from its declared types."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Final, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.types import MAX_VALUES, TensorType, tensor_in
from shapeful.errors import EngineError, ModelError, ShapeError
from shapeful.graph.declarations import input_types, metadata_of
from shapeful.graph.inference import check_with
from shapeful.graph.node_attributes import constant_type
from shapeful.graph.node_rules import FATAL, RECURRENT
from shapeful.graph.problems import Problem, quoted
from shapeful.graph.proofs import proved_signature
from shapeful.models.origin import Origin
from shapeful.onnx_files.loading import all_nodes, read_outline
from shapeful.signatures.conditions import value_name
from shapeful.signatures.signature import Signature

if TYPE_CHECKING:
    import onnx

Types: TypeAlias = Mapping[str, TensorType]
Arrays: TypeAlias = Mapping[str, Any]

_MAX_REMEMBERED: Final = 1024
_OVERFLOWING: Final = dtypes.INT32 | dtypes.INT64


class Guard:
    def __init__(self, outline: onnx.ModelProto, declared: Signature, origin: Origin) -> None:
        self._origin = origin
        self._is_recurrent = any(node.op_type in RECURRENT for node in all_nodes(outline))
        self.signature = declared
        sizes = [s for name in declared.required for s in tensor_in(declared.inputs[name]).shape]
        if "requires" in metadata_of(outline) or not all(isinstance(s, int) for s in sizes):
            # A graph that is too large to be checked may still run.
            with suppress(ModelError):
                self.signature = proved_signature(outline)
        used = frozenset[str]().union(*(each.symbols for each in self.signature.conditions))
        self._numbers = [name for name in declared.inputs if value_name(name) in used]
        """The integer inputs whose values are in conditions."""
        self._passed: set[object] = set()
        self.watches: list[Callable[[Arrays], None]] = [*_division_watches(outline, declared)]
        """What must run before every call, since the inputs' types do not settle it."""
        if self._numbers:
            self.watches.append(self._watch_numbers)
        if origin.is_split:
            self.watches.append(lambda _: origin.require_same_weights())

    def check(self, types: Types, arrays: Arrays) -> bool:
        """Refuse a call with new types. True if any call with the same types would pass."""
        signature = self.signature
        if signature.conditions:
            types = _with_values(types, {n: arrays[n] for n in self._numbers if n in arrays})
            sizes = signature.sizes_for(types)
            broken = signature.broken_condition(types, sizes)
            # Sizes that are worked out may be 0, which symbols do not allow for and numbers do.
            if broken and (broken.kind == "stated" or self._faults(types, arrays)):
                raise signature.refusal(broken, sizes)
        if self._is_recurrent and any(0 in x.shape for x in types.values()):
            for fault in self._faults(types, arrays):
                if FATAL in fault.message:
                    raise ShapeError(str(fault))
            return False
        return True

    def explanation(self, types: Types, arrays: Arrays) -> Problem | None:
        """What the rules find wrong with a call that the engine has refused."""
        return next(iter(self._faults(types, arrays)), None)

    def _faults(self, types: Types, arrays: Arrays) -> list[Problem]:
        try:
            model = read_outline(self._origin.again(), find_weights=False)
            declared = input_types(model, {})[0]
            inputs = {n: x for n, x in declared.items() if n not in self.signature.defaulted}
            report = check_with(model, inputs | _with_values(types, arrays), {}, one_case=True)
        except ModelError:
            return []
        return [each for each in report.problems if each.code == ShapeError.code and each.node]

    def _watch_numbers(self, arrays: Arrays) -> None:
        given = {name: x for name, x in arrays.items() if isinstance(x, np.ndarray)}
        shapes = [(name, x.shape) for name, x in given.items()]
        key = (*shapes, *(given[name].tobytes() for name in self._numbers if name in given))
        if key not in self._passed:
            self.check({name: TensorType(shape=shape) for name, shape in shapes}, given)
            if len(self._passed) >= _MAX_REMEMBERED:
                self._passed.clear()
            self._passed.add(key)


def _with_values(types: Types, arrays: Arrays) -> dict[str, TensorType]:
    """Small inputs may be shapes, or may choose a branch."""
    found = dict(types)
    for name in types.keys() & arrays.keys():
        x = arrays[name]
        if isinstance(x, np.ndarray) and x.size <= MAX_VALUES and x.dtype.kind in "biuf":
            found[name] = types[name]._replace(value=tuple(x.ravel().tolist()))
    return found


def _division_watches(
    outline: onnx.ModelProto, declared: Signature
) -> Iterator[Callable[[Arrays], None]]:
    """The least integer over -1 kills the process. So does a divisor of 0, in older engines.

    Both can be seen where the operands are inputs.
    """
    fed = {name for name, x in declared.inputs.items() if tensor_in(x).dtype <= _OVERFLOWING}
    graph = outline.graph
    divisions = (each for each in graph.node if each.op_type in ("Div", "Mod") and not each.domain)
    for name in {name for each in divisions for name in each.input[1:]} & declared.inputs.keys():
        if tensor_in(declared.inputs[name]).dtype <= dtypes.INTEGER:
            yield partial(_refuse_zero, name)
    for node in graph.node:
        if node.op_type != "Div" or len(node.input) != 2 or fed.isdisjoint(node.input):
            continue
        stored = {each.name: each for each in graph.initializer}
        for each in graph.node:
            if each.op_type == "Constant" and each.attribute and each.attribute[0].HasField("t"):
                stored[each.output[0]] = each.attribute[0].t
        constants = {
            name: np.array(x.value, min(x.dtype)).reshape(stored[name].dims)
            for name in stored.keys() & node.input
            if (x := constant_type(stored[name])).value
        }
        top, bottom = node.input
        never = bottom not in fed and -1 not in constants.get(bottom, ())
        if not never and (top in fed or top in constants):
            yield _overflow_watch(top, bottom, constants)


def _refuse_zero(name: str, arrays: Arrays) -> None:
    if isinstance(divisor := arrays.get(name), np.ndarray) and not divisor.all():
        raise EngineError(f"integer division by zero: {quoted(name)} is a divisor, and holds a 0")


def _overflow_watch(top: str, bottom: str, constants: Arrays) -> Callable[[Arrays], None]:
    def watch(arrays: Arrays) -> None:
        a, b = (arrays.get(name, constants.get(name)) for name in (top, bottom))
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.size:
            least = np.iinfo(a.dtype).min
            # Shapes that do not broadcast are left for the engine to refuse.
            with suppress(ValueError):
                if a.min() == least and ((a == least) & (b == -1)).any():
                    raise EngineError(
                        f"{quoted(top)} / {quoted(bottom)} has {least} / -1, which does not fit "
                        f"{a.dtype}, and {FATAL}"
                    )

    return watch
