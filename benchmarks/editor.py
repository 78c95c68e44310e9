"""From an edit to its diagnostic, beside Pyrefly's server, and memory over many edits.

Both servers get the GPT-2 example and the same edits. Pyrefly checks no shapes there, so each edit
makes two mistakes: a wrong shape for us, and a misspelt name for Pyrefly.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import Final

from benchmarks.editor_client import Editor
from benchmarks.harness import Row, report, side_by_side

EXAMPLE: Final = Path(__file__).parent.parent / "examples/gpt2.py"
_MORE_MODULES: Final = 200
_LAYER: Final = """from jaxtyping import Float32
from shapeful import Tensor, op

def layer(x: Float32[Tensor, "n {size}"], k: Float32[Tensor, "{size} m"]) -> Float32[Tensor, "n m"]:
    return op.Relu(x @ k)
"""
_IN_A_BODY: Final = ("keys.transpose(0, 1, 3, 2)", "keys.transpose(0, 1, 2, 3) * misspelt")
_OUTSIDE: Final = ("HEADS = 12", "HEADS = 12\nEXTRA = sf.ones((2,)) @ sf.ones((3,)) * misspelt")


def measure() -> Iterator[Row]:
    source = EXAMPLE.read_text()
    layers = {f"layer{n}.py": _LAYER.format(size=n + 1) for n in range(_MORE_MODULES)}
    # Modules that nothing imports are never read, so they would prove nothing.
    large_source = source + "".join(f"import {Path(name).stem}\n" for name in layers)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        small = _project(Path(scratch, "small"), {EXAMPLE.name: source})
        large = _project(Path(scratch, "large"), {EXAMPLE.name: large_source, **layers})
        pyrefly = (shutil.which("pyrefly", path=Path(sys.executable).parent) or "pyrefly", "lsp")
        environment = {"XDG_CACHE_HOME": scratch}
        peer = stack.enter_context(Editor(small, pyrefly))
        ours, ours_large = (
            stack.enter_context(Editor(folder, environment=environment))
            for folder in (small, large)
        )
        runs = ((ours, source), (peer, source), (ours_large, large_source))
        for editor, text in runs:
            editor.edit(EXAMPLE.name, text)
        for place, edit in (("in attention", _IN_A_BODY), ("outside any function", _OUTSIDE)):
            calls = [_editing(editor, text, *edit) for editor, text in runs]
            alone, theirs, among = (each / 2 for each in side_by_side(*calls, span=0.1))
            yield Row(f"Edit to diagnostic, {place}", "Pyrefly", alone, theirs, 1)
            yield Row(f"The same with {_MORE_MODULES} more modules", "without", among, alone, 1.5)


def memory_over_edits(editor: Editor, name: str, texts: Iterator[str]) -> list[int]:
    """The server's resident bytes after each hundred of 1,000 edits."""
    sizes = []
    for _ in range(10):
        for _ in range(100):
            editor.edit(name, next(texts))
        sizes.append(editor.resident_bytes())
    return sizes


def _project(folder: Path, files: dict[str, str]) -> Path:
    folder.mkdir()
    settings = {"pyrefly.toml": f"python-interpreter-path = {sys.executable!r}\n"}
    for name, text in (files | settings).items():
        (folder / name).write_text(text)
    return folder


def _editing(editor: Editor, source: str, right: str, wrong: str) -> Callable[[], None]:
    """Makes the mistake and mends it."""
    assert right in source

    def edit_twice() -> None:
        editor.send(EXAMPLE.name, source.replace(right, wrong))
        editor.diagnostics(EXAMPLE.name, until=bool)
        editor.send(EXAMPLE.name, source)
        editor.diagnostics(EXAMPLE.name, until=lambda found: not found)

    return edit_twice


def _report_memory() -> None:
    source = EXAMPLE.read_text()
    texts = cycle([source.replace(*_IN_A_BODY), source, source.replace(*_OUTSIDE), source])
    with tempfile.TemporaryDirectory() as scratch:
        folder = _project(Path(scratch, "small"), {EXAMPLE.name: source})
        with Editor(folder, environment={"XDG_CACHE_HOME": scratch}) as editor:
            sizes = memory_over_edits(editor, EXAMPLE.name, texts)
    print("\nMB after each 100 edits:", *(size >> 20 for size in sizes))


if __name__ == "__main__":
    report(measure())
    _report_memory()
