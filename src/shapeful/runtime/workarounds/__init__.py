"""Calls that must not reach the engine as they are. The modules of this folder register them here.

A *route* gives the specification's result by way of other calls, where onnxruntime's would differ:

    @reroute("Slice")
    def slice_to_nothing(call: Call) -> Route | None:
        if the call is an ordinary one:
            return None
        return lambda data, *rest: eager.call_op("Slice", data, ...)

The workaround decides from the `Call` alone, whose sizes may be symbolic, and the decision is
cached. It may also raise `EngineError` to refuse. The route gets the call's inputs (Tensors,
literals and None) and returns what `call_op` would. Its results take the rule's labels, and must
have its shapes. A trace records the calls that the route makes.

A *watch* sees the arrays before every eager run, and raises on values that the engine mishandles.
"""

from collections.abc import Callable, Iterator
from typing import Any, Final, TypeAlias

from shapeful.algebra.size import CannotTell
from shapeful.runtime.arguments import calls

Route: TypeAlias = Callable[..., Any]
Workaround: TypeAlias = Callable[[calls.Call], Route | None]

ROUTES: Final[dict[str, list[Workaround]]] = {}
"""Those that look at sizes, so that a traced graph must ask them again about the real ones."""
_ROUTES_BY_DTYPE: Final[dict[str, list[Workaround]]] = {}
WATCHES: Final[dict[str, list[Workaround]]] = {}


def _registrar(
    table: dict[str, list[Workaround]],
) -> Callable[..., Callable[[Workaround], Workaround]]:
    def for_operators(*names: str) -> Callable[[Workaround], Workaround]:
        def register(function: Workaround) -> Workaround:
            for name in names:
                table.setdefault(name, []).append(function)
            return function

        return register

    return for_operators


reroute: Final = _registrar(ROUTES)
reroute_by_dtype: Final = _registrar(_ROUTES_BY_DTYPE)
watch: Final = _registrar(WATCHES)


def _needed(table: dict[str, list[Workaround]], call: calls.Call) -> Iterator[Route]:
    schema = call.operator.schema
    for function in () if schema.domain else table.get(schema.name, ()):
        try:
            if (route := function(call)) is not None:
                yield route
        except CannotTell:
            continue


def route_for(call: calls.Call) -> Route | None:
    return next(_needed(ROUTES, call), None) or next(_needed(_ROUTES_BY_DTYPE, call), None)


def watch_for(call: calls.Call) -> Route | None:
    watches = list(_needed(WATCHES, call))
    if len(watches) < 2:
        return next(iter(watches), None)
    return lambda *arrays: [each(*arrays) for each in watches]
