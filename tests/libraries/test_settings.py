"""Settings files, and the ways in which packages find their models, against real runs."""

import textwrap

import pytest

from shapeful.algebra.size import UNKNOWN
from tests.libraries.test_onnxruntime import analyse, assert_foreseen, folder, run  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

YAML = """
base: &base {size: [3, 2], rate: 1e-3}
same: *base
wide: {<<: *base, size: [3, 9], copy: "${base.size}"}
"""
OMEGA = "from omegaconf import OmegaConf\nc = OmegaConf.load('c.yaml')\n"
PYDANTIC = """
from typing import Annotated
from pydantic import AfterValidator, BaseModel, Field, field_validator
class Net(BaseModel):
    size: tuple[int, int] = (4, 4)
    widths: list[int] = Field(default_factory=lambda: [7])
class Settings(BaseModel):
    net: Net = Net()
    path: pathlib.Path | None = None
    depth: int = Field(2, gt=0)
"""


@pytest.fixture
def files(folder):  # noqa: F811
    (folder / "c.yaml").write_text(YAML)
    (folder / "c.toml").write_text("[net]\nsize = [3, 2]\n")
    (folder / "c.json").write_text('{"net": {"size": [5, 6]}}')
    return folder


@pytest.mark.parametrize(
    "source",
    [
        'import yaml\ny = np.ones(yaml.safe_load(open("c.yaml"))["wide"]["size"])',
        'import yaml\nc = yaml.load(open("c.yaml", "rb"), yaml.Loader)\n'
        'c["base"]["size"] = 7\ny = np.ones(c["same"]["size"])',
        'import tomllib\ny = np.ones(tomllib.load(open("c.toml", "rb"))["net"]["size"])',
        OMEGA + "y = np.ones((*c.base.size, c['wide'].get('depth', 4), isinstance(c, dict) + 1))",
        OMEGA + "y = np.ones(tuple(OmegaConf.merge(c, {'base': {'a': 1}}).base.size))",
        OMEGA + "OmegaConf.update(c, 'base.size', [8])\n"
        "y = np.ones(OmegaConf.to_container(c)['base']['size'] + list(c.same.size))",
        PYDANTIC + "s = Settings()\ny = np.ones((*s.net.size, s.depth, *s.net.widths))",
        PYDANTIC + "y = np.ones(Settings(**json.load(open('c.json'))).net.size + (1,))",
        PYDANTIC + "y = np.ones(Settings.model_validate_json(open('c.json').read()).net.size)",
        PYDANTIC + "y = load(Settings(path='linear.onnx').path.name).run(None, {'x': x})[0]",
        "from tqdm import tqdm, trange\nwith tqdm([1, 2], disable=True) as bar:\n"
        "    y = np.ones([*bar, len(trange(3, disable=True))])",
        "import argparse\na = argparse.Namespace(n=2)\nvars(a).update(n=3)\ny = np.ones(a.n)",
        "y = np.lib.stride_tricks.as_strided(x, shape=(3, 2), strides=(8, 4))",
        "import enum\nclass Kind(enum.Enum):\n    _3D = 3\ny = np.ones(Kind(3).value)",
        "def late():\n    import numpy as xp\n    global xp\nlate()\ny = xp.ones(2)",
    ],
)
def test_a_setting_is_foreseen(files, source):
    assert_foreseen(files, source)


@pytest.mark.parametrize(
    "source",
    [
        OMEGA + "y = np.ones((len(c.wide['copy']), 1))",
        OMEGA + "c = OmegaConf.merge(c, OmegaConf.from_dotlist(['base.size=[5]']))\n"
        "y = np.ones((OmegaConf.to_container(c)['base']['size'][0], 1))",
        "import dataclasses\n@dataclasses.dataclass\nclass Own:\n    n: object\n"
        "y = np.ones((len(dataclasses.asdict(Own(os.listdir()))['n']), 1))",
        'import yaml\ny = np.ones((len(yaml.load("a: 12", yaml.BaseLoader)["a"]), 1))',
        PYDANTIC + "y = np.ones((Settings(depth='3').depth, 1))",
        PYDANTIC + "Twice = Annotated[int, AfterValidator(lambda n: 2 * n)]\n"
        "class Own(BaseModel):\n    n: Twice\ny = np.ones((Own(n=3).n, 1))",
        PYDANTIC + "class Own(BaseModel):\n    n: int\n    @field_validator('n')\n"
        "    def twice(cls, n): return 2 * n\ny = np.ones((Own(n=3).n, 1))",
    ],
)
def test_what_a_library_rewrites_is_unknown(files, source):
    errors, (found,) = analyse(files, source)
    assert errors == [] and not isinstance(found.shape[0], int)
    assert run(files).shape[0] > 1


