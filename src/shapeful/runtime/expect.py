"""Checking and showing the type of one value."""

import sys
from functools import lru_cache
from types import FrameType
from typing import Any, Final, TypeVar, cast

import numpy as np

from shapeful.algebra.size import UNKNOWN
from shapeful.runtime.checks.arrays import (
    ArraySpec,
    as_argument,
    is_array,
    is_jaxtyping,
    type_of_any,
)
from shapeful.runtime.checks.contract import Call, fail
from shapeful.runtime.checks.matching import Found
from shapeful.runtime.checks.paths import Path
from shapeful.runtime.checks.reader import Mentions, Reader
from shapeful.runtime.checks.specs import Spec
from shapeful.runtime.checks.wrapper import CALL_VARIABLE
from shapeful.runtime.tensor import Tensor

T = TypeVar("T")

_COMPREHENSIONS: Final = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_MAX_DECORATOR_FRAMES: Final = 8


def expect(value: T, annotation: object) -> T:
    """A checked cast: the way in for a value whose shape the static checks cannot know.

    >>> image = expect(np.load("image.npy"), UInt8[np.ndarray, "h w 3"])

    In the body of a `@checked` function, a name that the arguments have bound must agree. Any
    other name is bound anew by each `expect`.
    """
    frame = sys._getframe(1)
    scopes = [frame]
    while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back:
        if frame.f_code not in frame.f_back.f_code.co_consts:
            break
        scopes.append(frame := frame.f_back)
    call = _call_running(frame)
    try:
        spec, mentions = _read(annotation, scopes)
        if isinstance(value, Tensor) and type(value) is not Tensor:
            value = cast(T, _with_rank(value, spec))
        found = Found(dict(call.found.known) if call else {}, {})
        if mentions.paths or mentions.arguments:
            _read_variables(mentions, _table(scopes), found)
        spec.collect(value, "the value", found)
        found.verify(call.found if call else None)
    except (TypeError, RecursionError) as error:
        fail("expect", error)
    return value


def _with_rank(traced: Tensor, spec: Spec) -> Tensor:
    """A traced tensor whose number of axes is not known takes the one that is expected."""
    found = traced._type.type
    if not isinstance(spec, ArraySpec) or getattr(found, "variadic_at", None) is None:
        return traced
    if (wanted := spec.hint.type).variadic_at is not None:
        return traced
    return traced._retyped(found.with_dims([UNKNOWN] * wanted.rank))


def reveal_shape(value: T) -> T:
    """Print the value's annotation to stderr. The static checks print theirs as a note."""
    print(f"Runtime shape is {_annotation(value)}", file=sys.stderr)
    return value


def _annotation(value: object) -> str:
    kind = type(value)
    if isinstance(value, tuple) and value:
        return f"tuple[{', '.join(map(_annotation, value))}]"
    if isinstance(value, list) and value:
        return f"list[{' | '.join(dict.fromkeys(map(_annotation, value)))}]"
    if not is_array(value):
        return kind.__name__
    library = "np" if isinstance(value, np.ndarray | np.generic) else kind.__module__
    array = "Tensor" if isinstance(value, Tensor) else f"{library}.{kind.__name__}"
    return type_of_any(value).annotation(array)


def _call_running(body: FrameType) -> Call | None:
    """Looking up the stack costs `@checked` nothing, where a context variable would."""
    frame = body.f_back
    for _ in range(_MAX_DECORATOR_FRAMES):
        if frame is None or frame.f_code is body.f_code:
            break
        if CALL_VARIABLE in frame.f_code.co_varnames:
            call: Call | None = frame.f_locals.get(CALL_VARIABLE)
            return call if call and call.contract.code is body.f_code else None
        frame = frame.f_back
    return None


def _table(scopes: list[FrameType]) -> dict[str, Any]:
    table = dict(scopes[0].f_globals)
    for scope in reversed(scopes):
        table.update(scope.f_locals)
    return table


def _read(annotation: Any, scopes: list[FrameType]) -> tuple[Spec, Mentions]:
    if is_jaxtyping(annotation):
        # jaxtyping makes a new class each time that an annotation is evaluated.
        allowed: Any = annotation.dtypes
        return _read_array(annotation.array_type, annotation.dim_str, allowed)
    reader = Reader(_table(scopes) if isinstance(annotation, str) else scopes[0].f_globals)
    return reader.read(annotation), reader.mentions


@lru_cache(maxsize=1024)
def _read_array(*parts: Any) -> tuple[Spec, Mentions]:
    reader = Reader({})
    return reader.read_array(*parts), reader.mentions


def _read_variables(mentions: Mentions, table: dict[str, Any], found: Found) -> None:
    def root(path: Path) -> object:
        if path.root not in table:
            raise TypeError(f"the annotation mentions {path.root}, which is no variable here")
        return table[path.root]

    for path in map(Path, mentions.paths - found.known.keys()):
        found.known[path.text] = path.size(root(path))
    found.arguments = {
        path.text: as_argument(path.value(root(path)), mentions.arguments[path.text])
        for path in map(Path, mentions.arguments)
    }
