"""Running mypy and `shapeful check` over files whose expected messages are comments on their lines.

`# E: code some text` expects one error with that code, which holds the text. `# N: text` expects a
note that is exactly the text. Any other message is a failure. mypy's own messages, and marks for
them, are left out.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from shapeful.workspace.settings import CODES

CASES = Path(__file__).parents[2] / "typecheck_tests"
_MARK = re.compile(r"# ([EN]): (.*)$")
_RECORD = re.compile(r"^(.+?):(\d+): (error|note): (.*?)(?:  \[([\w-]+)\])?$", re.MULTILINE)


def configure(folder, plugins="shapeful_mypy", extra=""):
    (folder / "mypy.ini").write_text(f"[mypy]\nstrict = True\nplugins = {plugins}\n{extra}")


def run_mypy(folder, *arguments, python=sys.executable, module="mypy"):
    """The messages, as (file name, line, code or None for a note, text)."""
    command = [python, "-m", module, *map(str, arguments)]
    variables = os.environ | {"XDG_CACHE_HOME": str(folder / ".cache")}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    found = _RECORD.findall(done.stdout)
    return sorted((Path(file).name, int(line), code, text) for file, line, _, text, code in found)


def run_check(folder, *arguments, python=sys.executable):
    return run_mypy(folder, "check", "--no-cache", *arguments, python=python, module="shapeful")


def without_mypys_own(messages, from_check):
    """Notes have no code, so ours are told by `shapeful check` giving them too."""
    return [each for each in messages if each[2] in CODES or each in from_check]


def mismatches(path, messages):
    """Each line of the file whose messages are not those that it marks."""
    wrong = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        got = [
            (code, text) for file, at, code, text in messages if (file, at) == (path.name, number)
        ]
        mark = _MARK.search(line)
        if mark is None or _is_for_mypy(mark):
            right = not got
        elif mark[1] == "N":
            right = got == [("", mark[2])]
        else:
            code, _, part = mark[2].partition(" ")
            right = len(got) == 1 and got[0][0] == code and part in got[0][1]
        if not right:
            wrong.append(f"{path.name}:{number}: {line.strip()}\n    got {json.dumps(got)}")
    return wrong


def _is_for_mypy(mark):
    word = mark[2].partition(" ")[0]
    return word == "Revealed" if mark[1] == "N" else word not in CODES


def case_files(version=sys.version_info):
    """A file named `..._312.py` needs the syntax of Python 3.12."""
    paths = sorted(CASES.glob("*.py"))
    assert paths
    return [path for path in paths if version >= (3, 12) or not path.stem.endswith("_312")]


def copy_cases(folder, version=sys.version_info):
    return [Path(shutil.copy(path, folder)).name for path in case_files(version)]
