"""The elements of short vectors, from which models compute their widths and rates.

    widths = (torch.arange(4) * 8 + 16).tolist()      # [16, 24, 32, 40]

A vector forgets its elements as soon as anything but a call here has it, since that might write to
it or make a view of it. A float that torch would round differently is never given out.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, Expr
from shapeful.algebra.types import MAX_VALUES
from shapeful.analysis import iteration
from shapeful.analysis.run import Run
from shapeful.analysis.values import LIST, TYPE, Array, Key, Obj, Value, options_of

_VIEWS: Final = Key("views")
"""The tensors that share their memory with this one, itself included."""


class _Rounded(float):
    """A float that is right only to about the precision of float32."""


def _whole(how: Callable[[float], int], offset: float = 0) -> Callable[[Value], Value]:
    """Rounding to an int, which is not known if the float is close to where the result changes."""

    def rounded(number: Value) -> Value:
        close = type(number) is _Rounded and abs(math.remainder(number + offset, 1)) < 1e-3
        return math.nan if close else number if type(number) is Expr else how(number)

    return rounded


_ELEMENTWISE: Final[dict[str, Callable[..., Value]]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "pow": operator.pow,
    "div": operator.truediv, "divide": operator.truediv, "truediv": operator.truediv,
    "floordiv": operator.floordiv, "neg": operator.neg, "log": math.log, "exp": math.exp,
    "sqrt": math.sqrt, "round": _whole(round, 0.5), "floor": _whole(math.floor),
    "ceil": _whole(math.ceil), "int": _whole(math.trunc), "long": _whole(math.trunc),
    "float": lambda number: number, "clone": lambda number: number,
}  # fmt: skip
_ALONG: Final[dict[str, Callable[[Sequence[Value]], Sequence[Value]]]] = {
    "sum": lambda items: [sum(items)],
    "prod": lambda items: [math.prod(items)],
    "diff": lambda items: [b - a for a, b in pairwise(items)],
}


def forget(run: Run, value: Value) -> None:
    for x in options_of(value):
        if type(x) is Array and x.type.value is not None:
            for each in x.slots.get(_VIEWS, [x]):
                run.heap.write(each, TYPE, each.type._replace(value=None))


def _elements(run: Run, value: Value) -> Sequence[Value] | None:
    """Those of a number, a flat list or a vector."""
    if type(value) is Array:
        return value.type.value
    listed = type(value) is tuple or (type(value) is Obj and value.cls is LIST)
    items = iteration.items_of(run, value) if listed else (value,)
    numbers = type(items) is tuple and all(type(each) in (int, float, Expr) for each in items)
    return items if numbers else None


def _computed(word: str, operands: Sequence[Sequence[Value]], count: int) -> Sequence[Value] | None:
    first = [each[0] for each in operands if each]
    match word, len(operands):
        case "tensor" | "as_tensor", 1:
            return operands[0]
        case "arange", _:
            start, _, step = (0, *first, 1) if len(first) == 1 else (*first, 1)[:3]
            return [start + at * step for at in range(count)]
        case "linspace", 3:
            start, end = first[:2]
            return [start + (end - start) * at / max(count - 1, 1) for at in range(count)]
        case "cumsum", 2:
            return list(accumulate(operands[0]))
        case _, 1 if word in _ALONG:
            return _ALONG[word](operands[0])
    if word[:1] == "r" and word[1:] in _ELEMENTWISE:
        word, operands = word[1:], operands[::-1]
    columns = (each if len(each) == count else [*each] * count for each in operands)
    return list(map(_ELEMENTWISE[word], *columns)) if word in _ELEMENTWISE else None


def _stored(number: Value, dtype: dtypes.DType, exact: bool) -> Value:
    if dtype <= dtypes.INTEGER:
        fits = type(number) is Expr or (type(number) is int and abs(number) < 2**31)
        return number if fits else UNKNOWN
    short = exact and abs(number) < 2**14 and (number * 1024) % 1 == 0
    return float(number) if short else _Rounded(number)


def _give(x: Array, elements: Sequence[Value]) -> None:
    x.slots[TYPE] = x.type._replace(value=tuple(elements))


def _parts(x: Array, word: str, args: Sequence[Value], result: Value) -> bool:
    """Give their elements to the views that a subscript or a split has made."""
    elements, parts = x.type.value or (), result if type(result) is tuple else (result,)
    if x.type.rank != 1 or not all(type(each) is Array for each in parts):
        return False
    if word == "getitem":
        index = args[1]
        bounds = (index.start, index.stop, index.step) if type(index) is slice else (index,)
        if index is None or not all(each is None or type(each) is int for each in bounds):
            return False
        elements = elements[index] if type(index) is slice else (elements[index],)
    views = x.slots.setdefault(_VIEWS, [x])
    for part in parts:
        count = part.type.shape[0] if part.type.rank else 1
        if not isinstance(count, int):
            return False
        _give(part, elements[:count])
        elements, part.slots[_VIEWS] = elements[count:], views
        views.append(part)
    return True


def follow(
    run: Run, name: str, args: Sequence[Value], kwargs: Mapping[str, Value], result: Value
) -> None:
    """After a call: give its result elements, or have its arguments forget theirs."""
    word = name.removeprefix("Tensor.")
    word = word[2:-2] if word.startswith("__") else word
    known = [e for e in (*args, *kwargs.values()) if type(e) is Array and e.type.value is not None]
    if not known and word not in ("tensor", "as_tensor", "arange", "linspace"):
        return
    if word in ("getitem", "split", "unbind") and known[:1] == list(args[:1]):
        if _parts(args[0], word, args, result):
            return
    elif type(result) is Array and _count(result) and kwargs.keys() <= {"dtype", "device"}:
        operands = [each for each in (_elements(run, e) for e in args) if each is not None]
        count, dtype = _count(result), result.type.dtype
        # Arithmetic on a size that is no number, or outside a function's domain, gives nothing.
        with suppress(ArithmeticError, TypeError, ValueError):
            found = _computed(word, operands, count) if len(operands) == len(args) else None
            if found is not None and len(found) == count and not (known and word == "as_tensor"):
                rough = any(type(e) is _Rounded for each in operands for e in each)
                _give(result, [_stored(e, dtype, type(e) is int or not rough) for e in found])
                return
    for each in known:
        forget(run, each)


def _count(x: Array) -> int:
    """The number of its elements if they are to be followed, and else 0."""
    count = x.type.shape[0] if x.type.rank else 1
    usual = x.type.dtype in (dtypes.INT32, dtypes.INT64, dtypes.FLOAT32, dtypes.FLOAT64)
    return count if usual and x.type.rank < 2 and type(count) is int and count <= MAX_VALUES else 0
