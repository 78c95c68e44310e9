"""Previews, and analyses that an edit overtakes."""

import gc
from itertools import count, repeat

import pytest

from shapeful.analysis.report import Abandoned
from shapeful.analysis.values import Module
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
    path, calm = tmp_path / "m.py", repeat(False)
    workspace = Workspace(lambda: next(calm, True), lambda *_: None)
    expected = analysed(workspace, path, WRONG).view
    analysed(workspace, path, TEXT)
    calm = repeat(False, stop)
    with pytest.raises(Abandoned):
        analysed(workspace, path, WRONG)
    calm = repeat(False)
    workspace.analyse(document := workspace.next_stale())
    assert document.view.problems == expected.problems != []


def test_an_edit_that_is_undone_before_its_analysis_ends_is_withdrawn_early(tmp_path):
    path, shown, stop_at = tmp_path / "m.py", [], None
    workspace = Workspace(lambda: len(shown) == stop_at, lambda _, found: shown.append(len(found)))
    analysed(workspace, path, TEXT)
    for stop_at, text in enumerate((WRONG, TEXT), 1):  # noqa: B007
        with pytest.raises(Abandoned):
            analysed(workspace, path, text)
    assert shown == [1, 0]


def test_edits_leave_nothing_behind(tmp_path):
    workspace = Workspace(lambda: False, lambda *_: None)
    text = (
        "from torch import nn\nimport enum\nclass Net(nn.Module): pass\nclass E(enum.Enum): pass\n"
    )
    counts = []
    for number in range(6):
        analysed(workspace, tmp_path / "m.py", f"{text}N = {number}\n")
        gc.collect()
        counts.append(sum(type(each) is Module for each in gc.get_objects()))
    assert counts[-1] == counts[1]
