"""Every ```python block in the manual runs, and gives mypy only the errors that it marks.

A line marked `# error: ShapeError` must raise that, and one marked `# error: shape` must
get that code from mypy. A ```text block right after either shows part of the message.
"""

import re
import shutil
import sys
import types
from pathlib import Path

import pytest

import shapeful
from shapeful.workspace.settings import CODES
from tests.plugin.cases import configure, run_mypy

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)\n```)?", re.DOTALL | re.MULTILINE)
MARK = re.compile(r"# error: ([\w-]+)")
WITH_CODE = [page for page in PAGES if BLOCK.search(page.read_text())]


def module_name(page):
    return "page_" + page.stem.lower().replace("-", "_")


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType(module_name(page))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for number, (source, shown) in enumerate(BLOCK.findall(page.read_text())):
        path = tmp_path / f"block_{number}.py"
        path.write_text(source)
        code = compile(source, str(path), "exec")
        mark = MARK.search(source)
        if mark is None or mark[1] in CODES:
            exec(code, vars(module))
            continue
        with pytest.raises(getattr(shapeful, mark[1], Exception)) as raised:
            exec(code, vars(module))
        assert raised.typename == mark[1]
        assert shown in f"{raised.typename}: {raised.value}"


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    (folder / "mypy.ini").write_text(
        "[mypy]\nplugins = shapeful_mypy\n[mypy-page_errors]\nenable_error_code = unknown-shape\n"
    )
    for page in WITH_CODE:
        sources = [source for source, _ in BLOCK.findall(page.read_text())]
        (folder / f"{module_name(page)}.py").write_text("".join(sources))
    return run_mypy(folder, ".")


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_examples_get_the_errors_that_they_mark(page, messages):
    lines = [
        (line, shown)
        for source, shown in BLOCK.findall(page.read_text())
        for line in source.splitlines()
    ]
    for number, (line, shown) in enumerate(lines, 1):
        place = (f"{module_name(page)}.py", number)
        got = [(code, text) for *at, code, text in messages if tuple(at) == place and code]
        mark = MARK.search(line)
        if mark is None:
            assert not [each for each in got if each[0] in CODES], line
        elif mark[1] in CODES:
            assert [code for code, _ in got] == [mark[1]], line
            assert shown in got[0][1]


def test_every_error_code_has_a_section():
    headings = re.findall(r"^## (.+)", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert headings == list(CODES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_opens_with_a_real_message(tmp_path):
    source, shown = re.search(
        r"```py\n(.*?)```\n\n```text\n(.*?)\n", PAGES[0].read_text(), re.S
    ).groups()
    imports = "import numpy as np\nfrom jaxtyping import Float32, UInt8\n"
    (tmp_path / "opening.py").write_text(imports + source)
    shutil.copy(ROOT / "examples/resnet18_stub.py", tmp_path)
    configure(tmp_path)
    assert [f"error: {text}  [{code}]" for *_, code, text in run_mypy(tmp_path, ".")] == [shown]
