"""Checking an iterator's items as they pass."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, Self

from shapeful.runtime.checks.specs import Stream

if TYPE_CHECKING:
    from shapeful.runtime.checks.contract import Call


def watched(call: "Call", stream: Stream, name: str, value: object) -> object:
    """The value, behind a proxy if it is an iterator."""
    for kind, proxy in _PROXIES:
        if isinstance(value, kind):
            return proxy(call, stream, name, value)
    return value


class _Proxy:
    def __init__(self, call: "Call", stream: Stream, name: str, inner: Any) -> None:
        self._call, self._stream, self._name, self._inner = call, stream, name, inner

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def _yielded(self, item: object) -> object:
        self._call.check(self._stream.yields, item, f"an item of {self._name}")
        return item

    def _sent(self, item: object) -> object:
        if item is not None:  # None is what `next` sends.
            self._call.check(self._stream.sends, item, f"the value sent to {self._name}")
        return item


class _Iterator(_Proxy):
    _ended = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> object:
        return self._advance(self._inner.__next__)

    def _advance(self, step: Callable[..., object], *arguments: object) -> object:
        _shapeful_call = self._call  # `expect` looks for this name.
        try:
            item = step(*arguments)
        except StopIteration as stop:
            # A generator that has already ended gives None, whatever it returned.
            if not self._ended:
                self._ended = True
                _shapeful_call.check(self._stream.returns, stop.value, "the returned value")
            raise
        return self._yielded(item)


class _Generator(_Iterator):
    def send(self, item: object) -> object:
        return self._advance(self._inner.send, self._sent(item))

    def throw(self, *error: object) -> object:
        return self._advance(self._inner.throw, *error)

    def close(self) -> object:
        return self._inner.close()


class _AsyncIterator(_Proxy):
    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[object]:
        return self._advance(self._inner.__anext__)

    async def _advance(self, step: Callable[..., Awaitable[object]], *arguments: object) -> object:
        _shapeful_call = self._call  # `expect` looks for this name.
        return self._yielded(await step(*arguments))


class _AsyncGenerator(_AsyncIterator):
    def asend(self, item: object) -> Awaitable[object]:
        return self._advance(self._inner.asend, self._sent(item))

    def athrow(self, *error: object) -> Awaitable[object]:
        return self._advance(self._inner.athrow, *error)

    async def aclose(self) -> None:
        await self._inner.aclose()


_PROXIES = (
    (Generator, _Generator),
    (Iterator, _Iterator),
    (AsyncGenerator, _AsyncGenerator),
    (AsyncIterator, _AsyncIterator),
)


def as_generator_function(start: Callable[..., Any]) -> Callable[..., Any]:
    """Frameworks ask `inspect` whether a function is a generator, so a wrapper must be one."""

    def generator(*args: object, **kwargs: object) -> Generator[object, object, object]:
        inner = start(*args, **kwargs)
        try:
            return (yield from inner)
        finally:
            inner.close()

    return generator


def as_async_generator_function(start: Callable[..., Any]) -> Callable[..., Any]:
    async def generator(*args: object, **kwargs: object) -> AsyncGenerator[object, object]:
        inner = start(*args, **kwargs)
        step = inner.asend(None)
        try:
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    sent = yield item
                except GeneratorExit:
                    raise
                except BaseException as error:
                    step = inner.athrow(error)
                else:
                    step = inner.asend(sent)
        finally:
            await inner.aclose()

    return generator
