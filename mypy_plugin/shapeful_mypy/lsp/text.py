"""The text of a file, and places in it."""

from difflib import SequenceMatcher
from functools import cached_property
from typing import Final, NamedTuple, TypeAlias

from mypy.nodes import Context

Position: TypeAlias = tuple[int, int]
"""As in mypy: a line counted from 1, and a column in UTF-8 bytes."""

BOM: Final = "\ufeff"
_UNITS: Final = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Span(NamedTuple):
    start: Position
    end: Position

    @staticmethod
    def of(node: Context) -> "Span":
        start = node.line, node.column
        return Span(start, max(start, (node.end_line or node.line, node.end_column or 0)))

    def holds(self, position: Position) -> bool:
        return self.start <= position < self.end


class Text:
    """Without its byte order mark, and with `\\n` for every line ending."""

    def __init__(self, raw: str) -> None:
        self.raw: Final = raw
        self.newline: Final = "\r\n" if "\r\n" in raw else "\n"
        plain = raw.removeprefix(BOM).replace("\r\n", "\n").replace("\r", "\n")
        # An editor can hold half a surrogate pair, which UTF-8 cannot.
        self.source: Final = plain.encode(errors="replace").decode()

    @cached_property
    def lines(self) -> list[str]:
        return self.source.split("\n")

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def before(self, position: Position) -> str:
        """The part of its line that comes before the position."""
        return self.line(position[0]).encode()[: max(position[1], 0)].decode(errors="ignore")

    def whole_line(self, number: int) -> Span:
        line = self.line(number).encode()
        return Span((number, len(line) - len(line.lstrip())), (number, len(line)))

    def to_editor(self, position: Position, encoding: str) -> tuple[int, int]:
        """A line counted from 0, and a column in the editor's code units."""
        codec, width = _UNITS[encoding]
        before = self._mark(position[0]) + self.before(position)
        return position[0] - 1, len(before.encode(codec)) // width

    def from_editor(self, line: int, column: int, encoding: str) -> Position:
        codec, width = _UNITS[encoding]
        mark = self._mark(line + 1)
        before = (mark + self.line(line + 1)).encode(codec)[: column * width]
        return line + 1, len(before.decode(codec, errors="ignore").removeprefix(mark).encode())

    def _mark(self, line: int) -> str:
        return BOM if line == 1 and self.raw.startswith(BOM) else ""


def common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines the two share at the start, and how many more at the end."""
    most = min(len(old), len(new))
    head = next((at for at in range(most) if old[at] != new[at]), most)
    tail = next((at for at in range(most - head) if old[~at] != new[~at]), most - head)
    return head, tail


class LineMap:
    """Where the lines of the text that was last checked stand in the text as it is now."""

    def __init__(self, checked: Text, now: Text) -> None:
        old, new = checked.lines, now.lines
        head, tail = common_ends(old, new)
        middle = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
        runs = [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
        runs += [(head + a, head + b, size) for a, b, size in middle.get_matching_blocks()]
        self._forward = {a + at: b + at for a, b, size in runs for at in range(1, size + 1)}

    def forward(self, span: Span) -> Span | None:
        """None if any of its lines has changed."""
        (first, start), (last, end) = span
        moved = self._forward.get(first)
        if moved is None or any(
            self._forward.get(line) != line + moved - first for line in range(first, last + 1)
        ):
            return None
        return Span((moved, start), (last + moved - first, end))

    def back(self, position: Position) -> Position | None:
        line = next((old for old, new in self._forward.items() if new == position[0]), None)
        return None if line is None else (line, position[1])
