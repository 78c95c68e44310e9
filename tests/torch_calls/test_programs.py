"""What the analysis says that each function of `programs.py` returns, against a real run."""

import ast
import sys
from pathlib import Path

import pytest
import torch

from shapeful.algebra.size import substitute
from shapeful.project import Project
from tests.torch_calls import programs

PATH = Path(programs.__file__)
CASES = {
    node.name: node
    for node in ast.parse(PATH.read_text()).body
    if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
}
SIZES = [{"n": 2, "t": 5, "h": 21, "w": 34}, {"n": 3, "t": 4, "h": 50, "w": 16}]


@pytest.fixture(scope="module")
def report():
    return Project([Path(each) for each in sys.path], root=PATH.parent).analyse(PATH)


def example(hint, sizes):
    shape = [sizes.get(each) or int(each) for each in hint.dim_str.split()]
    tensor = torch.ones(shape, dtype=getattr(torch, hint.dtypes[0]))
    return tensor if hint.array_type is torch.Tensor else tensor.numpy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_the_result_is_known_exactly(name, report):
    function, node = getattr(programs, name), CASES[name]
    (site,) = (
        each
        for each in report.values
        if (each.span.file, each.name) == (str(PATH), "return")
        and node.lineno < each.line <= node.end_lineno
    )
    (seen,) = site.types
    for sizes in SIZES:
        real = function(*(example(each, sizes) for each in function.__annotations__.values()))
        assert seen.type.dtype == {str(real.dtype).removeprefix("torch.")}
        assert tuple(substitute(each, sizes) for each in seen.type.shape) == tuple(real.shape)


def test_nothing_is_reported(report):
    assert [each for each in report.findings if each.code != "unknown-shape"] == []


def test_the_example_passes_until_it_fixes_its_batch(tmp_path):
    source = (PATH.parents[2] / "examples" / "torch_export.py").read_text()
    found = []
    for text in (source, source.replace("return x.reshape(n, t,", "return x.reshape(2, t,")):
        # Without `tag`, only the export asks for other batch sizes.
        (path := tmp_path / "tagger.py").write_text(
            text.replace('ids: Int64[Tensor, "n t"]', "ids")
        )
        report = Project([Path(each) for each in sys.path], root=tmp_path).analyse(path)
        found.append([each.message for each in report.findings if each.code == "shape"])
    assert found[0] == []
    assert len(found[1]) == 1 and '"batch length 4 8"' in found[1][0]


def test_the_default_dtype_is_followed(tmp_path):
    halves = "x = torch.arange(3) / 2\n"
    source = f"import torch\n{halves}torch.set_default_dtype(torch.float64)\n{halves}"
    (path := tmp_path / "script.py").write_text(source)
    report = Project([], root=tmp_path).analyse(path)
    assert [each.types[0].type.dtype for each in report.values] == [{"float32"}, {"float64"}]
