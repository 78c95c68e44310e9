"""What checking a graph finds."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from shapeful.errors import DenotationError, DTypeError, ShapeError

FAULT_CODES: Final = ("shape", "dtype", "denotation", "fixed-axis", "output", "graph", "engine")

_ERRORS: Final = {error.code: error for error in (DTypeError, DenotationError)}
_MAX_QUOTED: Final = 200


class Problem(NamedTuple):
    code: str
    """One of `FAULT_CODES`, or `note` for no fault."""
    where: str
    """The node, input or output, with the subgraphs and functions that it is in."""
    message: str
    node: str | None = None
    """The node's name, or else that of its first output."""

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class Findings:
    """Faults and notes in the order found, each once however often its node is visited."""

    def __init__(self) -> None:
        self._found: dict[Hashable, Problem] = {}
        self._callers: list[str] = []

    @contextmanager
    def called_by(self, where: str) -> Iterator[None]:
        self._callers.append(where)
        try:
            yield
        finally:
            self._callers.pop()

    @contextmanager
    def raising(self) -> Iterator[None]:
        """The first fault found inside is raised at the end, and is kept only as a note."""
        around, self._found = self._found, {}
        try:
            yield
        finally:
            faults, inside, self._found = self.faults, self._found, around
        for key, problem in inside.items():
            if problem.code != "note":
                text = f"{problem.message}. So this branch cannot run with these sizes"
                problem = problem._replace(code="note", message=text)
            around.setdefault(key, problem)
        for fault in faults:
            raise _ERRORS.get(fault.code, ShapeError)(str(fault))

    def add(self, problem: Problem, key: Hashable = None) -> None:
        """Only the first problem with each `key` is kept."""
        where = ", called by ".join([problem.where, *reversed(self._callers)])
        self._found.setdefault(problem if key is None else key, problem._replace(where=where))

    @property
    def faults(self) -> list[Problem]:
        return [each for each in self._found.values() if each.code != "note"]

    @property
    def notes(self) -> list[Problem]:
        return [each for each in self._found.values() if each.code == "note"]


def quoted(name: str | bytes) -> str:
    """A name from the file, as messages mention it."""
    return repr(name[:_MAX_QUOTED]).removeprefix("b") + "..." * (len(name) > _MAX_QUOTED)
