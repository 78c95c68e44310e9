"""What a trace knows at each moment: the graph so far, and what it takes the sizes to be.

    n, t = x.shape      # The symbols `n` and `t`, whose `sources` are the axes of `x`.
    assert t % 2 == 0   # A fact of this `Scope` from here on, and a guard for each call.

The traced tensors, ndarrays and numbers each hold on to this state. `recorder` adds operator calls
to it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, Final, TypeAlias

from shapeful.algebra.comparison import Comparison
from shapeful.algebra.size import UNKNOWN, Expr, Size, substitute, symbol
from shapeful.algebra.types import ValueType
from shapeful.errors import TraceError
from shapeful.rules.schema import DEFAULT_OPSETS
from shapeful.runtime import eager
from shapeful.runtime.arguments import calls
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.asserts import Check, read_check
from shapeful.tracing.guards import Guard, Requirement, TraceFacts
from shapeful.tracing.recording import Graph, Node, Recording
from shapeful.tracing.source_lines import (
    NO_VALUE,
    owner_among,
    place,
    refuse,
    source_line,
    users_frame,
)
from shapeful.tracing.trials import Trials

Source: TypeAlias = tuple[str, int | None] | Size
"""Where a symbol's value is: on an axis of a value, in a scalar, or in other symbols."""

_VERY_NEGATIVE: Final = -(2**40)


class Scope:
    """The main graph, or the body of an If, a Loop or a Scan."""

    def __init__(self, trace: TraceState, outer: Scope | None = None) -> None:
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
        self.unchecked: dict[Requirement, None] = {}
        """What no call can check beforehand, so the body must do it when it runs."""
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


class TraceState(ABC):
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

    @abstractmethod
    def __call__(
        self, callee: str, inputs: Sequence[Any], given: calls.Attributes, outputs: int | None, /
    ) -> Any:
        """Take an operator call in place of the engine."""

    @abstractmethod
    def name_of(self, operand: calls.Operand, type: ValueType | None = None) -> str:
        """The operand's value in the graph."""

    @abstractmethod
    def apply_ufunc(self, *arguments: Any, **options: Any) -> Any:
        """Take a call such as `np.sqrt(d)`."""

    def decide(self, test: Comparison | Tensor, made_at: tuple[CodeType, int]) -> bool:
        """The truth of a condition that Python branches on. `made_at` is an instruction."""
        scope, frame = self.scope, users_frame()
        if isinstance(test, Comparison) and (known := self.known(test)) is not None:
            return known
        with self.lasting_refusal():
            check = isinstance(test, Comparison) and self._check_in(frame, made_at, test)
            if not check or isinstance(test, Tensor):
                what = "this condition" if isinstance(test, Tensor) else test
                refuse(
                    f"{what} {NO_VALUE}, so Python cannot branch on it. Choose with op.If "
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
        return check.answer

    def _check_in(
        self, frame: FrameType, made_at: tuple[CodeType, int], test: Comparison
    ) -> Check | None:
        code, offset = made_at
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
        """Have each call check this, or else the body that is being traced."""
        scope = self.scope
        if scope.may_not_run or not guard.symbols <= self.main.sources.keys():
            if isinstance(guard, Requirement):
                scope.unchecked[guard] = None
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
