"""`shapeful show`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lsp.helpers import HEAD

WITHOUT_LIBRARIES = (
    "import sys; sys.modules.update(mypy=None, numpy=None, onnx=None, pygls=None);"
    "from shapeful.cli import main; sys.exit(main())"
)


@pytest.fixture
def shapeful(project):
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-c", WITHOUT_LIBRARIES, *arguments],
            cwd=project,
            env={**os.environ, "PYTHONUTF8": "1"},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        return done.returncode, done.stdout, done.stderr

    return run


def test_shapes_stand_beside_the_source(shapeful, project):
    (project / "shown.py").write_text(
        HEAD + 'def f(x: Float32[Tensor, "n 4"]) -> Tensor:  # \x1b[2J\n'
        "\t行 = x.T\n"
        "\t行 + x\n"
        "\treturn x[0] * 2\n",
        encoding="utf-8-sig",
    )
    status, output, complaints = shapeful("show", "shown.py")
    header, assigned, wrong, message, returned = output.removeprefix(HEAD).splitlines()
    assert (status, complaints) == (1, "")
    assert header.endswith("# \\x1b[2J")
    assert assigned == '    行 = x.T         # Float32 "4 n"'
    assert returned == '    return x[0] * 2  # Float32 "4"'
    assert wrong == "    行 + x"
    assert message.startswith("    ^^^^^^ error: Add")
    assert message.endswith("[shape]")


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "cannot be read"), (b"\xff\xfe", "cannot be read"), (b"\nx = (", "unusable.py:2")],
)
def test_an_unusable_file(shapeful, project, content, reason):
    if content:
        (project / "unusable.py").write_bytes(content)
    status, output, complaints = shapeful("show", "unusable.py")
    assert (status, output, complaints.count("\n")) == (2, "", 1)
    assert reason in complaints


def test_json_has_every_file_that_the_analysis_went_into(shapeful, project):
    helper, listed = project / "halving.py", project / "listed.py"
    helper.write_text("def halve(x):\n    y = (\n        x[::2]\n    )\n    return y\n")
    listed.write_text(
        "from jaxtyping import Float, Float32\n"
        "import numpy as np\n"
        "from halving import halve\n"
        'def f(x: Float32[np.ndarray, "h 3"], any_rank: Float[np.ndarray, "*b d"]):\n'
        "    a, b = halve(x), halve(x.T)\n"
        "    top = x[:5]\n"
        "    some = x[x[:, 0] > 0]\n"
        "    same = any_rank\n"
        "    x @ b  # type: ignore[shape]\n"
        "    x @ b\n"
    )
    status, output, _ = shapeful("show", "--json", "listed.py")
    said = json.loads(output)
    halves = [{"dtype": "float32", "shape": shape} for shape in (["(h+1)//2", 3], [2, "h"])]
    assert {(x["file"], x["line"], x["name"]): x["types"] for x in said["values"]} == {
        (str(helper), 2, "y"): halves,
        (str(helper), 5, "return"): halves,
        (str(listed), 5, "a"): halves[:1],
        (str(listed), 5, "b"): halves[1:],
        (str(listed), 6, "top"): [{"dtype": "float32", "shape": ["min(h,5)", 3]}],
        (str(listed), 7, "some"): [{"dtype": "float32", "shape": [None, 3]}],
        (str(listed), 8, "same"): [{"dtype": None, "shape": None}],
    }
    (problem,) = said["problems"]
    assert problem.pop("message")
    assert (status, problem) == (1, {"file": str(listed), "line": 10, "code": "shape"})


def test_the_manual_shows_real_output(shapeful, project):
    page = (Path(__file__).parents[2] / "docs/editors.md").read_text()
    shown = re.search(r"\$ shapeful show scores.py\n(.*?)```", page, re.DOTALL)[1]
    (project / "scores.py").write_text(re.sub(" +# .*", "", shown))
    assert shapeful("show", "scores.py") == (0, shown, "")
