import ast
import json
import sys
from pathlib import Path

import onnx
import pytest

import shapeful
from shapeful.rules import find_operator
from shapeful.rules.registry import RULES
from shapeful.rules.schema import find_schema
from tools.generate_schemas import TARGET, render

DOMAINS = {"": 7, "ai.onnx.ml": 1}
"""With the oldest opset that we support."""


def test_every_version_of_every_operator_has_a_rule():
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if s.domain in DOMAINS]
    missing = [
        (s.domain, s.name, s.since_version)
        for s in schemas
        if not find_operator(s.name, s.domain, max(s.since_version, DOMAINS[s.domain])).rule
    ]
    assert len(schemas) > 600
    assert not missing


def test_every_rule_is_for_an_operator_and_written_once():
    find_operator("Add")
    for (domain, name), entries in RULES.items():
        ours = [each.until for each in entries if each.function.__module__.startswith("shapeful.")]
        assert not ours or find_schema(name, domain, 10**3), (domain, name)
        assert len(ours) == len(set(ours)), (domain, name)


def standard_schemas(text):
    """Without onnxruntime's extensions, which differ between its builds."""
    table = json.loads(text)
    for key, versions in table.items():
        if key.startswith((":", "ai.onnx.ml:")) and onnx.defs.has(*key.split(":")[::-1]):
            for *_, inputs, outputs, _ in versions:
                for parameter in inputs + outputs:
                    parameter[-1] = table["constraints"][parameter[-1]]
            yield key, versions


def test_the_table_of_schemas_is_current():
    stored, current = dict(standard_schemas(TARGET.read_text())), dict(standard_schemas(render()))
    assert len(current) > 200
    assert stored == current, "run python tools/generate_schemas.py"


@pytest.mark.parametrize(
    ("package", "below"), [("algebra", {"errors"}), ("rules", {"errors", "algebra"})]
)
def test_the_core_imports_only_the_standard_library(package, below):
    imported = set()
    for path in (Path(shapeful.__file__).parent / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.update(f"{node.module}.{each.name}" for each in node.names)
    outside = {name for name in imported if name.split(".")[0] not in sys.stdlib_module_names}
    assert {".".join(name.split(".")[:2]) for name in outside} == {
        f"shapeful.{each}" for each in (package, *below)
    }
