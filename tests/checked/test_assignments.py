"""`self.x: Annotation = ...` in a checked method, and Python 3.14's unquoted forward names."""

import sys

import numpy as np
import pytest

import shapeful as sf
from shapeful import DTypeError, Float32, ShapeError, Tensor, checked


@checked
class Layer:
    def __init__(self, weight, bias, width: int):
        self.weight: Float32[Tensor, "{width} out"] = weight
        self.bias: Float32[Tensor, "out"] = bias


def test_attributes_agree_with_the_arguments_and_each_other():
    Layer(sf.ones((2, 3)), sf.ones(3), 2)
    with pytest.raises(ShapeError, match=r"^Layer: self.weight"):
        Layer(sf.ones((2, 3)), sf.ones(3), 4)
    with pytest.raises(ShapeError, match=r"self.bias .* from self.weight"):
        Layer(sf.ones((2, 3)), sf.ones(2), 2)
    with pytest.raises(DTypeError):
        Layer(sf.ones((2, 3), np.int64), sf.ones(3), 2)


def test_a_method_with_no_other_annotations_local_aliases_and_private_slots():
    Pair = Float32[Tensor, "2"]

    @checked
    class Point:
        __slots__ = ("__place", "name")

        def __init__(self, place, name):
            self.__place: Pair = place
            self.name: str = name

    Point(sf.ones(2), "a")
    with pytest.raises(ShapeError):
        Point(sf.ones(3), "a")
    with pytest.raises(TypeError, match=r"self.name is int"):
        Point(sf.ones(2), 1)


def test_only_what_a_call_sets_is_held_to_its_names():
    class Memory:
        first = None

        @checked
        def see(self, x: Float32[Tensor, "n"], last):
            if self.first is None:
                self.first: Float32[Tensor, "n"] = x
            self.last: Float32[Tensor, "n"] = last

    memory = Memory()
    memory.see(sf.ones(2), sf.ones(2))
    memory.see(sf.ones(3), sf.ones(3))
    with pytest.raises(ShapeError, match=r"self.last"):
        memory.see(sf.ones(3), sf.ones(2))


def test_what_cannot_be_read_after_the_call_fits_anything():
    @checked
    class Wide:
        def __init__(self, width: int, rows: int):
            width = hidden = width * 2
            self.rows = rows
            self.other: OnlyForTypeCheckers = None
            self.weight: Float32[Tensor, "{self.rows} {width} {hidden}"] = sf.ones(
                (3, width, hidden)
            )

    Wide(2, 3)
    with pytest.raises(ShapeError):
        Wide(2, 4)


FORWARD = """
from dataclasses import dataclass
import shapeful as sf
from shapeful import Float32, Tensor, checked

@checked
@dataclass
class Node:
    value: Row
    next: Node | None = None

    def after(self, value: Row) -> Node:
        return Node(value, self)

def make():
    @checked
    def first(x: Float32[Tensor, "n"], y: Later) -> Later:
        return y

    Later = Float32[Tensor, "n"]
    return first

Row = Float32[Tensor, "2"]
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_unquoted_forward_names(tmp_path, monkeypatch):
    (tmp_path / "forward.py").write_text(FORWARD)
    monkeypatch.syspath_prepend(tmp_path)
    import forward

    node, first = forward.Node(sf.ones(2)), forward.make()
    assert node.after(sf.ones(2)).next is node
    first(sf.ones(2), sf.ones(2))
    for wrong in (forward.Node, node.after, lambda y: first(sf.ones(2), y)):
        with pytest.raises(ShapeError):
            wrong(sf.ones(3))
