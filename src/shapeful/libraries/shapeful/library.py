"""`shapeful` and `jaxtyping`, for the interpreter."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Final

import shapeful
from shapeful.algebra import dtypes
from shapeful.algebra.size import UNKNOWN, CannotTell
from shapeful.algebra.types import TensorType, ValueType
from shapeful.analysis import annotations, findings, imports, paths
from shapeful.analysis.library import Library
from shapeful.analysis.plain import DTypeOf, Many
from shapeful.analysis.run import Dead, Run
from shapeful.analysis.values import (
    MISSING,
    Alias,
    Array,
    Bound,
    Builtin,
    Class,
    Declared,
    Function,
    Sentinel,
    Spread,
    Unknown,
    Value,
    class_of,
)
from shapeful.libraries import arrays, bridge
from shapeful.libraries.numpy.library import NDARRAY, SCALAR
from shapeful.libraries.shapeful import markers, models, operators, tensors
from shapeful.rules import Operator, UnknownOperator, find_operator, shape_functions
from shapeful.rules.families.elementwise import broadcasting
from shapeful.rules.python_operators import BINARY, COMPARISONS, UNARY
from shapeful.rules.registry import Body

LIBRARY: Final = Library()
TENSOR: Final = LIBRARY.define("shapeful.Tensor", complete=True, display="Tensor")

_USING: Final = LIBRARY.define("shapeful.using", complete=True)

_DOMAINS: Final = {"shapeful.op": "", "shapeful.op.ml": "ai.onnx.ml"}
_NUMPY_LIKE: Final = Path(shapeful.__file__).parent / "runtime" / "methods" / "numpy_like.py"
"""Tensor's methods that are written with `op`. They are interpreted, so they are written once."""


def _kind(_: TensorType) -> Class:
    return TENSOR


def _weak(value: Value) -> Value:
    """A NumPy scalar is a tensor with its own dtype, but float64's is a Python float too."""
    if type(value) is not Array or value.cls is not SCALAR:
        return value
    return (
        float("nan")
        if "float64" in value.type.dtype
        else Array(NDARRAY, value.type._replace(literal=False))
    )


def _apply(
    name: str,
    rule: bridge.Rule,
    run: Run,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    **flags: bool,
) -> Value:
    return bridge.apply(run, name, rule, _kind, [_weak(each) for each in args], kwargs, **flags)


def _body(run: Run, function: Value) -> Body:
    """A Python function, as the graph of If, Loop or Scan."""

    def body(inputs: Sequence[ValueType]) -> Sequence[ValueType]:
        loss = partial(run.loss, "it changes from turn to turn")
        result = run.call(
            function,
            [bridge.lifted(run, operators.plain_result(e), _kind, loss) for e in inputs],
            {},
        )
        items = result if type(result) is tuple else (result,)
        if any(type(each) is not Array for each in items):
            raise CannotTell
        return [bridge.type_of(run, each) for each in items]

    return body


