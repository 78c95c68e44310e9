"""Shape functions in annotations, such as `PoolShape[Tensor, "x, kernel_shape=(k, k)"]`.

The string is an operator's argument list, written over the annotated function's parameters. It is
read with `ast` and never run, and the operator's own rule gives the result.
"""

import ast
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final, NamedTuple, TypeGuard

from shapeful.algebra.parser import ShapeSyntaxError, evaluate_size, parse_expression
from shapeful.algebra.size import UNKNOWN, Expr, Size, Variadic
from shapeful.algebra.types import MAX_RANK, TensorType, default_dtype, literal_type
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.rules.operator import Operator, find_operator, named_input

NAMES: Final = {
    "PoolShape": "MaxPool",
    "KeepOrReduceDims": "ReduceSum",
    "GatheredShape": "Gather",
    "Reverse": "Transpose",
    "PaddedShape": "Pad",
    "SlicedShape": "Slice",
    "TiledShape": "Tile",
    "FlattenedShape": "Flatten",
    "UnsqueezeShape": "Unsqueeze",
    "AddGivenAxisSize": "Concat",
}
"""Each shape function, with the operator whose rule it is."""


class ShapeCall(NamedTuple):
    """What a shape function's annotation holds at run time."""

    name: str
    text: str


def parameters_used(name: str, text: str) -> frozenset[str]:
    """The parameters that the string mentions. Raises `ShapeSyntaxError` if it is malformed."""
    return frozenset(path.partition(".")[0] for path in paths_used(name, text))


@lru_cache(maxsize=1024)
def paths_used(name: str, text: str) -> Mapping[str, bool]:
    """Each `x` or `self.stride` in the string, and whether a tensor's contents matter there."""
    reader = _Reader(None)
    try:
        reader.call(_parse(name, text))
    except TensorTypeError as error:
        raise ShapeSyntaxError(f"Malformed {name}: {error}") from None
    return reader.paths


def evaluate(name: str, text: str, arguments: Mapping[str, object]) -> TensorType:
    """The type that the annotation declares for one call.

    An argument is a `TensorType`, a size, a float, a string, None or a tuple of those. One that is
    `UNKNOWN` or absent is not known. An attribute is looked up by its path, as "self.stride".
    """
    paths_used(name, text)
    return _Reader(arguments).call(_parse(name, text))


@lru_cache(maxsize=1024)
def _parse(name: str, text: str) -> ast.Call:
    fault = ShapeSyntaxError(f"write an argument list, with commas; {name} takes {_usage(name)}")
    try:
        # The line break keeps a `#` in the text from hiding the bracket.
        call = parse_expression(f"{name}({text}\n)")
    except ShapeSyntaxError as error:
        raise (fault if "is not an expression" in str(error) else error) from None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise fault
    return call


def _usage(name: str) -> str:
    schema = find_operator(NAMES[name]).schema
    marks = {"single": "{}", "optional": "{}=None", "variadic": "*{}"}
    inputs = [marks[each.option].format(each.name) for each in schema.inputs]
    return ", ".join(inputs + [f"{attribute}=..." for attribute in schema.attributes])


_source: Final = lru_cache(maxsize=4096)(ast.unparse)


def _is_tuple(value: object) -> TypeGuard[tuple[object, ...]]:
    return type(value) is tuple


