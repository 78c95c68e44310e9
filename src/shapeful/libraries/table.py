"""A table of what a library's calls give, and how an entry of it is written.

    TABLE = Table("ndarray", as_array, dtype_named)

    @TABLE.maps("sum prod", methods="sum prod", dtype=promoting(widened), scalar=True)
    def total(a: TensorType, axis: Value = None, dtype: Value = None, out: Value = None) -> ...

    TABLE.call("ndarray.sum", [x], {"axis": 1})

* The parameters are the library's. One annotated `TensorType` takes whatever the library turns into
  an array, and one annotated `Arrays` a sequence of such. Both arrive with a definite rank.
* The function gives the shape, or raises `CannotTell`. The dtype comes from the `dtype` argument,
  or else from the entry's dtype rule, so it is known even where the shape is not.
* An entry with `dtype=None` gives its whole result itself, which may be several arrays.
* With `out=`, the result is that array. A call that does not fit the parameters gives OPAQUE.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from inspect import Parameter, signature
from typing import Any, Final, NamedTuple, TypeVar

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import CannotTell, Expr
from shapeful.algebra.types import MAX_RANK, TensorType, join
from shapeful.analysis.plain import OPAQUE, Many, Opaque, Ratio, Value
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.libraries.arguments import Arrays, DTypeRule, is_sequence, kept
from shapeful.libraries.remembering import remembered
from shapeful.rules.ranks import Inputs, has_variadic, over_ranks

Handler = Callable[[Sequence[Value], Mapping[str, Value]], Value]
AnyRank = bool | Callable[[Sequence[TensorType]], bool]
"""Whether a function deals with `*batch` itself, always or for certain arrays."""
_F = TypeVar("_F", bound=Callable[..., Value])

_AXIS_PARAMETERS: Final = ("ax", "dim", "source", "destination", "start", "end_dim", "ndmin")
_PER_AXIS_PARAMETERS: Final = (*_AXIS_PARAMETERS, "pad", "reps", "shape", "size")


class Table(dict[str, Handler]):
    """The handler of each call, by its name: "zeros", "linalg.norm", "ndarray.sum"."""

    axis = "axis"
    """What the library calls the parameter that names an axis."""
    harmless: frozenset[str] = frozenset()
    """Keywords that change neither shape nor dtype, unless an entry names them."""

    def __init__(
        self,
        receiver: str,
        as_array: Callable[[Value], TensorType],
        dtype_named: Callable[[Value], DType],
    ) -> None:
        """`receiver` is the class whose name goes before those of the methods."""
        self.receiver, self.as_array, self.dtype_named = receiver, as_array, dtype_named
        self.wording = {
            f"{receiver}.__getitem__": "indexing",
            f"{receiver}.__setitem__": "assignment",
        }
        """What messages call each special method."""

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self)

    def call(self, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        """The result's type, or OPAQUE. A method has its array as the first argument."""
        try:
            handler = self[name]
            call = (handler, self.state(), _key(args), _key([*kwargs.items()]))
            return remembered(call, lambda: handler(args, kwargs))
        except CannotTell:
            return OPAQUE
        except TensorTypeError as error:
            raise type(error)(f"{self.spoken(name)}: {error}") from None

    def state(self) -> Hashable:
        """What the results depend on besides the arguments."""
        return None

    def spoken(self, name: str) -> str:
        """What messages call it."""
        plain = name.removeprefix(f"{self.receiver}.").removesuffix(".__getitem__")
        return self.wording.get(name, plain)

    def maps(
        self,
        names: str = "",
        *,
        methods: str = "",
        dtype: DType | DTypeRule | None = kept,
        scalar: bool | None = False,
        any_rank: AnyRank = False,
    ) -> Callable[[_F], _F]:
        """Make a function the entry of these functions and methods."""

        def register(function: _F) -> _F:
            self.update(
                dict.fromkeys(names.split(), Entry(self, function, dtype, scalar, any_rank))
            )
            method = Entry(self, function, dtype, scalar or None, any_rank)
            self.update((f"{self.receiver}.{name}", method) for name in methods.split())
            return function

        return register

    def entry(
        self, function: Callable[..., Value], dtype: DType | DTypeRule | None = kept
    ) -> "Entry":
        """One for a form of a call, which another entry picks."""
        return Entry(self, function, dtype, scalar=False, any_rank=False)

    def named(self, value: Value, name: str) -> TensorType:
        """The value as an array, which messages call by this name."""
        array = self.as_array(value)
        if array.literal:
            known = array.value and isinstance(array.value[0], int)
            return array._replace(name=f"{name} {value}" if known else name)
        return array.called(name)

    def declines(self, call: "Call") -> bool:
        """Whether the call is of a kind that no entry deals with."""
        return False

    def finish(self, result: Value, *, scalar: bool) -> Value:
        return finished(result, scalar=scalar)

    def check_out(
        self,
        function: Callable[..., Value],
        result: Callable[[], Value],
        out: TensorType,
        kwargs: Mapping[str, Value],
    ) -> None:
        """Raise if an entry's function has a result that cannot be written into `out`."""


