"""Several files, the disk, and the project's configuration."""

import os
import sys
import venv

from tests.lsp.helpers import HEAD, MODEL, Session

USER = (
    HEAD
    + """from {module} import project

def run(x: Float32[Tensor, "n 4"]) -> Float32[Tensor, "n 8"]:
    y = project(x)
    return y
"""
)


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
    editor.edit("layers.py", layers.replace('"n 8"', '"n 9"'))
    editor.diagnostics(MODEL, until=bool)
    assert list(editor.hints_now(text).values()) == ['Float32 "n 9"', 'Float32 "2 9"']
    assert len(editor.refreshes) > refreshes
    editor.close("layers.py")
    editor.diagnostics(MODEL, until=is_clean)


def test_files_come_change_and_go(editor, project):
    text, layers = USER.format(module="parts.late"), (project / "layers.py").read_text()
    late = project / "parts/late.py"
    assert editor.hints(text) == {}

    late.parent.mkdir()
    late.write_text(layers.replace('"n 8"', '"n 7"'))
    editor.diagnostics(MODEL, until=bool)

    # The same size and the same time, and no word from the editor.
    times = late.stat()
    late.write_text(layers.replace('"n 8"', '"n 6"'))
    os.utime(late, ns=(times.st_atime_ns, times.st_mtime_ns))
    editor.diagnostics(MODEL, until=lambda found: '"n 6"' in found[0].message)

    moved = late.rename(project / "parts/moved.py")
    editor.tell_of_disk()
    editor.diagnostics(MODEL, until=is_clean)

    moved.write_text("def project(:\n")
    text = USER.format(module="parts.moved").replace("return y", "return x")
    assert editor.problems(text) == [("shape", "x")]
    assert "moved.py has a syntax error" in editor.messages[-1]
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


CRASHING = """from mypy.plugin import Plugin

class Crashing(Plugin):
    def get_function_hook(self, fullname):
        if fullname == "builtins.chr":
            print("noise")
            raise RuntimeError("no chr")

def plugin(version):
    return Crashing
"""


def test_configuration_environment_and_a_crash(tmp_path, environment):
    venv.create(tmp_path / ".venv")
    (packages,) = (tmp_path / ".venv").glob("lib/*/site-packages")
    (packages / "only_here-stubs").mkdir()
    (packages / "only_here-stubs/__init__.pyi").write_text("SIZE: int\n")
    (tmp_path / "crashing.py").write_text(CRASHING)
    configuration = "[mypy]\nplugins = crashing.py, absent.mypy, shapeful_mypy\n"
    (tmp_path / "mypy.ini").write_text(configuration + "disallow_untyped_defs = True\n")
    text = "import shapeful\nfrom only_here import SIZE\ndef f(): pass\n"
    environment = {**environment, "VIRTUAL_ENV": "", "PYTHONPATH": ""}
    with Session(tmp_path, settings={"diagnostics": "all"}, environment=environment) as editor:

        def errors(text):
            return [each for each in editor.edit(MODEL, text) if each.code]

        missing, untyped = errors(text)
        assert "shapeful is not installed for" in missing.message
        assert ".venv" in missing.message
        assert untyped.code == "no-untyped-def"
        assert "absent.mypy" in editor.messages[0]

        assert errors(text + "chr(1)\n") == []
        assert "no chr" in editor.messages[-1]
        assert len(errors(text)) == 2
        assert errors(text + "(")[0].code == "syntax"

        errors(text)
        (tmp_path / "mypy.ini").write_text(configuration)
        editor.diagnostics(MODEL, until=lambda found: "no-untyped-def" not in str(found))
    assert not (tmp_path / ".mypy_cache").exists()


def test_an_interpreter_that_the_editor_names(tmp_path, environment):
    python = f"{sys.executable}-absent"
    with Session(tmp_path, settings={"python": python}, environment=environment) as editor:
        assert editor.problems(HEAD) == []
        assert f"{python} is not a Python" in editor.messages[0]