class _Reader:
    """Works out the expressions of one string. With no arguments, it only checks their form."""

    def __init__(self, arguments: Mapping[str, object] | None) -> None:
        self._arguments = arguments
        self.paths: dict[str, bool] = {}

    def call(self, call: ast.Call) -> TensorType:
        name = _source(call.func)
        operator = find_operator(NAMES[name])
        nodes, keywords = _bind(name, operator, call)
        inputs: list[TensorType | None] = []
        counted = True
        for index, node in enumerate(nodes):
            if isinstance(node, ast.Starred):
                items, source = self._items(node.value), _source(node.value)
                counted &= items is not None
                inputs += [_as_input(f"{source}[{at}]", v) for at, v in enumerate(items or ())]
            elif node is None:
                inputs.append(None)
            else:
                source, value = _source(node), self._value(node)
                if source in self.paths and operator.reads_value(index):
                    self.paths[source] = True
                named = source in self.paths or isinstance(value, TensorType)
                label = source if named else operator.schema.input_at(index).name
                inputs.append(_as_input(label, value))
        attributes = {key: self._value(node) for key, node in keywords.items()}
        if self._arguments is None:
            return TensorType()
        result = _apply(operator, inputs, attributes) if counted else TensorType()
        first = inputs[0] if inputs else None
        if first is None:
            return result
        return result.with_dtype(default_dtype(first.dtype) if first.literal else first.dtype)

    def _value(self, node: ast.expr) -> object:
        match node:
            case ast.Constant(value=None | bool() | float() | str() as constant):
                return constant
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=float(number))):
                return -number
            case ast.Set(elts=[inner]):  # `{k}`, as a shape string spells an argument
                return self._value(inner)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return self._tuple(parts)
            case ast.Attribute(value=inner, attr="shape" | "ndim" as attribute):
                shape = _shape_of(_source(inner), self._value(inner))
                return shape if attribute == "shape" else _length(shape)
            case ast.Name() | ast.Attribute():
                return self._look_up(_source(node))
            case ast.Subscript(value=inner, slice=index):
                return self._subscript(inner, index)
            case ast.Call(func=ast.Name(id=name)) if name in NAMES:
                return self.call(node)
            case ast.Call(func=ast.Name(id="len"), args=[inner], keywords=[]):
                value = self._value(inner)
                if isinstance(value, TensorType):
                    return _item(f"{_source(inner)}.shape", value.shape, 0)
                return _length(self._items(inner))
            case ast.BinOp(left=left, op=ast.Add() | ast.Mult() as sign, right=right):
                a, b = self._value(left), self._value(right)
                return _add(node, a, b) if isinstance(sign, ast.Add) else _multiply(node, a, b)
        return evaluate_size(node, self._size)

    def _size(self, node: ast.expr) -> Size | None:
        match node:
            case (
                ast.Name()
                | ast.Attribute()
                | ast.Subscript()
                | ast.Set(elts=[_])
                | ast.Call(func=ast.Name(id="len"), args=[_], keywords=[])
            ):
                return _as_size(node, self._value(node))
        return None

    def _look_up(self, path: str) -> object:
        if not all(part.isidentifier() for part in path.split(".")):
            raise ShapeSyntaxError(f"{path!r} is not a parameter or one of its attributes")
        if path == "_":
            return UNKNOWN
        self.paths.setdefault(path, False)
        return (self._arguments or {}).get(path, UNKNOWN)

    def _items(self, node: ast.expr) -> tuple[object, ...] | None:
        """None if they are not known."""
        value = self._value(node)
        if value is UNKNOWN:
            return None
        if not _is_tuple(value):
            raise ShapeError(f"{_source(node)} must be a tuple or a list")
        return value

    def _tuple(self, parts: list[ast.expr]) -> object:
        runs = [
            self._items(part.value) if isinstance(part, ast.Starred) else (self._value(part),)
            for part in parts
        ]
        return UNKNOWN if None in runs else tuple(item for run in runs for item in run or ())

    def _subscript(self, node: ast.expr, index: ast.expr) -> object:
        items = self._items(node)
        if not isinstance(index, ast.Slice):
            at = evaluate_size(index, self._size)
            if items is None or isinstance(at, Expr):
                return UNKNOWN
            return _item(_source(node), items, at)
        parts = (index.lower, index.upper, index.step)
        ends: list[Any] = [
            None if part is None else evaluate_size(part, self._size) for part in parts
        ]
        if ends[2] == 0:
            raise ShapeSyntaxError("a slice's step cannot be 0")
        if items is None or _length(items) is UNKNOWN or any(isinstance(e, Expr) for e in ends):
            return UNKNOWN
        return items[slice(*ends)]


