import collections
import enum
import io
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NoReturn,
    NotRequired,
    Optional,
    Protocol,
    TextIO,
    TypedDict,
    TypeVar,
    Union,
    Unpack,
)

import numpy as np
import numpy.typing as npt
import pytest
from beartype.vale import Is
from jaxtyping import Float32, Int64
from typing_extensions import TypeAliasType

from shapeful import DTypeError, ShapeError, Tensor, checked
from tests.checked.helpers import array, refused, taking, tensor

Row = Float32[np.ndarray, "n"]
Grid = Float32[np.ndarray, "n m"]
Tree = Union[Row, list["Tree"]]  # noqa: UP007
T = TypeVar("T")
TWO, THREE = array(2), array(3)


class Colour(enum.Enum):
    RED = 1


class Closing(Protocol):
    def close(self): ...


class Pair(NamedTuple):
    a: Row
    b: Row


class Feed(TypedDict):
    a: Row
    b: "NotRequired[Row]"


class Box(Generic[T]):
    item: T

    def __init__(self, item):
        self.item = item


@pytest.mark.parametrize(
    ("hint", "good", "bad"),
    [
        (float, 1, "1"),
        (int | None, None, 1.0),
        (Optional[str], "a", 1),  # noqa: UP045
        (Literal["a", 2], "a", "b"),
        (Literal["a"] | list[int], [1], "b"),
        (Colour, Colour.RED, 1),
        (Callable[[Row], Row], len, 1),
        (type[Exception], KeyError, int),
        (Closing, io.StringIO(), 1),
        (TextIO, sys.__stderr__, 1),
        (NewType("Id", int), 1, "1"),
        (TypeVar("N", bound=int), 1, "1"),
        (TypeVar("S", str, bytes), b"", 1),
        (Annotated[int, "a note"], 1, "1"),
        (Annotated[int, Is[lambda n: n > 0]], 1, 0),
        (Annotated[Row, Is[lambda x: x.sum() == 0]], TWO, TWO + 1),
        (npt.NDArray[np.floating[Any] | np.bool_], TWO, [1.0]),
        (np.ndarray[Any, Any], TWO, [1.0]),
        (list[int], [1] * 50, [1] * 49 + ["1"]),
        (list[Any], [1], (1,)),
        (list, [1], (1,)),
        (set[str], {"a"}, {"a", 1}),
        (dict[str, int], {"a": 1}, {"a": 1, 2: 2}),
        (collections.Counter[str], collections.Counter("ab"), collections.Counter([1])),
        (Sequence[int], range(10**12), "ab"),
        (Iterable[int], iter([1]), [1, "1"]),
        (tuple, (1,), [1]),
        (tuple[()], (), (1,)),
        (tuple[int, str], (1, "a"), (1, "a", 2)),
        (tuple[int, str], (1, "a"), [1, "a"]),
        (tuple[int, ...], (1, 2), (1, None)),
        (tuple[str, *tuple[int, ...], str], ("a", 1, 2, "b"), ("a", 1)),
        (Pair, Pair(TWO, TWO), (TWO, TWO)),
        (Feed, {"a": TWO}, {"b": TWO}),
    ],
)
def test_ordinary_hints(hint, good, bad):
    f = taking(hint)
    for _ in range(2):
        assert f(good) is good
        with refused(TypeError, "f: "):
            f(bad)


