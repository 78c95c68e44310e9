"""Running mypy over files whose expected messages are comments on their lines.

`# E: code some text` expects one error with that code, which holds the text. `# N: text` expects a
note that is exactly the text. Any other message is a failure.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

CASES = Path(__file__).parents[2] / "typecheck_tests"
_MARK = re.compile(r"# ([EN]): (.*)$")
_RECORD = re.compile(r"^(.+?):(\d+): (error|note): (.*?)(?:  \[([\w-]+)\])?$", re.MULTILINE)


def configure(folder, plugins="shapeful_mypy", extra=""):
    (folder / "mypy.ini").write_text(f"[mypy]\nstrict = True\nplugins = {plugins}\n{extra}")


def run_mypy(folder, *arguments, python=sys.executable, module="mypy"):
    """The messages, as (file name, line, code or None for a note, text)."""
    command = [python, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    found = _RECORD.findall(done.stdout)
    return sorted((Path(file).name, int(line), code, text) for file, line, _, text, code in found)


def mismatches(path, messages):
    """Each line of the file whose messages are not those that it marks."""
    wrong = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        got = [
            (code, text) for file, at, code, text in messages if (file, at) == (path.name, number)
        ]
        mark = _MARK.search(line)
        if mark is None:
            right = not got
        elif mark[1] == "N":
            right = got == [("", mark[2])]
        else:
            code, _, part = mark[2].partition(" ")
            right = len(got) == 1 and got[0][0] == code and part in got[0][1]
        if not right:
            wrong.append(f"{path.name}:{number}: {line.strip()}\n    got {json.dumps(got)}")
    return wrong


def case_files(version=sys.version_info):
    """A file named `..._312.py` needs the syntax of Python 3.12."""
    paths = sorted(CASES.glob("*.py"))
    assert paths
    return [path for path in paths if version >= (3, 12) or not path.stem.endswith("_312")]


def copy_cases(folder, version=sys.version_info):
    return [Path(shutil.copy(path, folder)).name for path in case_files(version)]
