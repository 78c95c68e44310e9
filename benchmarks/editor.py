"""The language server beside Pyrefly's: first hints, an edit to its diagnostic, and memory.

Both servers get the same file and the same edits. Pyrefly has its shape stubs for torch.
It follows no shapes through plain classes, so each edit makes two mistakes: a wrong shape for us,
and a misspelt name for Pyrefly.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Final

from benchmarks.editor_client import SHAPEFUL, Editor
from benchmarks.harness import Row, report, side_by_side
from benchmarks.programs import transformer_classes

_PYREFLY: Final = (shutil.which("pyrefly", path=Path(sys.executable).parent) or "pyrefly", "lsp")
_NAME: Final = "network.py"
_HEAD: Final = """import torch
from jaxtyping import Float32
from torch import nn

WIDTH = 64
"""
_MIXING: Final = """scores = q @ k.transpose(-2, -1)  # {n}
        mixed = scores.softmax(dim=-1) @ v"""
_ENTRY: Final = """
def encode{n}(x: Float32[torch.Tensor, "n t 64"]):
    blocks = nn.Sequential(*[Block{n}(WIDTH) for _ in range(4)])
    pooled = blocks(x).mean(dim=1)
    return pooled
"""
_EDITS: Final = {
    "in a method": ("k.transpose(-2, -1)  # 0", "k.transpose(1, 2) * misspelt"),
    "outside any function": ("WIDTH = 64", "WIDTH = 32\nprint(misspelt)"),
}


def _network(n: int) -> str:
    return transformer_classes(n, _MIXING.format(n=n)) + _ENTRY.format(n=n)


def measure() -> Iterator[Row]:
    for networks in (3, 15):
        source = _HEAD + "".join(_network(n) for n in range(networks))
        size = f"{source.count(chr(10))} lines"
        with tempfile.TemporaryDirectory() as scratch:
            folder = _project(Path(scratch), source)
            starts = [[_first_hints(folder, x, source) for x in (SHAPEFUL, _PYREFLY)] for _ in "12"]
            first, peers_first = map(min, zip(*starts, strict=True))
            yield Row(f"Server start to first hints, {size}", "Pyrefly", first, peers_first, 1)
            with Editor(folder) as ours, Editor(folder, _PYREFLY) as peer:
                for place, edit in _EDITS.items():
                    calls = [_editing(each, source, *edit) for each in (ours, peer)]
                    own, theirs = (each / 2 for each in side_by_side(*calls, rounds=4, span=0.02))
                    yield Row(f"Edit to diagnostic, {place}, {size}", "Pyrefly", own, theirs, 1)
                own, theirs = ours.resident_bytes(), peer.resident_bytes()
                yield Row(f"Server memory, {size}", "Pyrefly", own, theirs, 1, in_bytes=True)


def memory_over_edits(editor: Editor, name: str, texts: Iterator[str]) -> list[int]:
    """The server's resident bytes after each hundred of 1,000 edits."""
    sizes = []
    for _ in range(10):
        for _ in range(100):
            editor.edit(name, next(texts))
        sizes.append(editor.resident_bytes())
    return sizes


def _project(folder: Path, source: str) -> Path:
    (folder / _NAME).write_text(source)
    (folder / "pyrefly.toml").write_text(f"python-interpreter-path = {sys.executable!r}\n")
    return folder


def _first_hints(folder: Path, command: Sequence[str], source: str) -> float:
    start = time.perf_counter()
    with Editor(folder, command) as editor:
        editor.edit(_NAME, source)
        assert editor.inlay_hints(_NAME, 60)
        return time.perf_counter() - start


def _editing(editor: Editor, source: str, right: str, wrong: str) -> Callable[[], None]:
    """Makes the mistake and mends it."""
    assert right in source
    before = len(editor.edit(_NAME, source))

    def edit_twice() -> None:
        editor.send(_NAME, source.replace(right, wrong))
        editor.diagnostics(_NAME, until=lambda found: len(found) > before)
        editor.send(_NAME, source)
        editor.diagnostics(_NAME, until=lambda found: len(found) == before)

    return edit_twice


if __name__ == "__main__":
    report(measure())
