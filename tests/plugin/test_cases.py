"""The files in typecheck_tests/, in one run of `shapeful check` and one of mypy."""

import pytest

from tests.plugin.cases import (
    case_files,
    configure,
    copy_cases,
    mismatches,
    run_check,
    run_mypy,
    without_mypys_own,
)

each_file = pytest.mark.parametrize("path", case_files(), ids=lambda path: path.name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    configure(folder)
    copy_cases(folder)
    return folder


@pytest.fixture(scope="module")
def from_check(folder):
    return run_check(folder, ".")


@pytest.fixture(scope="module")
def from_mypy(folder, from_check):
    return without_mypys_own(run_mypy(folder, "."), from_check)


@each_file
def test_the_command_gives_the_messages_marked(path, from_check):
    assert not (wrong := mismatches(path, from_check)), "\n".join(wrong)


@each_file
def test_mypy_gives_the_same(path, from_check, from_mypy):
    ours, mypys = ([x for x in run if x[0] == path.name] for run in (from_check, from_mypy))
    assert mypys == ours
