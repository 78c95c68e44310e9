"""`shapeful check` on Python files, notebooks and folders."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from shapeful.cli import analyse_files, main
from shapeful.project import Project

RIGHT = "import numpy as np\nx = np.ones(2) + np.ones(2)\n"
WRONG = "import numpy as np\nx = np.ones(2) + np.ones(3)\n"
MODEL = Path(__file__).parents[1] / "stored/0226a69/pool.onnx"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Writes the files and runs the command. Gives its status, its lines and its complaints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))

    def run(files, *arguments):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["check", *(arguments or ".")])
        out, err = capsys.readouterr()
        return status, out.splitlines(), err

    return run


@pytest.fixture
def analysed(monkeypatch):
    """The names of the files that reach the interpreter."""
    names, analyse = [], Project.analyse
    monkeypatch.setattr("shapeful.workspace.checker._CLOCK_TICK_NS", 0)
    monkeypatch.setattr(Project, "analyse", lambda s, x: names.append(x.name) or analyse(s, x))
    return names


def places(lines):
    return [line.partition(": error: ")[0] for line in lines if ": error: " in line]


def notebook(*cells, **more):
    kinds = ["markdown" if each.startswith("# Title") else "code" for each in cells]
    listed = [
        {"cell_type": kind, "source": each.splitlines(keepends=True)}
        for kind, each in zip(kinds, cells, strict=True)
    ]
    return json.dumps({"cells": listed, "nbformat": 4, **more})


def test_the_three_statuses(check):
    assert check({"a.py": RIGHT}) == (0, ["No errors in 1 file"], "")
    status, lines, _ = check({"b.py": WRONG})
    assert (status, places(lines), lines[-1]) == (1, ["b.py:2"], "1 error in 2 files")
    assert lines[0].endswith("  [shape]")
    status, lines, complaint = check({"c.py": "\ndef ("}, "c.py", "gone.py", "b.py")
    assert (status, places(lines)) == (2, ["c.py:2", "b.py:2"])
    assert lines[0].endswith("  [syntax]")
    assert "gone.py: No such file" in complaint


def test_a_folder_has_only_the_users_files(check):
    skipped = [".hidden/a.py", "env/a.py", "build/lib/a.py", "old/a.py", "a.txt", "src/._a.py"]
    files = dict.fromkeys([*skipped, "src/a.py", "src/B.PY", "script"], "#!python\n" + WRONG)
    files |= {"env/pyvenv.cfg": "", "pyproject.toml": '[tool.shapeful]\nexclude = ["old"]'}
    shutil.copy(MODEL, ".")
    os.symlink(".", "loop")
    status, lines, _ = check(files, ".", "src/a.py", "old/a.py", "script")
    assert (status, places(lines)) == (1, ["src/B.PY:3", "src/a.py:3", "script:3"])
    assert any(line.startswith("pool.onnx: no faults") for line in lines)


@pytest.mark.parametrize(
    ("files", "arguments", "complaint"),
    [
        ({"empty/a.txt": ""}, ["empty"], "holds no Python file"),
        ({"pyproject.toml": "[tool.shapeful]\nignore = 1"}, ["a.py"], "must be a list"),
        ({}, ["a.py", "--python", "nowhere"], "is not a Python interpreter"),
        ({}, ["a.py", "--input", "x=1"], "--input is for model files"),
        ({}, ["a.py", "--fail-under", "nan"], "not a number from 0 to 100"),
    ],
)
def test_unusable_input(check, files, arguments, complaint):
    status, _, said = check(files | {"a.py": RIGHT}, *arguments)
    assert status == 2
    assert complaint in said


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf# \xc3\xa9\n%s",
        b"# coding: latin-1 \xe9\n%s",
        b"#\r\n%s",
        b"#\r%s",
        b"\x0c# \xe2\x80\xa8\n%s",
    ],
    ids=["bom", "latin-1", "crlf", "cr", "odd-breaks"],
)
def test_files_as_editors_save_them(check, content):
    end = b"\r\n" if b"\r\n" in content else b"\r" if b"\r" in content else b"\n"
    text = WRONG.encode() + b"np.ones(4) + np.ones(5)  # type: ignore[shape]"
    assert places(check({"é a.py": content % text.replace(b"\n", end)})[1]) == ["é a.py:3"]


@pytest.mark.parametrize("content", [WRONG.encode("utf-16"), b"#\n#\n\xe9 = 1", b"# coding: no"])
def test_a_file_that_python_cannot_read(check, content):
    status, lines, _ = check({"a.py": content})
    assert status == 2
    assert lines[0].endswith("[syntax]")


def test_codes_are_turned_off_and_on(check):
    lost = "import shapeful as sf\nsf.op.NonZero(sf.op.RandomNormal(shape=(2, 3)))\n"
    files = {"a.py": WRONG, "b.py": lost}
    assert check(files, ".", "--ignore", "shape")[0] == 0
    assert places(check({}, ".", "--enable", "unknown-shape")[1]) == ["a.py:2", "b.py:2"]
    settings = '[tool.shapeful]\nignore = ["shape"]\nenable = ["unknown-shape"]'
    assert places(check({"pyproject.toml": settings})[1]) == ["b.py:2"]


def test_json(check, tmp_path):
    _, lines, _ = check({"a.py": RIGHT, "b.py": WRONG}, ".", "--json", "--coverage")
    right, wrong, last = map(json.loads, lines)
    assert right == {"file": str(tmp_path / "a.py"), "problems": []}
    assert [(each["line"], each["code"]) for each in wrong["problems"]] == [(2, "shape")]
    assert last["coverage"]["known"] == 1


HELPERS = """\
import numpy as np
from jaxtyping import Float32

