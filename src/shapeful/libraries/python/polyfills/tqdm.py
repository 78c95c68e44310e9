from typing import Any


class tqdm:
    def __init__(self, iterable: Any = None, *_: Any, **__: Any) -> None:
        self.iterable = iterable

    def __iter__(self) -> Any:
        return iter(self.iterable)

    def __len__(self) -> int:
        return len(self.iterable)

    def __bool__(self) -> bool:
        return self.iterable is None or len(self) > 0

    def __enter__(self) -> Any:
        return self

    def _show(*_: Any, **__: Any) -> None:
        return None

    __exit__ = update = close = refresh = reset = write = _show
    set_description = set_description_str = set_postfix = set_postfix_str = _show


def trange(*bounds: int, **_: Any) -> tqdm:
    return tqdm(range(*bounds))
