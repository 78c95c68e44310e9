"""Resolving annotations that are written as strings."""

import builtins
import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from inspect import CO_OPTIMIZED
from types import CodeType, FrameType
from typing import Any, Final, ForwardRef, get_type_hints


class Unresolved(TypeError):
    """An annotation mentions something that does not exist, or not yet."""


def annotations_of(target: Any) -> dict[str, Any]:
    """A function's or a class's own. They are strings if one names what is not defined yet."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        try:
            return inspect.get_annotations(target)
        except NameError:
            return inspect.get_annotations(target, format=Format.STRING)
    return inspect.get_annotations(target)


def signature_of(function: Any) -> inspect.Signature:
    """With annotations as `annotations_of` gives them."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        try:
            return inspect.signature(function)
        except NameError:
            return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)


def _closed_over(target: Any) -> dict[str, object]:
    """The enclosing functions' variables that lazy annotations use, if they are set by now."""
    annotate = getattr(target, "__annotate__", None)
    found = {}
    if inspect.isfunction(annotate):
        cells = zip(annotate.__code__.co_freevars, annotate.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):
                found[name] = cell.cell_contents
    return found


def words_in(hint: object) -> set[str]:
    return set(re.findall(r"\w+", repr(hint)))


def _globals_of(target: Any) -> dict[str, Any]:
    module = sys.modules.get(target.__module__)
    return getattr(target, "__globals__", None) or (vars(module) if module else {})


class Names:
    """What the names in one function's or class's annotations stand for."""

    def __init__(self, target: Any, others: Iterable[str] = ()) -> None:
        """`others` are annotations in the target's body."""
        self._target: Final = target
        own = annotations_of(target) if callable(target) else {}
        self._words: Final = words_in([*own.values(), *others])
        # A function that is pickled by value takes along only the globals that its code uses.
        self._globals: Final = self._mentioned(_globals_of(target))
        self._locals: dict[str, object] = {}
        self.look_around()

    def look_around(self) -> None:
        """Take what is needed from the enclosing functions and classes that are running now."""
        scopes: dict[str, Mapping[str, object]] = {}
        path = getattr(self._target, "__qualname__", "")
        frame: FrameType | None = sys._getframe() if "." in path else None
        while frame is not None:
            code = frame.f_code
            # Reading a frame's locals keeps them alive, so leave it alone unless it has a name.
            if (
                path.startswith(code.co_qualname + ".")
                and frame.f_globals is _globals_of(self._target)
                and self._missing(code)
            ):
                scopes.setdefault(code.co_qualname, frame.f_locals)
            frame = frame.f_back
        for scope in sorted(scopes, reverse=True):
            self._locals = self._mentioned(scopes[scope]) | self._locals

    def add(self, owner: type) -> None:
        """The class that a method or a field belongs to."""
        self._locals[owner.__name__] = owner
        self._locals |= {each.__name__: each for each in getattr(owner, "__type_params__", ())}

    def table(self) -> dict[str, Any]:
        target = self._target
        inner = vars(target) if isinstance(target, type) else {}
        parameters = {each.__name__: each for each in getattr(target, "__type_params__", ())}
        return {
            **inner, **vars(builtins), **self._globals, **_globals_of(target),
            **self._mentioned(_closed_over(target)), **self._locals, **parameters,
        }  # fmt: skip

    def _missing(self, code: CodeType) -> bool:
        names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
        is_class_body = not code.co_flags & CO_OPTIMIZED
        return is_class_body or not (self._words - self._locals.keys()).isdisjoint(names)

    def _mentioned(self, table: Mapping[str, object]) -> dict[str, object]:
        return {word: table[word] for word in self._words if word in table}


def resolve(hint: object, table: dict[str, Any]) -> Any:
    """The hint with every string in it replaced by what it means."""
    holder = type("Holder", (), {"__annotations__": {"hint": hint}})
    try:
        return get_type_hints(holder, dict(table), table, include_extras=True)["hint"]
    except Exception as error:
        text = hint.__forward_arg__ if isinstance(hint, ForwardRef) else hint
        advice = ". Import it outside `if TYPE_CHECKING`" * isinstance(error, NameError)
        raise Unresolved(f"cannot resolve the annotation {text!r}: {error}{advice}") from None
