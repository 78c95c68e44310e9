"""Remembering the results of calls, so that a chain of them does not take exponential time.

    def f1(x): return f2(x) + f2(x + 1)
    def f2(x): return f3(x) + f3(x + 1)     # and so on

A call is not followed a third time if, twice, arguments of the same types gave it a result of the
same type, and nothing else has changed meanwhile. The two results also show what is new at each
call, and what is the same object every time.
"""

from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from shapeful.algebra.size import Expr, Variadic
from shapeful.analysis import paths
from shapeful.analysis.run import Frame, Run
from shapeful.analysis.values import Array, Class, Function, Obj, Unknown, Value

_CONSTANTS: Final = frozenset((int, bool, str, type(None), Expr, Variadic))
_ITSELF: Final = frozenset((Obj, Class, Function))


class _Call(NamedTuple):
    arrays: list[Array]
    """Among its arguments."""
    result: Value
    state: dict[object, Value]
    """Of the path, both before and after."""
    has_forked: bool


class _Unsuitable(Exception):
    """The value has no key."""


def follow(run: Run, frame: Frame, body: Callable[[Run, Frame], Value]) -> Value:
    """`body(run, frame)`, unless its result is already known."""
    if run.attempts or frame.source.polyfill:
        return body(run, frame)
    arguments = tuple(frame.scope.slots.values())
    arrays = list(_arrays_in(arguments))
    # What a function with shapes loses does not count against its callers.
    entry = "" if frame.binding and not run.with_contents else frame.entry
    try:
        aliases = tuple(map(arrays.index, arrays))
        key = (frame.function, entry, run.log.muted, _key(arguments), aliases)
    except _Unsuitable:
        return body(run, frame)
    paths.save(run)
    state, effects, forks = dict(run.path.slots), run.heap.effects, run.forks
    if run.calls_since != effects:
        run.calls, run.calls_since = {}, effects
    earlier: list[_Call] = [each for each in run.calls.get(key, ()) if each.state == state]
    if len(earlier) == 2 and _stand_for(earlier[0], earlier[1], arrays):
        run.forks += earlier[0].has_forked
        return _again(earlier[0].result, earlier[1].result, earlier[1].arrays, arrays)
    result = body(run, frame)
    paths.save(run)
    if run.heap.effects == effects and run.path.slots == state:
        run.calls[key] = [*earlier[-1:], _Call(arrays, result, state, run.forks != forks)]
    return result


def _key(value: Value) -> object:
    kind = type(value)
    if kind is Array and len(value.slots) == 1 and not value.twins:
        return value.cls, value.type, value.loss
    if kind is tuple:
        return tuple(map(_key, value))
    if kind is Unknown:
        return value.origin, value.loss, value.cls
    if kind in _CONSTANTS or kind in _ITSELF or kind is float:
        return kind, value
    raise _Unsuitable


def _arrays_in(value: Value) -> Iterator[Array]:
    if type(value) is Array:
        yield value
    elif type(value) is tuple:
        for each in value:
            yield from _arrays_in(each)


def _stand_for(first: _Call, second: _Call, arrays: list[Array]) -> bool:
    """Whether two calls agree. The function may ask if an array `is` one that it knows of."""
    if any(
        a is b and b is not c for a, b, c in zip(first.arrays, second.arrays, arrays, strict=True)
    ):
        return False
    try:
        return _pattern(first) == _pattern(second)
    except _Unsuitable:
        return False


def _pattern(call: _Call) -> object:
    """The result's key, and which of its arrays are an argument or one another."""
    returned = list(_arrays_in(call.result))
    key = call.result.cls if type(call.result) is Unknown else _key(call.result)
    return key, tuple(map([*call.arrays, *returned].index, returned))


def _again(first: Value, second: Value, taken: list[Array], given: list[Array]) -> Value:
    """A third result. The second call had `taken` the arrays where this one is `given` others."""
    made = dict(zip(taken, given, strict=True))

    def rebuilt(a: Value, b: Value) -> Value:
        if type(b) is tuple:
            return tuple(map(rebuilt, a, b))
        if type(b) is Array:
            return made.setdefault(b, b if a is b else Array(b.cls, b.type, b.loss))
        return b

    return rebuilt(first, second)
