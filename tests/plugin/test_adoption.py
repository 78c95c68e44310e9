"""mypy's own messages are the same with the plugin as without it."""

import shutil
import sysconfig
from pathlib import Path
from textwrap import dedent

import pytest

from tools.check_adoption import compare

STANDARD_MODULES = ("bisect", "calendar", "heapq", "shlex", "textwrap")
OTHER_ARRAYS = """
    from collections.abc import Callable
    from dataclasses import dataclass
    from typing import Any, Generic, TypeAlias, TypeVar, cast

    import jaxtyping as jt
    import numpy as np
    from jaxtyping import AbstractDtype, Float, Float32, Int, Key, PyTree, Shaped, jaxtyped

    T = TypeVar("T")

    class Array:
        shape: tuple[int, ...]
        def __matmul__(self, other: "Array") -> "Array": return self

    class Foreign:
        def __array__(self) -> np.ndarray: return np.zeros(1)

    def mixed(x: Foreign, y: Float32[np.ndarray, "n"]) -> None:
        reveal_type(x + y)

    class Box(Generic[T]): ...

    class Bytes(AbstractDtype):
        dtypes = ["uint8", "int8"]

    Image = Float[Array, "c h w"]
    Batch: TypeAlias = Float[Image, "*b"]
    Either = Float[Array, "n m"] | Int[Array, "n m"]

    @dataclass
    class State:
        x: Float[Array, "n d"]
        key: Key[Array, ""] | None = None

    @jaxtyped(typechecker=None)
    def product(a: Float[Array, "n k"], b: jt.Float32[Array, "k m"]) -> Float[Array, "n m"]:
        return a @ b

    def same(x: Shaped[T, "..."]) -> Shaped[T, "..."]:
        return x

    def uses(x: Batch, y: Either, z: Float["Array", " n"], box: Int[Box[str], "a b"]) -> None:
        reveal_type((x, y, z, box, same(1), product(z, x), State(x).key))
        reveal_type(cast(Float[Array, "a b"], 1))
        product(x, "text")
        x.missing

    def loose(x: Float[Any, "a b"], f: Callable[[Image], list[Image]], n: Float[float, ""]) -> int:
        reveal_type((x, f, n))
        return f(x)

    def odd_strings(x: Float[Array, "a-b {self.n+1} min(a,b) ?k #*c"]) -> Float32[Array, "a ... b"]:
        return x

    def trees(tree: PyTree[Float[Array, "?n d"], "T"], plain: PyTree[int]) -> None:
        reveal_type((tree, plain))

    def custom(x: Bytes[Array, "h w"]) -> None:
        reveal_type(x)

    def tests(x: object) -> None:
        if isinstance(x, Image):
            reveal_type(x)
"""
NUMPY = """
    import numpy as np

    def plain(x: np.ndarray[tuple[int, int], np.dtype[np.float32]]) -> None:
        x = x.reshape(-1)
        np.zeros(2) + np.zeros(3)
        x.missing
"""
SIZE_PARAMETERS = """
    from dataclasses import dataclass
    from typing import Generic, NamedTuple, TypeVar

    import numpy as np
    from jaxtyping import Float32

    N = TypeVar("N", bound=int)
    M = TypeVar("M")
    T = TypeVar("T")

    @dataclass
    class Linear(Generic[N, M]):
        weight: Float32[np.ndarray, "N M"]

    class Pair(NamedTuple, Generic[N]):
        left: Float32[np.ndarray, "N"]

    class Stack(Generic[N, T]):
        def __init__(self, *items: T) -> None: ...

    def load(weight: Float32[np.ndarray, "N M"]) -> Linear[N, M]:
        return Linear(weight)

    def use(weight: Float32[np.ndarray, "2 3"], bare: Linear) -> None:  # excused
        made = Linear(weight)  # excused
        loaded = load(weight)  # excused
        pair: Pair = Pair(weight[0])  # excused
        full = Stack("a")  # excused
        empty = Stack()
"""


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    package = tmp_path_factory.mktemp("site") / "package"
    package.mkdir()
    for name in STANDARD_MODULES:
        shutil.copy(Path(sysconfig.get_path("stdlib"), f"{name}.py"), package)
    ours = {"__init__": "", "arrays": OTHER_ARRAYS, "plain": NUMPY, "sizes": SIZE_PARAMETERS}
    for name, text in ours.items():
        (package / f"{name}.py").write_text(dedent(text))
    return compare([package], tmp_path_factory.mktemp("copy"))


def test_mypys_own_messages_are_unchanged(comparison):
    assert len(comparison.before) > 300
    assert {"arg-type", "assignment", "attr-defined"} <= {each.code for each in comparison.before}
    assert [each for each in comparison.vanished if Path(each.file).stem != "sizes"] == []
    # `reveal_type` of an array gets a second note.
    new = [x for x in comparison.appeared if Path(x.file).stem != "arrays" or "[" not in x.text]
    assert new == []


def test_only_the_mistake_is_found(comparison):
    assert [(Path(x.file).stem, x.code) for x in comparison.findings] == [("plain", "shape")]


def test_size_parameters_alone_need_no_annotation(comparison):
    excused = [n for n, line in enumerate(SIZE_PARAMETERS.splitlines(), 1) if "# excused" in line]
    assert sorted(each.line for each in comparison.vanished) == excused
