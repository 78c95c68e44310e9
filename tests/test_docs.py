"""The manual's examples are run, page by page, in an empty folder.

| Block | What is done with it |
|---|---|
| Any whose first line is `# name.ext` | It is saved as that file |
| python | It runs after the page's earlier ones. `shapeful check` then reads them as one file |
| diff | Its change is made to the one saved file that has the old lines |
| console | Each `$ command` runs, and must print what follows it. `…` stands for any text |

In a python block, `# error: ShapeError` marks a line that raises that, and `# error: shape` one
that gets that code. A text block right after shows part of the message. A comment after
`sf.reveal_shape(...)` is its note. A py block is a fragment, and is not run.
"""

import doctest
import importlib
import re
import shlex
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import onnx.parser
import pytest

import shapeful
from shapeful import libraries
from shapeful.project import Project
from shapeful.workspace.settings import ALL_CODES, CODES, OPTIONAL_CODES
from tests.plugin.cases import run_check

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^```(\w+)\n(.*?)^```\n(?:\n```text\n([^#].*?)\n```)?", re.DOTALL | re.MULTILINE
)
FILE_NAME = re.compile(r"# ([\w/]+\.\w+)\n")
MARK = re.compile(r"# error: ([\w-]+)")
REVEALED = re.compile(r"reveal_shape\(.*\)  # (?:Runtime shape is )?(.+)")
WITH_CODE = [page for page in PAGES if "```python\n" in page.read_text()]
README_MODEL = """
<ir_version: 10, opset_import: ["": 21]>
net (float[n, 3, 144, 256] images) => (float[n, 3, 1, 1] y) { y = GlobalAveragePool(images) }
"""


def run_python(source, shown, path, module):
    path.write_text(source)
    code = compile(source, str(path), "exec")
    mark = MARK.search(source)
    if mark is None or mark[1] in CODES:
        exec(code, vars(module))
        return
    with pytest.raises(getattr(shapeful, mark[1], Exception)) as raised:
        exec(code, vars(module))
    assert raised.typename == mark[1]
    assert shown in f"{raised.typename}: {raised.value}"


def apply_diff(diff, files):
    old, new = ("".join(re.findall(rf"^[ {sign}](.*\n)", diff, re.MULTILINE)) for sign in "-+")
    (file,) = [each for each in files if old in each.read_text()]
    file.write_text(file.read_text().replace(old, new))


def run_commands(transcript):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE):
        program, *arguments = shlex.split(command)
        module = [] if program == "python" else ["-m", program]
        printed = subprocess.run(
            [sys.executable, *module, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        ).stdout
        pattern = ".*".join(map(re.escape, shown.split("…")))
        assert re.fullmatch(pattern, printed, re.DOTALL), f"$ {command}\n{printed}"


def check_marks(blocks, folder):
    (folder / "page.py").write_text("".join(source for source, _ in blocks))
    messages = run_check(folder, "page.py", "--enable", *OPTIONAL_CODES)
    lines = [(line, shown) for source, shown in blocks for line in source.splitlines()]
    # A line that is meant to raise may get its error here too, or in a function that it calls.
    raising = [
        f"(called from line {number})"
        for number, (line, _) in enumerate(lines, 1)
        if line.endswith("Error")
    ]
    messages = [each for each in messages if not each[3].endswith(tuple(raising))]
    for number, (line, shown) in enumerate(lines, 1):
        got = {code: text for _, at, code, text in messages if at == number}
        mark = MARK.search(line)
        if mark is None:
            assert got.keys() <= {"", *OPTIONAL_CODES}, (line, got)
        elif mark[1] in CODES:
            assert got.keys() - {*OPTIONAL_CODES} <= {mark[1]} <= got.keys(), (line, got)
            assert shown in got[mark[1]]
        if revealed := REVEALED.search(line):
            assert got.get("") == revealed[1], line


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_examples_do_what_the_page_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    if page.name == "README.md":
        onnx.save(onnx.parser.parse_model(README_MODEL), "net.onnx")
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    files, blocks = set(), []
    for language, source, shown in BLOCK.findall(page.read_text()):
        if named := FILE_NAME.match(source):
            files.add(file := tmp_path / named[1])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(source)
        elif language == "python":
            run_python(source, shown, tmp_path / f"block_{len(blocks)}.py", module)
            blocks.append((source, shown))
        elif language == "diff":
            apply_diff(source, files)
        elif language == "console":
            run_commands(source)
    if blocks:
        check_marks(blocks, tmp_path)


def test_the_library_that_the_manual_adds_is_followed(tmp_path, monkeypatch):
    blocks = re.findall(r"```py\n(.*?) *```", (ROOT / "docs/internals.md").read_text(), re.DOTALL)
    library, program = [textwrap.dedent(source) for source in blocks if "edgy" in source]
    module = types.ModuleType("shapeful.libraries.edgy.library")
    exec(library, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(libraries._FOLDERS, "edgy", "edgy")
    (tmp_path / "program.py").write_text(program)
    report = Project([], root=tmp_path).analyse(tmp_path / "program.py")
    marks = re.findall(r"# [EN]: (?:shape )?(.*)", program)
    assert len(marks) == 2
    assert [each.message for each in report.findings if each.code != "unknown-shape"] == marks


def test_examples_in_docstrings_are_true():
    source = ROOT / "src"
    files = [each for each in source.rglob("*.py") if "\n>>> " in each.read_text()]
    assert files
    for file in files:
        name = ".".join(file.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        # A package would also offer the docstrings of whichever names it has loaded so far.
        module = importlib.import_module(name)
        examples = doctest.DocTestFinder(recurse=file.stem != "__init__").find(module)
        assert not any(doctest.DocTestRunner().run(each).failed for each in examples), name


def test_every_error_code_has_a_section():
    headings = re.findall(r"^## (.+)", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert sorted(headings) == sorted([*ALL_CODES, "syntax"])


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text())
    assert set(listed) == {page.name for page in PAGES[1:]}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
