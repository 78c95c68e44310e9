"""The files in typecheck_tests/, in one run of mypy."""

import pytest

from tests.plugin.cases import case_files, configure, copy_cases, mismatches, run_mypy


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    configure(folder)
    return run_mypy(folder, *copy_cases(folder))


@pytest.mark.parametrize("path", case_files(), ids=lambda path: path.name)
def test_messages_are_those_marked(path, messages):
    assert not (wrong := mismatches(path, messages)), "\n".join(wrong)
