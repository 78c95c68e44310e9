"""Small cases for each construct and each modelled function, with real Python as the judge.

A case returns `sized(a, b, ...)`: an array whose axes are those numbers. The analysis must state
just that shape. A case that takes `flag` is run with both values, and need only not be wrong.
"""

import importlib
import inspect
from functools import cache

import pytest

from tests.analysis import truth

FILES = sorted(truth.HERE.glob("cases/*.py"))
CASES = [
    pytest.param(file, case, id=f"{file.stem}.{name}")
    for file in FILES
    for name, case in vars(importlib.import_module(f"tests.analysis.cases.{file.stem}")).items()
    if inspect.isfunction(case) and case.__code__.co_filename == str(file) and name[0] != "_"
]
report_of = cache(truth.analyse)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("file", "case"), CASES)
def test_case(file, case):
    lines, first = inspect.getsourcelines(case)
    last = first + max(at for at, line in enumerate(lines) if line.startswith("    return "))
    site = truth.sites(report_of(file), file).get(last)
    said = site and [str(each.type) for each in site.types]
    if case.__code__.co_argcount:
        for shape in [case(flag).shape for flag in (True, False, True)]:
            assert truth.grade(site, shape, {}) != "wrong", f"{shape}, but said {said}"
    else:
        shape = case().shape
        assert truth.grade(site, shape, {}) == "exact", f"{shape}, but said {said}"


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_nothing_is_flagged(file):
    assert not truth.errors(report_of(file))
