"""How an entry of the table is written and called.

    @maps("sum prod", methods="sum prod", dtype=promoting(widened), scalar=True)
    def total(a: TensorType, axis: Value = None, dtype: Value = None, out: Value = None) -> ...

* The parameters are NumPy's. One annotated `TensorType` takes whatever NumPy turns into an array,
  and one annotated `Arrays` a sequence of such. Both arrive with a definite rank.
* The function gives the shape, or raises `CannotTell`. The dtype comes from the `dtype` argument,
  or else from the entry's dtype rule, so it is known even where the shape is not.
* An entry with `dtype=None` gives its whole result itself, which may be several arrays.
* With `out=`, the result is that array.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from inspect import BoundArguments, Parameter, Signature, signature
from typing import Any, Final, TypeVar

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import CannotTell, Expr
from shapeful.algebra.types import MAX_RANK, TensorType, join
from shapeful.analysis.plain import OPAQUE, Many, Opaque, Value
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.libraries.numpy.arguments import Arrays, as_array, dtype_named, is_sequence
from shapeful.libraries.numpy.promotion import DTypeRule, kept
from shapeful.rules.ranks import Inputs, has_variadic, over_ranks

Handler = Callable[[Sequence[Value], Mapping[str, Value]], Value]
AnyRank = bool | Callable[[Sequence[TensorType]], bool]
"""Whether a function deals with `*batch` itself, always or for certain arrays."""
_F = TypeVar("_F", bound=Callable[..., Value])

TABLE: Final[dict[str, Handler]] = {}

_HARMLESS: Final = frozenset(
    ("order", "subok", "device", "casting", "copy", "kind", "stable", "mode", "optimize")
)
"""Keywords that change neither shape nor dtype, unless an entry names them."""
_AXIS_PARAMETERS: Final = ("ax", "source", "destination", "start", "ndmin")


@dataclass(frozen=True)
class Entry:
    function: Callable[..., Value]
    signature: Signature
    dtype: DType | DTypeRule | None
    scalar: bool | None
    """Whether a result with no axes is a NumPy scalar. None: only if the first argument is."""
    any_rank: AnyRank

    def __call__(self, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        parameters = self.signature.parameters
        read = {k: v for k, v in kwargs.items() if k in parameters or k not in _HARMLESS}
        if read.get("like", OPAQUE) is None:
            del read["like"]
        try:
            bound = self.signature.bind(*args, **read)
        except TypeError:
            return OPAQUE
        if (out := bound.arguments.get("out")) is not None:
            return out._replace(literal=False) if isinstance(out, TensorType) else OPAQUE
        chosen = bound.arguments.get("dtype")
        # The rows of an array of objects may differ in length, and are then its elements.
        if chosen is not None and dtype_named(chosen) == dtypes.ANY and self._has_rows(bound):
            return OPAQUE
        groups = dict(self._arrays(bound))
        try:
            result = self._for_any_rank(bound, groups)
        except CannotTell:
            result = OPAQUE if self.dtype is None else TensorType()
        if self.dtype is not None and isinstance(result, TensorType):
            if chosen is not None:
                dtype = dtype_named(chosen)
            elif callable(self.dtype):
                dtype = self.dtype(*(each for group in groups.values() for each in group))
            else:
                dtype = self.dtype
            result = result.with_dtype(dtype)
        if self.scalar is not None:
            return finished(result, scalar=self.scalar)
        first = bound.args[0]
        return finished(result, scalar=isinstance(first, TensorType) and first.literal)

    def _has_rows(self, bound: BoundArguments) -> bool:
        for name, value in bound.arguments.items():
            if self.signature.parameters[name].annotation is TensorType:
                items = [value.item] if isinstance(value, Many) else value
                if is_sequence(items) and any(is_sequence(x) or as_array(x).rank for x in items):
                    return True
        return False

    def _arrays(self, bound: BoundArguments) -> Iterator[tuple[str, list[TensorType]]]:
        for name, parameter in self.signature.parameters.items():
            value = bound.arguments.get(name)
            hint = parameter.annotation
            if hint is TensorType and parameter.kind is Parameter.VAR_POSITIONAL:
                yield name, _items(name, value or ())
            elif hint is Arrays and is_sequence(value):
                yield name, _items(name, value)
            elif hint in (TensorType, Arrays) or (hint == TensorType | None and value is not None):
                yield name, [named(value, name)]

    def _for_any_rank(self, bound: BoundArguments, groups: dict[str, list[TensorType]]) -> Value:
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
        self, bound: BoundArguments, groups: dict[str, list[TensorType]], arrays: list[TensorType]
    ) -> Value:
        """With an int of unknown value for `axis`, what holds for every axis."""
        if not isinstance(bound.arguments.get("axis"), Expr) or self.dtype is None:
            return self._run(bound, groups, arrays)
        results = []
        for axis in range(-1, max((each.rank for each in arrays), default=0) + 1):
            with suppress(TensorTypeError):
                results.append(self._run(bound, groups, arrays, axis=axis))
        tensors = [each for each in results if isinstance(each, TensorType)]
        if not tensors:
            raise CannotTell
        return join(tensors)

    def _run(
        self,
        bound: BoundArguments,
        groups: dict[str, list[TensorType]],
        arrays: Inputs,
        **changed: Any,
    ) -> Value:
        rest = (each for each in arrays if isinstance(each, TensorType))
        for name, group in groups.items():
            items = [next(rest) for _ in group]
            parameter = self.signature.parameters[name]
            if parameter.kind is Parameter.VAR_POSITIONAL:
                changed[name] = items
            elif parameter.annotation is not Arrays:
                changed[name] = items[0]
            elif is_sequence(bound.arguments[name]):
                changed[name] = Arrays(items)
            else:
                changed[name] = _rows(items[0])
        given = BoundArguments(self.signature, bound.arguments | changed)
        return self.function(*given.args, **given.kwargs)


def entry(function: Callable[..., Value], dtype: DType | DTypeRule = kept) -> Entry:
    """One for a form of a call, which another entry picks."""
    return Entry(function, signature(function), dtype, scalar=False, any_rank=False)


def maps(
    names: str = "",
    *,
    methods: str = "",
    dtype: DType | DTypeRule | None = kept,
    scalar: bool | None = False,
    any_rank: AnyRank = False,
) -> Callable[[_F], _F]:
    """Make a function the entry of these functions and ndarray methods."""

    def register(function: _F) -> _F:
        found = Entry(function, signature(function), dtype, scalar, any_rank)
        TABLE.update(dict.fromkeys(names.split(), found))
        method = replace(found, scalar=scalar or None)
        TABLE.update((f"ndarray.{name}", method) for name in methods.split())
        return function

    return register


def named(value: Value, name: str) -> TensorType:
    array = as_array(value)
    if array.literal:
        known = array.value and isinstance(array.value[0], int)
        return array._replace(name=f"{name} {value}" if known else name)
    return array.called(name)


def finished(result: Value, *, scalar: bool) -> Value:
    """Without what only the table needed, and OPAQUE if it says nothing."""
    finish = partial(finished, scalar=scalar)
    if isinstance(result, TensorType):
        # An element of unknown dtype may be any Python object.
        empty = result.shape == TensorType().shape or (scalar and not result.rank)
        if (empty and result.dtype == dtypes.ANY) or result.rank > MAX_RANK:
            return OPAQUE
        return TensorType(result.dtype, result.shape, literal=scalar and not result.rank)
    if isinstance(result, Many):
        return OPAQUE if (item := finish(result.item)) is OPAQUE else Many(item)
    if is_sequence(result):
        items = list(map(finish, result))
        return OPAQUE if OPAQUE in items else tuple(items) if type(result) is tuple else items
    return result


def _items(name: str, values: Sequence[Value]) -> list[TensorType]:
    return [named(value, f"{name}[{index}]") for index, value in enumerate(values)]


def _rows(array: TensorType) -> Arrays:
    if not array.rank:
        raise ShapeError(f"{array} must be a sequence of arrays")
    row = TensorType(array.dtype, array.shape[1:], name=f"each item of {array}")
    return Arrays([row], array.shape[0])


def _reach(arguments: Mapping[str, Value]) -> int:
    """How many axes the call's other arguments may refer to."""

    def reach(name: str, value: Value) -> int:
        if is_sequence(value) and name.startswith((*_AXIS_PARAMETERS, "pad", "reps", "shape")):
            return max([len(value), *(reach(name, item) for item in value)])
        if isinstance(value, str) and name == "subscripts":
            return max(map(len, value.replace("->", ",").split(",")))
        return abs(value) if isinstance(value, int) and name.startswith(_AXIS_PARAMETERS) else 0

    return max((reach(*each) for each in arguments.items()), default=0)
