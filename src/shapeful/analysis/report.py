"""What the analysis of one file gives to mypy, the command and the language server."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from shapeful.algebra.size import UNKNOWN, Size
from shapeful.algebra.types import TensorType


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


class Seen(NamedTuple):
    """An array, as it was at some moment."""

    kind: str
    """As users write it in an annotation: `np.ndarray`, `Tensor` or `torch.Tensor`."""
    type: TensorType

    def __str__(self) -> str:
        return self.type.annotation(self.kind)


class Loss(NamedTuple):
    """The place where a value stopped being known."""

    span: Span
    reason: str


@dataclass
class Site:
    """A name that a statement assigns, a `return`, or an expression, that held an array."""

    span: Span
    line: int
    """The statement's first."""
    name: str
    """`x`, `self.x` or `return`. Empty for an expression."""
    types: list[Seen] = field(default_factory=list)
    """Each distinct type with which it was reached."""
    loss: Loss | None = None
    """Set if it was also reached with a value that is not known in full."""


class Other(NamedTuple):
    """A value that is no array, in enough detail to show it or to annotate it."""

    kind: str
    """`None`, `bool`, `int`, `float`, `str`, `tuple` or `list`. Empty for anything else."""
    items: "tuple[tuple[Held, ...], ...]" = ()
    """What each item may be. If the length is unknown, one stands for all."""
    size: Size = UNKNOWN
    """An int's value, or the length of a tuple or a list."""


Held: TypeAlias = Seen | Other


class Contents(NamedTuple):
    """All that a name, a `return`, a parameter or an expression held."""

    span: Span
    name: str
    """As in a `Site`."""
    by_caller: dict[Span | None, list[Held]]
    """By the outermost function that led here. None is for its own function, checked alone."""


class Proof(NamedTuple):
    """A model call or a return annotation. It is proved unless something was lost."""

    span: Span
    subject: str
    loss: Loss | None


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    """Those in the file, in order. `unknown-shape` and ignored ones are included."""
    values: list[Site] = field(default_factory=list)
    """In every file where the analysis went."""
    expressions: list[Site] = field(default_factory=list)
    """In the file alone."""
    contents: list[Contents] = field(default_factory=list)
    """In the project's own files, if it was made `with_contents`."""
    proofs: list[Proof] = field(default_factory=list)
    read: set[str] = field(default_factory=set)
    """Every file that the result rests on, and paths that were tried and are missing."""
