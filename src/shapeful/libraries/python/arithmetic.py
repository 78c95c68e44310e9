"""Builtins and `math` on numbers that may be symbolic: `int(h / 2)`, `math.ceil`, `min`."""

import math
from collections.abc import Callable
from functools import partial, reduce

from shapeful.algebra.facts import at_least, larger, smaller
from shapeful.algebra.size import UNKNOWN, Expr, Size, Variadic, ceil_divide
from shapeful.analysis import containers, iteration, numbers, operators, paths
from shapeful.analysis.attributes import special
from shapeful.analysis.plain import Many, Ratio
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    FLOAT,
    INT,
    MISSING,
    Array,
    Class,
    Obj,
    Unknown,
    Value,
    is_size,
    primitive,
)
from shapeful.libraries.python.constants import as_instance, run_on_host
from shapeful.libraries.python.registry import LIBRARY


def _truncated(top: Size, bottom: Size) -> Size:
    return top // bottom if at_least(top, 0) else UNKNOWN


def _nearest(top: Size, bottom: Size) -> Size:
    return top // bottom if top % bottom == 0 else UNKNOWN


def _whole(
    host: Callable[..., object], exact: Callable[[Size, Size], Size], run: Run, x: Value
) -> Value:
    x = primitive(x)
    if type(x) is Expr:
        return run.found(signed=True) if x is UNKNOWN else x
    if type(x) is Ratio and (size := exact(x.top, x.bottom)) is not UNKNOWN:
        return size
    if isinstance(x, Obj) and host is int and (method := special(run, x, "__int__")) is not MISSING:
        found = run.call(method, [], {})
    else:
        found = run_on_host(host, None, run, x)
    return found if is_size(found) else run.found(signed=True)


@LIBRARY.methods(INT, "__new__")
def _int(run: Run, cls: Class, x: Value = 0, *base: Value) -> Value:
    found = run_on_host(int, None, run, x, *base) if base else _whole(int, _truncated, run, x)
    return as_instance(run, cls, INT, found)


LIBRARY.function("math.floor")(partial(_whole, math.floor, lambda top, bottom: top // bottom))
LIBRARY.function("math.ceil")(partial(_whole, math.ceil, ceil_divide))
LIBRARY.function("math.trunc")(partial(_whole, math.trunc, _truncated))
LIBRARY.function("operator.index")(partial(_whole, int, _truncated))


@LIBRARY.function("builtins.round")
def _round(run: Run, x: Value, ndigits: Value = None) -> Value:
    if ndigits is None:
        return _whole(round, _nearest, run, x)
    return (
        x
        if type(x) is Array
        else run_on_host(round, FLOAT if type(x) is not Expr else None, run, x, ndigits)
    )


@LIBRARY.methods(FLOAT, "__new__")
def _float(run: Run, cls: Class, x: Value = 0.0) -> Value:
    x = primitive(x)
    if type(x) in (Expr, Ratio):
        return x if type(x) is Ratio else Ratio(x, 1) if x is not UNKNOWN else math.nan
    if type(x) is Array:
        return run.method(x, "__float__")
    return as_instance(run, cls, FLOAT, run_on_host(float, FLOAT, run, x))


LIBRARY.methods(BOOL, "__new__")(lambda run, cls, x=False: operators.truth(run, x))
LIBRARY.function("builtins.abs operator.abs")(lambda run, x: operators.unary(run, "abs", x))
LIBRARY.function("builtins.pow")(lambda run, a, b: operators.binary(run, "pow", a, b))
LIBRARY.function("builtins.divmod")(
    lambda run, a, b: (operators.binary(run, "floordiv", a, b), operators.binary(run, "mod", a, b))
)

for _name in "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift".split():  # noqa: SIM905
    LIBRARY.function(f"operator.{_name}")(
        lambda run, a, b, name=_name.rstrip("_"): operators.binary(run, name, a, b)  # noqa: B008
    )
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    LIBRARY.function(f"operator.{_name}")(
        lambda run, a, b, n=_name: operators.compare(run, n, a, b)
    )
LIBRARY.function("operator.neg")(lambda run, x: operators.unary(run, "neg", x))
LIBRARY.function("operator.getitem")(operators.subscript)


def _extreme(
    name: str, run: Run, *args: Value, key: Value = None, default: Value = MISSING
) -> Value:
    items = iteration.items_of(run, args[0]) if len(args) == 1 else args
    if items == ():
        return paths.throw(run, "ValueError") if default is MISSING else default
    if type(items) is Many or Variadic in map(type, items):
        paths.may_raise(run)
        if key is not None:
            iteration.iterate(run, items, lambda each: run.call(key, [each], {}))
        item = containers.one_of(containers.summarised(run, items))
        return item if default is MISSING else containers.joined(run, [item, default])
    if key is None and all(map(is_size, items)):
        found = reduce(smaller if name == "lt" else larger, items)
        return run.found(signed=True) if found is UNKNOWN else found
    keys = [each if key is None else run.call(key, [each], {}) for each in items]
    best = 0
    for at in range(1, len(items)):
        better = operators.truth(run, operators.compare(run, name, keys[at], keys[best]))
        if not isinstance(better, bool):
            return containers.joined(run, items)
        best = at if better else best
    return items[best]


LIBRARY.function("builtins.min")(partial(_extreme, "lt"))
LIBRARY.function("builtins.max")(partial(_extreme, "gt"))


def _folded(name: str, neutral: int, run: Run, values: Value, start: Value = MISSING) -> Value:
    items, total = iteration.items_of(run, values), neutral if start is MISSING else start
    if type(items) is tuple and Variadic not in map(type, items):
        return reduce(partial(operators.binary, run, name), items, total)
    many = containers.summarised(run, items)
    if is_size(total) and is_size(many.item):
        whole = total + many.item * many.count if name == "add" else UNKNOWN
        return run.found(signed=type(items) is Many) if whole is UNKNOWN else whole
    if type(many.item) not in (Array, float) or not (is_size(total) or type(total) is float):
        return Unknown("lost", getattr(many.item, "loss", None))
    once = math.nan if type(many.item) is float else operators.binary(run, name, total, many.item)
    return once if at_least(many.count, 1) else containers.joined(run, [once, total])


LIBRARY.function("builtins.sum")(partial(_folded, "add", 0))
LIBRARY.function("math.prod")(partial(_folded, "mul", 1))


def _quantified(every: bool, run: Run, values: Value) -> Value:
    items = iteration.read_ahead(run, values)
    combine = numbers.conjunction if every else numbers.disjunction
    if type(items) is tuple and Variadic not in map(type, items):
        return combine([operators.truth(run, each) for each in items])
    many = containers.summarised(run, items)
    each = operators.truth(run, many.item)
    if each is every or (isinstance(each, bool) and at_least(many.count, 1)):
        return each
    return Unknown(each.origin if type(each) is Unknown else "lost", None, BOOL)


LIBRARY.function("builtins.all")(partial(_quantified, True))
LIBRARY.function("builtins.any")(partial(_quantified, False))
