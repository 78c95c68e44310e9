import contextlib
import dataclasses
import functools
import pickle
import sys
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import ClassVar, Generic, Literal, NamedTuple, Self, TypedDict, TypeVar, TypeVarTuple

import pytest
from jaxtyping import Float32

from shapeful import ShapeError, Tensor, checked, expect
from shapeful.runtime.checks.contract import CONSTRUCTED
from tests.checked.helpers import refused, tensor

I = TypeVar("I", bound=int)
O = TypeVar("O", bound=int)
D = TypeVar("D", bound=int)
Row = Float32[Tensor, "n"]


@checked
@dataclass(frozen=True)
class Linear(Generic[I, O]):
    weight: Float32[Tensor, "I O"]
    bias: Float32[Tensor, "O"] | None = None

    def __call__(self, x: Float32[Tensor, "*batch I"]) -> Float32[Tensor, "*batch O"]:
        return tensor(*x.shape[:-1], self.weight.shape[1])

    def wrong(self) -> Float32[Tensor, "O"]:
        return tensor(self.weight.shape[0])


def test_a_generic_class_holds_its_methods_to_its_fields():
    small, large = Linear(tensor(4, 8), tensor(8)), Linear(tensor(5, 8))
    for _ in range(2):
        assert small(tensor(2, 3, 4)).shape == (2, 3, 8)
        with refused(ShapeError, 'Linear.__call__: x "2 3 4" has 4 on axis -1'):
            large(tensor(2, 3, 4))
    with refused(ShapeError, "O = 8 from self.weight"):
        small.wrong()
    with refused(ShapeError, 'Linear: bias "4" has 4 on axis 0'):
        Linear(tensor(4, 8), tensor(4))
    with refused(ShapeError):
        dataclasses.replace(small, bias=tensor(1))
    assert pickle.loads(pickle.dumps(small))(tensor(4)).shape == (8,)


def test_parameters_are_followed_through_bases_fields_and_hints():
    @checked
    @dataclass(frozen=True)
    class Square(Linear[D, D]):
        def twice(self, x: Float32[Tensor, "D"]): ...

    @checked
    @dataclass
    class Block(Generic[D]):
        layers: list[Linear[D, Literal[8]]]
        free: Float32[Tensor, "n"]

        def __call__(self, x: Float32[Tensor, "n D"]): ...

    @checked
    def apply(layer: Linear[O, I], x: Float32[Tensor, "O"]): ...

    Square(tensor(3, 3)).twice(tensor(3))
    Block([Linear(tensor(4, 8))], tensor(9))(tensor(2, 4))
    apply(Linear(tensor(4, 8)), tensor(4))
    for wrong in (
        lambda: Square(tensor(3, 4)),
        lambda: Square(tensor(3, 3)).twice(tensor(4)),
        lambda: Block([Linear(tensor(4, 7))], tensor(9)),
        lambda: Block([Linear(tensor(4, 8)), Linear(tensor(5, 8))], tensor(9)),
        lambda: Block([Linear(tensor(4, 8))], tensor(9))(tensor(2, 5)),
        lambda: apply(Linear(tensor(4, 8)), tensor(8)),
    ):
        with refused(ShapeError):
            wrong()


def test_only_the_method_need_be_checked():
    B = TypeVarTuple("B")

    @dataclass
    class Scale(Generic[D, *B]):
        weight: Float32[Tensor, "*B 4*D"]
        after: "Scale[D, *B] | None" = None

        @checked
        def __call__(self, x: Float32[Tensor, "*B D"]):
            expect(x, Float32[Tensor, "*B D"])

    scale = Scale(tensor(5, 8))
    scale(tensor(5, 2))
    with refused(ShapeError):
        scale(tensor(6, 2))
    scale.weight = tensor(5, 12)
    with refused(ShapeError):
        scale(tensor(5, 2))


def test_an_ordinary_class_keeps_what_its_constructor_bound():
    @checked
    class Dense(Generic[I, O]):
        def __init__(self, weight: Float32[Tensor, "O I"]) -> None:
            self.weight = weight.T

        def __call__(self, x: Float32[Tensor, "I"]): ...

    before = len(CONSTRUCTED)
    four, five = Dense(tensor(8, 4)), Dense(tensor(8, 5))
    four(tensor(4))
    with refused(ShapeError, "I = 5"):
        five(tensor(4))
    del four
    assert len(CONSTRUCTED) == before + 1