@pytest.mark.parametrize(
    "text",
    [
        "n: 3\na0: &a0 {x: 1}\n"
        + "".join(f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}, *a{i}]}}\n" for i in range(40)),
        "n: 3\nloop: &loop [*loop, *loop]",
        "n: 3\ndeep: " + "[" * 10**5,
        "n: 3\n" + "#" * 2**17,
        "n: !!python/object/apply:os.mkdir [made]",
        "n: !!bool 3",
    ],
    ids=["aliases", "a cycle", "nesting", "size", "a call", "a wrong tag"],
)
def test_yaml_past_the_limits_is_unknown(files, text):
    (files / "c.yaml").write_text(text)
    source = 'import yaml\ny = np.ones((yaml.unsafe_load(open("c.yaml"))["n"], 2))'
    errors, (found,) = analyse(files, source)
    assert errors == [] and (found.shape[0] is UNKNOWN or found.shape[0].vague)
    assert not (files / "made").exists()


HELPERS = {
    "data of a package": """
        def source():
            return pkgutil.get_data(__name__, "data/linear.onnx")
    """,
    "a backport, and a folder that is no package": """
        def source():
            try:
                from importlib_resources import files
            except ImportError:
                from importlib.resources import files
            return str(files(__name__ + ".data") / "linear.onnx")
    """,
    "a name or a folder": """
        def source(name="owner/linear"):
            return os.path.join(name if os.path.isdir(name) else HERE, "linear.onnx")
    """,
    "an override that is not set": """
        def source():
            own = os.path.join(os.path.dirname(__file__), "data", "linear.onnx")
            return os.environ.get("FINDER_MODEL") or own
    """,
    "a download unless the digest fits": """
        def source():
            path = os.path.join(HERE, "linear.onnx")
            if not os.path.exists(path) or not os.path.getsize(path):
                with open(path, "wb") as file:
                    file.write(b"")
            return path
    """,
    "a count that takes many branches": """
        import numpy
        def threads() -> int:
            return sum(step() for _ in range(150))
        def step():
            return 1 if os.getenv("A") else 2 if os.getenv("B") else 3
    """,
}


@pytest.mark.parametrize("name", HELPERS)
def test_a_package_finds_its_model(files, name):
    package = files / f"finder{list(HELPERS).index(name)}"
    (package / "data").mkdir(parents=True)
    (files / "linear.onnx").rename(package / "data" / "linear.onnx")
    start = """
        import os, pkgutil
        HERE = os.path.join(os.path.dirname(__file__), "data")
        source, threads = lambda: HERE + "/linear.onnx", int
    """
    (package / "__init__.py").write_text(textwrap.dedent(start) + textwrap.dedent(HELPERS[name]))
    (package / "api.py").write_text(
        "from . import source, threads\ndef make(load):\n    threads()\n    return load(source())"
    )
    source = f"from {package.name}.api import make\ny = make(load).run(None, dict(x=x))[0]"
    assert_foreseen(files, source)


def test_a_file_that_a_helper_insists_on_may_be_named(files):
    (files / "strict.py").write_text(
        "import os\ndef checked(path):\n"
        "    if not os.path.isfile(path):\n        raise OSError(path)\n    return path"
    )
    source = "import strict\ny = load(strict.checked('big.onnx')).run(None, {'x': x})[0]"
    assert analyse(files, source, **{"big.onnx": "linear.onnx"})[1][0].shape == (5, 2)
