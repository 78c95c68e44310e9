"""Operators that work on each element by itself."""

from shapeful.algebra.types import TensorType
from shapeful.rules.guards import broadcast
from shapeful.rules.registry import rule


@rule("Abs", "Neg", "Relu")
def unchanged(x: TensorType) -> TensorType:
    return x


@rule("Add", "Sub", "Mul", "Div", "Greater")
def broadcasting(*inputs: TensorType) -> TensorType:
    return broadcast(*inputs)
