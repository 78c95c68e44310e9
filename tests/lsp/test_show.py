"""`shapeful show`, and the commands without pygls."""

import os
import subprocess
import sys

import pytest

from tests.lsp.helpers import HEAD

WITHOUT_PYGLS = (
    "import sys; sys.modules.update(pygls=None, lsprotocol=None);"
    "from shapeful.cli import main; sys.exit(main())"
)


@pytest.fixture
def shapeful(project, environment):
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-c", WITHOUT_PYGLS, *arguments],
            cwd=project,
            env={**os.environ, **environment, "PYTHONUTF8": "1"},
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


def test_the_server_names_the_extra_that_it_lacks(shapeful):
    status, _, complaints = shapeful("lsp")
    assert (status, complaints.count("\n")) == (2, 1)
    assert "[lsp]" in complaints
