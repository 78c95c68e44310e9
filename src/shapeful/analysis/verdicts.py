"""The parts of a report that are cached. They are apart from it so that they load at once."""

from typing import Literal, NamedTuple


class Span(NamedTuple):
    """A piece of source. Lines count from 1, and columns are UTF-8 offsets, as in `ast`."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int


class Finding(NamedTuple):
    span: Span
    code: str
    """Empty for a note, such as that of `reveal_shape`."""
    message: str
    severity: Literal["error", "note"] = "error"


class Loss(NamedTuple):
    """The place where a value stopped being known."""

    span: Span
    reason: str


class Proof(NamedTuple):
    """A model call or a return annotation. It is proved unless something was lost."""

    span: Span
    subject: str
    loss: Loss | None
