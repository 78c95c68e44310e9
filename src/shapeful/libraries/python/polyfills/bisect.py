from typing import Any


def bisect_left(items: Any, value: Any) -> int:
    return sum(each < value for each in items)


def bisect_right(items: Any, value: Any) -> int:
    return sum(each <= value for each in items)


bisect = bisect_right


def insort(items: Any, value: Any) -> None:
    items.insert(bisect_right(items, value), value)
