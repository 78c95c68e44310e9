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
