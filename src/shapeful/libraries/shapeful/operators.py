"""Calls of `op.Conv` and the rest, on plain values."""

from collections.abc import Mapping, Sequence

from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, Size
from shapeful.algebra.types import SequenceType, TensorType, ValueType, join
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import is_sequence
from shapeful.libraries.bridge import unknown_sizes
from shapeful.libraries.remembering import remembered
from shapeful.libraries.shapeful.inputs import as_attribute, as_input, as_tensor
from shapeful.rules import Operator
from shapeful.rules.guards import axis_index, resized
from shapeful.rules.registry import Body


def call(
    operator: Operator,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    bodies: Mapping[str, Body] | None = None,
) -> Value:
    schema, values, attributes = operator.schema, list(args), {}
    count = kwargs.get("outputs")
    if schema.name == "Split" and count is None:
        parts = kwargs.get("num_outputs")
        if isinstance(parts, Expr) and args:
            return Many(_part_of(as_tensor(args[0]), kwargs.get("axis", 0)), parts)
    for name, value in kwargs.items():
        if name in schema.attributes:
            attributes[name] = as_attribute(unknown_sizes(value), schema.attributes[name])
        elif name != "outputs":
            index = next((i for i, each in enumerate(schema.inputs) if each.name == name), None)
            if index is None:
                raise CannotTell
            values += [None] * (index + 1 - len(values))
            values[index] = value
    attributes.update(bodies or {})
    while values and values[-1] is None:
        values.pop()
    given = {*attributes, *(each.name for each in schema.inputs[: len(values)])}
    if not isinstance(count, int | None) or not operator.required <= given:
        raise CannotTell
    last = schema.inputs[-1] if schema.inputs else None
    if last and last.option == "variadic" and not last.allowed.get("seq"):
        _refuse_a_list(schema.name, values[len(schema.inputs) - 1 :])
    inputs = tuple(
        as_input(unknown_sizes(each), schema.input_at(index) if schema.inputs else None)
        for index, each in enumerate(values)
    )
    results = [plain_result(each) for each in _infer(operator, inputs, attributes, count)]
    if not results:
        raise CannotTell
    return results[0] if len(results) == 1 and schema.name != "Split" else tuple(results)


def _part_of(x: TensorType, axis: Value) -> TensorType:
    """Any of an unknown number of parts."""
    if type(axis) is not int or x.variadic_at is not None or x.literal:
        return TensorType()
    return resized(x, {axis_index(x, axis): UNKNOWN})


def _refuse_a_list(name: str, values: Sequence[Value]) -> None:
    items = values[0] if len(values) == 1 and is_sequence(values[0]) else ()
    if len(items) > 1 and all(type(each) is TensorType and each.rank for each in items):
        raise ShapeError(f"{name}: its inputs are separate arguments. Write *tensors")


def _infer(
    operator: Operator,
    inputs: tuple[ValueType | None, ...],
    attributes: Mapping[str, object],
    count: int | None,
) -> tuple[ValueType, ...]:
    if operator.runs_graph:
        return operator.infer(inputs, attributes, count)
    call = (operator, repr(attributes), inputs, count)
    return remembered(call, lambda: operator.infer(inputs, attributes, count))


def plain_result(result: ValueType) -> Value:
    if isinstance(result, TensorType):
        return result._replace(literal=False) if result.literal else result
    if isinstance(result, SequenceType):
        if result.items is not None:
            return list(result.items)
        return Many(plain_result(result.element), result.length)
    return OPAQUE


def for_any_number(one: Value, two: Value, times: Size) -> Value:
    """From the results for one and for two more inputs, that for `times` more."""
    if not (isinstance(one, TensorType) and isinstance(two, TensorType)):
        return OPAQUE
    both = join([two, one])
    if times is UNKNOWN or not two.rank == one.rank == both.rank:
        return both
    pairs = zip(one.shape, two.shape, strict=True)
    return both._replace(shape=tuple(a if a == b else a + (b - a) * (times - 1) for a, b in pairs))