def test_an_ordinary_class_has_its_fields_checked():
    @checked
    class Dense(Generic[I, O]):
        weight: Float32[Tensor, "I O"]
        name: str

        def __init__(self, weight: Float32[Tensor, "O I"], name) -> None:
            self.weight, self.name = weight, name

    Dense(tensor(4, 4), "a")
    with refused(ShapeError, "Dense: self.weight"):
        Dense(tensor(8, 4), "a")
    with refused(TypeError, "Dense: name is int 1"):
        Dense(tensor(4, 4), 1)


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}])
@pytest.mark.parametrize("checked_first", [False, True])
def test_dataclasses_in_either_order(options, checked_first):
    def decorate(kind):
        if checked_first:
            return dataclass(**options)(checked(kind))
        return checked(dataclass(**options)(kind))

    @decorate
    class Base:
        a: Row
        count: ClassVar[int] = 0

        def same(self) -> Self:
            return self

    @decorate
    class Child(Base):
        _: KW_ONLY
        b: Row = field(default_factory=lambda: tensor(2))

    Child(tensor(2)).same()
    Child(tensor(3), b=tensor(3))
    with refused(ShapeError, 'Child: b "2" has 2 on axis 0'):
        Child(tensor(3))
    with refused(TypeError, "Base: a is int"):
        Base(1)


def test_fields_are_checked_as_post_init_leaves_them():
    @checked
    @dataclass
    class Heads:
        heads: int
        extra: InitVar[int]
        x: Float32[Tensor, "{heads} {self.heads}"] = field(init=False)

        def __post_init__(self, extra):
            self.x = tensor(self.heads, self.heads + extra)

    Heads(2, 0)
    with refused(ShapeError, "{self.heads} = 2"):
        Heads(2, 1)
    with refused(TypeError, "extra is float"):
        Heads(2, 0.0)


def test_named_tuples():
    @checked
    class Pair(NamedTuple):
        a: Row
        b: Row = tensor(2)

    pair = Pair(tensor(2))
    with refused(ShapeError, "Pair: b"):
        Pair(tensor(3))
    with refused(ShapeError):
        pair._replace(b=tensor(3))


def test_a_typed_dict_cannot_check_its_own_construction():
    with refused(TypeError, "a TypedDict builds a plain dict"):
        checked(TypedDict("Feed", {"a": Row}))


@pytest.mark.parametrize("order", ["outside", "inside", "class"])
def test_descriptors(order):
    def both(descriptor):
        return {
            "outside": lambda f: checked(descriptor(f)),
            "inside": lambda f: descriptor(checked(f)),
            "class": descriptor,
        }[order]

    class Layer:
        size = 2

        @both(classmethod)
        def build(cls, x: Float32[Tensor, "{cls.size}"]) -> Self:
            return cls()

        @both(staticmethod)
        def static(x: Float32[Tensor, "2"]): ...

        @both(property)
        def row(self) -> Float32[Tensor, "{self.size}"]:
            return tensor(2)

        @both(functools.cached_property)
        def cached(self) -> Float32[Tensor, "{self.size}"]:
            return tensor(2)

    if order == "class":
        checked(Layer)
    layer = Layer.build(tensor(2))
    layer.static(layer.row)
    layer.size = 3
    for wrong in (
        lambda: Layer.build(tensor(3)),
        lambda: Layer.static(tensor(3)),
        lambda: layer.row,
        lambda: layer.cached,
    ):
        with refused(ShapeError):
            wrong()


def test_setters_operators_and_context_managers():
    @checked
    class Cache:
        length = 0

        @property
        def row(self): ...

        @row.setter
        def row(self, value: Float32[Tensor, "2"]): ...

        def __eq__(self, other: object) -> bool:
            return NotImplemented

        def grow(self) -> Float32[Tensor, "{self.length}"]:
            self.length += 1
            return tensor(self.length)

        @contextlib.contextmanager
        def opened(self) -> "Iterator[int]":
            yield 1

    cache = Cache()
    assert cache != 1
    assert [len(cache.grow()), len(cache.grow())] == [1, 2]
    with cache.opened(), refused(ShapeError):
        cache.row = tensor(3)


NEW_SYNTAX = """
type Vector[N] = Float32[Tensor, "N"]
type Nest = Vector[Literal[2]] | list[Nest]

@checked
@dataclass
class Dense[A: int, B: int]:
    weight: Float32[Tensor, "A B"]

    def __call__[T](self, x: Vector[A], nest: Nest, tag: T) -> T:
        return tag
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type statement")
@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_type_parameter_syntax(header, tmp_path, monkeypatch):
    imports = "from dataclasses import dataclass\nfrom typing import Literal\n"
    imports += "from shapeful import Float32, Tensor, checked\n"
    name = f"new_syntax_{len(header)}"
    (tmp_path / f"{name}.py").write_text(f"{header}\n{imports}{NEW_SYNTAX}")
    monkeypatch.syspath_prepend(tmp_path)
    dense = __import__(name).Dense(tensor(4, 8))
    assert dense(tensor(4), [[tensor(2)]], "a") == "a"
    with refused(ShapeError, "A = 4"):
        dense(tensor(8), [], "a")
    with refused(ShapeError, "nest[0][0]"):
        dense(tensor(4), [[tensor(3)]], "a")
