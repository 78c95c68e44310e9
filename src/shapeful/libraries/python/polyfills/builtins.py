from collections.abc import Callable, Iterable, Iterator
from typing import Any


def enumerate(iterable: Iterable[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    for item in iterable:
        yield start, item
        start += 1


def map(function: Callable[..., Any], *iterables: Iterable[Any]) -> Iterator[Any]:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*items) for items in zip(*iterables, strict=False))


def filter(function: Callable[[Any], Any] | None, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if (item if function is None else function(item)))


def _by_next(source: Any) -> Iterator[Any]:
    advance = source.__next__ if hasattr(source, "__next__") else source.__anext__
    while True:
        try:
            item = advance()
        except (StopIteration, StopAsyncIteration):
            return
        yield item


def _backwards(items: list[Any], count: int) -> Iterator[Any]:
    for at in range(count - 1, -1, -1):
        if at >= len(items):
            return
        yield items[at]


def _by_index(source: Any) -> Iterator[Any]:
    at = 0
    while True:
        try:
            item = source[at]
        except IndexError:
            return
        yield item
        at += 1


class _ModuleNames:
    """`dir(module)`, which programs ask whether it has a name."""

    def __init__(self, module: object) -> None:
        self.module = module

    def __contains__(self, name: str) -> bool:
        return hasattr(self.module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self.module))


class dict_methods:
    def popitem(self: Any) -> tuple[Any, Any]:
        if not self:
            raise KeyError
        key = list(self)[-1]
        return key, self.pop(key)


class frozenset_methods:
    def __xor__(self: Any, other: Any) -> Any:
        return (self - set(other)) | (set(other) - self)

    symmetric_difference = __xor__

    def __lt__(self: Any, other: Any) -> Any:
        return self <= other and not other <= self

    def __gt__(self: Any, other: Any) -> Any:
        return other <= self and not self <= other


class set_methods(frozenset_methods):
    def remove(self: Any, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self.discard(key)

    def pop(self: Any) -> Any:
        key = next(iter(self))
        self.discard(key)
        return key

    def __iand__(self: Any, other: Any) -> Any:
        self -= self - set(other)
        return self

    def __ixor__(self: Any, other: Any) -> Any:
        common = self & other
        self |= other
        self -= common
        return self
