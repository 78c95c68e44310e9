"""The types of OpenCV's calls. An error is one that both OpenCV 4 and OpenCV 5 would raise.

    cv2.resize(image, (256, 144))     # "h w 3" gives "144 256 3"

`images` has the table, the other modules fill it, and `library` joins it to the interpreter.
"""

from shapeful.libraries.opencv import colours, geometry, points  # noqa: F401
from shapeful.libraries.opencv.constants import CONSTANTS
from shapeful.libraries.opencv.images import TABLE

__all__ = ["CONSTANTS", "TABLE"]