def halve(x):
    return np.asarray(x) / 2

def distinct(x: Float32[np.ndarray, "n"]) -> Float32[np.ndarray, "n"]:
    kept = np.unique(x)
    return kept

def double(x: Float32[np.ndarray, "n"]) -> Float32[np.ndarray, "n"]:
    return x * 2

def name_of(path):
    stem = path.split(".")
    return stem
"""


def test_coverage_says_what_is_proved_and_what_would_restore_the_rest(check):
    status, lines, _ = check({"helpers.py": HELPERS}, ".", "--coverage")
    assert status == 0
    assert [line.split(": ")[:2] for line in lines[:5]] == [
        ["helpers.py:9", "not proved"],
        ["    lost at helpers.py:8", lines[1].split(": ")[1]],
        ["helpers.py:12", "proved"],
        ["helpers.py:4", "loses 1 line"],
        ["helpers.py:8", "loses 1 line"],
    ]
    assert "`unique`" in lines[1]
    assert "`sf.expect`" in lines[1]
    assert "`x` has no annotation with a shape. Annotate it" in lines[3]
    assert lines[5].startswith("Known: 2 of 4 array lines (50%). Proved: 1 of 2 ")
    assert [check({}, ".", "--fail-under", share)[0] for share in ("50", "50.1%")] == [0, 1]


@pytest.mark.parametrize(
    ("calls", "is_known"),
    [
        ("halve(np.ones(3))", True),
        ("halve(np.ones(3))\ndouble(np.load(input()))", True),
        ("halve(np.ones(3))\ndef entry(x): halve(x)", False),
        ("def entry(x): halve(x)\nentry(np.ones(3))", True),
    ],
)
@pytest.mark.parametrize("is_apart", [True, False])
def test_a_helper_is_judged_by_all_its_callers(check, calls, is_known, is_apart):
    files = {"helpers.py": HELPERS + calls}
    if is_apart:
        files = {"helpers.py": HELPERS, "main.py": f"from helpers import *\n{calls}"}
    summary = check(files, ".", "--coverage")[1][-2]
    assert summary.startswith(f"Known: {2 + is_known} of 4")
    if is_known and not is_apart:
        assert places(check({}, ".", "--enable", "unknown-shape")[1]) == ["helpers.py:8"]


def test_a_notebook_is_read_in_order_without_its_commands(check):
    cells = [
        "# Title\nnp.ones(2) + np.ones(3)",
        "%pip install numpy \\\n  --quiet\nimport numpy as np\nnp.ones?",
        "",
        "%%bash\nls (",
        "%%time\nx = y = np.ones(2)\nif x.size:\n    !ls\n    y = !ls\nz = (7\n% 4)",
        "  y + np.ones(3)\n  %time x + np.ones(3)",
        "pip install torch",
        "x + np.ones(4)  # type: ignore[shape]",
    ]
    status, lines, _ = check({"a.ipynb": notebook(*cells)})
    assert (status, places(lines)) == (1, ["a.ipynb:cell_6:2"])


def test_messages_name_a_notebooks_lines_by_cell(check):
    cells = [
        "import numpy as np",
        "def f(x): x @ x\ndef g(x):\n  np.asarray(x, int)",
        "f(np.ones((2, 3)))",
    ]
    lines = check({"a.ipynb": notebook(*cells)}, ".", "--enable", "unknown-shape")[1]
    assert "(called from cell 3, line 1)" in lines[0]
    assert "(cell 2, line 2)" in lines[1]


def test_notebooks_that_are_broken_or_not_python(check):
    files = {
        "a.ipynb": notebook("\nx = (", WRONG),
        "b.ipynb": "<<<<<<< HEAD",
        "c.ipynb": '{"worksheets": []}',
        "d.ipynb": notebook("x <- (", metadata={"kernelspec": {"language": "R"}}),
    }
    status, lines, _ = check(files)
    assert status == 2
    assert places(lines) == ["a.ipynb:cell_1:2", "a.ipynb:cell_2:2", "b.ipynb:1", "c.ipynb:1"]


def test_only_what_an_edit_can_affect_is_analysed_again(check, analysed):
    files = {"alone.py": RIGHT, "base.py": RIGHT, "plain.py": "import json"}
    check(files | {"user.py": "from base import x\nx.reshape(2, 1)"})
    assert analysed == ["alone.py", "base.py", "user.py"]
    analysed.clear()
    assert places(check({"base.py": RIGHT.replace("2", "3")})[1]) == ["user.py:2"]
    assert analysed == ["base.py", "user.py"]


@pytest.mark.parametrize("late", ["parts/late.py", "env/lib/python3/dist-packages/parts/late.py"])
def test_a_module_that_was_missing_is_noticed(check, analysed, late):
    text = "import numpy as np\nfrom parts.late import same\nsame(np.ones(2)) + np.ones(3)"
    arguments = ("a.py", "--python", "env")
    assert check({"a.py": text, "env/lib/python3/dist-packages/b.py": ""}, *arguments)[0] == 0
    assert check({late: "def same(x): return x"}, *arguments)[0] == 1


def test_a_damaged_cache_is_no_harm(check, analysed):
    first = check({"a.py": WRONG})
    [entry] = Path(".cache").rglob("*.json")
    entry.write_text(entry.read_text()[:40])
    assert check({}) == first
    assert analysed == ["a.py", "a.py"]


def test_a_fault_of_ours_is_not_a_pass(check, monkeypatch):
    monkeypatch.setattr(Project, "analyse", lambda *_: 1 / 0)
    status, lines, _ = check({"a.py": RIGHT})
    assert status == 2
    assert "a bug in it: ZeroDivisionError" in lines[0]


def test_several_processes_give_what_one_gives(check, monkeypatch):
    files = {f"m{n}.py": WRONG if n % 2 else RIGHT for n in range(5)}
    files["signal.py"] = "raise SystemExit('this must not be run')"
    alone = check(files, ".", "--no-cache", "--coverage")
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    monkeypatch.setattr(analyse_files, "_BYTES_PER_PROCESS", 1)
    monkeypatch.setattr(analyse_files, "_here", None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, lines, progress = check({}, ".", "--no-cache", "--coverage", "--jobs", "2")
    assert (status, lines) == alone[:2]
    assert "Checked 6 of 6 files" in progress


def test_python_files_need_no_array_library_and_are_not_run(tmp_path):
    (tmp_path / "a.py").write_text("open('ran', 'w')\n" + WRONG)
    command = [sys.executable, "-X", "importtime", "-m", "shapeful", "check", "--no-cache", "a.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 1
    assert "shapeful.project" in loaded
    assert not loaded & {"numpy", "onnx", "onnxruntime", "mypy", "jaxtyping"}
    assert not (tmp_path / "ran").exists()
