"""Work runs when it is submitted. The order in which it ends is not known."""

import copy
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any


class Future:
    _result: Any

    def result(self, timeout: Any = None) -> Any:
        return self._result


class ThreadPoolExecutor:
    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        future = Future()
        future._result = function(*args, **kwargs)
        return future

    def map(self, function: Callable[..., Any], *iterables: Any, **_: Any) -> Iterator[Any]:
        return iter(list(map(function, *iterables)))

    def shutdown(self, *_: Any, **__: Any) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class ProcessPoolExecutor(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(function, *copy.deepcopy(args), **copy.deepcopy(kwargs))

    def map(self, function: Callable[..., Any], *iterables: Any, **_: Any) -> Iterator[Any]:
        return super().map(function, *[copy.deepcopy(list(each)) for each in iterables])


def as_completed(futures: Iterable[Future], timeout: Any = None) -> Iterator[Future]:
    listed = list(futures)
    random.shuffle(listed)
    return iter(listed)
