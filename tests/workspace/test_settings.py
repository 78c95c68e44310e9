"""Settings, environments and ignore comments."""

from pathlib import Path

import pytest

from shapeful.analysis.report import Finding, Span
from shapeful.workspace.environment import search_path
from shapeful.workspace.ignores import reported
from shapeful.workspace.settings import Settings, SettingsError, find_root, load_settings


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def test_a_part_of_a_repository_takes_the_settings_above_it(tmp_path):
    write(
        tmp_path / "pyproject.toml",
        '\ufeff[tool.shapeful]\nignore = ["dtype"]\nmodels = {"a.b" = "m/net.onnx"}',
    )
    write(tmp_path / "part/pyproject.toml", "[project]")
    settings = load_settings(find_root(write(tmp_path / "part/src/a.py")))
    assert settings.root == tmp_path / "part"
    assert settings.models == {"a.b": str(tmp_path / "m/net.onnx")}
    assert list(map(settings.reports, ["shape", "dtype", "unknown-shape"])) == [True, False, False]
    (tmp_path / "part/.git").mkdir()
    assert load_settings(tmp_path / "part").reports("dtype")


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("ignore = 'shape'", "ignore must be a list of strings"),
        ("ignore = ['shapes']", "ignore has 'shapes', but takes only shape, dtype"),
        ("exlude = []", "has no setting 'exlude'"),
        ("models = {a.b = 'net.onnx'}", "Put quotes around a key"),
        ("ignore = [", "pyproject.toml cannot be read"),
    ],
)
def test_bad_settings_are_refused(tmp_path, table, complaint):
    write(tmp_path / "pyproject.toml", f"[tool.shapeful]\n{table}")
    with pytest.raises(SettingsError, match=complaint):
        load_settings(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [
        ("old", ["old/a.py", "src/old/b.py"]),
        ("old/", ["old/a.py", "src/old/b.py"]),
        ("**/old", ["old/a.py", "src/old/b.py"]),
        ("./old/*.py", ["old/a.py"]),
        ("src/old", ["src/old/b.py"]),
        ("*_pb2.py", ["src/older_pb2.py"]),
    ],
)
def test_exclude(pattern, excluded):
    root = Path("/old/project")
    settings = Settings(root, root / "pyproject.toml", exclude=(pattern,))
    files = ["old/a.py", "src/old/b.py", "src/older_pb2.py"]
    assert [each for each in files if settings.excludes(root / each)] == excluded


def test_an_environment_is_read_and_not_run(tmp_path, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    project = tmp_path / "project"
    packages = project / ".venv/lib/python3.13/site-packages"
    linked, mapped = (
        write(tmp_path / "linked/a.py").parent,
        write(tmp_path / "mapped/b/c.py").parent,
    )
    write(packages / "a.pth", f"import os; os.mkdir({str(tmp_path / 'ran')!r})\n{linked}\n")
    write(packages / "__editable___b_finder.py", f"MAPPING: dict = { ({'b': str(mapped)}) }\n")
    python = write(project / ".venv/bin/python")
    for found in search_path(project), search_path(tmp_path, str(python)):
        start = found.index(packages)
        assert found[start : start + 3] == [packages, linked, mapped.parent]
    assert not (tmp_path / "ran").exists()
    with pytest.raises(SettingsError, match="is not a Python interpreter"):
        search_path(project, str(tmp_path / "missing"))


@pytest.mark.parametrize(
    ("text", "is_silenced"),
    [
        ("a\nf(  # type: ignore\n)", True),
        ("a\rf(\r)  #type:ignore[dtype, shape]  # why", True),
        ("# type: ignore\nf(\n)", True),
        ("# mypy: ignore-errors\nf(\n)", True),
        ('# mypy: strict, disable-error-code="dtype, shape"\nf(\n)', True),
        ("# mypy: disable-error-code=dtype, ignore-errors=False\nf(\n)", False),
        ("a\nf(\n)  # type: ignore[dtype]", False),
        ("a  # type: ignore\nf(\n)", False),
        ("a\nf('# type: ignore'\n)", False),
        ("a\nf(  # noqa  # type: ignore\n)", False),
        ("a\nf(  # type: ignored\n)", False),
    ],
)
def test_ignore_comments(text, is_silenced):
    finding = Finding(Span("m.py", 2, 0, 3, 1), "shape", "wrong")
    assert reported([finding], text, Settings(Path())) == ([] if is_silenced else [finding])
