"""Several files, the disk, and the project's configuration."""

import os
import sys

import onnx
import pytest

from tests.lsp.helpers import HEAD, MODEL, Session

USER = (
    HEAD
    + """from {module} import project

def run(x: Float32[Tensor, "n 4"]) -> Float32[Tensor, "n 8"]:
    y = project(x)
    return y
"""
)


def widened(layers, times):
    return layers.replace('"n 8"', f'"n {4 * times}"').replace("x, x,", f"*[x] * {times},")


def is_clean(found):
    return not found


def test_an_unsaved_edit_reaches_the_files_that_import_it(editor, project):
    layers = (project / "layers.py").read_text()
    (project / "middle.py").write_text(
        f"{HEAD}from layers import project\nFIXED = project(sf.ones((2, 4)))\n"
    )
    text = USER.format(module="middle") + "from middle import FIXED\nz = FIXED\n"
    assert list(editor.hints(text).values()) == ['Float32 "n 8"', 'Float32 "2 8"']
    refreshes = len(editor.refreshes)
    editor.edit("layers.py", widened(layers, 3))
    editor.diagnostics(MODEL, until=bool)
    editor.wait_until(lambda: len(editor.refreshes) > refreshes)
    assert list(editor.hints_now(text).values()) == ['Float32 "n 12"', 'Float32 "2 12"']
    editor.close("layers.py")
    editor.diagnostics(MODEL, until=is_clean)


def test_files_come_change_and_go(editor, project):
    text, layers = USER.format(module="parts.late"), (project / "layers.py").read_text()
    late = project / "parts/late.py"
    assert editor.hints(text) == {}

    late.parent.mkdir()
    late.write_text(widened(layers, 3))
    editor.diagnostics(MODEL, until=bool)

    # The same size and the same time, and no word from the editor.
    times = late.stat()
    late.write_text(widened(layers, 4))
    os.utime(late, ns=(times.st_atime_ns, times.st_mtime_ns))
    editor.diagnostics(MODEL, until=lambda found: '"n 16"' in found[0].message)

    moved = late.rename(project / "parts/moved.py")
    editor.tell_of_disk()
    editor.diagnostics(MODEL, until=is_clean)

    moved.write_text("def project(:\n")
    text = USER.format(module="parts.moved").replace("return y", "return x")
    assert editor.problems(text) == [("shape", "return x")]
    moved.unlink()
    late.parent.rmdir()


def test_a_file_that_was_never_saved_and_starts_broken(editor):
    name, text = "untitled:Untitled-1", HEAD + "x = sf.ones((2, 3))\nx @ x\n"
    assert editor.problems(text + "(", name) == []
    assert editor.problems(text, name) == [("shape", "x @ x")]
    editor.close(name)


def test_scripts_of_one_name_each_get_their_own_neighbours(editor, project):
    text = HEAD + "from sizes import ONES\nx = ONES\n"
    for folder, size in (("a", 2), ("b", 3)):
        (project / folder).mkdir()
        (project / folder / "main.py").write_text(text)
        (project / folder / "sizes.py").write_text(f"{HEAD}ONES = sf.ones(({size},))\n")
    editor.close()
    assert editor.hints(text, "a/main.py") == {"x = ONES": 'Float32 "2"'}
    assert editor.hints(text, "b/main.py") == {"x = ONES": 'Float32 "3"'}
    editor.close()


def test_a_helper_shows_what_another_open_file_gives_it(editor, project):
    helper = "def turn(x):\n    y = x.T\n    return y\n"
    caller = HEAD + "from turning import turn\nturn(sf.ones((2, 3)))\n"
    (project / "turning.py").write_text(helper)
    editor.close()
    assert editor.hints(helper, "turning.py") == {}
    refreshes = len(editor.refreshes)
    editor.edit(MODEL, caller)
    editor.wait_until(lambda: len(editor.refreshes) > refreshes)
    assert editor.hints("\n" + helper, "turning.py") == {"y = x.T": 'Float32 "3 2"'}
    editor.close(MODEL)
    assert editor.hints_now("\n" + helper, "turning.py") == {}
    editor.close()


def test_a_file_that_is_opened_broken_has_the_hints_of_its_saved_text(editor, project):
    saved = HEAD + "x = sf.ones((2, 3))\n"
    (project / "restored.py").write_text(saved)
    assert list(editor.hints("(\n" + saved, "restored.py").values()) == ['Float32 "2 3"']
    editor.close("restored.py")


def test_a_module_that_does_not_parse_keeps_its_last_meaning(editor, project):
    text, layers = USER.format(module="layers"), (project / "layers.py").read_text()
    editor.edit("layers.py", widened(layers, 3))
    editor.edit("layers.py", layers + "(")
    assert list(editor.hints(text).values()) == ['Float32 "n 12"']
    editor.close()


def make_environment(folder, width):
    packages = folder / "lib/python3.14/site-packages"
    packages.mkdir(parents=True)
    (packages / "installed.py").write_text(f"WIDTH = {width}\n")
    return packages


