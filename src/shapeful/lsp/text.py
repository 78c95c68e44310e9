"""The text of a file, and places in it."""

import ast
import warnings
from difflib import SequenceMatcher
from functools import cached_property
from typing import Final, NamedTuple, TypeAlias

from shapeful.analysis.report import Span

Position: TypeAlias = tuple[int, int]
"""As in `ast`: a line counted from 1, and a column in UTF-8 bytes."""

_BOM: Final = "\ufeff"
ENCODINGS: Final = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
"""What editors count columns in: the codec, and the bytes in one of its units."""


class Range(NamedTuple):
    start: Position
    end: Position

    @staticmethod
    def of(place: Span | ast.stmt | ast.expr | ast.arg) -> "Range":
        if isinstance(place, Span):
            return Range((place.line, place.column), (place.end_line, place.end_column))
        end = place.end_lineno or place.lineno, place.end_col_offset or 0
        return Range((place.lineno, place.col_offset), end)

    def holds(self, position: Position) -> bool:
        return self.start <= position < self.end


class Text:
    """`source` has no byte order mark, and `\\n` for every line ending."""

    def __init__(self, raw: str) -> None:
        self._starts_with_mark = raw.startswith(_BOM)
        self.newline: Final = "\r\n" if "\r\n" in raw else "\n"
        plain = raw.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")
        # An editor can hold half a surrogate pair, which UTF-8 cannot.
        self.source: Final = plain.encode(errors="replace").decode()

    @cached_property
    def lines(self) -> list[str]:
        return self.source.split("\n")

    @cached_property
    def tree(self) -> ast.Module | None:
        """None if the text does not parse."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def before(self, position: Position) -> str:
        """The part of its line that comes before the position."""
        return self.line(position[0]).encode()[: max(position[1], 0)].decode(errors="ignore")

    def within(self, place: Range) -> str:
        lines = [*self.lines[place.start[0] - 1 : place.end[0] - 1], self.before(place.end)]
        return "\n".join(lines)[len(self.before(place.start)) :]

    def whole_line(self, number: int) -> Range:
        line = self.line(number).encode()
        return Range((number, len(line) - len(line.lstrip())), (number, len(line)))

    def to_editor(self, position: Position, encoding: str) -> tuple[int, int]:
        """A line counted from 0, and a column in the editor's code units."""
        codec, width = ENCODINGS[encoding]
        before = self._mark(position[0]) + self.before(position)
        return position[0] - 1, len(before.encode(codec)) // width

    def from_editor(self, line: int, column: int, encoding: str) -> Position:
        codec, width = ENCODINGS[encoding]
        mark = self._mark(line + 1)
        before = (mark + self.line(line + 1)).encode(codec)[: column * width]
        return line + 1, len(before.decode(codec, errors="ignore").removeprefix(mark).encode())

    def _mark(self, line: int) -> str:
        return _BOM if line == 1 and self._starts_with_mark else ""


class LineMap:
    """Where the lines of the text that was checked stand in the text as it is now."""

    def __init__(self, checked: Text, now: Text) -> None:
        old, new = checked.lines, now.lines
        # Most edits leave a long head and tail, on which difflib would be slow.
        most = min(len(old), len(new))
        head = next((at for at in range(most) if old[at] != new[at]), most)
        tail = next((at for at in range(most - head) if old[~at] != new[~at]), most - head)
        middle = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
        runs = [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
        runs += [(head + a, head + b, size) for a, b, size in middle.get_matching_blocks()]
        self._forward = {a + at: b + at for a, b, size in runs for at in range(1, size + 1)}
        self._head, self._growth = head, len(new) - len(old)
        self.edited: Final = (
            range(head + 1, max(len(old) - tail, head + 1) + 1) if old != new else ()
        )
        """The checked text's lines from the first change to the last."""

    def near(self, line: int) -> int:
        """Where a line is now, or about where it was if it has changed."""
        return self._forward.get(line) or max(line + min(self._growth, 0), self._head + 1)

    def forward(self, place: Range) -> Range | None:
        """None if any of its lines has changed."""
        (first, start), (last, end) = place
        moved = self._forward.get(first)
        if moved is None or any(
            self._forward.get(line) != line + moved - first for line in range(first, last + 1)
        ):
            return None
        return Range((moved, start), (last + moved - first, end))

    def back(self, position: Position) -> Position | None:
        line = next((old for old, new in self._forward.items() if new == position[0]), None)
        return None if line is None else (line, position[1])