@pytest.mark.parametrize(
    ("hint", "build", "name"),
    [
        (list[Row], lambda a, b: [a] * 30 + [b], "x[30]"),
        (tuple[Row, Row], lambda a, b: (a, b), "x[1]"),
        (tuple[Row, ...], lambda a, b: (a, b), "x[1]"),
        (Sequence[Row], lambda a, b: collections.UserList([a, b]), "x[1]"),
        (Iterable[Row], lambda a, b: {1: a, 2: b}.values(), "x[1]"),
        (collections.deque[Row], lambda a, b: collections.deque([a, b]), "x[1]"),
        (Mapping[str, Row], lambda a, b: {"a": a, "b": b}, "x['b']"),
        (dict[int, list[tuple[Row, int]]], lambda a, b: {1: [(a, 0)], 2: [(b, 0)]}, "x[2][0][0]"),
        (list[Row | None] | None, lambda a, b: [a, None, b], "x[2]"),
        (Pair, Pair, "x.b"),
        (Feed, lambda a, b: {"a": a, "b": b}, "x['b']"),
        (Tree, lambda a, b: [a, [[b]]], "x[1][0][0]"),
        (list[Box[Row]], lambda a, b: [Box(a), Box(b)], "x[1].item"),
        (TypeAliasType("Rows", list[Row]), lambda a, b: [a, b], "x[1]"),
        (TypeAliasType("Two", tuple[T, T], type_params=(T,))[Row], lambda a, b: (a, b), "x[1]"),
    ],
)
def test_every_item_shares_the_names(hint, build, name):
    def f(x): ...

    f.__annotations__ = {"x": hint}
    f = checked(f)
    for _ in range(2):
        f(build(TWO, TWO))
        f(build(THREE, THREE))
        with refused(ShapeError, f'f: {name} "3" has 3 on axis 0'):
            f(build(TWO, THREE))


def test_numpys_own_dtype_hints():
    for hint in (npt.NDArray[np.float32], np.ndarray[tuple[int], np.dtype[np.float32]]):
        f = taking(hint)
        f(TWO)
        with refused(DTypeError, "f: x is float64, but must be float32"):
            f(np.zeros(2))


def test_an_underscore_lets_items_differ():
    f = taking(list[Float32[Tensor, "_ d"]])
    f([tensor(n, 2) for n in range(600)])
    with refused(ShapeError, "x[1]"):
        f([tensor(1, 2), tensor(2, 3)])


def test_a_list_that_changes_is_checked_again():
    f, rows = taking(list[Row]), [TWO]
    f(rows)
    rows.append(THREE)
    with refused(ShapeError):
        f(rows)


def test_each_record_has_names_of_its_own():
    @checked
    def f(a: Pair, b: Pair, c: Row): ...

    assert f(Pair(TWO, TWO), Pair(THREE, THREE), array(4)) is None


def test_unpacked_keywords():
    @checked
    def f(**feed: Unpack[Feed]): ...

    f(a=TWO, b=TWO)
    with refused(ShapeError):
        f(a=TWO, b=THREE)
    with refused(TypeError, "feed has no key 'a'"):
        f(b=TWO)


def test_a_union_takes_the_member_that_fits_the_whole_call():
    Either = Float32[np.ndarray, "a"] | Float32[np.ndarray, "b"]

    @checked
    def f(x: Either, a: Float32[np.ndarray, "a"], result) -> Float32[np.ndarray, "b"]:
        return result

    f(TWO, TWO, array(9))
    f(THREE, TWO, THREE)
    with refused(ShapeError):
        f(THREE, TWO, TWO)


def test_a_union_reports_each_member():
    f = taking(Row | Grid | None)
    f(TWO), f(array(2, 3)), f(None)
    with refused(ShapeError, 'but "n" has 1 axis; and x "1 2 3" has 3 axes, but "n m" has 2'):
        f(array(1, 2, 3))
    with refused(DTypeError):
        f(array(2, dtype=np.int8))
    with refused(TypeError, "x is str 'a', but must be Float32"):
        f("a")
    taking(Float32[Tensor | np.ndarray, "2"] | Int64[Tensor, "2"])(tensor(2))


def test_many_open_unions_stay_cheap():
    f = taking(list[Float32[np.ndarray, "_ n"] | Float32[np.ndarray, "_ _"] | Row])
    assert len(f([array(rows, 2) for rows in range(200)])) == 200


def test_a_value_that_contains_itself():
    @checked
    def f(x: Tree): ...

    loop = []
    loop.append(loop)
    with refused(TypeError, "f: a value contains itself"):
        f(loop)


def test_results_that_never_come():
    @checked
    def f() -> NoReturn: ...

    with refused(TypeError, "the result is None, but must be NoReturn"):
        f()


@pytest.mark.parametrize("hint", [3, [int], len, Float32])
def test_what_is_no_hint_is_refused(hint):
    with pytest.raises(TypeError, match="f: "):
        taking(hint)(1)