def _bind(
    name: str, operator: Operator, call: ast.Call
) -> tuple[list[ast.expr | None], dict[str, ast.expr]]:
    """The expression for each input, and for each attribute."""
    schema = operator.schema
    names = [each.name for each in schema.inputs if each.option != "variadic"]
    inputs: list[ast.expr | None] = list(call.args)
    attributes: dict[str, ast.expr] = {}

    def fault(text: str) -> ShapeSyntaxError:
        return ShapeSyntaxError(f"{text}; {name} takes {_usage(name)}")

    if names and any(isinstance(node, ast.Starred) for node in call.args):
        raise fault("pass each input on its own, without `*`")
    if names and len(inputs) > len(names):
        raise fault(f"{len(inputs)} positional arguments are too many")
    inputs += [None] * (len(names) - len(inputs))
    for keyword in call.keywords:
        key = keyword.arg or "**"
        if key in attributes or (key in names and inputs[names.index(key)] is not None):
            raise fault(f"{key} is given twice")
        if key in names:
            inputs[names.index(key)] = keyword.value
        elif key in schema.attributes:
            attributes[key] = keyword.value
        else:
            raise fault(f"there is no keyword {key!r}")
    given = {*attributes, *(schema.input_at(at).name for at, node in enumerate(inputs) if node)}
    required = [each.name for each in schema.inputs if each.option != "optional"]
    for key in required + [key for key, each in schema.attributes.items() if each.required]:
        if key not in given:
            raise fault(f"{key} is missing")
    return inputs, attributes


def _apply(
    operator: Operator, inputs: list[TensorType | None], attributes: Mapping[str, object]
) -> TensorType:
    schema = operator.schema
    for index, each in enumerate(inputs or [None]):
        if each is None and schema.input_at(index).option != "optional":
            raise ShapeError(f"there is no tensor for {schema.input_at(index).name}")
    plain = {}
    for key, value in attributes.items():
        attribute = schema.attributes[key]
        if value is None and not attribute.required:
            continue
        items = value if _is_tuple(value) else (value,)
        wanted = str if attribute.kind == "string" else int | Expr
        if value is not UNKNOWN and not (
            _is_tuple(value) == (attribute.kind == "ints")
            and all(isinstance(item, wanted) for item in items)
        ):
            kinds = {"int": "an int", "ints": "a tuple of ints", "string": "a string"}
            shown = "a tensor" if isinstance(value, TensorType) else repr(value)
            raise ShapeError(f"{key} must be {kinds[attribute.kind]}, not {shown}")
        plain[key] = UNKNOWN if any(type(item) is Variadic for item in items) else value
    result = operator.shapes(inputs, plain)[0]
    assert isinstance(result, TensorType)
    return result


def _as_input(name: str, value: object) -> TensorType | None:
    if value is None:
        return None
    if value is UNKNOWN or (_is_tuple(value) and _length(value) is UNKNOWN):
        value = TensorType()
    return named_input(value if isinstance(value, TensorType) else literal_type(value), name)


def _as_size(node: ast.expr, value: object) -> Size:
    if not isinstance(value, int | Expr):
        raise ShapeError(f"{_source(node)} must be made of whole numbers")
    return value


def _shape_of(name: str, value: object) -> object:
    if isinstance(value, TensorType):
        return value.shape
    if value is not UNKNOWN:
        raise ShapeError(f"{name} must be a tensor")
    return UNKNOWN


def _length(items: object) -> Size:
    if not _is_tuple(items) or any(type(item) is Variadic for item in items):
        return UNKNOWN
    return len(items)


def _item(name: str, items: tuple[object, ...], at: int) -> object:
    if _length(items[: at + 1] if at >= 0 else items[at:]) is UNKNOWN:
        return UNKNOWN
    if not -len(items) <= at < len(items):
        raise ShapeError(f"{name} has {len(items)} items, so {at} is out of range")
    return items[at]


def _add(node: ast.expr, a: object, b: object) -> object:
    if a is UNKNOWN or b is UNKNOWN:
        return UNKNOWN
    return a + b if _is_tuple(a) and _is_tuple(b) else _as_size(node, a) + _as_size(node, b)


def _multiply(node: ast.expr, a: object, b: object) -> object:
    items, times = (b, a) if _is_tuple(b) else (a, b)
    times = _as_size(node, times)
    if not _is_tuple(items):
        return _as_size(node, items) * times
    if isinstance(times, Expr):
        return UNKNOWN
    if len(items) * times > 2 * MAX_RANK:
        raise ShapeError(f"{_source(node)} has more than {2 * MAX_RANK} items")
    return items * times
