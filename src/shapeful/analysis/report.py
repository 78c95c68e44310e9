"""What the analysis of one file gives to mypy, the command and the language server."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from shapeful.algebra.size import UNKNOWN, Size
from shapeful.algebra.types import TensorType
from shapeful.analysis.verdicts import Finding as Finding
from shapeful.analysis.verdicts import Loss as Loss
from shapeful.analysis.verdicts import Span as Span
from shapeful.analysis.verdicts import Visit

Listener: TypeAlias = Callable[[Collection[Finding]], None]
"""Is told of errors as they are found, and is called often. It may raise `Abandoned`."""


class Abandoned(BaseException):
    """Ends an analysis whose result is no longer wanted. The project stays usable."""


class Seen(NamedTuple):
    """An array, as it was at some moment."""

    kind: str
    """As users write it in an annotation: `np.ndarray`, `Tensor` or `torch.Tensor`."""
    type: TensorType

    def __str__(self) -> str:
        return self.type.annotation(self.kind)


@dataclass
class Site:
    """A name that a statement assigns, or a `return`, that held an array."""

    span: Span
    line: int
    """The statement's first."""
    name: str
    """`x`, `self.x` or `return`."""
    types: list[Seen] = field(default_factory=list)
    """Each distinct type with which it was reached."""
    also_unknown: bool = False
    """Whether it was also reached with a value that may be anything, which `types` leaves out."""


class Other(NamedTuple):
    """A value that is no array, in enough detail to show it or to annotate it."""

    kind: str
    """`None`, `bool`, `int`, `float`, `str`, `tuple` or `list`. Empty for anything else."""
    items: "tuple[tuple[Held, ...], ...]" = ()
    """What each item may be. If the length is unknown, one stands for all."""
    size: Size = UNKNOWN
    """An int's value, or the length of a tuple or a list."""


Held: TypeAlias = Seen | Other
Caller: TypeAlias = tuple[str, int] | None
"""The file and line of the outermost function or statement. None for a function checked alone."""


class Contents(NamedTuple):
    """All that a name, a `return`, a parameter or an expression held."""

    span: Span
    name: str
    """As in a `Site`, and otherwise empty."""
    by_caller: dict[Caller, list[Held]]


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    """Those in the file, in order. `unknown-shape` and ignored ones are included."""
    values: list[Site] = field(default_factory=list)
    """In every file where the analysis went."""
    contents: list[Contents] = field(default_factory=list)
    """In the project's own files, if it was made `with_contents`."""
    visits: list[Visit] = field(default_factory=list)
    """To the lines of the user's files, and to model calls and return annotations anywhere."""
    called: set[str] = field(default_factory=set)
    """The user's functions that another one called, named as in a `Visit`."""
    read: set[str] = field(default_factory=set)
    """Every file that the result rests on, and paths that were tried and are missing."""
