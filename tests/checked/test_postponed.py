from __future__ import annotations

from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, NotRequired, TypedDict, TypeVar

import pytest
from jaxtyping import Float32

from shapeful import Reverse, ShapeError, Tensor, checked
from tests.checked.helpers import refused, tensor

if TYPE_CHECKING:
    from decimal import Decimal

D = TypeVar("D", bound=int)


@checked
def early(x: DefinedLater, *rest: Float32[Tensor, "n"]) -> Reverse[Tensor, "x"]:
    return x


DefinedLater = Float32[Tensor, "n"]


def test_a_name_that_is_defined_later():
    early(tensor(2), tensor(2))
    with refused(ShapeError):
        early(tensor(2), tensor(3))


def test_local_names_outlive_their_function():
    def build():
        Row = Float32[Tensor, "n"]

        @checked
        @dataclass
        class Node:
            row: Row
            scale: InitVar[int] = 1
            after: Node | None = None
            count: ClassVar[int] = 0

            def joined(self, a: Row, b: Row) -> Node:
                return Node(a, after=self)

        return Node

    node = build()(tensor(2))
    assert node.joined(tensor(3), tensor(3)).after is node
    with refused(ShapeError):
        node.joined(tensor(3), tensor(4))
    with refused(TypeError, "after is int"):
        type(node)(tensor(2), after=1)


def test_a_local_name_that_is_defined_later():
    @checked
    def f(pair: Pair, feed: Feed): ...

    Row = Float32[Tensor, "n"]

    class Pair(NamedTuple):
        a: Row
        b: Row

    class Feed(TypedDict):
        a: NotRequired[Row]

    f(Pair(tensor(2), tensor(2)), {})
    with refused(ShapeError):
        f(Pair(tensor(2), tensor(3)), {})


def test_what_cannot_be_resolved_is_an_error_at_every_call():
    @checked
    def f(x: Decimal): ...

    for _ in range(2):
        with pytest.raises(TypeError, match="f: cannot resolve the annotation 'Decimal'"):
            f(1)


def test_a_method_needs_only_the_fields_that_hold_its_sizes():
    class Layer(Generic[D]):
        price: Decimal
        weight: Float32[Tensor, "D"] = tensor(2)

        @checked
        def __call__(self, x: Float32[Tensor, "D"]): ...

    Layer()(tensor(2))
    with refused(ShapeError):
        Layer()(tensor(3))
