"""What an annotation may read from an argument: `heads`, `self.width`, `x.shape[0]`, `len(xs)`."""

import operator
import re
from typing import Any, Final

from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.errors import ShapeError
from shapeful.runtime.stand_ins import StandIn


class Path:
    """A chain of attributes and indices, whose form the shape parser has already checked."""

    def __init__(self, text: str) -> None:
        self.text: Final = text
        """As the annotation's symbol spells it, with the braces if it has them."""
        bare = text.strip("{}")
        self._measured = bare.startswith("len(")
        root, *steps = re.split(r"[.\[]", bare[4:-1] if self._measured else bare)
        self.root: Final[str] = root
        self._steps = [int(step[:-1]) if step[-1] == "]" else step for step in steps]
        self.is_name: Final = bare == root

    def value(self, root: Any) -> object:
        try:
            for step in self._steps:
                root = root[step] if isinstance(step, int) else getattr(root, step)
            return len(root) if self._measured else root
        except (AttributeError, LookupError, TypeError) as error:
            raise ShapeError(f"cannot read {self.text} for an annotation: {error}") from None

    def size(self, root: object) -> Size:
        """Unknown for None, which an optional argument may be."""
        value: Any = None if root is None else self.value(root)
        value = value.plain() if isinstance(value, StandIn) else value
        if value is None or isinstance(value, Expr):
            return UNKNOWN if value is None else value
        try:
            return operator.index(value)
        except TypeError:
            raise ShapeError(
                f"{self.text} is {type(value).__name__}, but a size must be an int"
            ) from None
