"""einops, for the interpreter. A result is of the same class as the array that it was made of."""

from functools import partial
from pathlib import Path
from typing import Final

from shapeful.algebra.size import CannotTell
from shapeful.analysis import containers, iteration
from shapeful.analysis.library import Library
from shapeful.analysis.run import Run
from shapeful.analysis.values import DICT, Array, Entries, Obj, Value
from shapeful.libraries import arrays, bridge
from shapeful.libraries.einops import TABLE, parse_shape

LIBRARY: Final = Library(polyfills=Path(__file__).parent / "polyfills")


def _call(name: str, run: Run, /, *args: Value, **kwargs: Value) -> Value:
    first = args[0] if args else kwargs.get("tensor")
    if type(first) in (Obj, tuple):
        first = containers.summarised(run, iteration.items_of(run, first)).item
    if type(first) is not Array:
        raise CannotTell
    return bridge.apply(run, name, partial(TABLE.call, name), lambda _: first.cls, args, kwargs)


for _name in TABLE:
    LIBRARY.function(f"einops.{_name} einops.einops.{_name}")(partial(_call, _name))


@LIBRARY.function("einops.parse_shape einops.einops.parse_shape")
def _parse_shape(run: Run, x: Value, pattern: Value) -> Obj:
    if type(x) is not Array or type(pattern) is not str:
        raise CannotTell
    # This names the axes that are not known, so that the array shares them with the result.
    arrays.shape_of(run, x)
    return run.new(DICT, Entries(parse_shape(bridge.type_of(run, x), pattern)))
