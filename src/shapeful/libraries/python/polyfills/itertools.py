from collections.abc import Callable, Iterable, Iterator
from typing import Any


def _joined(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    for each in iterables:
        yield from each


def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return _joined(iterables)


chain.from_iterable = _joined  # type: ignore[attr-defined]


def pairwise(iterable: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    last: tuple[Any, ...] = ()
    for item in iterable:
        for previous in last:
            yield previous, item
        last = (item,)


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


def batched(iterable: Iterable[Any], n: int, *, strict: bool = False) -> Iterator[tuple[Any, ...]]:
    items = tuple(iterable)
    return (items[at : at + n] for at in range(0, len(items), n))


def compress(data: Iterable[Any], selectors: Iterable[Any]) -> Iterator[Any]:
    return (item for item, wanted in zip(data, selectors, strict=False) if wanted)


def filterfalse(function: Any, iterable: Iterable[Any]) -> Iterator[Any]:
    return (item for item in iterable if not (item if function is None else function(item)))


def takewhile(predicate: Callable[[Any], Any], iterable: Iterable[Any]) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


def dropwhile(predicate: Callable[[Any], Any], iterable: Iterable[Any]) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        if not (dropping := dropping and predicate(item)):
            yield item


def groupby(iterable: Iterable[Any], key: Any = None) -> Iterator[tuple[Any, Iterator[Any]]]:
    groups: list[tuple[Any, list[Any]]] = []
    for item in iterable:
        label = item if key is None else key(item)
        if not groups or groups[-1][0] != label:
            groups.append((label, []))
        groups[-1][1].append(item)
    return ((label, iter(items)) for label, items in groups)


def tee(iterable: Iterable[Any], n: int = 2) -> tuple[Iterator[Any], ...]:
    items = tuple(iterable)
    return tuple(iter(items) for _ in range(n))
