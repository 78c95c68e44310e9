"""The contents of small tensors, through the operators that make and move elements."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, TypeAlias

from shapeful.algebra.facts import at_least, current_facts
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, product
from shapeful.algebra.types import Element, TensorType, literal_type
from shapeful.rules.element_positions import extents, numbers, offsets, stretched_to, taken
from shapeful.rules.element_rounding import stored, whole
from shapeful.rules.families.slicing import sliced_range
from shapeful.rules.guards import elements
from shapeful.rules.registry import fold

Operands: TypeAlias = Sequence[TensorType | None]
Attributes: TypeAlias = Mapping[str, Any]


def operand(inputs: Operands, index: int = 0) -> TensorType:
    """An input whose contents are known, as its dtype stores them."""
    x = inputs[index]
    if x is None or x.value is None:
        raise CannotTell
    return x._replace(value=tuple(stored_in(x, x.value))) if x.literal else x


def stored_in(x: TensorType, items: Sequence[Element]) -> list[Element]:
    if len(x.dtype) != 1:
        raise CannotTell
    (dtype,) = x.dtype
    return [stored(item, dtype) for item in items]


def operands(inputs: Operands) -> list[TensorType]:
    """All the inputs, of which at least one has known contents."""
    if all(x is None or x.value is None for x in inputs):
        raise CannotTell
    return [x if x.value is None else operand([x]) for x in inputs if x is not None]


def small_input(
    inputs: Operands, index: int, attributes: Attributes, name: str
) -> list[int] | None:
    """An optional input that holds integers, or the attribute that it once was."""
    if (given := attributes.get(name)) is not None:
        return numbers(given if isinstance(given, Sequence) else [given])
    x = inputs[index] if index < len(inputs) else None
    return None if x is None else numbers(elements(x))


@fold("Constant")
def constant(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    given = next(value for value in attributes.values() if value is not None)
    tensor = given if isinstance(given, TensorType) else literal_type(given)
    return stored_in(result, elements(operand([tensor._replace(literal=False)])))


@fold("ConstantOfShape")
def filled(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    given = attributes.get("value")
    fill = elements(operand([given])) if isinstance(given, TensorType) else [given or 0]
    return stored_in(result, fill) * prod(extents(result))


@fold("Shape")
def sizes(result: TensorType, inputs: Operands, attributes: Attributes) -> Sequence[Element]:
    x, start, end = inputs[0], attributes.get("start") or 0, attributes.get("end")
    if x is None:
        raise CannotTell
    if (at := x.variadic_at) is not None:
        front = start >= 0 and end is not None and 0 <= end <= at
        if not front and not (at - x.rank < start < 0 and (end is None or end < 0)):
            raise CannotTell
    facts = current_facts()
    for size in x.shape[start:end]:
        # Once it is a mere number, nothing else would show that `w-4` is not negative.
        if isinstance(size, Expr) and size is not UNKNOWN and not at_least(size, 0):
            facts.assume_at_least(size, 0)
    return x.shape[start:end]


@fold("Size")
def count(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    return [product(x.shape) for x in inputs if x is not None]


@fold("Range")
def steps(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    # Engines round fractional steps differently, so only whole ones are followed.
    start, delta = (whole(elements(operand(inputs, index))[0]) for index in (0, 2))
    exact = [start + step * delta for step in range(*extents(result))]
    if stored_in(result, exact) != exact:
        raise CannotTell
    return stored_in(result, exact)


@fold("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
def same(result: TensorType, inputs: Operands, attributes: Attributes) -> Sequence[Element]:
    return elements(operand(inputs))


@fold("Cast", "CastLike")
def converted(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    return stored_in(result, elements(operand(inputs)))


@fold("Expand")
def expanded(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    return stretched_to(operand(inputs), result)


@fold("Tile")
def tiled(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    x = operand(inputs)
    return taken(x, [offsets(x, a, range(size)) for a, size in enumerate(extents(result))])


@fold("Transpose")
def transposed(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    x = operand(inputs)
    perm = small_input((), 0, attributes, "perm") or range(x.rank)[::-1]
    return taken(x, [offsets(x, axis) for axis in perm])


def _along(x: TensorType, positions: Mapping[int, Sequence[int]]) -> list[Element]:
    """The elements at these positions on some axes, and all along the others."""
    chosen = {axis % x.rank: each for axis, each in positions.items()}
    return taken(x, [offsets(x, axis, chosen.get(axis)) for axis in range(x.rank)])


def _axis(attributes: Attributes) -> int:
    return numbers([0 if attributes.get("axis") is None else attributes["axis"]])[0]


@fold("Gather")
def gathered(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    x = operand(inputs)
    return _along(x, {_axis(attributes): numbers(elements(operand(inputs, 1)))})


@fold("Slice")
def sliced(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    x = operand(inputs)
    shape = extents(x)
    starts, ends, axes, strides = (
        small_input(inputs, index, attributes, name) or []
        for index, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    cuts = zip(axes or range(len(starts)), starts, ends, strides or [1] * len(starts), strict=True)
    return _along(x, {a: sliced_range(shape[a], *bounds, onnx=True) for a, *bounds in cuts})


@fold("Split")
def part(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    axis = _axis(attributes)
    start = sum(numbers(each.shape[axis] for each in attributes.get("earlier", ())))
    return _along(operand(inputs), {axis: range(start, start + extents(result)[axis])})


@fold("Concat")
def joined(result: TensorType, inputs: Operands, attributes: Attributes) -> list[Element]:
    parts = [elements(x) for x in operands(inputs)]
    rows = prod(extents(result)[: _axis(attributes)])
    return [
        item
        for row in range(rows)
        for part in parts
        for item in part[row * len(part) // rows : (row + 1) * len(part) // rows]
    ]
