"""`@checked`: a function's or a class's annotations, enforced at run time."""

from typing import TypeVar

T = TypeVar("T")


def checked(target: T) -> T:
    raise NotImplementedError
