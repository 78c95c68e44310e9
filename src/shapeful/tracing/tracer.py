"""The tracer: it takes operator calls in place of the engine, and records them as nodes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import FrameType
from typing import Any, Final, TypeAlias

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.comparison import Comparison
from shapeful.algebra.size import UNKNOWN, Expr, Size, substitute, symbol
from shapeful.algebra.types import MAX_VALUES, SequenceType, TensorType, ValueType, map_sizes
from shapeful.errors import EngineError, ShapeError, TensorTypeError, TraceError
from shapeful.ndarrays import onnx_number, to_numpy_dtype
from shapeful.rules import Operator
from shapeful.rules.schema import DEFAULT_OPSETS
from shapeful.runtime import creation, eager, nested_lists, workarounds
from shapeful.runtime.arguments import calls
from shapeful.runtime.stand_ins import plain
from shapeful.runtime.tensor import Tensor, wrap
from shapeful.tracing import control_flow
from shapeful.tracing.asserts import Check, read_check
from shapeful.tracing.guards import Guard, Replay, Requirement, TraceFacts, symbols_in
from shapeful.tracing.recording import Graph, Node, Recording, checksum, location
from shapeful.tracing.size_nodes import literal_name
from shapeful.tracing.source_lines import (
    NO_VALUE,
    dotted,
    owner_among,
    place,
    refuse,
    source_line,
    users_frame,
)
from shapeful.tracing.traced_ndarrays import unwrapped
from shapeful.tracing.traced_numbers import Condition, Real, Whole
from shapeful.tracing.traced_tensors import Traced, traced
from shapeful.tracing.trials import Trials

Source: TypeAlias = tuple[str, int | None] | Size
"""Where a symbol's value is: on an axis of a value, in a scalar, or in other symbols."""

_VERY_NEGATIVE: Final = -(2**40)


class Scope:
    """The main graph, or the body of an If, a Loop or a Scan."""

    def __init__(self, trace: Trace, outer: Scope | None = None) -> None:
        self.trace: Final = trace
        self.graph: Final = Graph()
        self.facts: TraceFacts = outer.facts.copy() if outer else TraceFacts(trace.doubt)
        self.sources: ChainMap[str, Source] = outer.sources.new_child() if outer else ChainMap()
        self.made: ChainMap[Hashable, str] = outer.made.new_child() if outer else ChainMap()
        """The values that sizes have been lowered to."""
        self.assumed: set[Comparison] = set(outer.assumed if outer else ())
        self.unless: tuple[Comparison, ...] = outer.unless if outer else ()
        """Any of these keeps the scope from running."""
        self.may_not_run: bool = bool(outer and outer.may_not_run)
        """Whether it runs depends on data."""
        self.closed = False

    def emit(self, op: str, inputs: Sequence[str], type: ValueType, **attributes: Any) -> str:
        """Add a node that is known to be sound."""
        name = self.trace.recording.new_name(op)
        self.trace.recording.types[name] = type
        self.add(Node(op, tuple(inputs), (name,), attributes, DEFAULT_OPSETS[""]))
        return name

    def add(self, node: Node) -> None:
        self.graph.nodes.append(
            node._replace(line=source_line(), owner=owner_among(self.trace.paths))
        )

    def assume(self, test: Comparison) -> None:
        self.assumed.add(test)
        test.teach(self.facts)

    def new_symbol(self, source: Source) -> Expr:
        """For a size that only a run can tell."""
        name = self.trace.recording.new_name("?").replace(".", "")
        self.sources[name] = source
        return symbol(name)

    def value(self, name: str, type: ValueType, known: Tensor | None = None) -> Traced:
        """The stand-in for a new value. Each of its unknown axes gets a symbol."""
        if isinstance(type, TensorType):
            shape = tuple(
                self.new_symbol((name, axis)) if s is UNKNOWN and type.variadic_at is None else s
                for axis, s in enumerate(type.shape)
            )
            follows = type.dtype <= dtypes.INTEGER or name in self.trace.recording.constants
            type = TensorType(type.dtype, shape, *type[2:4], type.value if follows else None)
        self.trace.recording.types[name] = type
        return traced(self, name, type, known)

    def result(self, name: str, type: ValueType) -> Any:
        """As `value`, but a sequence of known length is a list, as it is eagerly."""
        if isinstance(type, SequenceType) and isinstance(type.element, TensorType):
            length = type.length
            if isinstance(length, int) and length <= MAX_VALUES:
                whole = self.value(name, type)
                return [eager.apply("SequenceAt", (whole, at)) for at in range(length)]
        return self.value(name, type)


