"""Which files are passed over because they cannot hold an array."""

import pytest

from shapeful.workspace.reach import Reach

FILES = {
    "app/__init__.py": "",
    "app/plain.py": "import json, web\nfrom . import cycle",
    "app/cycle.py": "from app.plain import *",
    "app/deep/maths.py": "def f():\r\n    import numpy.linalg as la",
    "site-packages/web/__init__.py": "try:\n    import numpy\nexcept ImportError:\n    pass",
    "site-packages/ocr/__init__.py": "",
    "site-packages/ocr/lazy/engine.py": "import numpy",
    "site-packages/wrapper.py": "import ocr",
    "site-packages/outer/__init__.py": "import wrapper",
}


@pytest.mark.parametrize(
    ("text", "may_hold_arrays"),
    [
        ("import os, app.plain as numpy  # import numpy", False),
        ("from . import cycle, missing\nimport missing", False),
        ("import os, \\\n    numpy", True),
        ("if True: import numpy.fft", True),
        ("x = 1; from jaxtyping import Int", True),
        ("from .deep import (\n    a,  # (b)\n    maths as m,\n)", True),
        ("from .deep.maths import f", True),
        ("import app.deep.maths", True),
        ("\ufefffrom outer import read", True),
        ("import importlib\nimportlib.import_module(f'nets.{name}')", True),
        ("import importlib, app.plain\nimportlib.import_module(name)", False),
    ],
)
def test_imports_are_followed(tmp_path, text, may_hold_arrays):
    for name, content in (FILES | {"app/main.py": text}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode())
    read = Reach([str(tmp_path / "site-packages")]).rules_out_arrays(str(tmp_path / "app/main.py"))
    assert (read is None) == may_hold_arrays
    if read:
        assert {str(tmp_path / "app/plain.py"), str(tmp_path / "site-packages/web")} <= read
