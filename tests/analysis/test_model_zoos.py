"""The Python that packages of models are built from, in a small package of the project's own."""

import pytest

from shapeful.project import Project

PACKAGE = {
    "__init__.py": "from .registry import create\nfrom .wide import *\n",
    "registry.py": """
BUILDERS = {}
WIDTHS = {}
def register(builder):
    BUILDERS[builder.__name__] = builder
    WIDTHS[builder.__name__] = len(builder.__name__)
    return builder
def create(name):
    return BUILDERS[name](WIDTHS[name])
""",
    "wide.py": """
import numpy as np
from .registry import register
try:
    from an_absent_extra import zeros
except ImportError:
    from numpy import zeros
@register
def wide(width):
    try:
        return zeros((2, width)).T
    except TypeError:
        return np.zeros(1)
""",
}


@pytest.mark.parametrize("call", ["zoo.create('wide')", "zoo.wide(4)"])
def test_a_registered_builder_is_followed(call, tmp_path):
    (tmp_path / "zoo").mkdir()
    for name, text in PACKAGE.items():
        (tmp_path / "zoo" / name).write_text(text)
    (entry := tmp_path / "entry.py").write_text(f"import zoo\nx = {call}\n")
    report = Project([], root=tmp_path).analyse(entry)
    (site,) = (each for each in report.values if each.name == "x")
    assert [each.type.shape for each in site.types] == [(4, 2)]
