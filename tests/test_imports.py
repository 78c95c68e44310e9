"""Imports point one way, wherever in a module they are written."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
OUTSIDE_THE_ORDER = {
    "shapeful",  # It has the version, and loads each public name on first use.
    "shapeful.graph.model",  # Only old pickles name these two.
    "shapeful.graph.tracing",
    "shapeful.runtime.methods.numpy_like",  # These are written with `op`, and added to Tensor.
    "shapeful.runtime.methods.einops_backend",
}
"""Modules that may import a package which imports their own."""


def imported_names(node):
    """What runs: imports inside functions count, and those for type checkers alone do not."""
    match node:
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            children = node.orelse
        case ast.Import(names):
            return [each.name for each in names]
        case ast.ImportFrom(module, names):
            return [f"{module}.{each.name}" for each in names]
        case ast.Call(ast.Name("import_module"), [ast.Constant(name)]):
            return [name]
        case _:
            children = ast.iter_child_nodes(node)
    return [name for child in children for name in imported_names(child)]


def import_graph(*folders):
    files = {
        ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): path
        for folder in folders
        for path in folder.rglob("*.py")
        if "polyfills" not in path.parts  # The interpreter reads those, and nothing imports them.
    }
    graph = {}
    for module, path in files.items():
        names = imported_names(ast.parse(path.read_text()))
        found = {name if name in files else name.rpartition(".")[0] for name in names}
        graph[module] = (found & files.keys()) - {module}
    return graph


def between_packages(graph):
    """`shapeful.runtime.tensor` counts as `shapeful.runtime`."""
    merged = {}
    for module in graph.keys() - OUTSIDE_THE_ORDER:
        own, *others = (".".join(name.split(".")[:2]) for name in (module, *graph[module]))
        merged.setdefault(own, set()).update(set(others) - {own})
    return merged


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " imports ".join(error.args[1][::-1])
    return None


@pytest.fixture(scope="module")
def graph():
    return import_graph(ROOT / "src", ROOT / "mypy_plugin")


def test_no_module_imports_one_that_imports_it(graph):
    assert cycle_in(graph) is None


def test_no_package_imports_one_that_imports_it(graph):
    assert cycle_in(between_packages(graph)) is None


def test_a_late_import_hides_no_cycle(tmp_path):
    (tmp_path / "a.py").write_text("import b")
    (tmp_path / "b.py").write_text("def f():\n    from a import g")
    assert cycle_in(import_graph(tmp_path)) in ("a imports b imports a", "b imports a imports b")
