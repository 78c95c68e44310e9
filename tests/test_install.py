"""The package as users get it, in an environment of its own and outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from tests.plugin.cases import configure, run_mypy

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
pytestmark = pytest.mark.slow


def environment(folder, *requirements, python=sys.executable):
    subprocess.run([python, "-m", "venv", folder / "env"], check=True)
    inside = folder / "env/bin/python"
    subprocess.run([inside, "-m", "pip", "install", "--quiet", *requirements], check=True)
    return str(inside)


def interpreter(version):
    """The Python of that version that is on the path, or that pyenv has."""
    command = [f"python{version}", "-c", "import sys; print(sys.executable, end='')"]
    if shutil.which(command[0]):
        variables = os.environ | {"PYENV_VERSION": version}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if not done.returncode:
            return done.stdout
    return pytest.skip(f"Python {version} is not installed")


def wheel(folder):
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT]
    subprocess.run(command, check=True)
    return [f"{next(folder.glob('*.whl'))}[cpu,examples,mypy]"]


def git_url(folder):
    # The pip of Python 3.11 refuses `name @ URL` when the URL has no host.
    return [f"git+{ROOT.as_uri()}", *EXTRAS["cpu"], *EXTRAS["examples"], *EXTRAS["mypy"]]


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


@pytest.mark.parametrize(("python", "mypy"), [("3.11", "mypy==2.4.*"), ("3.13", "mypy")])
def test_typing_cases_on_other_versions(python, mypy, tmp_path):
    extras = (f"{ROOT}[cpu]", mypy, "hypothesis", "pydantic", "pygls", "pytest")
    inside = environment(tmp_path, *extras, python=interpreter(python))
    tests = ["tests/plugin/test_cases.py", "tests/plugin/test_modes.py"]
    subprocess.run([inside, "-m", "pytest", "-q", *tests], cwd=ROOT, check=True)


def test_the_lower_bounds(tmp_path):
    oldest = [each.replace(">=", "==") for each in PROJECT["dependencies"] + EXTRAS["cpu"]]
    python = interpreter(PROJECT["requires-python"].removeprefix(">="))
    tools = ("cloudpickle", "hypothesis", "pytest")
    inside = environment(tmp_path, ROOT, *oldest, *tools, python=python)
    tests = [
        "tests/check/test_sizes.py",
        "tests/checked/test_functions.py",
        "tests/models/test_calls.py",
        "tests/runtime/test_older_engines.py",
        "tests/runtime/test_tensor.py",
        "tests/stored",
        "tests/tracing/test_control_flow.py",
        "tests/tracing/test_functions.py",
        "tests/tracing/test_fused.py",
    ]
    # These need OpenVINO, newer kernels, or a newer onnx to write their models.
    newer = (
        "openvino or engine_is_passed or small_dtypes or everyday_numpy or onnx_writes_by_default"
    )
    subprocess.run(
        [inside, "-m", "pytest", "-q", "-k", f"not ({newer})", *tests], cwd=ROOT, check=True
    )


def test_the_github_actions_steps(tmp_path):
    """With no engine and no mypy."""
    text = (ROOT / "docs/ci.md").read_text()
    steps = re.findall(r"- run: (.*)", text[text.index("## GitHub Actions") :])
    inside, project = Path(environment(tmp_path, "pip")), tmp_path / "project"
    (project / "app").mkdir(parents=True)
    (project / "app/__init__.py").touch()
    (project / "pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\n')
    shutil.copy(ROOT / "tests/stored/0226a69/pool.onnx", project)
    variables = os.environ | {
        "PATH": f"{inside.parent}{os.pathsep}{os.environ['PATH']}",
        "SHAPEFUL_URL": f"file://localhost{ROOT}",
    }
    script = " && ".join(["git init -q", "git add .", *steps])
    printed = subprocess.check_output(script, shell=True, cwd=project, env=variables, text=True)
    assert "pool.onnx: no faults" in printed
    assert not list(inside.parent.parent.glob("lib/*/site-packages/onnxruntime*"))
