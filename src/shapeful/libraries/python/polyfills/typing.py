from typing import Any


class NamedTuple_methods:
    def _asdict(self: Any) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self: Any, /, **changes: Any) -> Any:
        return type(self)(**{**self._asdict(), **changes})

    @classmethod
    def _make(cls: Any, items: Any) -> Any:
        return cls(*items)
