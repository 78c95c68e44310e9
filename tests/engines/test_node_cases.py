"""On OpenVINO, each of ONNX's operator tests passes or raises. None is wrong, and none crashes."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("sample", "least"), [(80, 45), pytest.param(0, 1000, marks=pytest.mark.slow)]
)
def test_right_or_refused(sample, least):
    command = [sys.executable, "-m", "tests.engines.sweep", str(sample)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout[-200:] + done.stderr
    rows = [line.split() for line in done.stdout.splitlines()]
    assert [row for row in rows if row[2] == "wrong"] == []
    passed = Counter(way for _, way, outcome in rows if outcome == "passed")
    assert min(passed["eagerly"], passed["as_model"]) >= least