def _call_operator(operator: Operator, run: Run, /, *args: Value, **kwargs: Value) -> Value:
    name = operator.schema.name
    rule: bridge.Rule = partial(operators.call, operator)
    if operator.runs_graph:
        bodies = {k: _body(run, v) for k, v in kwargs.items() if type(v) in (Function, Bound)}
        rule = partial(operators.call, operator, bodies=bodies)
    spreads = [at for at, each in enumerate(args) if type(each) is Spread]
    if len(spreads) > 1:
        raise CannotTell
    if spreads:
        at, many = spreads[0], args[spreads[0]].items
        args = (*args[:at], many.item, *args[at + 1 :])

        def rule(values: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
            two = operators.call(operator, [*values[: at + 1], *values[at:]], keywords)
            one = operators.call(operator, values, keywords)
            return operators.for_any_number(one, two, many.count if name == "Concat" else UNKNOWN)

    flags = {
        "reshapes": name == "Reshape" and bool(args),
        "broadcasts": operator.rule is broadcasting,
    }
    result = _apply(name, rule, run, args, kwargs, **flags)
    return run.list_of(result) if type(result) is Many and name != "Split" else result


@LIBRARY.function("shapeful.call_op", spreads=True)
def _call_op(
    run: Run, name: Value, /, *args: Value, opset: Value = None, domain: Value = "", **kwargs: Value
) -> Value:
    if not (isinstance(name, str) and isinstance(domain, str) and isinstance(opset, int | None)):
        raise CannotTell
    try:
        operator = find_operator(name, domain, opset)
    except UnknownOperator:
        raise CannotTell from None
    return _call_operator(operator, run, *args, **kwargs)


@LIBRARY.resolver
def _resolve(name: str) -> Value:
    module, _, last = name.rpartition(".")
    if module in _DOMAINS and last[0].isupper():
        try:
            operator = find_operator(last, _DOMAINS[module])
        except UnknownOperator:
            return MISSING
        return Builtin(name, partial(_call_operator, operator), spreads=True)
    marker = module.rpartition(".")[2]
    if last == "__getitem__" and (marker in dtypes.MARKERS or marker in shape_functions.NAMES):
        return Builtin(name, partial(markers.subscripted, marker))
    if module in ("shapeful", "shapeful.Tensor") and f"\ndef {last}(" in _numpy_like_text():
        return Builtin(name, partial(_interpreted, last), whole=True, spreads=True)
    return MISSING


@cache
def _numpy_like_text() -> str:
    return _NUMPY_LIKE.read_text()


def _interpreted(name: str, run: Run, /, *args: Value, **kwargs: Value) -> Value:
    module = imports.module_at(
        run, str(_NUMPY_LIKE), "shapeful.runtime.methods.numpy_like", polyfill=True
    )
    return run.call(run.attribute(module, name), args, kwargs)


def _add(
    names: str, function: Callable[..., Value], kind: bridge.Kind = _kind, **flags: bool
) -> None:
    """One whose parameters are the function's own."""

    def rule(args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            raise CannotTell from None

    for name in names.split():
        LIBRARY.values[f"shapeful.{name}"] = bridge.table_function(
            f"shapeful.{name}", rule, kind, **flags
        )


_add("tensor", tensors.tensor)
_add("zeros ones", tensors.zeros)
_add("full", tensors.full)
_add("Tensor.reshape", tensors.reshape, reshapes=True)
_add("Tensor.transpose", tensors.transpose)
_add("Tensor.T", tensors.transpose, is_property=True)
_add("Tensor.astype", tensors.astype)
_add("Tensor.__getitem__", tensors.select)
_add("Tensor.numpy", lambda x: TensorType(x.dtype, x.shape), lambda _: NDARRAY)
arrays.add_basics(LIBRARY, TENSOR)
LIBRARY.methods(TENSOR, "size", is_property=True)(arrays.count_of)
LIBRARY.methods(TENSOR, "dtype", is_property=True)(lambda run, x: DTypeOf(x.type.dtype))
LIBRARY.methods(TENSOR, "denotation", is_property=True)(
    lambda run, x: x.type.denotation or Unknown()
)


@LIBRARY.methods(TENSOR, "axes", is_property=True)
def _axes(run: Run, x: Array) -> Value:
    """Where no label is known, there may still be some."""
    tensor = bridge.type_of(run, x)
    if tensor.variadic_at is None and tensor.labels:
        return tensor.labels
    return Many(Unknown("lost"), arrays.rank_of(run, x))


@LIBRARY.methods(TENSOR, "__class_getitem__")
def _denoting(run: Run, cls: Class, argument: Value) -> Value:
    hint = annotations.normal(run, argument, run.frame.node)
    literal = type(hint) is Alias and hint.origin == "literal" and type(hint.args[0]) is str
    return Declared(TENSOR, TensorType(denotation=hint.args[0])) if literal else TENSOR


def _python_operator(method: str, name: str, step: int, run: Run, *args: Value) -> Value:
    if method in ("eq", "ne") and (
        args[1] is None or (class_of(args[1]) is None and not isinstance(args[1], Unknown))
    ):
        return Sentinel.NOT_IMPLEMENTED
    typed = (
        tensors.rounded if method in ("floordiv", "ne", "lshift", "rshift") else tensors.operator
    )
    broadcasts = len(args) == 2 and method != "matmul"
    return _apply(name, partial(typed, name, step), run, args, {}, broadcasts=broadcasts)


for _method, _name in (BINARY | COMPARISONS | UNARY | {"lshift": "Add", "rshift": "Add"}).items():
    LIBRARY.methods(TENSOR, f"__{_method}__")(partial(_python_operator, _method, _name, 1))
    if _method not in COMPARISONS | UNARY:
        LIBRARY.methods(TENSOR, f"__r{_method}__")(partial(_python_operator, _method, _name, -1))

models.add_model(LIBRARY)
LIBRARY.function("shapeful.expect")(markers.expect)


@LIBRARY.function("shapeful.reveal_shape", whole=True)
def _reveal_shape(run: Run, value: Value) -> Value:
    findings.reveal(
        run, Array(value.cls, bridge.type_of(run, value)) if type(value) is Array else value
    )
    return value


@LIBRARY.function("shapeful.fuse")
def _fuse(run: Run, function: Value, *, example: Value = None, **_: Value) -> Value:
    """Tracing refuses a function that changes anything, so the example's call leaves no mark."""
    paths.may_raise(run)
    # A trace makes Tensors of ndarrays, and their operators differ.
    if type(example) is tuple and {*map(class_of, example)} == {TENSOR}:
        state = paths.save(run)
        with suppress(Dead):
            run.call(function, example, {})
        paths.restore(run, state)
    return function


@LIBRARY.function("shapeful.export")
def _export(run: Run, function: Value, path: Value, **options: Value) -> None:
    _fuse(run, function, **options)
    run.may_write([path])


LIBRARY.methods(_USING, "__new__")(lambda run, cls, engine: run.new(cls))
LIBRARY.methods(_USING, "__enter__ __exit__")(lambda run, *_: None)
LIBRARY.methods(_USING, "__call__")(lambda run, _, function: function)
LIBRARY.function("shapeful.from_proto")(
    lambda run, *_, **__: Array(TENSOR, TensorType(), run.loss("a TensorProto's type is data"))
)


@LIBRARY.function("shapeful.checked jaxtyping.jaxtyped beartype.beartype")
def _same_function(run: Run, function: Value = MISSING, /, **_: Value) -> Value:
    """These leave what a function does to shapes as it is, with or without options."""
    return Builtin("shapeful.checked", _same_function) if function is MISSING else function
