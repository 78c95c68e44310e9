from typing import Any


def track(sequence: Any, *_: Any, **__: Any) -> Any:
    return iter(sequence)
