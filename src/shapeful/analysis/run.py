"""The state of the interpreter, which all its parts share.

Nearly every function takes the `Run` as its first argument. While `f(x)` is followed, `run.frame`
is the call of `f`, `run.heap` has every variable and attribute, `run.facts` has what asserts and
conditions have said of sizes, and `run.log` collects the errors of the file being checked.
"""

from __future__ import annotations

import ast
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from pathlib import Path, PurePath
from typing import Final

from shapeful.algebra.binding import Binding
from shapeful.algebra.facts import Facts
from shapeful.algebra.size import SIGNED, Expr, symbol
from shapeful.analysis.heap import Heap, PathState, Version, first_version
from shapeful.analysis.library import Library
from shapeful.analysis.log import Log
from shapeful.analysis.report import Loss, Span
from shapeful.analysis.sources import Sources
from shapeful.analysis.values import (
    ALIVE,
    ITEMS,
    LIST,
    Class,
    Function,
    Key,
    Module,
    Obj,
    Origin,
    Scope,
    Unknown,
    Value,
    options_of,
)

MAX_STEPS: Final = 400_000
"""Statements for one function that is checked. After them, no more calls are followed."""

DOUBT: Final = Key("doubt")
FACTS: Final = Key("facts")
AT_RISK: Final = Key("at risk")
"""The objects and variables that are known again, although unknown code can reach them."""
FAILURE: Final = Key("failure")
"""A finding on a doubtful path. It is reported if all the other paths turn out to fail too."""


class Dead(Exception):
    """The current path ends here. Whoever made it end has saved its state, if that is needed."""


class Doubt(IntEnum):
    """How sure it is that the program comes this way."""

    CERTAIN = 0
    POSSIBLE = 1
    """For some sizes, data or arguments."""
    DOUBTFUL = 2
    """Only something that was lost keeps the path open, so its errors may be false."""


class Frame:
    """One call, or one module's top level."""

    def __init__(self, scope: Scope, caller: Frame | None, function: Function | None = None):
        self.scope, self.caller, self.function = scope, caller, function
        self.source = scope.module.source
        self.depth: int = caller.depth + 1 if caller else 0
        self.outermost: Frame | None = caller and (caller.outermost or caller)
        self.entry: str = caller.entry if caller else self.name
        """The name of the outermost frame."""
        self.is_root: bool = (
            caller.is_root and self.source.polyfill if caller else not self.source.installed
        )
        """Whether it is the code being checked, and not something that this calls."""
        self.node: ast.AST = function.node if function else self.source.tree
        """What is being evaluated."""
        self.returns: list[Version] = []
        self.breaks: list[Version] = []
        self.continues: list[Version] = []
        self.receiver: Value = None
        self.instances: Sequence[Obj] = ()
        """Those among its arguments."""
        self.locals = scope
        """`scope` is another while a comprehension or a class's body runs."""
        self.is_generator = False
        self.on_yield: Callable[[Value], None] = lambda item: None
        self.handling: Value = None
        """The exception whose handler is running."""
        self.promise: Value = None
        """Its return annotation, if that has shapes."""
        self.binding: Binding | None = None
        """What the names in its annotations stand for."""
        self.forks = 0
        """How many undecided branches the run had met when it began."""
        self.steps = 0
        """How many statements the run had taken when it began."""
        self.turns = 0
        """How many loops of its own it is in."""
        self.expendable = self.useful = False
        """Whether it may be abandoned, and whether it has computed an array."""
        self.measured = False
        """Whether it has read an array's shape."""

    @property
    def name(self) -> str:
        """`file:line` for a function, and empty for a top level."""
        return f"{self.source.path}:{self.function.node.lineno}" if self.function else ""

    @property
    def exits(self) -> int:
        return len(self.returns) + len(self.breaks) + len(self.continues)

    @property
    def span(self) -> Span:
        return self.source.span(self.node)

    def chain(self) -> Iterator[Frame]:
        """It and its callers."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller


@dataclass
class Attempt:
    """A `try` or a `with` whose body is running."""

    forgives: bool
    """Whether it would swallow the error of a wrong shape."""
    catches: tuple[str, ...] = ()
    """The names of the exceptions after which it goes on."""
    depth: int = 0
    """That of its frame."""
    probing: bool = False
    """It is the analysis's own, around a lookup that may find nothing."""
    raised: list[tuple[Version, Value]] = field(default_factory=list)
    risks: list[Version] = field(default_factory=list)
    """The states in which code that was not followed may have raised."""


