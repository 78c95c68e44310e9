"""A Jupyter notebook as one Python module: its code cells in order, without IPython's commands."""

import ast
import json
import re
import warnings
from bisect import bisect_right
from pathlib import Path
from typing import Any, Final, NamedTuple

_CELL_COMMANDS_THAT_RUN: Final = ("%%time", "%%capture", "%%prun")
_COMMAND: Final = re.compile(
    r"""(?P<indent>[ \t]*)(?:
        %time[ \t]+(?P<timed>.*)
        | (?P<target>[\w, ]+=[ \t]*)?[%!?](?:\\\n|.)*
        | (?:pip|conda|cd|ls|cat|mkdir|rm|cp|mv)[ ].*  # IPython takes these without a mark
        | [\w.]+\?.*
    )""",
    re.VERBOSE,
)


class NotebookError(Exception):
    """The file is not a notebook that can be read."""


class Notebook(NamedTuple):
    text: str
    starts: list[int]
    """The line of `text` on which each cell starts. One that has no code takes no line."""
    syntax_errors: list[tuple[int, str]]
    """By line. Such a cell cannot have run, so `text` leaves it blank."""

    def place(self, line: int) -> tuple[int, int]:
        """The cell and the line in it, both counted from 1."""
        cell = max(bisect_right(self.starts, line), 1)
        return cell, line - self.starts[cell - 1] + 1 if self.starts else line


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def read_notebook(path: Path) -> Notebook:
    try:
        sources = _sources(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise NotebookError(f"this notebook is not valid JSON: {error}") from None
    except (KeyError, TypeError, AttributeError):
        raise NotebookError("this is not a notebook of format 4, with a list of cells") from None
    lines: list[str] = []
    starts, syntax_errors = [], []
    for source in sources:
        starts.append(len(lines) + 1)
        code = _as_python(source)
        if problem := syntax_error(code):
            syntax_errors.append((len(lines) + (problem.lineno or 1), problem.msg))
            code = _blank(code)
        lines += code.split("\n") if source else []
    return Notebook("\n".join([*lines, ""]), starts, syntax_errors)


def _sources(notebook: Any) -> list[str]:
    metadata = notebook.get("metadata", {})
    language = metadata.get("language_info", {}).get("name")
    language = language or metadata.get("kernelspec", {}).get("language") or "python"
    return [
        re.sub(r"\r\n?", "\n", "".join(cell["source"]))
        if cell["cell_type"] == "code" and language.lower().startswith("python")
        else ""
        for cell in notebook["cells"]
    ]


def syntax_error(code: str | bytes) -> SyntaxError | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error) or "this is nested too deeply")
    return None


def _as_python(source: str) -> str:
    """With the same lines. `files = !ls` assigns a value that is not known."""
    words = source.split(maxsplit=1)
    if words and words[0].startswith("%%") and words[0] not in _CELL_COMMANDS_THAT_RUN:
        return _blank(source)
    # IPython takes the first line's indent off every line.
    if first := re.match(r"(?:[ \t]*\n)*([ \t]+)\S", source):
        source = re.sub(f"(?m)^{first[1]}", "", source)
    # Only a line that Python refuses is a command, since a `%` may also go on with an expression.
    while problem := syntax_error(source):
        start = sum(len(line) + 1 for line in source.split("\n")[: (problem.lineno or 1) - 1])
        found = _COMMAND.match(source, start)
        if not found:
            break
        code = found["timed"] or (f"{found['target']}get_ipython()" if found["target"] else "pass")
        source = source[:start] + found["indent"] + code + _blank(found[0]) + source[found.end() :]
    return source


def _blank(code: str) -> str:
    return "\n" * code.count("\n")