USES_INSTALLED = HEAD + "from installed import WIDTH\nx = sf.ones((WIDTH,))\nsf.reveal_shape(x)\n"


def wait_for_width(editor, name, width):
    editor.diagnostics(name, until=lambda found: found and f'"{width}"' in found[0].message)


def test_each_folder_has_its_own_environment(tmp_path):
    packages = make_environment(tmp_path / "first/.venv", 2)
    make_environment(tmp_path / "later/.venv", 3)
    make_environment(tmp_path / "active", 4)
    make_environment(tmp_path / "named/env", 5)
    variables = {"VIRTUAL_ENV": str(tmp_path / "active")}
    with Session(tmp_path / "first", environment=variables) as editor:
        names = [str(tmp_path / each / MODEL) for each in ("first", "later", "named")]
        for name, width in zip(names, (2, 3, 4), strict=True):
            editor.send(name, USES_INSTALLED)
            wait_for_width(editor, name, width)

        editor.folder_settings[(tmp_path / "named").as_uri()] = {"python": "env"}
        editor.change_folders(added=[tmp_path / "named"])
        wait_for_width(editor, names[2], 5)
        editor.change_folders(removed=[tmp_path / "named"])
        wait_for_width(editor, names[2], 4)

        (packages / "installed.py").write_text("WIDTH = 6\n")
        wait_for_width(editor, names[0], 6)


@pytest.mark.parametrize("change", ["it.WIDTH = 2", "it.SIZES.append(0)", "it.Config.width = 2"])
def test_what_a_deleted_line_did_to_a_package_is_forgotten(editor, tmp_path, change):
    make_environment(tmp_path / ".venv", "1\nSIZES = [0]\nclass Config: width = 1")
    name = str(tmp_path / MODEL)
    use = "x = sf.ones((it.WIDTH * len(it.SIZES) * it.Config.width,))\n"
    for line, size in ((change, 2), (change + "\n", 2), ("", 1)):
        text = f"{HEAD}import installed as it\n{line}\n{use}"
        assert list(editor.hints(text, name).values()) == [f'Float32 "{size}"']
    editor.close(name)


def test_a_folder_that_is_added_becomes_a_root(editor, tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "installed.py").write_text("WIDTH = 7\n")
    name = str(tmp_path / "scripts/run.py")
    assert 'Float32 "7"' not in editor.hints(USES_INSTALLED, name).values()
    editor.change_folders(added=[tmp_path])
    wait_for_width(editor, name, 7)
    editor.change_folders(removed=[tmp_path])
    editor.close(name)


def test_settings_are_followed_as_they_change(editor, tmp_path):
    settings, name = tmp_path / "pyproject.toml", str(tmp_path / MODEL)
    settings.write_text("[tool.shapeful]\nignore = 'shape'\n")
    assert editor.problems(HEAD + "sf.ones((2,)) + sf.ones((3,))\n", name) == []
    assert "ignore must be a list" in editor.messages[-1]
    for table, until in (("", bool), ("ignore = ['shape']", is_clean)):
        settings.write_text(f"[tool.shapeful]\n{table}\n")
        editor.tell_of_disk()
        editor.diagnostics(name, until)
    editor.close(name)


def test_a_model_file_is_followed_as_it_comes_and_changes(editor, tmp_path):
    name = str(tmp_path / MODEL)
    text = (
        "import numpy as np\nimport onnxruntime as ort\n"
        'ort.InferenceSession("net.onnx").run(None, {"x": np.ones(3, np.float32)})\n'
    )
    assert editor.problems(text, name) == []
    for size, until in ((4, bool), (3, is_clean)):
        graph = f"g (float[{size}] x) => (float[{size}] y) {{ y = Relu(x) }}"
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> {graph}')
        onnx.save(model, tmp_path / "net.onnx")
        editor.tell_of_disk()
        editor.diagnostics(name, until)
    editor.close(name)


def test_an_interpreter_that_the_editor_names(tmp_path):
    python = f"{sys.executable}-absent"
    with Session(tmp_path, settings={"python": python}) as editor:
        assert editor.problems(HEAD) == []
        assert f"{python} is not a Python" in editor.messages[0]


def test_mypy_is_run_for_those_who_ask(tmp_path):
    folder, text = tmp_path / "project", "é = 1\ndef f(): pass\n"
    folder.mkdir()
    (folder / "mypy.ini").write_text("[mypy]\ndisallow_untyped_defs = True\n")
    (folder / MODEL).write_text("")
    variables = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    with Session(folder, settings={"diagnostics": "all"}, environment=variables) as editor:
        editor.send(MODEL, text)
        (found,) = editor.diagnostics(MODEL, until=bool)
        assert (found.source, found.code, found.range.start.line) == ("mypy", "no-untyped-def", 1)
        assert [each.range.start.line for each in editor.edit(MODEL, "\n" + text)] == [2]
    assert not (folder / ".mypy_cache").exists()
