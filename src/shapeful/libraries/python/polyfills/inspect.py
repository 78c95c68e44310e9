import inspect
from typing import Any


class _empty:
    pass


class Parameter:
    POSITIONAL_ONLY, POSITIONAL_OR_KEYWORD, VAR_POSITIONAL, KEYWORD_ONLY, VAR_KEYWORD = range(5)
    empty = _empty

    def __init__(self, name: str, kind: int, *, default: Any = _empty, annotation: Any = _empty):
        self.name, self.kind, self.default, self.annotation = name, kind, default, annotation


class Signature:
    empty = _empty

    def __init__(self, parameters: Any = (), *, return_annotation: Any = _empty) -> None:
        self.parameters = {each.name: each for each in parameters}
        self.return_annotation = return_annotation


def signature(obj: Any, **_: Any) -> Signature:
    unknown: Any = inspect.get_annotations  # It has no rule, so what it gives is unknown.
    listed = inspect._parameters(obj)  # type: ignore[attr-defined]
    return Signature(
        [
            Parameter(name, kind, default=defaults[0] if defaults else _empty, annotation=unknown())
            for name, kind, defaults in listed
        ],
        return_annotation=unknown(),
    )


def unwrap(func: Any) -> Any:
    return unwrap(func.__wrapped__) if hasattr(func, "__wrapped__") else func
