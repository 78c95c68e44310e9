from collections.abc import Callable, Iterable, Iterator
from typing import Any


def _joined(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    for each in iterables:
        yield from each


def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return _joined(iterables)


chain.from_iterable = _joined  # type: ignore[attr-defined]


def pairwise(iterable: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    items = list(iterable)
    return zip(items, items[1:], strict=False)  # noqa: RUF007


def starmap(function: Callable[..., Any], iterable: Iterable[Any]) -> Iterator[Any]:
    return (function(*args) for args in iterable)


def accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total = initial
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total


def zip_longest(*iterables: Iterable[Any], fillvalue: Any = None) -> Iterator[tuple[Any, ...]]:
    columns = [list(each) for each in iterables]
    for at in range(max(len(column) for column in columns)):
        yield tuple(column[at] if at < len(column) else fillvalue for column in columns)


def batched(iterable: Iterable[Any], n: int) -> Iterator[tuple[Any, ...]]:
    items = tuple(iterable)
    return (items[at : at + n] for at in range(0, len(items), n))
