"""The same messages however mypy is run."""

import ast
import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from shapeful_mypy.environment import SHADOWED
from tests.plugin.cases import configure, copy_cases, mismatches, run_mypy

LIBRARY = """
from dataclasses import dataclass
from typing import Final, Generic, NamedTuple, TypeVar
import numpy as np
from jaxtyping import Float, Float32
from shapeful import Reverse, Tensor, op

D = TypeVar("D", bound=int)
HEADS: Final = 4
MEAN = np.zeros((3, 1, 1), np.float32)
Rows = Float32[Tensor, "Batch=n d"]

@dataclass
class Mlp(Generic[D]):
    up: Float32[Tensor, "D 4*D"]
    def __call__(self, x: Float32[Tensor, "*b D"]) -> Float32[Tensor, "*b 4*D"]:
        return x @ self.up

class Plain(Generic[D]):
    def __init__(self, gain: Float32[Tensor, "D"]) -> None:
        self.gain = gain

class Pair(NamedTuple, Generic[D]):
    left: Float32[Tensor, "n 1"]
    right: Float32[Tensor, "n D"]

def pair(x: Float32[Tensor, "n D"]) -> Pair[D]:
    return Pair(x[:, :1], x)

def halve(x: Float[Tensor, "n h"], k: int) -> Float[Tensor, "n h//{k}"]:
    return x[:, k - 1 :: k][:, : x.shape[1] // k]

def flip(x: Tensor) -> Reverse[Tensor, "x"]:
    return op.Transpose(x)
"""
USER = """
import numpy as np
from jaxtyping import Float32
from library import HEADS, MEAN, Mlp, Plain, Rows, flip, halve, pair
from shapeful import Tensor, reveal_shape

def rows(x: Rows) -> Rows:
    return x[0]  # E: shape

def use(
    x: Float32[Tensor, "t 2"], up: Float32[Tensor, "2 8"], image: Float32[np.ndarray, "3 h w"]
) -> None:
    reveal_shape(Mlp(up)(x))  # N: Float32[Tensor, "t 8"]
    reveal_shape(Mlp(up).up)  # N: Float32[Tensor, "2 8"]
    reveal_shape(Plain(x[0]).gain)  # N: Float32[Tensor, "2"]
    reveal_shape(flip(halve(up, HEADS)))  # N: Float32[Tensor, "2 2"]
    reveal_shape(pair(x).right)  # N: Float32[Tensor, "_ 2"]
    reveal_shape(image - MEAN)  # N: Float32[np.ndarray, "3 h w"]
    Mlp(x)  # E: shape
"""


def project(folder, plugins="shapeful_mypy"):
    configure(folder, plugins)
    (folder / "library.py").write_text(LIBRARY)
    (folder / "user.py").write_text(USER)
    return [*copy_cases(folder), "library.py", "user.py"]


def assert_as_marked(folder, files, messages):
    wrong = [line for name in files for line in mismatches(folder / name, messages)]
    assert not wrong, "\n".join(wrong)


def edit(path, text):
    path.write_text(text)
    # dmypy goes by the size and the whole second.
    later = path.stat().st_mtime + time.monotonic() % 1000 + 2
    os.utime(path, (later, later))


def test_cold_and_from_the_cache_after_pydantic(tmp_path):
    files = project(tmp_path, "pydantic.mypy, shapeful_mypy")
    cold = run_mypy(tmp_path, *files)
    assert_as_marked(tmp_path, files, cold)
    assert run_mypy(tmp_path, *files) == cold
    edit(tmp_path / "user.py", USER + "\n")
    assert run_mypy(tmp_path, *files) == cold


def test_with_two_workers_before_pydantic(tmp_path):
    files = project(tmp_path, "shapeful_mypy, pydantic.mypy")
    assert_as_marked(tmp_path, files, run_mypy(tmp_path, "-n", "2", *files))


def test_under_dmypy_after_edits(tmp_path):
    files = project(tmp_path)

    def check():
        return run_mypy(tmp_path, "run", "--timeout", "300", "--", *files, module="mypy.dmypy")

    try:
        first = check()
        assert_as_marked(tmp_path, files, first)
        for name in files:
            edit(tmp_path / name, (tmp_path / name).read_text() + "\n")
        assert check() == first
        edit(tmp_path / "library.py", LIBRARY.replace("4*D", "2*D"))
        assert any(file == "user.py" and "2*D" in text for file, _, _, text in check())
        edit(tmp_path / "library.py", LIBRARY)
        # dmypy drops the notes of a function that it checks again only for another module's sake.
        assert [each for each in check() if each[2]] == [each for each in first if each[2]]
    finally:
        run_mypy(tmp_path, "kill", module="mypy.dmypy")


def test_without_the_plugin_correct_code_is_quiet(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    assert run_mypy(tmp_path, "--strict", "library.py") == []


def test_the_plugin_imports_no_array_library():
    code = "import sys, json, shapeful_mypy.hooks; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"numpy", "onnx", "onnxruntime", "jaxtyping"} & set(loaded)


@pytest.mark.parametrize("name", SHADOWED)
def test_stubs_keep_every_name_of_the_file_they_replace(name):
    def names(path):
        tree = ast.parse(path.read_text())
        aliases = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)}
        classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
        return {each for each in aliases | classes if each and each[0] != "_"}

    original = Path(find_spec(name.partition("/")[0]).origin).parent.parent / name
    assert len(names(original)) > 10
    assert names(original) <= names(SHADOWED[name])
