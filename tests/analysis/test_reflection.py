"""Programs that inspect themselves, and packages that are imported lazily."""

from pathlib import Path

import pytest

from shapeful.analysis.sources import LARGE_PACKAGE
from shapeful.project import Project

INSPECTING = """
import dataclasses, importlib.util, inspect, typing
from collections.abc import Mapping, Sequence
import numpy as np

def scaled(x, factor=3, *rest, mode="a", **more):
    extra = factor

@dataclasses.dataclass
class Settings:
    width: int | None = 4
    names: typing.Optional[list[str]] = None

    @property
    def missing(self):
        return self.never_set

class Squares(Sequence):
    def __len__(self): return 4
    def __getitem__(self, at): return [0, 1, 4, 9][at]

class Table(Mapping):
    def __len__(self): return 1
    def __iter__(self): return iter(["rows"])
    def __getitem__(self, key): return {"rows": 6}[key]

def documented(function):
    function.__doc__ = "text"
    return function

@documented
def seven(): return 7

def trained(epochs):
    x = np.zeros((2, 5))
    for epoch in range(epochs):
        for step in range(150):
            x = x + 1
    return x.shape[1]
"""
SIZES = [
    "len(inspect.signature(scaled).parameters)",
    "inspect.signature(scaled).parameters['factor'].default",
    "scaled.__code__.co_varnames.index('mode')",
    "len(typing.get_args(dataclasses.fields(Settings)[0].type))",
    "1 + (typing.get_origin(typing.get_args(dataclasses.fields(Settings)[1].type)[0]) is list)",
    "getattr(Settings(), 'missing', 8)",
    "len([name for name in dir(Settings) if name[0] != '_'])",
    "sum(Squares()) + Squares().index(4)",
    "Table().get('rows') + Table().get('columns', 2) + len(Table().keys())",
    "1 + (importlib.util.find_spec('no_such_package') is None)",
    "seven()",
    "trained(90)",
]


def stated(folder: Path, file: str, name: str):
    report = Project([folder], root=folder).analyse(folder / file)
    (site,) = (each for each in report.values if each.name == name)
    return [each.type.shape for each in site.types]


@pytest.mark.parametrize("size", SIZES)
def test_the_size_is_that_of_a_real_run(size, tmp_path):
    text = f"{INSPECTING}\nresult = np.zeros({size})\n"
    (tmp_path / "main.py").write_text(text)
    real = {"__name__": __name__}
    exec(compile(text, "main.py", "exec"), real)
    assert stated(tmp_path, "main.py", "result") == [real["result"].shape]


@pytest.fixture
def large_package(tmp_path):
    package = tmp_path / "zoo"
    package.mkdir()
    stars = "".join(f"from .net{number} import *\n" for number in range(LARGE_PACKAGE))
    (package / "__init__.py").write_text(f"from .registry import create\n{stars}")
    (package / "registry.py").write_text(
        "MODELS = {}\nDEPTH = 2\n"
        "def register(function):\n    MODELS[function.__name__] = function\n    return function\n"
        "def create(name):\n    return MODELS[name]()\n"
        "def deepen():\n    global DEPTH\n    DEPTH = 3\n"
    )
    for number in range(LARGE_PACKAGE):
        (package / f"net{number}.py").write_text(
            "import numpy as np\nfrom .registry import register\n"
            f"@register\ndef model{number}():\n    return np.zeros({number})\n"
            "def wrong():\n    return np.zeros(2) + np.zeros(3)\n"
        )
    return tmp_path


@pytest.mark.parametrize(
    ("expression", "size"),
    [("zoo.create('model7')", 7), ("zoo.model9()", 9), ("np.zeros(zoo.registry.DEPTH)", "...")],
)
def test_a_large_package_gives_what_is_used(expression, size, large_package):
    (large_package / "main.py").write_text(f"import numpy as np, zoo\nresult = {expression}\n")
    assert [str(*shape) for shape in stated(large_package, "main.py", "result")] == [str(size)]


def test_a_file_of_a_large_package_is_checked_whole_after_another_used_it(large_package):
    (large_package / "main.py").write_text("import zoo\nzoo.model9()\n")
    project = Project([large_package], root=large_package)
    project.analyse(large_package / "main.py")
    findings = project.analyse(large_package / "zoo" / "net9.py").findings
    assert [(each.span.line, each.code) for each in findings] == [(7, "shape")]


def test_an_instance_that_a_foreign_class_holds_may_be_filled_later(tmp_path):
    (tmp_path / "main.py").write_text(
        "import numpy as np, remote\n"
        "class Agent:\n"
        "    def __init__(self):\n"
        "        self.handle, self.rows = remote.Reference(self), []\n"
        "agent = Agent()\n"
        "remote.run_episode()\n"
        "np.concatenate(agent.rows)\n"
        "np.concatenate([])\n"
    )
    findings = Project([tmp_path], root=tmp_path).analyse(tmp_path / "main.py").findings
    assert [each.span.line for each in findings if each.code == "shape"] == [8]
