"""What a trace took to be true of the sizes, which each call of its graph must bear out.

assert t % 2 == 0                     # A `Requirement`: the comparison is checked.
op.MaxPool(x, kernel_shape=(3,))      # A `Replay`: the rule is asked again, on the real sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple, Self, TypeAlias

from shapeful.algebra.comparison import Comparison, Sizes, put_in
from shapeful.algebra.facts import Facts
from shapeful.algebra.size import Expr, Size
from shapeful.algebra.types import TensorType, ValueType, map_sizes
from shapeful.errors import EngineError, ShapeError, TensorTypeError
from shapeful.rules import find_operator
from shapeful.runtime import workarounds
from shapeful.runtime.arguments import calls


def symbols_in(values: Iterable[ValueType | None]) -> frozenset[str]:
    names: set[str] = set()

    def note(size: Expr) -> Size:
        names.update(size.symbols)
        return size

    for value in filter(None, values):
        map_sizes(value, note)
    return frozenset(names)


class TraceFacts(Facts):
    """Facts that keep a list of the equations which they have been told to assume."""

    def __init__(self, on_doubt: Callable[[Comparison | None], None]) -> None:
        super().__init__()
        self.equations: tuple[Comparison, ...] = ()
        self._on_doubt = on_doubt
        """Hears of each question left open, and of two sizes that are let pass as equal."""
        self.example: Sizes = {}
        """The symbols' values in an example call. Sizes that are equal there may be required so."""
        self.is_lenient = False
        """A rule has failed on the symbols, and is asked again with more help from the example."""

    def _equal_in_example(self, a: Size, b: Size) -> bool:
        return bool(self.example) and put_in(a - b, self.example) == 0

    def may_stretch(self, size: Size, target: Size) -> bool:
        if not self.is_lenient or isinstance(size, int) or self._equal_in_example(target, 1):
            return False
        return self._equal_in_example(size, 1) and self.reconcile(size, 1)

    def assume_equal(self, a: Size, b: Size) -> None:
        self.equations += (Comparison(a, "==", b),)
        super().assume_equal(a, b)

    def at_least(self, a: Size, b: Size) -> bool | None:
        verdict = super().at_least(a, b)
        if verdict is None:
            self._on_doubt(None)
        return verdict

    def equal(self, a: Size, b: Size) -> bool | None:
        verdict = super().equal(a, b)
        if verdict is False and self.is_lenient and self._equal_in_example(a, b):
            verdict = None
        if verdict is None:
            self._on_doubt(None)
        return verdict

    def reconcile(self, a: Size, b: Size) -> bool:
        verdict = super().equal(a, b)
        needed = verdict is False and self._equal_in_example(a, b)
        if verdict is None or needed:
            self._on_doubt(Comparison(a, "==", b))
        if needed:
            self.assume_equal(a, b)
        return needed or verdict is not False

    def number_or_same(self, size: Size) -> Size:
        """A number, if the facts leave only one."""
        return found if isinstance(found := self._expand(size), int) else size


class Requirement(NamedTuple):
    """At least one of the comparisons must hold."""

    options: tuple[Comparison, ...]
    place: str
    raises: type[Exception] = Exception

    def __str__(self) -> str:
        return " or ".join(map(str, self.options))

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset[str]().union(*(each.symbols for each in self.options))

    def given(self, sizes: Sizes) -> Self:
        return self._replace(options=tuple(each.given(sizes) for each in self.options))

    def check(self, sizes: Sizes) -> None:
        if all(each.given(sizes).verdict() is False for each in self.options):
            values = (f"{name} = {sizes[name]}" for name in sorted(self.symbols))
            text = f"needs {self}" + f", but {', '.join(values)}" * bool(self.symbols)
            raise _failure(self.raises, f"{text} ({self.place})")


@cache
def _failure_class(kind: type[Exception]) -> type[ShapeError]:
    """Callers catch what the function itself raises, or what any misfit of a size does."""
    if issubclass(ShapeError, kind) or issubclass(kind, ShapeError):
        return ShapeError
    members: dict[str, Any] = {"__reduce__": lambda self: (_failure, (kind, *self.args))}
    bases = (kind, ShapeError) if issubclass(kind, TensorTypeError) else (ShapeError, kind)
    members |= {"__init__": Exception.__init__, "__str__": Exception.__str__}
    return type(kind.__name__, bases, members)


def _failure(kind: Any, text: str) -> ShapeError:
    return _failure_class(kind)(text)


class Replay(NamedTuple):
    """A traced call, whose rule can be asked again once the sizes are numbers."""

    name: str
    domain: str
    opset: int
    inputs: tuple[ValueType | None, ...]
    attributes: tuple[tuple[str, Any], ...]
    results: tuple[ValueType, ...]
    unless: tuple[Comparison, ...]
    """The call is in a branch that any of these rules out."""
    doubtful: bool
    """The rule could not tell for all sizes. Other calls are asked only about empty tensors."""
    may_not_run: bool = False
    """Data decides whether it is reached, so a fault is left to the engine."""

    @property
    def symbols(self) -> frozenset[str]:
        return symbols_in(self.inputs)

    def given(self, sizes: Sizes) -> Self:
        def sized(value: Any) -> Any:
            return value and map_sizes(value, lambda size: put_in(size, sizes))

        return self._replace(
            inputs=tuple(map(sized, self.inputs)),
            results=tuple(map(sized, self.results)),
            unless=tuple(each.given(sizes) for each in self.unless),
        )

    def results_for(self, sizes: Sizes) -> Iterator[tuple[TensorType, TensorType]]:
        """Each result as it was traced, and as it is for these sizes. Raises as an eager call."""
        call = self.given(sizes)
        if any(each.verdict() is not False for each in call.unless):
            return
        found, attributes = find_operator(call.name, call.domain, call.opset), dict(call.attributes)
        try:
            true = found.infer(call.inputs, attributes, len(call.results), values=False)
            if call.name in workarounds.ROUTES:
                settled = tuple(found.settle(call.inputs).inputs)
                workarounds.route_for(calls.Call(found, call.opset, settled, attributes, true))
        except (TensorTypeError, EngineError):
            if self.may_not_run:
                return
            raise
        for traced, real in zip(call.results, true, strict=True):
            if type(traced) is TensorType and type(real) is TensorType:
                yield from [(traced, real)] * (traced.variadic_at is real.variadic_at is None)

    def check(self, sizes: Sizes) -> None:
        for traced, real in self.results_for(sizes):
            sides = zip(traced.shape, real.shape, strict=False)
            if any(isinstance(a - b, int) and a != b for a, b in sides):
                raise ShapeError(
                    f"{self.name}: the result is {real} here, but the graph, which is traced for "
                    f"sizes of at least 1, takes it to be {traced}"
                )


Guard: TypeAlias = Requirement | Replay


def is_always_checked(guard: Guard) -> bool:
    return isinstance(guard, Requirement) or guard.doubtful
