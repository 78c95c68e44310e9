from collections.abc import Callable
from functools import wraps
from typing import Any


def _managed(function: Callable[..., Any], manager: Callable[[Any], Any]) -> Callable[..., Any]:
    @wraps(function)
    def make(*args: Any, **kwargs: Any) -> Any:
        made = manager(function(*args, **kwargs))
        made._again = lambda: make(*args, **kwargs)
        return made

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
    def __call__(self: Any, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def inner(*args: Any, **kwargs: Any) -> Any:
            with self._again():
                return function(*args, **kwargs)

        return inner


class suppress:
    def __init__(self, *exceptions: type[BaseException]) -> None:
        self.exceptions = exceptions

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: Any, *_: object) -> bool:
        return kind is not None and issubclass(kind, self.exceptions)


class closing:
    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __enter__(self) -> Any:
        return self.thing

    def __exit__(self, *_: object) -> None:
        self.thing.close()


class ExitStack:
    def __init__(self) -> None:
        self._exits: list[Callable[..., Any]] = []

    def enter_context(self, manager: Any) -> Any:
        entered = manager.__enter__()
        self._exits.append(manager.__exit__)
        return entered

    def push(self, exit: Any) -> Any:
        self._exits.append(getattr(exit, "__exit__", exit))
        return exit

    def callback(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        def call(*_: object) -> None:
            function(*args, **kwargs)

        self._exits.append(call)
        return function

    def pop_all(self) -> Any:
        moved = ExitStack()
        moved._exits, self._exits = self._exits, []
        return moved

    def close(self) -> None:
        self.__exit__(None, None, None)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: Any) -> bool:
        exits, self._exits, swallowed = self._exits, [], False
        for each in reversed(exits):
            if each(*error) and error[0] is not None:
                error, swallowed = (None, None, None), True
        return swallowed
