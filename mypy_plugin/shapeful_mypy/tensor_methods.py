"""Python's operators on Tensor, its methods, and the functions that make or check one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, TypeAlias

from mypy import nodes
from mypy.plugin import AttributeContext, FunctionContext, MethodContext
from mypy.types import Instance, Type, get_proper_type

from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Variadic, is_vague, product, symbols_of
from shapeful.algebra.types import Dim, Element, TensorType, default_dtype, join
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.libraries.numpy.arguments import dtype_named
from shapeful.rules import find_operator
from shapeful.rules.indexing import Index, indexed
from shapeful.rules.python_operators import BINARY, COMPARISONS, ON_BOOL, UNARY
from shapeful_mypy import codes
from shapeful_mypy.annotations import MARKER_MODULES, declared_type
from shapeful_mypy.arguments import Arguments, read_arguments, with_plain_floats
from shapeful_mypy.constants import with_values
from shapeful_mypy.encoding import ARRAYS, NDARRAY, TENSOR, as_written, erase_shapes, is_array
from shapeful_mypy.inputs import as_tensor, dtype_number
from shapeful_mypy.iteration import at_both_ends
from shapeful_mypy.nested import alternatives
from shapeful_mypy.operators import apply_operator
from shapeful_mypy.python_values import is_sequence, is_size
from shapeful_mypy.results import check_lost, simplified
from shapeful_mypy.scope import Scope

Context: TypeAlias = FunctionContext | MethodContext | AttributeContext
Handler: TypeAlias = Callable[[Scope, nodes.Context, Arguments], TensorType | None]
"""Gives None where it cannot tell, or has reported a fault."""


def _apply(
    scope: Scope, node: nodes.Context, name: str, *values: Value, **attributes: object
) -> TensorType | None:
    results = apply_operator(scope, node, find_operator(name), values, attributes)
    return results[0] if results and isinstance(results[0], TensorType) else None


def _operator(name: str, scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    operands = with_plain_floats(scope, call).positional
    if None in operands:
        return None
    if OPAQUE in operands and len(operands) == len(call.expressions):
        # After `total = 0`, and `total = total + x` in a loop.
        at = operands.index(OPAQUE)
        typ = scope.evaluator.type_of(call.expressions[at])
        values = [scope.evaluator.of_type(each) for each in alternatives(typ)] if typ else []
        if values[1:] and all(
            isinstance(each, TensorType | float) or is_size(each) for each in values
        ):
            tries = [[*operands[:at], each, *operands[at + 1 :]] for each in values]
            found = [_operator(name, scope, node, call._replace(positional=each)) for each in tries]
            return None if None in found else join([each for each in found if each])
    if name in ON_BOOL:
        kinds = dtypes.ANY.intersection(*(as_tensor(each).dtype for each in operands))
        if kinds > dtypes.BOOL:
            result = _apply(scope, node, name, *operands)
            return result and result.with_dtype(result.dtype | dtypes.BOOL)
        name = ON_BOOL[name] if kinds == dtypes.BOOL else name
    return _apply(scope, node, name, *operands)


def _rounded(name: str, scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    """`//` rounds down, so the contents that Div would give are not its."""
    result = _operator(name, scope, node, call)
    return result and result.with_dtype(result.dtype)


def _spread(call: Arguments) -> Value:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    given = call.positional[1:]
    if call.rest:
        return Many(UNKNOWN)
    if len(given) == 1 and not isinstance(given[0], Variadic):
        lone = given[0]
        if not (is_size(lone) or (isinstance(lone, TensorType) and not lone.shape)):
            return lone
    return tuple(given)


def _reshape(scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    return _apply(scope, node, "Reshape", call.positional[0], _spread(call), allowzero=1)


def _transpose(scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    x, order = call.positional[0], _spread(call)
    perm: object = None if order is None or order == () else UNKNOWN
    if order and is_sequence(order):
        axes = [each if is_size(each) else UNKNOWN for each in order]
        perm = tuple(
            a + len(axes) if isinstance(a, int) and -len(axes) <= a < 0 else a for a in axes
        )
    return _apply(scope, node, "Transpose", x, perm=perm)


def _astype(scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    x, *rest = call.positional
    named = rest[0] if rest else call.keywords.get("dtype", OPAQUE)
    return _apply(scope, node, "Cast", x, to=dtype_number(named))


def _as_index(value: Value) -> Index:
    if isinstance(value, slice):
        parts = (value.start, value.stop, value.step)
        return slice(*(each if each is None or is_size(each) else UNKNOWN for each in parts))
    if value is None or value is ... or is_size(value):
        return value
    tensor = as_tensor(value)
    return tensor._replace(dtype=default_dtype(tensor.dtype)) if tensor.literal else tensor


def _getitem(scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    x, index = call.positional
    items = index if type(index) is tuple else [index]
    if not isinstance(x, TensorType):
        return None
    # What is not followed may be a slice or a whole tuple.
    if any(item is OPAQUE or isinstance(item, Variadic) for item in items) or isinstance(
        index, Many
    ):
        return TensorType(x.dtype)
    with scope.checking(node):
        try:
            result = indexed(x, [_as_index(item) for item in items])
            if UNKNOWN in result.shape:
                result = on_every_turn(scope, x, call.expressions[1]) or result
            return simplified(scope, node, result)
        except TensorTypeError as error:
            raise type(error)(f"indexing: {error}") from None
    return None


def on_every_turn(scope: Scope, x: TensorType, index: nodes.Expression) -> TensorType | None:
    ends = at_both_ends(scope.evaluator, index)
    try:
        return join([indexed(x, list(map(_as_index, end))) for end in ends]) if ends else None
    except TensorTypeError:
        return None


def _row(scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    (x,) = call.positional
    check_unpacking(scope, node, x)
    return indexed(x, [UNKNOWN]) if isinstance(x, TensorType) and x.shape else None


def check_unpacking(scope: Scope, node: nodes.Context, x: Value) -> None:
    """`a, b = x` and `for a, b in x` say how long an axis is."""
    match scope.flow.place_of(node).statement:
        case nodes.AssignmentStmt(lvalues=[nodes.TupleExpr(items=names)], rvalue=source):
            axis = 0
        case nodes.ForStmt(index=nodes.TupleExpr(items=names), expr=source):
            axis = 1
        case _:
            return
    if not isinstance(x, TensorType) or x.variadic_at is not None or x.rank <= axis:
        return
    starred = nodes.StarExpr in map(type, names)
    size, count = x.shape[axis], len(names) - starred
    if isinstance(size, int) and scope.value(source) == x:
        with scope.checking(source):
            if size < count or (size > count and not starred):
                raise ShapeError(
                    f"unpacking: {x} has {size} on axis {axis}, but is unpacked into {count} names"
                )


def row_of(scope: Scope, typ: Type | None) -> Type | None:
    """What iterating gives, if the type is a Tensor's."""
    x = scope.codec.read(typ) if typ else None
    return scope.codec.write(indexed(x, [UNKNOWN])) if x and x.shape else None


