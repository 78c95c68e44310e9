"""mypy's own errors, for those who ask to see them beside ours. mypy runs as a command."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from shapeful.caching import digest, user_cache_folder
from shapeful.lsp.text import Range, Text
from shapeful.lsp.view import Problem


class MypyError(Exception):
    """mypy could not check the file. The text says why."""


def mypy_errors(path: str, text: Text, root: Path, python: str | None) -> list[Problem]:
    """What mypy says of the file with this text, when it is run in the project's root."""
    command = [sys.executable, "-P", "-m", "mypy", "--output=json", "--show-absolute-path"]
    command += ["--cache-dir", str(user_cache_folder() / "mypy" / digest((root, python)))]
    if python:
        inside = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
        interpreter = os.path.join(python, inside) if os.path.isdir(python) else python
        command += ["--python-executable", interpreter]
    with tempfile.TemporaryDirectory() as scratch:
        shadow = os.path.join(scratch, "unsaved.py")
        # The mark overrules a `# coding:` line, which is about the bytes on disk.
        Path(shadow).write_text(text.source, encoding="utf-8-sig")
        source = path if os.path.isfile(path) else shadow
        done = subprocess.run(
            [*command, "--shadow-file", source, shadow, source],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    said = [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{")]
    if done.returncode and not said:
        reason = (done.stderr or done.stdout).decode(errors="replace").strip().rpartition("\n")[2]
        raise MypyError(f"mypy's errors cannot be shown: {reason}")
    return [_problem(each, text) for each in said if each["file"] == source]


def _problem(said: dict[str, Any], text: Text) -> Problem:
    place = Range((said["line"], said["column"]), (said["end_line"] or 0, said["end_column"] or 0))
    if said["column"] < 0 or place.end <= place.start:
        place = text.whole_line(max(said["line"], 1))
    is_note = said["severity"] == "note"
    return Problem(place, said["message"], "" if is_note else said["code"] or "", is_note, "mypy")
