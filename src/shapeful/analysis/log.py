"""What the analysis of one file has seen so far."""

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from shapeful.algebra.size import Size
from shapeful.analysis.heap import Version
from shapeful.analysis.report import Contents, Finding, Listener, Loss, Seen, Site, Span
from shapeful.analysis.values import Annotation, Function, Lazy, Module, Obj, Value
from shapeful.analysis.verdicts import Subject, Visit


class Store(NamedTuple):
    """A write to an object's slot."""

    owner: Obj
    key: object
    old: Value
    new: Value


class Sample(NamedTuple):
    """The first call of an annotated function with known instances. See `samples`."""

    state: Version
    instances: dict[str, Obj]
    """By parameter."""
    sizes: dict[str, Size]
    trivial: set[tuple[str, Size]]
    """Each name that was 0 or 1 in some call with these instances, and that value."""


@dataclass
class Log:
    file: str
    """Findings are placed in this file. Empty for an installed module, which gets none."""
    findings: dict[tuple[int, str], Finding] = field(default_factory=dict)
    """By line and code, so that a mistake is reported once however often it is reached."""
    doubted: dict[tuple[str, str, Span], Finding | None] = field(default_factory=dict)
    """By entry, model and place: the error of a call on a doubtful path, or None if one passed."""
    revealed: dict[Span, list[Seen | str]] = field(default_factory=dict)
    values: dict[ast.AST, Site] = field(default_factory=dict)
    contents: dict[ast.AST, Contents] = field(default_factory=dict)
    visits: dict[tuple[Subject, str], Visit] = field(default_factory=dict)
    """By subject and entry."""
    called: set[str] = field(default_factory=set)
    losses: dict[Loss, tuple[str, Finding]] = field(default_factory=dict)
    """Each with the entry that met it first, and the `unknown-shape` for it."""
    excused: set[int] = field(default_factory=set)
    """The lines that state a shape that they lost."""
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    """Paths that the program may write, so that what is there now says nothing."""
    imported: set[Module] = field(default_factory=set)
    definitions: list[Function] = field(default_factory=list)
    """Those of the file that have not been checked alone yet."""
    annotations: list[Annotation] = field(default_factory=list)
    """Those of variables and fields, which are read once the names in them are defined."""
    deferred: list[Lazy] = field(default_factory=list)
    """The definitions of a lazy module."""
    mains: list[ast.If] = field(default_factory=list)
    """Its `if __name__ == "__main__"` blocks."""
    dicts: list[Obj] = field(default_factory=list)
    """Those that its top level made empty, which may be registries."""
    stores: list[Store] | None = None
    """What the project's own code has written, while a function of the file is checked."""
    harmless: set[Obj] = field(default_factory=set)
    """Functions that, with all that they call, are known to change no variable."""
    samples: dict[Function, Sample] = field(default_factory=dict)
    listener: Listener | None = None
    """A module's top level has none, since it must not be left half run."""
    muted: int = 0
    """Above 0, nothing is recorded."""
