"""The programs in typecheck_tests/libraries, analysed without mypy."""

import sys
from pathlib import Path

import pytest

from shapeful.project import Project
from tests.plugin.cases import CASES, mismatches


@pytest.mark.parametrize("path", sorted(CASES.glob("libraries/*.py")), ids=lambda path: path.name)
def test_messages_are_those_marked(path):
    report = Project([Path(each) for each in sys.path], root=path.parent).analyse(path)
    found = [each for each in report.findings if each.code != "unknown-shape"]
    messages = [(path.name, each.span.line, each.code, each.message) for each in found]
    assert not (wrong := mismatches(path, messages)), "\n".join(wrong)


PARSER = """
def word(text):
    return text.a() if text.b() else text.c()

def words(text, sizes):
    sizes.append(2)
    return [word(each) for line in text for part in line for piece in part for each in piece] * 0

def size(text, sizes):
    for _ in range(40):
        words(text, sizes)
    return 3
"""
CALLER = """
import numpy as np
import parser
from shapeful import reveal_shape

def f():
    sizes, x = [], np.zeros(4)
    reveal_shape(np.zeros((parser.size(open("a"), sizes), len(sizes), len(x))))
"""


@pytest.mark.parametrize(("imports", "shape"), [("", "_ _ 4"), ("import numpy", "3 40 4")])
def test_a_call_that_only_branches_is_abandoned(tmp_path, imports, shape):
    (tmp_path / "parser.py").write_text(imports + PARSER)
    (tmp_path / "caller.py").write_text(CALLER)
    report = Project([], root=tmp_path).analyse(tmp_path / "caller.py")
    notes = [each.message for each in report.findings if not each.code]
    assert notes == [f'Float64[np.ndarray, "{shape}"]']


SOLVER = """
def solved(x, scale):
    if (scale == 0).any():
        x = x + scale
    return x * scale[:, None]
"""
SOLVING = """
import numpy as np
from solver import solved

solved(np.ones((4, 3)), np.ones(4))
solved(np.ones((3, 4)), np.ones(4))
"""


def test_another_files_branch_on_contents_may_not_be_taken(tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    (tmp_path / "caller.py").write_text(SOLVING)
    report = Project([], root=tmp_path).analyse(tmp_path / "caller.py")
    assert [each.span.line for each in report.findings if each.code == "shape"] == [6]
