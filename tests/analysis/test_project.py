"""A file's findings do not depend on which files were analysed before it."""

import pytest

from shapeful.project import Project

SETTINGS = """\
import numpy
WIDTH, SIZES = 3, [3]
class Base:
    def size(self): return 3
"""
MEDDLER = """\
import settings
settings.WIDTH = 5
settings.SIZES.append(2)
class Wider(settings.Base):
    def size(self): return 4
"""
USER = """\
import numpy as np, settings
from shapeful import reveal_shape
reveal_shape(np.ones(settings.WIDTH))
reveal_shape(np.ones(settings.SIZES))
def f(base: settings.Base): reveal_shape(np.ones(base.size()))
"""


@pytest.mark.parametrize("home", ["own", "site-packages"])
def test_what_one_file_does_to_a_module_is_not_seen_by_the_next(tmp_path, home):
    (tmp_path / home).mkdir()
    files = {f"{home}/settings.py": SETTINGS, "meddler.py": MEDDLER, "user.py": USER}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    project = Project([tmp_path / home], root=tmp_path)
    project.analyse(tmp_path / "meddler.py")
    found = project.analyse(tmp_path / "user.py").findings
    assert [each.message for each in found] == ['Float64[np.ndarray, "3"]'] * 3