def _item(scope: Scope, node: nodes.Context, call: Arguments) -> None:
    x = call.positional[0]
    if isinstance(x, TensorType) and any(isinstance(size, int) and size != 1 for size in x.shape):
        count = "several" if x.variadic_at is not None else product(x.shape)
        scope.report(node, f"{x} has {count} elements, so it is no one value", codes.SHAPE)


def _itself(scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    x = call.positional[0]
    return TensorType(x.dtype, x.shape) if isinstance(x, TensorType) else None


def _argument(call: Arguments, index: int, name: str) -> Value:
    return call.positional[index] if index < len(call.positional) else call.keywords.get(name)


def _with_dtype(data: Value, dtype: Value) -> TensorType:
    x = as_tensor(data)
    wanted = default_dtype(x.dtype) if x.literal else x.dtype
    if x.literal and x.shape and 0 in x.shape:
        wanted = dtypes.ANY
    wanted = wanted if dtype is None else dtype_named(dtype)
    exact = wanted <= x.dtype and all(_is_exact(each, wanted) for each in x.value or ())
    return x.with_dtype(wanted)._replace(value=x.value if exact else None)


def _is_exact(element: Element, dtype: dtypes.DType) -> bool:
    if type(element) is not float:
        return len(dtype) == 1 and dtype <= dtypes.INTEGER
    small = element.is_integer() and abs(element) <= 256
    return dtype == dtypes.FLOAT32 or (small and dtype <= {"float64", "float16", "bfloat16"})


def _labelled(scope: Scope, node: nodes.Context, x: TensorType, call: Arguments) -> TensorType:
    axes, denotation = call.keywords.get("axes"), call.keywords.get("denotation")
    if denotation is not None:
        x = x._replace(denotation=denotation if isinstance(denotation, str) else None)
    if axes is None:
        return x
    if not is_sequence(axes):
        return x._replace(labels=())
    if x.shape == (ANY_AXES,):
        x = x._replace(shape=(UNKNOWN,) * len(axes))
    with scope.checking(node):
        if x.variadic_at is None and len(axes) != x.rank:
            raise ShapeError(f"axes has {len(axes)} labels, but {x} has {x.rank} axes")
    if x.variadic_at is not None or len(axes) != x.rank:
        return x._replace(labels=())
    labels = [each if isinstance(each, str) else None for each in axes]
    return x.with_dims(map(Dim, x.shape, labels))


def _tensor(scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    x = _with_dtype(_argument(call, 0, "data"), _argument(call, 1, "dtype"))
    return _labelled(scope, node, x, call)


def _filled(full: bool, scope: Scope, node: nodes.Context, call: Arguments) -> TensorType | None:
    fill = _argument(call, 1, "value") if full else 0.0
    dtype = _with_dtype(fill, _argument(call, 1 + full, "dtype")).dtype
    shape = _argument(call, 0, "shape")
    x = _apply(scope, node, "ConstantOfShape", (shape,) if is_size(shape) else shape)
    return x and _labelled(scope, node, x.with_dtype(dtype), call)


METHODS: Final[dict[str, Handler]] = {
    **{
        f"__{side}{method}__": partial(_rounded if method == "floordiv" else _operator, name)
        for method, name in BINARY.items()
        for side in ("", "r")
    },
    **{f"__{method}__": partial(_operator, name) for method, name in (COMPARISONS | UNARY).items()},
    "__ne__": partial(_rounded, "Equal"),
    "__getitem__": _getitem,
    "__iter__": _row,
    "reshape": _reshape,
    "transpose": _transpose,
    "T": _transpose,
    "astype": _astype,
    "numpy": _itself,
    "item": _item,
}
MAKERS: Final[dict[str, Handler]] = {
    "tensor": _tensor,
    "zeros": partial(_filled, False),
    "ones": partial(_filled, False),
    "full": partial(_filled, True),
}


def tensor_call(name: str, scope: Scope, ctx: Context) -> Type:
    default = (
        ctx.default_attr_type if isinstance(ctx, AttributeContext) else ctx.default_return_type
    )
    making = name in MAKERS
    call = read_arguments(scope, ctx, "" if making else name)
    if call is None or not call.complete or (call.rest and name not in ("reshape", "transpose")):
        return default
    if not making and not any(isinstance(each, TensorType) for each in call.positional):
        return default
    result = (MAKERS if making else METHODS)[name](scope, ctx.context, call)
    if result is None:
        return default
    if name == "__iter__":
        return scope.codec.instance("typing.Iterator", scope.codec.write(result))
    check_lost(scope, ctx.context, name.strip("_"), call.expressions, result)
    return scope.codec.write(result, NDARRAY if name == "numpy" else TENSOR)


def left_to_tensor(fullname: str, scope: Scope, ctx: MethodContext) -> Type | None:
    """With a Tensor on its right, NumPy leaves an operator to that."""
    node, method = ctx.context, fullname.rpartition(".")[2]
    if not isinstance(node, nodes.OpExpr | nodes.ComparisonExpr) or method not in METHODS:
        return None
    other = get_proper_type(ctx.arg_types[0][0]) if ctx.arg_types and ctx.arg_types[0] else None
    if not is_array(other) or other.type.fullname != TENSOR:
        return None
    return tensor_call(method, scope, ctx._replace(default_return_type=erase_shapes(other)))


def builtin_abs(scope: Scope, ctx: FunctionContext) -> Type:
    call = read_arguments(scope, ctx)
    returned = get_proper_type(ctx.default_return_type)
    if call is None or not is_array(returned) or returned.type.fullname != TENSOR:
        return returned
    result = _operator("Abs", scope, ctx.context, call)
    return returned if result is None else scope.codec.write(result)


def _annotation(scope: Scope, written: nodes.Expression) -> tuple[TensorType, str] | None:
    """An annotation that is passed as a value, and the kind of array that it is for."""
    typ = None
    if isinstance(written, nodes.RefExpr):
        if isinstance(written.node, nodes.TypeAlias):
            typ = get_proper_type(written.node.target)
        elif written.fullname in ARRAYS:
            return TensorType(), written.fullname
    elif isinstance(written, nodes.IndexExpr):
        if isinstance(written.analyzed, nodes.TypeApplication):
            found = _annotation(scope, written.base)
            word = scope.evaluator.of_type(written.analyzed.types[0])
            if found and found[1] == TENSOR and isinstance(word, str):
                return TensorType(denotation=word), TENSOR
            return found
        match written:
            case nodes.IndexExpr(
                base=nodes.RefExpr(fullname=marker), index=nodes.TupleExpr(items=[array, shape])
            ) if marker.startswith(MARKER_MODULES) and (inner := _annotation(scope, array)):
                text = scope.value(shape)
                text = text if isinstance(text, str) else "..."
                declared = declared_type(marker.rpartition(".")[2], inner[0], text, inner[1])
                return with_values(declared, partial(_variable, scope, written)), inner[1]
    if is_array(typ) and (tensor := scope.codec.read_with(typ, as_written)):
        return tensor, typ.type.fullname
    return None


def _variable(scope: Scope, place: nodes.Context, name: str) -> Value:
    value = scope.value(scope.flow.name_at(name, place, scope.functions))
    return OPAQUE if value is UNKNOWN else value


def _numbers_only(x: TensorType) -> TensorType:
    return x._replace(
        shape=tuple(
            size if isinstance(size, int) else ANY_AXES if isinstance(size, Variadic) else UNKNOWN
            for size in x.shape
        )
    )


def expect(scope: Scope, ctx: FunctionContext) -> Type:
    if len(ctx.args) != 2 or not all(ctx.args):
        return ctx.default_return_type
    given = scope.value(ctx.args[0][0])
    found = None
    with scope.checking(ctx.context) as facts:
        found = _annotation(scope, ctx.args[1][0])
        if isinstance(scope.value(ctx.args[1][0]), TensorType):
            raise ShapeError("expect: the value goes first, and the annotation second")
        if found and isinstance(given, TensorType):
            # It is there to relate names that mypy cannot, so only numbers can be wrong.
            try:
                Binding().match([("the value", _numbers_only(found[0]), _numbers_only(given))])
            except TensorTypeError:
                try:
                    Binding().match([("the value", found[0], given)])
                except TensorTypeError as error:
                    raise type(error)(f"expect: {error}") from None
            if (found[0].rank, found[0].variadic_at) == (given.rank, given.variadic_at):
                for new, old in zip(found[0].shape, given.shape, strict=True):
                    named = symbols_of(new) and symbols_of(new) <= scope.bound
                    if named and not isinstance(old, int) and not is_vague(old):
                        facts.assume_equal(new, old)
            found = _sharpened(found[0], given), found[1]
    return ctx.default_return_type if found is None else scope.codec.write(*found)


def _sharpened(declared: TensorType, given: TensorType) -> TensorType:
    dims: Sequence[Dim] = declared.dims
    if declared.shape == (ANY_AXES,):
        dims = given.dims
    elif (declared.rank, declared.variadic_at) == (given.rank, given.variadic_at):
        dims = [
            Dim(old.size if new.size is UNKNOWN else new.size, new.label or old.label)
            for new, old in zip(dims, given.dims, strict=True)
        ]
    whole = TensorType(
        declared.dtype & given.dtype, denotation=declared.denotation or given.denotation
    )
    return whole.with_dims(dims)


def annotation_for(scope: Scope, typ: Type) -> str | None:
    """Source text that declares the type, if it is an array's."""
    value = scope.evaluator.of_type(typ)
    if not isinstance(value, TensorType):
        return None
    kinds = {item.type.fullname for item in alternatives(typ) if isinstance(item, Instance)}
    return value.annotation("Tensor" if TENSOR in kinds else "np.ndarray")


def reveal_shape(scope: Scope, ctx: FunctionContext) -> Type:
    if not ctx.args or not ctx.args[0]:
        return ctx.default_return_type
    argument = ctx.args[0][0]
    typ = scope.evaluator.type_of(argument) or ctx.arg_types[0][0]
    text = annotation_for(scope, typ)
    if text is None:
        value = scope.value(argument)
        sized = is_size(value) or (is_sequence(value) and all(map(is_size, value)))
        text = str(value) if sized else f"Not a tensor whose shape is followed: {typ}"
    scope.report(ctx.context, text, codes.SHAPE, note=True)
    return ctx.default_return_type