class Trace:
    """One run of a function on symbols."""

    def __init__(
        self, paths: Mapping[Hashable, str] | None = None, trials: Trials | None = None
    ) -> None:
        """`paths` are those of a `Snapshot`, by which weights and nodes are named."""
        self.recording: Final = Recording()
        self.scope = self.main = Scope(self)
        self.guards: dict[Guard, None] = {}
        self.known_values: Final[dict[str, Hashable]] = {}
        """The checksum of each node's output that follows from constants alone."""
        self.exposed: Final[set[str]] = set()
        """Those of them that the function has taken as ndarrays, and so may have changed."""
        self.paths: Final = paths or {}
        self._refusal: TraceError | None = None
        self._doubted = self._asking = False
        self._trials: Final = trials
        self._asked: list[tuple[FrameType, Check, Comparison]] = []
        """The conditions that the running statement has asked about, as they were taken."""

    @contextmanager
    def running(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        try:
            with eager.tracing(self), scope.facts.in_force():
                yield scope
        finally:
            scope.closed, self.scope = True, outer
        if self._refusal:
            raise self._refusal

    @contextmanager
    def lasting_refusal(self) -> Iterator[None]:
        """A function that catches the error goes on in a way that no real call would."""
        try:
            yield
        except TraceError as error:
            self._refusal = self._refusal or error
            raise

    def number(self, size: Size) -> Any:
        """The size as the function sees it."""
        if size is UNKNOWN:
            refuse("this size is too long an expression to follow")
        size = self.scope.facts.number_or_same(size)
        return size if isinstance(size, int) else Whole(self, size)

    def size_held_by(self, scalar: Tensor) -> Any:
        """An int64 scalar as a size."""
        size = self.scope.new_symbol((self.name_of(scalar), None))
        self.require(Requirement((Comparison(size, ">=", 0),), place()))
        return self.number(size)

    def decide(self, condition: Condition) -> bool:
        """The truth of a condition that Python branches on."""
        test, scope, frame = condition.test, self.scope, users_frame()
        if isinstance(test, Comparison) and (known := self.known(test)) is not None:
            return known
        with self.lasting_refusal():
            check = isinstance(test, Comparison) and self._check_in(frame, condition, test)
            if not check or isinstance(test, Tensor):
                refuse(
                    f"{condition!r} {NO_VALUE}, so Python cannot branch on it. Choose with op.If "
                    "or op.Where, settle it with an assert, or fix the size in the annotation"
                )
            if scope.may_not_run or not test.symbols <= self.main.sources.keys():
                refuse(
                    f"a call cannot check {test}, since data decides whether this body runs or "
                    "what the size is in it. Move the check out of the body"
                )
        taken = test if check.answer else test.opposite()
        self._asked = [x for x in self._asked if x[0] is not frame or x[1].place < check.place]
        # In `assert a or b`, the trace has taken `a` to be false only to get to `b`.
        earlier = [x.opposite() for f, c, x in self._asked if f is frame and check.place in c.rest]
        self._asked = [x for x in self._asked if x[1].rest] + [(frame, check, taken)]
        if check.raises:
            self.require(Requirement((*earlier, taken), place(), check.raises))
        if check.raises and not earlier:
            scope.assume(taken)
        # Python may ask about the same object again on its way out of the statement.
        condition.test = Comparison(int(check.answer), "==", 1)
        return check.answer

    def _check_in(self, frame: FrameType, condition: Condition, test: Comparison) -> Check | None:
        code, offset = condition.made_at
        last = self._asked[-1][1].place if self._asked and self._asked[-1][0] is frame else None
        offset = offset if code is frame.f_code else frame.f_lasti
        found = read_check(frame, offset, test.relation, last)
        return found or (self._trials.next_check() if self._trials else None)

    def known(self, test: Comparison) -> bool | None:
        """What the checks so far make of a comparison, for empty tensors too."""
        assumed = self.scope.assumed
        if test.verdict() is not None:
            return test.verdict()
        if test in assumed or test.opposite() in assumed:
            return test in assumed
        verdict = test.decided_by(self.scope.facts)
        if verdict is None:
            return None
        # The algebra takes every symbol to be at least 1, but `if n > 0` is meant as a question.
        names = sorted(test.symbols)
        lows = [{name: 0} for name in names] + [dict.fromkeys(names, 0)]
        for low in lows + [{name: _VERY_NEGATIVE} for name in names if name[0] == "{"]:

            def at_low(each: Comparison, low: Mapping[str, Size] = low) -> bool | None:
                left, right = substitute(each.left, low), substitute(each.right, low)
                return Comparison(left, each.relation, right).verdict()

            if at_low(test) is (not verdict) and False not in map(at_low, assumed):
                return None
        self.require(Requirement((test if verdict else test.opposite(),), place()))
        return verdict

    def require(self, guard: Guard) -> None:
        """Have each call check this, where it can. Elsewhere the engine is left to."""
        scope = self.scope
        if scope.may_not_run or not guard.symbols <= self.main.sources.keys():
            if isinstance(guard, Requirement):
                return
            guard = guard._replace(doubtful=False, may_not_run=True)
        if isinstance(guard, Requirement):
            self.guards[guard._replace(options=(*scope.unless, *guard.options))] = None
        else:
            self.guards[guard._replace(unless=(*scope.unless, *guard.unless))] = None

    def insist(self, test: Comparison, raises: type[Exception] = Exception) -> None:
        """Require what Python's arithmetic takes for granted, such as a divisor other than 0."""
        if (verdict := test.verdict()) is False and raises is not Exception:
            raise raises(f"needs {test}")
        if not verdict and UNKNOWN not in test:
            self.require(Requirement((test,), place(), raises))

    def doubt(self, equation: Comparison | None) -> None:
        self._doubted = True
        # Outside a rule it is an annotation that has let an unknown size pass.
        if equation and not self._asking and UNKNOWN not in equation:
            self.require(Requirement((equation,), f"by an annotation, at {place()}"))
            self.scope.assume(equation)

    def lifted(self, x: Tensor) -> Traced:
        """Any Tensor as a value of the graph."""
        if isinstance(x, Traced):
            if not x._scope.closed and x._scope.trace is self and x._name not in self.exposed:
                return x
            if x._known is None:
                refuse(f"{x!r} was kept from another trace, or from a body that has ended")
        name = self.recording.constant(x._elements())
        if path := self.paths.get(location(x._elements())):
            self.recording.labels.setdefault(name, dotted(path))
        known = self.recording.tensor_type(name).value
        return traced(self.main, name, x._type.type._replace(value=known), x)

    def name_of(self, operand: calls.Operand, type: ValueType | None = None) -> str:
        """`type` is what the rule made of an operand that is not a Tensor."""
        if operand is None:
            return ""
        if isinstance(operand, Tensor):
            return self.lifted(operand)._name
        if isinstance(type, TensorType):
            return literal_name(self.scope, type)
        if not isinstance(type, SequenceType) or not isinstance(type.element, TensorType):
            refuse("a graph cannot hold a dict as a constant")
        if operand:
            return self.scope.emit("SequenceConstruct", [*map(self.name_of, operand)], type)
        return self.scope.emit("SequenceEmpty", (), type, dtype=onnx_number(type.element.dtype))

    def __call__(
        self, callee: str, inputs: Sequence[Any], given: calls.Attributes, outputs: int | None, /
    ) -> Any:
        if self._trials:
            self._trials.went_on()
        operator, opset = calls.resolve(callee)
        schema = operator.schema
        attributes = calls.read_attributes(operator, plain(given))
        if control_flow.takes_functions(attributes):
            return control_flow.record(self, operator, opset, inputs, attributes, outputs)
        operands = self.operands(operator, inputs)
        if "seed" in attributes and _draws(schema.name, operands):
            return _drawn_once(callee, operands, attributes, outputs)
        known = None
        if "seed" not in schema.attributes and not nested_lists.holds([*attributes.values()], Expr):
            known = _computed(callee, operands, attributes, outputs)
        parts = known if isinstance(known, tuple | list) else (known,)
        if known is not None and all(getattr(each, "size", 0) <= MAX_VALUES for each in parts):
            return known
        call = self._check(operator, opset, operands, attributes, outputs)
        route = workarounds.route_for(call)
        if route is not None:
            found = route(*operands)
            if isinstance(found, tuple):
                return tuple(map(_as_ruled, found, call.results))
            return _as_ruled(found, call.results[0])
        for name, value in attributes.items():
            if nested_lists.holds(value, Expr):
                refuse(
                    f"{schema.name}: the attribute {name} must be a number, but is {value}. Fix "
                    "that size in the annotation, or with functools.partial"
                )
        return self.record(call, operands, parts if known is not None else ())

    def operands(self, operator: Operator, inputs: Sequence[Any]) -> list[calls.Operand]:
        """The inputs in normal form. A traced float takes the dtype that a Python one would."""
        trial = plain(inputs, lambda each: 1.0 if isinstance(each, Real) else unwrapped(each))
        if not nested_lists.holds(inputs, Real):
            return calls.read_operands(operator, trial)
        operands = calls.read_operands(operator, trial)
        with suppress(TensorTypeError):  # The full check words it.
            settled = operator.settle([*map(calls.operand_type, operands)]).inputs
            for at, (each, type) in enumerate(zip(inputs, settled, strict=False)):
                if nested_lists.holds(each, Real) and isinstance(type, TensorType):
                    operands[at] = creation.tensor(each, to_numpy_dtype(type.dtype))
        return operands

    def _check(
        self,
        operator: Operator,
        opset: int,
        operands: Sequence[calls.Operand],
        attributes: Mapping[str, Any],
        outputs: int | None,
    ) -> calls.Call:
        """Apply the rule, and keep what it could not tell for each call to check."""
        facts, schema = self.scope.facts, operator.schema
        assumed = len(facts.equations)
        self._doubted, self._asking = False, True
        check = partial(calls.check, operator, opset, operands, attributes, outputs)
        try:
            try:
                call = check(follow_values=True)
            except ShapeError:
                if not facts.example:
                    raise
                facts.is_lenient = True
                call = check(follow_values=True)
        finally:
            self._asking = facts.is_lenient = False
        learnt = facts.equations[assumed:]
        doubtful = self._doubted or bool(learnt) or schema.name in workarounds.ROUTES
        for_rule = calls.rule_attributes(operator, opset, attributes)
        if symbols_in(call.inputs) and not any(map(callable, for_rule.values())):
            inputs = tuple(
                each._replace(value=None)
                if isinstance(each, TensorType) and not (each.literal or operator.reads_value(at))
                else each
                for at, each in enumerate(call.inputs)
            )
            parts = inputs, tuple(for_rule.items()), call.results
            self.require(Replay(schema.name, schema.domain, opset, *parts, (), doubtful))
        for equation in learnt:
            self.require(Requirement((equation,), f"for {schema.name}, at {place()}"))
        return call

    def record(
        self, call: calls.Call, operands: Sequence[calls.Operand], known: Sequence[Any] = ()
    ) -> Any:
        """Add the call's node, and give what the eager call would."""
        schema, scope, types = call.operator.schema, self.scope, list(call.inputs)
        if schema.name == "SequenceInsert" and isinstance(operands[0], list) and not operands[0]:
            types[0] = SequenceType(TensorType(types[1].dtype))
        inputs = tuple(map(self.name_of, operands, types))
        names = tuple(self.recording.new_name(schema.name) for _ in call.results)
        attributes = dict(call.attributes)
        for name, value in attributes.items():
            if type(value).__name__ == "GraphProto":
                from shapeful.tracing.from_onnx import imported_graph

                attributes[name] = imported_graph(self.recording, value, call.opset)
        node = Node(schema.name, inputs, names, attributes, call.opset, schema.domain)
        scope.add(node)
        if len(known) == len(names) and all(isinstance(each, Tensor) for each in known):
            types = [each._type.type for each in known]
            self.known_values.update(
                zip(names, (checksum(x._elements()) for x in known), strict=True)
            )
            results = list(map(scope.value, names, types, known))
        else:
            results = list(map(scope.result, names, call.results))
        return results[0] if len(results) == 1 and schema.name != "Split" else tuple(results)

    def outside(self, value: ValueType) -> ValueType:
        """A body's result, without the sizes that hold for only one run of the body."""
        visible = self.scope.sources.keys()
        return map_sizes(value, lambda size: size if size.symbols <= visible else UNKNOWN)


def running_trace() -> Trace:
    trace = eager.TRACER.get()
    assert isinstance(trace, Trace)
    return trace


def _computed(
    callee: str, operands: Sequence[Any], attributes: Mapping[str, Any], outputs: int | None
) -> Any:
    """The eager result of a call on constants alone. None for any other."""

    def known(operand: Any) -> Any:
        if isinstance(operand, list):
            return list(map(known, operand))
        value = getattr(operand, "_known", None)
        return operand if value is None else value._retyped(operand._type.type._replace(value=None))

    constants = list(map(known, operands))
    if nested_lists.holds(constants, (Traced, Expr)):
        return None
    # An engine that lacks the kernel is not the only one that may run an exported graph.
    with eager.tracing(None), suppress(EngineError):
        return eager.call(callee, constants, attributes, outputs)
    return None


def _draws(name: str, operands: Sequence[Any]) -> bool:
    if name != "Dropout":
        return True
    training = operands[2] if len(operands) > 2 else False
    return isinstance(training, Traced) or bool(training)


def _drawn_once(
    callee: str, operands: Sequence[Any], attributes: Mapping[str, Any], outputs: int | None
) -> Any:
    """A seed gives the same numbers at every eager call, but a graph would draw on from it."""
    if "Like" in callee and Expr not in map(type, (x := operands[0]._type.type).shape):
        operands = [wrap(np.zeros(x.shape, operands[0].dtype), x)]
    found = _computed(callee, operands, attributes, outputs)
    if found is None:
        refuse(
            "with seed=, every eager call gives the same numbers, but a graph would give others at "
            "its second call. Leave out the seed, or pass the random numbers as an argument"
        )
    return found


def _as_ruled(found: Tensor, ruled: TensorType) -> Tensor:
    """A detour's result, with the rule's labels, and its sizes where it knows them."""
    if not isinstance(found, Traced):
        return found._retyped(found._type.type._replace(labels=ruled.labels))
    own = found._type.type
    if ruled.variadic_at is not None or own.rank != ruled.rank:
        return found
    shape = tuple(a if b is UNKNOWN else b for a, b in zip(own.shape, ruled.shape, strict=True))
    return found._retyped(ruled._replace(shape=shape))
