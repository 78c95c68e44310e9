import asyncio
import contextlib
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator

from jaxtyping import Float32

from shapeful import ShapeError, Tensor, checked, expect
from tests.checked.helpers import refused, tensor

Row = Float32[Tensor, "n"]


def test_coroutines_keep_their_own_bindings():
    @checked
    async def f(x: Row, size: int) -> Row:
        await asyncio.sleep(0)
        expect(x, Row)
        return tensor(size)

    async def main():
        calls = [f(tensor(2), 2), f(tensor(3), 3), f(tensor(2), 3), f(1, 1)]
        return await asyncio.gather(*calls, return_exceptions=True)

    assert inspect.iscoroutinefunction(f)
    assert list(map(type, asyncio.run(main()))) == [Tensor, Tensor, ShapeError, TypeError]


def test_each_yielded_item():
    closed = []

    @checked
    def batches(x: Row) -> Iterator[Float32[Tensor, "b n"]]:
        try:
            yield from (tensor(4, 2), tensor(1, 2), tensor(4, 3))
        finally:
            closed.append(True)

    assert inspect.isgeneratorfunction(batches)
    items = batches(tensor(2))
    assert [len(next(items)), len(next(items))] == [4, 1]
    with refused(ShapeError, 'batches: an item of the result "4 3" has 3 on axis 1'):
        next(items)
    assert closed


def test_send_throw_and_return():
    @checked
    def echo(x: Row, last) -> Generator[Row, Row, Row]:
        try:
            yield (yield x)
        except KeyError:
            yield x
        return last

    items = echo(tensor(2), tensor(2))
    next(items)
    assert items.send(tensor(2)).shape == items.throw(KeyError()).shape == (2,)
    assert list(items) == []
    items = echo(tensor(2), tensor(3))
    next(items)
    with refused(ShapeError, "the value sent to"):
        items.send(tensor(3))
    items = echo(tensor(2), tensor(3))
    next(items), items.send(tensor(2))
    with refused(ShapeError, "the returned value"):
        next(items)


def test_a_context_manager():
    @contextlib.contextmanager
    @checked
    def opened(x: Row) -> Iterator[Row]:
        with contextlib.suppress(KeyError):
            yield x

    with opened(tensor(2)) as x:
        raise KeyError
    assert x.shape == (2,)


def test_iterators_that_are_passed_or_returned():
    @checked
    def first(x: Row, rows: Iterable[Row]):
        return next(iter(rows))

    @checked
    def lazily(x: Row) -> Iterator[Row]:
        return map(tensor, (2, 3))

    rows = (tensor(size) for size in (2, 2, 3))
    first(tensor(2), rows), first(tensor(2), rows)
    with refused(ShapeError, "an item of rows"):
        first(tensor(2), rows)
    with refused(ShapeError, "an item of the result"):
        list(lazily(tensor(2)))


def test_async_generators():
    events = []

    @checked
    async def echo(x: Row) -> AsyncGenerator[Row, int]:
        try:
            yield tensor((yield x))
        except KeyError:
            yield x
        finally:
            events.append("closed")

    @checked
    async def count(x: Row, rows: AsyncIterator[Row]) -> int:
        return len([row async for row in rows])

    async def source():
        yield tensor(2)

    async def main():
        items = echo(tensor(2))
        await anext(items)
        await items.athrow(KeyError())
        await items.aclose()
        items = echo(tensor(2))
        await anext(items)
        with refused(ShapeError, "echo: an item of the result"):
            await items.asend(3)
        assert await count(tensor(2), source()) == 1
        with refused(ShapeError, "count: an item of rows"):
            await count(tensor(3), source())

    assert inspect.isasyncgenfunction(echo)
    asyncio.run(main())
    assert events == ["closed"] * 2
