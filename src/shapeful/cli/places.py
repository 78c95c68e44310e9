"""Naming lines in the command's output: `net.py:14`, or `train.ipynb:cell_3:2`."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path

from shapeful.workspace.notebooks import Notebook, NotebookError, is_notebook, read_notebook


class Places:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` has the paths that the user gave, by their absolute ones."""
        self._names = names
        self._notebooks: dict[str, Notebook | None] = {}

    def name(self, file: str) -> str:
        return self._names.get(file) or file.removeprefix(os.getcwd() + os.sep)

    def label(self, file: str, line: int) -> str:
        if notebook := self._notebook(file):
            return "{}:cell_{}:{}".format(self.name(file), *notebook.place(line))
        return f"{self.name(file)}:{max(line, 1)}"

    def as_json(self, file: str, line: int) -> dict[str, object]:
        if notebook := self._notebook(file):
            cell, line = notebook.place(line)
            return {"file": file, "cell": cell, "line": line}
        return {"file": file, "line": max(line, 1)}

    def reworded(self, file: str, message: str) -> str:
        """The analysis sees a notebook as one text, and names its lines so."""
        notebook = self._notebook(file)
        if not notebook:
            return message
        named = rf"{re.escape(os.path.basename(file))}:"
        return re.sub(
            rf"(?:\bline |{named}|(?<=, then ))(\d+)",
            lambda found: "cell {}, line {}".format(*notebook.place(int(found[1]))),
            message,
        )

    def text(self, file: str) -> str:
        """The source as the analysis saw it. Empty if it cannot be decoded."""
        if notebook := self._notebook(file):
            return notebook.text
        with suppress(SyntaxError, ValueError, LookupError):
            return decode_source(Path(file).read_bytes())
        return ""

    def _notebook(self, file: str) -> Notebook | None:
        if file not in self._notebooks:
            self._notebooks[file] = None
            if is_notebook(Path(file)):
                with suppress(NotebookError):
                    self._notebooks[file] = read_notebook(Path(file))
        return self._notebooks[file]
