"""The parts of a report that are cached. They are apart from it so that they load at once."""

from collections.abc import Collection, Iterable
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
    remedy: str = "State its shape with an annotation or `sf.expect`"
    """What would restore it. Empty if the reason says so already."""

    def __str__(self) -> str:
        return f"{self.reason}. {self.remedy}" if self.remedy else self.reason


class Subject(NamedTuple):
    """What coverage counts: a line's arrays, a model call or a return annotation."""

    file: str
    line: int
    name: str
    """Empty for a line's arrays."""


class Visit(NamedTuple):
    """How a subject fared when one function, or a top level, was checked."""

    subject: Subject
    entry: str
    """That function, as `file:line`. Empty for a top level."""
    loss: Loss | None
    is_counted: bool = True
    """False for an unknown value that may well be no array."""


def settle(visits: Iterable[Visit], called: Collection[str]) -> dict[Subject, Loss | None]:
    """Where each subject was lost. It is known, or proved, if it was so on every visit.

    A function that is checked alone may know nothing of its arguments. So if other code has
    `called` it, what it lost alone is not held against it:

        def halve(x): return x / 2      # known
        halve(np.ones(3))
    """
    by_subject: dict[Subject, list[Visit]] = {}
    for visit in visits:
        by_subject.setdefault(visit.subject, []).append(visit)
    settled = {}
    for subject, found in sorted(by_subject.items()):
        kept = [each for each in found if not each.loss or each.entry not in called] or found
        if any(each.is_counted for each in kept):
            settled[subject] = next((each.loss for each in kept if each.loss), None)
    return settled
