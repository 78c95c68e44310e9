from collections.abc import Callable
from functools import wraps
from typing import Any


def _managed(function: Callable[..., Any], manager: Callable[[Any], Any]) -> Callable[..., Any]:
    @wraps(function)
    def make(*args: Any, **kwargs: Any) -> Any:
        return manager(function(*args, **kwargs))

    return make


class nullcontext:
    def __init__(self, enter_result: Any = None) -> None:
        self.enter_result = enter_result

    def __enter__(self) -> Any:
        return self.enter_result

    def __exit__(self, *_: object) -> None:
        return None


class ContextDecorator:
    def __call__(self: Any, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def inner(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return inner


class _GeneratorContextManager_methods:
    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function


class suppress:
    def __init__(self, *exceptions: type[BaseException]) -> None:
        self.exceptions = exceptions

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: Any, *_: object) -> bool:
        return kind is not None and issubclass(kind, self.exceptions)
