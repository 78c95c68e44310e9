"""The package as users get it, in an environment of its own and outside the checkout."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from tests.plugin.cases import configure, run_mypy

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.slow


def environment(folder, *requirements, python=sys.executable):
    subprocess.run([python, "-m", "venv", folder / "env"], check=True)
    inside = folder / "env/bin/python"
    subprocess.run([inside, "-m", "pip", "install", "--quiet", *requirements], check=True)
    return str(inside)


def wheel(folder):
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT]
    subprocess.run(command, check=True)
    return [f"{next(folder.glob('*.whl'))}[examples]"]


def git_url(folder):
    # The pip of Python 3.11 refuses `name @ URL` when the URL has no host.
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [f"git+{ROOT.as_uri()}", *project["optional-dependencies"]["examples"]]


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_checks_and_runs_resnet(source, tmp_path):
    python = environment(tmp_path, *source(tmp_path))
    configure(tmp_path)
    text = Path(shutil.copy(ROOT / "examples/resnet18.py", tmp_path)).read_text()
    (tmp_path / "mistake.py").write_text(text.replace("transB=True", "transB=False"))
    messages = run_mypy(tmp_path, "resnet18.py", "mistake.py", python=python)
    assert [(file, code) for file, _, code, _ in messages] == [("mistake.py", "shape")]
    Image.radial_gradient("L").convert("RGB").save(tmp_path / "picture.png")
    printed = subprocess.check_output(
        [python, "resnet18.py", "picture.png"], cwd=tmp_path, text=True
    )
    assert printed.count("%") == 5


@pytest.mark.parametrize(
    ("python", "mypy"), [("python3.11", "mypy==2.0.*"), ("python3.13", "mypy")]
)
def test_typing_cases_on_other_versions(python, mypy, tmp_path):
    if not shutil.which(python) or subprocess.run([python, "-V"], check=False).returncode:
        pytest.skip(f"{python} is not on the path")
    inside = environment(tmp_path, ROOT, mypy, "hypothesis", "pydantic", "pytest", python=python)
    tests = ["tests/plugin/test_cases.py", "tests/plugin/test_modes.py"]
    subprocess.run([inside, "-m", "pytest", "-q", *tests], cwd=ROOT, check=True)
