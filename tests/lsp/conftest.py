import pytest

from tests.lsp.helpers import HEAD, Session

LAYERS = (
    HEAD
    + """
def project(x: Float32[Tensor, "n 4"]) -> Float32[Tensor, "n 8"]:
    return op.Concat(x, x, axis=1)
"""
)


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pro ject é")
    (folder / ".git").mkdir()
    (folder / "model.py").write_text(HEAD)
    (folder / "layers.py").write_text(LAYERS)
    return folder


@pytest.fixture(scope="session")
def editor(project):
    with Session(project) as session:
        yield session