class Run(ABC):
    def __init__(
        self,
        sources: Sources,
        libraries: Callable[[str], Library | None],
        root: Path,
        models: Mapping[str, str],
        with_contents: bool = False,
    ) -> None:
        self.sources, self.libraries, self.root, self.models = sources, libraries, root, models
        self.with_contents = with_contents
        """Whether to note what every expression holds, for an editor."""
        self.modules: dict[str, Module] = {}
        """By path."""
        self.logs: dict[Module, Log] = {}
        """What each module's top level gave."""
        self.names: dict[str, Value] = {}
        """Libraries' names that have been looked up."""
        self.cached: dict[Value, Value] = {}
        """What installed functions with `functools.cache` gave."""
        self.externals: dict[str, Value] = {}
        self.starred: dict[tuple[Module, str], Value] = {}
        self.registries: dict[Obj, Module] = {}
        """The dicts that a module's top level made empty, for others to fill."""
        self.is_reusable = True
        """False once the project's code has changed what is installed, which cannot be undone."""
        self.heap = Heap()
        self.facts = Facts()
        """In force throughout. `paths.save` and `paths.restore` keep it with the heap."""
        self.path = PathState()
        self.calls: dict[Hashable, list[Value]] = {}
        """Those that `repeats` remembers."""
        self.calls_since = 0
        """The heap's `effects` for which they hold."""
        self.frame: Frame
        self.log = Log("")
        self.attempts: list[Attempt] = []
        self.at_yield: list[Attempt] = []
        """Those around the `yield` that was reached last."""
        self.begin_budget()
        self.forks = self.idle_since = 0
        self.importing = False
        """Whether the top level of an installed or a large package is running."""
        self._serials = count()

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def call(self, function: Value, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        """The result. Raises `Dead` if the call cannot return."""

    @abstractmethod
    def attribute(self, owner: Value, name: str) -> Value: ...

    @abstractmethod
    def optional_attribute(self, owner: Value, name: str) -> Value:
        """It is, or may be, `MISSING`."""

    @abstractmethod
    def guarded(self, task: Callable[[], object]) -> bool:
        """Whether the task came to its end. A fault of our own costs one note."""

    @abstractmethod
    def find(self, name: str) -> Value:
        """What a library says that a dotted name stands for, or `MISSING`."""

    @abstractmethod
    def named(self, name: str) -> Value:
        """What a dotted name, such as `builtins.KeyError`, stands for. It may be `External`."""

    @abstractmethod
    def fill_registry(self, registry: Obj, key: str) -> None:
        """Run the definitions that would have put this key there, had imports not been lazy."""

    def method(self, owner: Value, name: str, *args: Value) -> Value:
        return self.call(self.attribute(owner, name), args, {})

    @property
    def doubt(self) -> Doubt:
        level: Doubt = self.path.slots.get(DOUBT, Doubt.CERTAIN)
        return level

    @property
    def expects_errors(self) -> bool:
        """Whether the innermost frame is in a `try` of its own, or answers a `hasattr`."""
        return any(each.probing or each.depth >= self.frame.depth for each in self.attempts)

    def begin_budget(self) -> None:
        """For another function or top-level statement."""
        self.steps = self.guesses = self.doubtful_calls = self.loops = 0

    @property
    def spent(self) -> bool:
        return self.steps > MAX_STEPS

    def step(self) -> bool:
        """Count one more in a walk through nested data. Returns whether it may go on."""
        self.steps += 1
        return not self.spent

    def new(self, cls: Class, items: Value = None) -> Obj:
        """An instance, with these contents if it is a container."""
        made = Obj(cls, {} if items is None else {ITEMS: items})
        self.born(made)
        return made

    def born(self, made: Obj) -> None:
        self.heap.write(made, ALIVE, True)

    def list_of(self, items: Value) -> Obj:
        """From a tuple or `Many`."""
        return self.new(LIST, items)

    def found(self, *, signed: bool = False) -> Expr:
        """A new size, which has some value. It may be 0, and negative if `signed`."""
        return symbol(f"{SIGNED if signed else '?'}{next(self._serials)}")

    def loss(self, reason: str, *remedy: str) -> Loss:
        """At the innermost line that is not a polyfill's."""
        frames = (each for each in self.frame.chain() if not each.source.polyfill)
        return Loss(next(frames, self.frame).span, reason, *remedy)

    def unknown(self, reason: str, origin: Origin = "lost", cls: Class | None = None) -> Unknown:
        return Unknown(origin, self.loss(reason), cls)

    def may_write(self, values: Iterable[Value]) -> None:
        options = (each for value in values for each in options_of(value))
        paths = (each for each in options if isinstance(each, str | PurePath))
        self.log.written.update(map(os.path.normpath, paths))

    def may_have_written(self, path: str) -> bool:
        """Other files that happen to be checked in the same run are no part of this program."""
        top = self.logs.get((self.frame.outermost or self.frame).scope.module, self.log)
        logs = self.with_imported([self.log, top])
        return any(os.path.normpath(path) in log.written for log in logs)

    def with_imported(self, logs: Iterable[Log]) -> Iterator[Log]:
        """These, and those of all the modules that they lead to."""
        seen, stack = set[Module](), list(logs)
        while stack:
            yield (log := stack.pop())
            stack += [self.logs[each] for each in log.imported - seen if each in self.logs]
            seen |= log.imported

    def forget_own_modules(self) -> None:
        """Keep only what is installed."""
        self.log = Log("")
        self.modules = {path: m for path, m in self.modules.items() if m.source.installed}
        self.logs = {m: log for m, log in self.logs.items() if m.source.installed}
        self.starred = {key: v for key, v in self.starred.items() if key[0].source.installed}
        self.registries = {r: m for r, m in self.registries.items() if m.source.installed}

    @contextmanager
    def detached(self, frame: Frame, log: Log) -> Iterator[None]:
        """Run something, such as an import, whose effects stay whichever path needed it."""
        kept = {name: getattr(self, name, None) for name in _PER_TASK}
        head, self.heap.head = self.heap.head, first_version()
        self.frame, self.log, self.attempts = frame, log, []
        self.path, self.facts = PathState(), Facts()
        self.heap.effects += 1
        self.importing = frame.source.lazy and log is self.logs.get(frame.scope.module)
        self.begin_budget()
        self.forks = self.idle_since = 0
        try:
            with self.facts.in_force():
                yield
        finally:
            self.heap.head = head
            self.heap.effects += 1
            vars(self).update(kept)


_PER_TASK: Final = (
    "frame",
    "log",
    "attempts",
    "path",
    "facts",
    "steps",
    "forks",
    "guesses",
    "doubtful_calls",
    "loops",
    "idle_since",
    "importing",
)
