"""What an editor shows: the contents of every name and expression, arrays or not.

    def turn(x):
        pair = x.T, len(x)     # alone: a tuple of something and an int
    turn(np.ones((2, 3)))      # from here: a tuple of a "3 2" array and the int 2

They are kept apart by the outermost function, so that a helper can show what its callers give it.
"""

import ast
from functools import lru_cache
from typing import Final

from shapeful.algebra.size import UNKNOWN, Size
from shapeful.algebra.types import TensorType
from shapeful.analysis.findings import named_by_parameters, seen
from shapeful.analysis.plain import Many
from shapeful.analysis.report import Contents, Held, Other, Seen
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    FLOAT,
    INT,
    ITEMS,
    LIST,
    NONE,
    STR,
    Array,
    Bound,
    Builtin,
    Class,
    External,
    Function,
    Module,
    Obj,
    Value,
    class_of,
    is_size,
    options_of,
)

_KINDS: Final = {NONE: "None", BOOL: "bool", INT: "int", FLOAT: "float", STR: "str"}
_ANYTHING: Final = Other("")
_DULL: Final = (Builtin, Bound, Function, Class, Module, External)
_MAX_HELD: Final = 16
_MAX_ITEMS: Final = 64
_MAX_DEPTH: Final = 3


def note(run: Run, node: ast.AST, name: str, value: Value) -> None:
    frame, table = run.frame, run.log.contents
    if not run.with_contents or frame.source.installed or run.log.muted:
        return
    # Most expressions are constants, functions or modules, which nobody asks about.
    if not name and (type(node) is ast.Constant or (type(value) in _DULL and node not in table)):
        return
    if node not in table:
        table[node] = Contents(frame.source.span(node), name, {})
    caller = None
    if (outermost := frame.outermost) and not frame.is_root:
        start = outermost.function.node if outermost.function else outermost.node
        caller = outermost.source.path, getattr(start, "lineno", 1)
    known = table[node].by_caller.setdefault(caller, [])
    held = _held(run, value, 0) if len(known) < _MAX_HELD else [_ANYTHING]
    known += [each for each in held if each not in known]


def _held(run: Run, value: Value, depth: int) -> list[Held]:
    return [_option(run, each, depth) for each in options_of(value)]


def _option(run: Run, value: Value, depth: int) -> Held:
    if type(value) is Array and value.cls.display:
        return _as_shown(seen(run, value))
    if is_size(value):
        return Other("int", size=_plain(run, value))
    is_list = type(value) is Obj and value.cls is LIST
    items = value.slots.get(ITEMS) if is_list else value
    if type(items) not in (tuple, Many):
        cls = class_of(value)
        return Other(_KINDS[cls]) if cls in _KINDS else _ANYTHING
    if depth == _MAX_DEPTH or (type(items) is tuple and len(items) > _MAX_ITEMS):
        return _ANYTHING
    each_item = (items.item,) if type(items) is Many else items
    parts = tuple(tuple(_held(run, each, depth + 1)) for each in each_item)
    length = UNKNOWN if type(items) is Many else len(items)
    return Other("list" if is_list else "tuple", parts, length)


@lru_cache(maxsize=1024)
def _as_shown(array: Seen) -> Seen:
    return Seen(array.kind, named_by_parameters(array.type))


def _plain(run: Run, size: Size) -> Size:
    if isinstance(size, int):
        return size
    return named_by_parameters(TensorType(shape=(run.facts.simplify(size),))).shape[0]
