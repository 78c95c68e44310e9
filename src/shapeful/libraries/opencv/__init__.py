"""The types of OpenCV's calls. An error is one that both OpenCV 4 and OpenCV 5 would raise."""

from shapeful.libraries.opencv import colours, geometry, points  # noqa: F401
from shapeful.libraries.opencv.constants import CONSTANTS
from shapeful.libraries.opencv.images import TABLE

__all__ = ["CONSTANTS", "TABLE"]
