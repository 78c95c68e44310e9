"""The ways in which inference packages take an image in."""

from enum import Enum
from pathlib import Path
from typing import Union

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from shapeful import reveal_shape

Source = Union[str, np.ndarray, Path]  # noqa: UP007


class Colours(str, Enum):  # noqa: UP042
    GREY = "grey"
    RGB = "rgb"
    COLOUR = "rgb"


def _loaded(image):
    if not isinstance(image, Source.__args__):
        raise TypeError
    if image.ndim == 3:
        if image.shape[2] == 3:
            return image
        raise ValueError("it must have 3 channels")
    raise ValueError("it must have 3 axes")


def a_branch_that_returns_before_its_raise(image: UInt8[np.ndarray, "h w 3"]) -> None:
    reveal_shape(_loaded(image))  # N: UInt8[np.ndarray, "h w 3"]


def a_member_by_its_value() -> None:
    channels = 3 if Colours("rgb") is Colours.COLOUR else 1
    reveal_shape(np.zeros(channels, np.uint8))  # N: UInt8[np.ndarray, "3"]


def the_size_of_either_mode(image: Image.Image, grey: bool) -> None:
    image = image.convert("L") if grey else image.convert("RGB")
    reveal_shape(np.zeros((2, len(image.size)), np.uint8))  # N: UInt8[np.ndarray, "2 2"]
