"""What every class of arrays has: a shape, a length, rows, and conversions to Python's numbers."""

import math

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, Size, product, stretched, variadic
from shapeful.algebra.types import TensorType
from shapeful.analysis import containers, iteration, operators
from shapeful.analysis.escapes import store
from shapeful.analysis.library import Library
from shapeful.analysis.plain import Many, Ratio
from shapeful.analysis.run import Run
from shapeful.analysis.values import MISSING, TYPE, Array, Class, Test, Unknown, Value, is_size
from shapeful.errors import ShapeError
from shapeful.libraries.bridge import AXES, type_of

_MAX_LISTED = 64


def shape_of(run: Run, x: Array) -> tuple[Size, ...]:
    """`x.shape`. Each axis that is not known gets a name, so that `h, w = x.shape` relates them."""
    for frame in (run.frame, run.frame.caller if run.frame.source.polyfill else None):
        if frame:
            frame.measured = True
    tensor = type_of(run, x)
    shape = tuple(run.found() if each is UNKNOWN else each for each in tensor.shape)
    if UNKNOWN in tensor.shape:
        run.heap.write(x, TYPE, tensor._replace(shape=shape))
    if ANY_AXES in shape and AXES not in x.slots:
        run.heap.write(x, AXES, variadic(run.found().text))
    return tuple(
        x.slots[AXES] if each == ANY_AXES else each if stretched(each) == each else run.found()
        for each in shape
    )


def rank_of(run: Run, x: Array) -> Size:
    return containers.length(shape_of(run, x))


def count_of(run: Run, x: Array) -> Size:
    """The number of elements."""
    shape = shape_of(run, x)
    return product(shape) if type_of(run, x).variadic_at is None else run.found()


def length_of(run: Run, x: Array) -> Value:
    if not (shape := shape_of(run, x)):
        raise ShapeError(f"len: {x.type} has no axes")
    return containers.item_at(run, shape, 0)


def reshape_in_place(run: Run, x: Array, tensor: TensorType) -> None:
    store(run, x, TYPE, tensor)
    run.heap.write(
        x,
        AXES,
        variadic(run.found().text) if AXES in x.slots else x.slots.get(AXES, MISSING),
    )


def forget_contents(run: Run, x: Array) -> None:
    """After a write to its elements."""
    if x.type.value is not None:
        run.heap.write(x, TYPE, x.type._replace(value=None))


def _rows(run: Run, x: Array) -> Value:
    count = length_of(run, x)
    if x.type.value is not None and isinstance(count, int):
        return iteration.iterator(run, tuple(operators.subscript(run, x, i) for i in range(count)))
    return iteration.iterator(run, Many(operators.subscript(run, x, UNKNOWN), count))


def _number(run: Run, tensor: TensorType, at: int | None) -> Value:
    """An element as a Python number."""
    known = tensor.value[at] if tensor.value and at is not None else UNKNOWN
    if tensor.dtype <= dtypes.INTEGER:
        return known if isinstance(known, int | Expr) else UNKNOWN
    if tensor.dtype <= dtypes.FLOAT:
        # A small whole number is the same in every dtype.
        whole = type(known) is float and abs(known) <= 256 and not known % 1
        return known if whole or (tensor.literal and isinstance(known, float)) else math.nan
    return Test() if tensor.dtype == dtypes.BOOL else Unknown("given")


def item(run: Run, x: Array) -> Value:
    tensor = x.type
    if any(isinstance(size, int) and size != 1 for size in tensor.shape):
        count = "several" if tensor.variadic_at is not None else product(tensor.shape)
        raise ShapeError(f"{tensor} has {count} elements, so it is no one value")
    number = _number(run, tensor, 0)
    return run.found(signed=True) if number is UNKNOWN else number


def _as_int(run: Run, x: Array) -> Value:
    number = item(run, x)
    if isinstance(number, float):
        return run.call(run.named("builtins.int"), [number], {})
    return number if is_size(number) else run.found(signed=True)


def _as_float(run: Run, x: Array) -> Value:
    if isinstance(number := item(run, x), float):
        return number
    return (
        float(number)
        if type(number) is int
        else Ratio(number, 1)
        if type(number) is Expr
        else math.nan
    )


def _as_list(run: Run, x: Array) -> Value:
    tensor, shape = x.type, shape_of(run, x)
    if tensor.variadic_at is not None:
        return Unknown("lost", x.loss)
    if len(shape) == 1 and isinstance(shape[0], int) and shape[0] <= _MAX_LISTED:
        return run.list_of(tuple(_number(run, tensor, at) for at in range(shape[0])))
    value = _number(run, tensor, None if shape else 0)
    for depth, size in enumerate(shape[::-1], 1):
        value = run.list_of(Many(value, size))
        if depth < len(shape):
            value.summary, value.twins = True, (value,)
    return value


def add_basics(library: Library, cls: Class) -> None:
    library.methods(cls, "shape", is_property=True)(shape_of)
    library.methods(cls, "ndim", is_property=True)(rank_of)
    library.methods(cls, "__len__")(length_of)
    library.methods(cls, "__iter__")(_rows)
    library.methods(cls, "item")(item)
    library.methods(cls, "tolist")(_as_list)
    library.methods(cls, "__int__ __index__")(_as_int)
    library.methods(cls, "__float__")(_as_float)
    library.methods(cls, "__bool__")(lambda run, x: Test())
    library.methods(cls, "__contains__")(lambda run, x, _: Test())
    library.methods(cls, "__copy__ __deepcopy__")(lambda run, x, *_: Array(x.cls, x.type, x.loss))