def _key(value: Value) -> object:
    """Unlike `==`, it tells 1 from 1.0 and from True."""
    if type(value) is tuple or type(value) is list:
        return type(value), *map(_key, value)
    if type(value) is slice:
        return slice, _key((value.start, value.stop, value.step))
    if type(value) is Many:
        return Many, _key(value.item), value.count
    if type(value) is Ratio:
        return Ratio, value.top, value.bottom
    return type(value), value


class Parameters(NamedTuple):
    """A function's signature, in a form that is quick to match a call against."""

    positional: tuple[str, ...]
    keywords: frozenset[str]
    required: frozenset[str]
    rest: str | None
    """The name of `*args`."""
    any_keyword: bool
    arrays: Mapping[str, object]
    """The annotation of each parameter that takes arrays."""


class Call(NamedTuple):
    """The arguments of a call, by the names of their parameters."""

    parameters: Parameters
    arguments: dict[str, Value]
    by_position: tuple[str, ...]


@cache
def _parameters(function: Callable[..., Value]) -> Parameters:
    listed = signature(function).parameters.values()

    def of_kind(*kinds: object) -> tuple[str, ...]:
        return tuple(each.name for each in listed if each.kind in kinds)

    starred = of_kind(Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    hints = (TensorType, Arrays, TensorType | None)
    return Parameters(
        of_kind(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD),
        frozenset(of_kind(Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)),
        frozenset(each.name for each in listed if each.default is each.empty).difference(starred),
        next(iter(of_kind(Parameter.VAR_POSITIONAL)), None),
        bool(of_kind(Parameter.VAR_KEYWORD)),
        {each.name: each.annotation for each in listed if each.annotation in hints},
    )


@dataclass(frozen=True, eq=False)
class Entry:
    table: Table
    function: Callable[..., Value]
    dtype: DType | DTypeRule | None
    scalar: bool | None
    """Whether a result with no axes is a NumPy scalar. None: only if the first argument is."""
    any_rank: AnyRank

    def __call__(self, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        bound = self._bind(args, kwargs)
        if bound is None:
            return OPAQUE
        if (out := bound.arguments.get("out")) is None:
            return self._result(bound)
        if not isinstance(out, TensorType):
            return OPAQUE
        self.table.check_out(self.function, partial(self._result, bound), out, kwargs)
        return out._replace(literal=False)

    def _result(self, bound: Call) -> Value:
        if self.table.declines(bound):
            return OPAQUE
        groups = dict(self._arrays(bound))
        try:
            result = self._for_any_rank(bound, groups)
        except CannotTell:
            result = OPAQUE if self.dtype is None else TensorType()
        if self.dtype is not None and isinstance(result, TensorType):
            if (chosen := bound.arguments.get("dtype")) is not None:
                dtype = self.table.dtype_named(chosen)
            elif callable(self.dtype):
                dtype = self.dtype(*(each for group in groups.values() for each in group))
            else:
                dtype = self.dtype
            result = result.with_dtype(dtype)
        if self.scalar is not None:
            return self.table.finish(result, scalar=self.scalar)
        first = next(iter(bound.arguments.values()))
        return self.table.finish(result, scalar=isinstance(first, TensorType) and first.literal)

    def _bind(self, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Call | None:
        parameters = _parameters(self.function)
        arguments = dict(zip(parameters.positional, args, strict=False))
        by_position = tuple(arguments)
        if len(args) > len(arguments):
            if parameters.rest is None:
                return None
            arguments[parameters.rest] = tuple(args[len(arguments) :])
        for name, value in kwargs.items():
            if name in arguments or name == parameters.rest:
                return None
            if name in parameters.keywords:
                arguments[name] = value
            elif name not in self.table.harmless and (name, value) != ("like", None):
                if not parameters.any_keyword or name in parameters.positional:
                    return None
                arguments[name] = value
        if not arguments.keys() >= parameters.required:
            return None
        return Call(parameters, arguments, by_position)

    def _arrays(self, bound: Call) -> Iterator[tuple[str, list[TensorType]]]:
        named = self.table.named
        for name, hint in bound.parameters.arrays.items():
            rest = name == bound.parameters.rest
            value = bound.arguments.get(name, () if rest else None)
            if (rest or hint is Arrays) and is_sequence(value):
                yield name, [named(item, f"{name}[{at}]") for at, item in enumerate(value)]
            elif hint is Arrays and isinstance(value, Many):
                # The call fails if there are none, so the items' shape holds.
                item = self.table.as_array(value.item)
                yield name, [named(TensorType(item.dtype, (value.count, *item.shape)), name)]
            elif value is not None or hint is TensorType or hint is Arrays:
                yield name, [named(value, name)]

    def _for_any_rank(self, bound: Call, groups: dict[str, list[TensorType]]) -> Value:
        arrays = [each for group in groups.values() for each in group]
        any_rank = self.any_rank(arrays) if callable(self.any_rank) else self.any_rank
        if any_rank or not has_variadic(arrays):
            return self._for_any_axis(bound, groups, arrays)
        forms: set[tuple[type, int]] = set()

        def flattened(expanded: Inputs) -> list[TensorType]:
            result = self._run(bound, groups, expanded)
            items = result if is_sequence(result) else [getattr(result, "item", result)]
            tensors = [item for item in items if isinstance(item, TensorType)]
            forms.add((type(result), len(tensors)))
            return [join(tensors), *tensors] if len(tensors) > 1 else tensors or [TensorType()]

        found = over_ranks(flattened, arrays, _reach(bound.arguments))
        tensors = [each for each in found if isinstance(each, TensorType)]
        kinds = {kind for kind, _ in forms}
        if TensorType in kinds or Opaque in kinds:
            return tensors[0] if kinds == {TensorType} else OPAQUE
        if len(forms) > 1 or Many in kinds:
            return Many(tensors[0])
        return (tuple if tuple in kinds else list)(tensors[1:] or tensors)

    def _for_any_axis(
        self, bound: Call, groups: dict[str, list[TensorType]], arrays: list[TensorType]
    ) -> Value:
        """With an int of unknown value for `axis`, what holds for every axis."""
        if not isinstance(bound.arguments.get(self.table.axis), Expr) or self.dtype is None:
            return self._run(bound, groups, arrays)
        results = []
        for axis in range(-1, max((each.rank for each in arrays), default=0) + 1):
            with suppress(TensorTypeError):
                results.append(self._run(bound, groups, arrays, **{self.table.axis: axis}))
        tensors = [each for each in results if isinstance(each, TensorType)]
        if not tensors:
            raise CannotTell
        return join(tensors)

    def _run(
        self, bound: Call, groups: dict[str, list[TensorType]], arrays: Inputs, **changed: Any
    ) -> Value:
        parameters = bound.parameters
        given: dict[str, Any] = bound.arguments | changed
        rest = (each for each in arrays if isinstance(each, TensorType))
        for name, group in groups.items():
            items = [next(rest) for _ in group]
            if name == parameters.rest:
                given[name] = items
            elif parameters.arrays[name] is not Arrays:
                given[name] = items[0]
            else:
                given[name] = Arrays(items) if is_sequence(given[name]) else _rows(items[0])
        args = [given.pop(name) for name in bound.by_position]
        if parameters.rest is not None:
            args += given.pop(parameters.rest, ())
        return self.function(*args, **given)


def finished(result: Value, *, scalar: bool) -> Value:
    """Without what only the table needed, and OPAQUE if it says nothing."""
    finish = partial(finished, scalar=scalar)
    if isinstance(result, TensorType):
        # An element of unknown dtype may be any Python object.
        empty = result.shape == TensorType().shape or (scalar and not result.rank)
        if (empty and result.dtype == dtypes.ANY) or result.rank > MAX_RANK:
            return OPAQUE
        literal = scalar and not result.rank
        return TensorType(result.dtype, result.shape, denotation=result.denotation, literal=literal)
    if isinstance(result, Many):
        return OPAQUE if (item := finish(result.item)) is OPAQUE else Many(item, result.count)
    if is_sequence(result):
        items = list(map(finish, result))
        return OPAQUE if OPAQUE in items else tuple(items) if type(result) is tuple else items
    return result


def _rows(array: TensorType) -> Arrays:
    if not array.rank:
        raise ShapeError(f"{array} must be a sequence of arrays")
    row = TensorType(array.dtype, array.shape[1:], name=f"each item of {array}")
    return Arrays([row], array.shape[0])


def _reach(arguments: Mapping[str, Value]) -> int:
    """How many axes the call's other arguments may refer to."""

    def reach(name: str, value: Value) -> int:
        if is_sequence(value) and name.startswith(
            (*_AXIS_PARAMETERS, "pad", "reps", "shape", "size")
        ):
            return max([len(value), *(reach(name, item) for item in value)])
        if isinstance(value, str) and name == "subscripts":
            return max(map(len, value.replace("->", ",").split(",")))
        return abs(value) if isinstance(value, int) and name.startswith(_AXIS_PARAMETERS) else 0

    return max((reach(*each) for each in arguments.items()), default=0)
