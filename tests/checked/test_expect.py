import asyncio
from typing import Literal

import numpy as np
import pytest
from jaxtyping import Float32

from shapeful import DTypeError, Reverse, ShapeError, Tensor, checked, expect, reveal_shape
from tests.checked.helpers import array, refused, tensor

Row = Float32[Tensor, "n"]


def test_a_checked_cast():
    x = array(2, 2)
    assert expect(x, Float32[np.ndarray, "n n"]) is x
    with refused(ShapeError, 'expect: the value "2 2" has 2 on axis 1, but "n 3" needs 3'):
        expect(x, Float32[np.ndarray, "n 3"])
    with refused(DTypeError):
        expect(x.astype(int), Float32[np.ndarray, "..."])
    with refused(TypeError, "convert it with shapeful.tensor"):
        expect(x, Float32[Tensor, "n n"])
    with refused(ShapeError, "the value[1]"):
        expect([tensor(2), tensor(3)], list[Row])


def test_local_variables():
    heads, x = 2, tensor(2, 3)
    expect(x, Float32[Tensor, "{heads} _"])
    expect(x.T, Reverse[Tensor, "x"])
    with refused(ShapeError, f"{{heads}} = {heads}"):
        expect(x, Float32[Tensor, "_ {heads}"])
    with refused(TypeError, "tails, which is no variable here"):
        expect(x, Float32[Tensor, "_ {tails}"])


def test_the_names_of_the_call_must_agree():
    @checked
    def plain(x: Row, y):
        expect(y, Row)

    @checked
    def comprehension(x: Row, y):
        return [expect(each, Row) for each in [y]]

    @checked
    def generator(x: Row, y):
        yield
        yield expect(y, Row)

    @checked
    async def coroutine(x: Row, y):
        await asyncio.sleep(0)
        expect(y, Row)

    @checked
    async def async_generator(x: Row, y):
        yield expect(y, Row)

    async def drain(x, y):
        return [each async for each in async_generator(x, y)]

    for run in (
        plain,
        comprehension,
        lambda *args: list(generator(*args)),
        lambda *args: asyncio.run(coroutine(*args)),
        lambda *args: asyncio.run(drain(*args)),
    ):
        run(tensor(2), tensor(2))
        with refused(ShapeError, "n = 2 from x"):
            run(tensor(2), tensor(3))


def test_other_names_and_other_functions_bind_anew():
    def helper(y):
        return expect(y, Row)

    @checked
    def f(x: Row) -> Float32[Tensor, "t"]:
        for size in (3, 4):
            expect(tensor(size), Float32[Tensor, "t"])
        return helper(tensor(5))

    assert f(tensor(2)).shape == (5,)


def test_what_is_revealed_can_be_pasted(capsys):
    values = (tensor(2, 3, axes=("Batch", None), denotation="Image"), [array(4)])
    assert reveal_shape(values) is values
    printed = capsys.readouterr().err.removeprefix("Runtime shape is ")
    assert printed == (
        'tuple[Float32[Tensor[Literal["Image"]], "Batch=2 3"], list[Float32[np.ndarray, "4"]]]\n'
    )
    expect(values, eval(printed, {**globals(), "Literal": Literal}))


def test_powers_are_worked_out():
    table = Float32[Tensor, "n 2**n"]
    assert expect(tensor(3, 8), table).shape == (3, 8)
    with pytest.raises(ShapeError, match=r'"n 2\*\*n" needs 2\*\*n = 8'):
        expect(tensor(3, 6), table)
