"""The same findings after each edit: cold, cached, in parallel, under dmypy and in the server."""

import json
import os
import subprocess
import sys
from itertools import count

import onnx
import onnx.parser
import pytest

from benchmarks.editor_client import Editor
from tests.plugin.cases import configure, run_check, run_mypy

SIZES = "WIDTH: int = 3\n"
HELPER = """\
from typing import Any
import numpy as np
from sizes import WIDTH

def rows() -> Any:
    return np.zeros((2, WIDTH), np.float32)
"""
USER = """\
import numpy as np
import onnxruntime as ort
import helper
import spare

def product() -> None:
    helper.rows() @ np.ones((3, 5))

def total() -> None:
    helper.rows() + np.ones((2, 1))

def infer() -> None:
    ort.InferenceSession("net.onnx").run(None, {"x": np.zeros((1, 7), np.float32)})

def excused() -> None:
    np.ones(2) + np.ones(3)  # type: ignore[shape]
"""
PRODUCT, TOTAL, INFER = 7, 10, 13


def model(width):
    text = f"net (float[n, {width}] x) => (float[n, {width}] y) {{ y = Relu(x) }}"
    parsed = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)
    return parsed.SerializeToString()


# No edit changes an interface. Each comes with the lines of user.py that are then wrong.
EDITS = [
    ("user.py", USER, []),
    ("sizes.py", SIZES.replace("3", "4"), [PRODUCT]),
    ("helper.py", HELPER.replace("(2, ", "(6, "), [PRODUCT, TOTAL]),
    ("user.py", USER.replace("import spare", ""), [PRODUCT, TOTAL]),
    ("net.onnx", model(8), [PRODUCT, TOTAL, INFER]),
    ("sizes.py", SIZES, [TOTAL, INFER]),
]
_seconds = count(2_000_000_000, 2)


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    # mypy goes by the size and the whole second.
    os.utime(path, (next(_seconds),) * 2)


def start(folder, plugins="shapeful_mypy"):
    # mypy would spend most of its time on NumPy's real stubs, and the analysis has no use for them.
    configure(folder, plugins, "mypy_path = .stubs\n")
    (folder / ".stubs").mkdir()
    for name in ("numpy", "onnxruntime"):
        (folder / f".stubs/{name}.pyi").write_text(
            "from typing import Any\ndef __getattr__(name: str) -> Any: ..."
        )
    files = {"sizes.py": SIZES, "helper.py": HELPER, "spare.py": "", "net.onnx": model(7)}
    for name, content in files.items():
        write(folder / name, content)


@pytest.fixture(scope="module")
def cold(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cold")
    start(folder)
    runs = []
    for name, content, _ in EDITS:
        write(folder / name, content)
        runs.append(run_check(folder, "user.py"))
    return runs


def test_each_edit_shows_in_the_file_that_uses_it(cold):
    assert [[line for _, line, _, _ in run] for run in cold] == [lines for *_, lines in EDITS]


@pytest.mark.parametrize(
    ("module", "arguments", "plugins"),
    [
        ("shapeful", ["check"], ""),
        ("mypy", [], "pydantic.mypy, shapeful_mypy"),
        ("mypy", ["-n", "2"], "shapeful_mypy, pydantic.mypy"),
        ("mypy.dmypy", ["run", "--timeout", "120", "--"], "shapeful_mypy"),
    ],
    ids=["command", "mypy", "workers", "daemon"],
)
def test_what_is_remembered_is_never_stale(module, arguments, plugins, cold, tmp_path):
    start(tmp_path, plugins)
    try:
        for (name, content, _), wanted in zip(EDITS, cold, strict=True):
            write(tmp_path / name, content)
            assert run_mypy(tmp_path, *arguments, "user.py", module=module) == wanted, name
        assert run_mypy(tmp_path, *arguments, "user.py", module=module) == cold[-1]
    finally:
        if module == "mypy.dmypy":
            run_mypy(tmp_path, "kill", module=module)


def test_nor_is_the_server(cold, tmp_path):
    def as_printed(diagnostics):
        return [("user.py", x.range.start.line + 1, x.code, x.message) for x in diagnostics]

    start(tmp_path)
    with Editor(tmp_path) as editor:
        for (name, content, _), wanted in zip(EDITS, cold, strict=True):
            write(tmp_path / name, content)
            if name == "user.py":
                editor.send(name, content)
            editor.diagnostics("user.py", until=lambda x, wanted=wanted: as_printed(x) == wanted)


def test_mypys_options_and_ours(tmp_path):
    start(tmp_path)
    wrong = "import numpy as np\nnp.ones(2) + np.ones(3)\n"
    for name in ("kept", "excluded", "silenced", "disabled"):
        write(tmp_path / f"{name}.py", wrong)
    write(tmp_path / "unused.py", "import numpy as np\nnp.ones(2)  # type: ignore[shape]\n")
    with (tmp_path / "mypy.ini").open("a") as file:
        file.write("[mypy-silenced]\nignore_errors = True\n")
        file.write("[mypy-disabled]\ndisable_error_code = shape\n")

    def flagged(table, *arguments):
        write(tmp_path / "pyproject.toml", f"[tool.shapeful]\n{table}")
        return {(file, code) for file, _, code, _ in run_mypy(tmp_path, ".", *arguments)}

    unused = {("unused.py", "unused-ignore")}
    assert flagged('exclude = ["excluded.py"]') == {("kept.py", "shape"), *unused}
    assert flagged("", "--shadow-file", "kept.py", "spare.py") == {
        ("excluded.py", "shape"),
        *unused,
    }
    assert flagged('ignore = ["shape"]') == unused
    assert ("kept.py", "misc") in flagged("ignore = 1")


@pytest.mark.parametrize("door", ["shapeful_mypy", "shapeful.cli.check"])
def test_a_door_loads_little_until_it_has_work(door):
    code = f"import sys, json, {door}; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"numpy", "onnx", "onnxruntime", "jaxtyping", "shapeful.algebra"} & set(loaded)
