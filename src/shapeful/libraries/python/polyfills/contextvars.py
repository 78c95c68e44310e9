from typing import Any


class ContextVar:
    def __init__(self, name: str, **default: Any) -> None:
        self.name, self._values = name, tuple(default.values())

    def get(self, *default: Any) -> Any:
        return (*self._values, *default)[0]

    def set(self, value: Any) -> Any:
        token, self._values = self._values, (value,)
        return token

    def reset(self, token: Any) -> None:
        self._values = token
