"""Checking and showing the type of one value."""

from typing import TypeVar

T = TypeVar("T")


def expect(value: T, annotation: object) -> T:
    raise NotImplementedError


def reveal_shape(value: T) -> T:
    raise NotImplementedError
