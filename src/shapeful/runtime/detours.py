"""Calls that must not reach the engine as they are.

A *detour* gives the specification's result by way of other calls, where onnxruntime's would differ:

    @detour("Slice")
    def slice_to_nothing(call: Call) -> Route | None:
        if the call is an ordinary one:
            return None
        return lambda data, *rest: eager.call_op("Slice", data, ...)

It decides from the `Call` alone, whose sizes may be symbolic, and the decision is cached. It may
also raise `EngineError` to refuse. The route gets the call's inputs (Tensors, literals and None)
and returns what `call_op` would. Its results take the rule's labels, and must have its shapes.

A *watch* sees the arrays before every run, and raises on values that would kill the process.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, TypeAlias

from shapeful.algebra.size import CannotTell
from shapeful.runtime import calls

Route: TypeAlias = Callable[..., Any]
Detour: TypeAlias = Callable[["calls.Call"], Route | None]

DETOURS: Final[dict[str, list[Detour]]] = {}
WATCHES: Final[dict[str, list[Detour]]] = {}


def _registrar(table: dict[str, list[Detour]]) -> Callable[..., Callable[[Detour], Detour]]:
    def for_operators(*names: str) -> Callable[[Detour], Detour]:
        def register(function: Detour) -> Detour:
            for name in names:
                table.setdefault(name, []).append(function)
            return function

        return register

    return for_operators


detour: Final = _registrar(DETOURS)
watch: Final = _registrar(WATCHES)


def _first(table: dict[str, list[Detour]], call: calls.Call) -> Route | None:
    schema = call.operator.schema
    for function in () if schema.domain else table.get(schema.name, ()):
        try:
            if (route := function(call)) is not None:
                return route
        except CannotTell:
            continue
    return None


def route_for(call: calls.Call) -> Route | None:
    return _first(DETOURS, call)


def watch_for(call: calls.Call) -> Route | None:
    return _first(WATCHES, call)
