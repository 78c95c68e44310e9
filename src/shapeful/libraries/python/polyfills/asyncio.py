"""A coroutine runs when it is called, and stands for its result."""

from collections.abc import Callable
from typing import Any


def run(main: Any, **_: Any) -> Any:
    return main


def wait_for(coroutine: Any, timeout: Any) -> Any:
    return coroutine


def gather(*coroutines: Any) -> list[Any]:
    return list(coroutines)


def sleep(delay: Any, result: Any = None) -> Any:
    return result


def to_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)
