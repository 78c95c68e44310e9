"""Previews, and analyses that an edit overtakes."""

from itertools import count

import pytest

from shapeful.analysis.report import Abandoned
from shapeful.lsp.workspace import Workspace

TEXT = """import numpy as np
SEEN = [np.ones(4)]
def early():
    for _ in range(150):
        spin(SEEN)
def spin(rows):
    return rows[0]
def helper(x):
    return x + np.ones(4)
def caller():
    return helper(SEEN[0])
"""
WRONG = TEXT.replace("x + np.ones(4)", "x + np.ones(5)")


def analysed(workspace, path, text):
    workspace.edit(str(path), path.as_uri(), text, None)
    workspace.analyse(document := workspace.documents[str(path)])
    return document


def test_the_edited_function_and_its_callers_come_before_the_rest(tmp_path):
    turns, shown = count(), []
    workspace = Workspace(
        lambda: next(turns) < 0, lambda _, found: shown.append((next(turns), len(found)))
    )
    analysed(workspace, tmp_path / "m.py", TEXT)
    for text, errors in ((WRONG, 1), (TEXT, 0)):
        turns, shown[:] = count(), []
        assert len(analysed(workspace, tmp_path / "m.py", text).problems()) == errors
        ((calls_before, found),) = shown
        assert (calls_before < 10, found) == (True, errors)


@pytest.mark.parametrize("stop", [0, 2, 5, 60])
def test_an_abandoned_analysis_leaves_no_trace(tmp_path, stop):
    path, turns = tmp_path / "m.py", count(stop + 1)
    workspace = Workspace(lambda: next(turns) == stop, lambda *_: None)
    expected = analysed(workspace, path, WRONG).view
    analysed(workspace, path, TEXT)
    turns = count()
    with pytest.raises(Abandoned):
        analysed(workspace, path, WRONG)
    workspace.analyse(document := workspace.next_stale())
    assert document.view.problems == expected.problems != []
