"""How a rule is written and found.

    @rule("Gemm")
    def gemm(A: Rank2, B: Rank2, C: TensorType | None, *, transA: int, transB: int) -> TensorType:

* Positional parameters are the inputs, in the order of the newest schema. One that is left out is
  None. Where an older version has an attribute of the same name, it arrives as a constant input.
* Keyword-only parameters are attributes, with the schema's default or else None. A rule names only
  the inputs and attributes that it needs, and may also ask for `outputs` (how many are wanted) and
  `version` (the opset of the schema).
* An attribute annotated with `Size` may be symbolic or unknown. Any other is always a plain value:
  the rule is not called where the analysis does not know it.
* Inputs have a definite rank and dtypes that the schema allows. `Rank1` and its like also check the
  rank. Only an input annotated `Known` or `Ints` is sure to carry its `value` at run time.
* The result is a type, or a sequence of them with at least `outputs` items. Its dtype is filled in
  wherever the schema decides it. A `value` in it is kept only where it cannot be an input's left
  behind by mistake: by operators that take a graph or a sequence. Others have a `fold`.
* A rule raises a `TensorTypeError` only for a call that is surely wrong, and `CannotTell` to make
  every output's shape unknown. The operator's name is put before the message.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any, Final, NamedTuple, Protocol, TypeAlias, TypeVar

from shapeful.algebra.types import Element, TensorType, ValueType

READS_VALUE: Final = "reads value"
ANY_RANK: Final = "any rank"

Rank1: TypeAlias = Annotated[TensorType, 1]
Rank2: TypeAlias = Annotated[TensorType, 2]
Rank3: TypeAlias = Annotated[TensorType, 3]
Rank4: TypeAlias = Annotated[TensorType, 4]
Rank5: TypeAlias = Annotated[TensorType, 5]
Known: TypeAlias = Annotated[TensorType, READS_VALUE]
"""An input whose contents decide a shape."""
Ints: TypeAlias = Annotated[TensorType, READS_VALUE, 1]
"""A `Known` input with one axis, such as `axes` or `shape`."""
AnyRank: TypeAlias = Annotated[TensorType, ANY_RANK]
"""With one such input, a rule gets `*batch` and `...` as they are, in all its inputs."""

Rule: TypeAlias = Callable[..., ValueType | Sequence[ValueType]]
Fold: TypeAlias = Callable[
    [TensorType, Sequence[TensorType | None], Mapping[str, Any]], Sequence[Element] | None
]
"""(an output's type, inputs, attributes) -> that output's elements, where they are known.

For any output but the first, the attribute `earlier` holds the types of those before it.
"""

_R = TypeVar("_R", bound=Rule)
_F = TypeVar("_F", bound=Fold)


class Body(Protocol):
    """The value of a graph attribute: it works out its outputs' types from its inputs'.

    It may be called more than once, and raises a `TensorTypeError` if it cannot take the inputs.
    """

    def __call__(self, inputs: Sequence[ValueType], /) -> Sequence[ValueType]: ...


class _Entry(NamedTuple):
    until: float
    function: Rule


RULES: Final[dict[tuple[str, str], list[_Entry]]] = {}
FOLDS: Final[dict[tuple[str, str], Fold]] = {}
_CLEARERS: Final[list[Callable[[], object]]] = []
_FAMILIES: Final = "shapeful.rules.families"


def on_new_rule(clear: Callable[[], object]) -> None:
    """Have a cache that holds on to rules cleared, so that a rule registered later takes effect."""
    _CLEARERS.append(clear)


def rule(*names: str, domain: str = "", until: int | None = None) -> Callable[[_R], _R]:
    """Make a function the rule of these operators, or of their versions up to `until`."""

    def register(function: _R) -> _R:
        if not function.__module__.startswith(_FAMILIES):
            # The latest rule wins, so ours must be there first.
            _load_families()
            for clear in _CLEARERS:
                clear()
        for name in names:
            entries = RULES.setdefault(("" if domain == "ai.onnx" else domain, name), [])
            entries.insert(0, _Entry(until or float("inf"), function))
            entries.sort(key=lambda entry: entry.until)
        return function

    return register


def fold(*names: str, domain: str = "") -> Callable[[_F], _F]:
    """Make a function work out the contents of these operators' small outputs."""

    def register(function: _F) -> _F:
        FOLDS.update(dict.fromkeys(((domain, name) for name in names), function))
        return function

    return register


@cache
def _load_families() -> None:
    families = import_module(_FAMILIES)
    for module in iter_modules(families.__path__):
        import_module(f"{families.__name__}.{module.name}")


def find_rule(name: str, domain: str, version: int) -> Rule | None:
    _load_families()
    return next((e.function for e in RULES.get((domain, name), ()) if version <= e.until), None)
