"""`shapeful stub`: what it writes, and what the class then enforces."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

import shapeful as sf
from shapeful.cli import main
from tests.models import samples
from tests.models.samples import build, import_stub, node, ones, save, value, write_stub

ROOT = Path(__file__).parents[2]
AWKWARD = [
    *('"""); print("ran', "a\nb\\", "\u202eevil", "class", "self", "Array", "np", "list", "l"),
    *("_x", "x", "count", "1", "größe", "__init__", "forward", "long/" * 40),
]


def unknown_operator(declared):
    nodes = [node("Mine", ["x"], ["y"], domain="my")]
    return build(nodes, [value("x", ["n", 4])], [value("y", declared)], my=1)


def twice(declared):
    nodes = [node("Concat", ["x", "x"], ["y"], axis=0)]
    return build(nodes, [value("x", ["n"])], [value("y", declared)])


def nonzero():
    return build([node("NonZero", ["x"], ["y"])], [value("x", ["n"])], [value("y", [1, "n"], 7)])


def listed_shape():
    inputs = [value("x", ["n", 6]), value("shape", [2], 7)]
    nodes, weights = [node("Reshape", ["x", "shape"], ["y"])], {"shape": np.array([-1, 3])}
    return build(nodes, inputs, [value("y", None)], weights)


def many_dtypes():
    numbers = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 16, 17, 22, 23, 24]
    nodes = [node("Identity", [f"x{n}"], [f"y{n}"]) for n in numbers]
    return build(nodes, *([value(f"{side}{n}", ["n"], n) for n in numbers] for side in "xy"))


def constant():
    nodes = [node("Constant", [], [name], value_float=1.0) for name in "ab"]
    return build(nodes, [], [value("a", []), value("b", [])])


MODELS = {
    "linear": samples.linear,
    "classifier": samples.classifier,
    "sequences": samples.sequences,
    "default": samples.with_default,
    "optional": samples.with_optional,
    "mapping": samples.with_map,
    "awkward_inputs": lambda: samples.with_names(AWKWARD, ["y"]),
    "awkward_outputs": lambda: samples.with_names(["in"], AWKWARD),
    "awkward_sizes": lambda: samples.identity(shape=AWKWARD[:8]),
    "lone_keyword": lambda: samples.identity(shape=["in"]),
    "unshaped": lambda: samples.add(None, None, None),
    "unknown": lambda: unknown_operator(["n", 2]),
    "faulty": lambda: samples.add([2], [3], [3]),
    "dtypes": many_dtypes,
    "constant": constant,
}

USE = """
import numpy as np
from typing_extensions import assert_type

import shapeful as sf
from linear import Net

logits, best = Net("model.onnx")(np.ones((1, 4), np.float32))
logits.tobytes()
Net("model.onnx")(x=sf.ones((1, 4))).best.numpy()
Net("model.onnx")(y=sf.ones((1, 4)))  # type: ignore[call-arg]
assert_type(sf.Model("model.onnx").opsets, dict[str, int])
sf.Model("model.onnx")(1, y=2).anything
"""
MISUSE = """
Net("model.onnx")(np.ones((1, 5), np.float32))  # type: ignore[shape]
Net("model.onnx")(np.ones((1, 4)))  # type: ignore[dtype]
Net("model.onnx")(sf.ones((3, 4))).logits @ sf.ones((3, 3))  # type: ignore[shape]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stubs")
    for name, make in MODELS.items():
        write_stub(save(make(), folder, f"{name}.onnx"), folder / f"{name}.py")
    return folder


def tool(folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def check(path, target):
    return main(["stub", str(path), "-o", str(target), "--check"])


@pytest.mark.parametrize("settings", ["--isolated", f"--config={ROOT / 'pyproject.toml'}"])
def test_stubs_are_clean_for_ruff(folder, settings):
    tool(folder, "ruff", "check", "--no-cache", settings, ".")


def test_stubs_are_formatted(folder):
    tool(folder, "ruff", "format", "--no-cache", "--isolated", "--diff", "--exclude=awkward*", ".")


@pytest.mark.parametrize("plugin", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_stubs_pass_strict_mypy(folder, tmp_path, plugin):
    (tmp_path / "use.py").write_text(USE + MISUSE * plugin)
    (tmp_path / "mypy.ini").write_text("[mypy]\n" + "plugins = shapeful_mypy\n" * plugin)
    settings = ["--strict", f"--config-file={tmp_path / 'mypy.ini'}", f"--cache-dir={tmp_path}"]
    tool(folder, "mypy", *settings, ".", tmp_path / "use.py")


@pytest.mark.parametrize("name", MODELS)
def test_a_new_stub_fits_its_model(folder, name, capsys):
    assert check(folder / f"{name}.onnx", folder / f"{name}.py") == 0
    kind = import_stub(folder / f"{name}.py")
    assert "ran" not in capsys.readouterr().out.split()
    if name not in ("unknown", "faulty", "dtypes"):
        assert kind(folder / f"{name}.onnx").output_names == kind.output_names


def test_stubs_run(folder):
    def load(name):
        return import_stub(folder / f"{name}.py")(folder / f"{name}.onnx")

    linear = pickle.loads(pickle.dumps(load("linear")))
    assert type(linear(ones(2, 4))).__name__ == "NetOutputs"
    assert linear(x=sf.ones((1, 4), axes=("Batch", None))).logits.axes == ("Batch", None)
    assert load("awkward_inputs")(*[ones(1)] * len(AWKWARD)).item() == len(AWKWARD)
    assert [x.item() for x in load("awkward_outputs")(in_=ones(1))] == [*range(1, len(AWKWARD) + 1)]
    assert load("classifier")(ones(1, 2)).scores == [{10: 1, 20: 1}]
    assert len(load("sequences")([ones(2), ones(3)], ones(1))) == 3
    assert [load("default")(ones(1, 3), *b)[0, 0] for b in ((), [ones(3)])] == [6, 2]
    assert not load("optional")()
    assert load("mapping")({"a": 2.0}).tolist() == [[2, 0]]
    assert load("constant")() == (1, 1)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (twice(["n"]), "2*n"),
        (twice([1, 1]), "2*n"),
        (twice(None), "2*n"),
        (nonzero(), "1 _"),
        (listed_shape(), "2*n 3"),
        (unknown_operator(["n", 2]), "..."),
        (samples.identity(shape=[None, 3]), "x_dim0 3"),
        (samples.add(["n"], ["m"], ["n"]), "_"),
        (samples.add([None], [None], [None]), "_"),
    ],
)
def test_only_proved_shapes_are_promised(tmp_path, model, shape):
    path = save(model, tmp_path)
    target = write_stub(path, tmp_path / "net.py")
    assert f'[Array, "{shape}"]:' in target.read_text()
    assert check(path, target) == 0


def test_tightened_annotations_are_enforced(tmp_path):
    path = save(samples.identity(shape=["n", "t"]), tmp_path)
    edits = ('x: Float32[Array, "n t"]', 'x: Float32[Array, "Batch=n 576"]'), ('"n t"', '"n 576"')
    target = write_stub(path, tmp_path / "net.py", *edits)
    assert check(path, target) == 0
    net = import_stub(target)(path)
    assert net(sf.ones((2, 576), axes=("Batch", None))).axes == ("Batch", None)
    with pytest.raises(sf.ShapeError, match=r'Net: x "2 512" has 512 on axis 1'):
        net(ones(2, 512))
    with pytest.raises(sf.DenotationError):
        net(sf.ones((2, 576), axes=("Time", None)))


def test_tightening_an_input_alone_fits(tmp_path):
    path = save(samples.identity(shape=["n", "t"]), tmp_path)
    target = write_stub(
        path, tmp_path / "net.py", ('x: Float32[Array, "n t"]', 'x: Float32[Array, "n 5"]')
    )
    assert check(path, target) == 0
    assert import_stub(target)(path)(ones(2, 5)).shape == (2, 5)


def test_a_tightened_output_is_checked_on_every_call(tmp_path):
    path = save(nonzero(), tmp_path)
    net = import_stub(write_stub(path, tmp_path / "net.py", ('"1 _"', '"1 n"')))(path)
    for make in (np.asarray, sf.tensor):
        assert net(make(ones(3))).shape == net(make(ones(3))).shape == (1, 3)
        with pytest.raises(sf.ShapeError, match=r'output y "1 2" has 2 on axis 1'):
            net(make(np.array([1, 0, 1], np.float32)))


def test_a_subclass_may_wrap_the_call(folder):
    class Pipeline(import_stub(folder / "linear.py")):
        def __call__(self, size: int) -> int:
            return int(super().__call__(ones(size, 4)).best[0])

    assert Pipeline(folder / "linear.onnx")(3) == 1


def test_a_file_with_its_outputs_in_another_order_fits(folder, tmp_path):
    model = samples.linear()
    model.graph.output.reverse()
    result = import_stub(folder / "linear.py")(save(model, tmp_path))(ones(1, 4))
    assert result.logits.tolist() == [[12, 16]]


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (
            samples.linear(),
            samples.linear(width=5),
            """input 'x': the class has float32 "n 4", but the file has float32 "n 5\"""",
        ),
        (
            samples.linear(),
            samples.linear(classes=3),
            """output 'logits': the class has float32 "n 2", but the file has float32 "n 3\"""",
        ),
        (samples.linear(), samples.add(), "inputs that only the file has: 'a', 'b'"),
        (
            samples.linear(),
            samples.identity(shape=["n", 4]),
            "outputs that only the class has: 'logits', 'best'",
        ),
        (samples.identity(), samples.identity(TensorProto.DOUBLE), "the file has float64"),
        (samples.identity(), samples.identity(shape=[1]), 'the file has float32 "1"'),
        (samples.add([None], [None], [None]), samples.add(["n"], ["n"], ["n"]), "input 'b'"),
        (samples.add(None, None, None), samples.add(), "input 'a'"),
        (samples.with_default(), samples.add(b=[3]), "inputs that only the file requires: 'b'"),
        (samples.identity(), twice(["2*n"]), 'the file has float32 "2*n"'),
        (samples.identity(), twice(None), 'the file has float32 "2*n"'),
    ],
)
def test_another_file_does_not_fit(tmp_path, capsys, old, new, text):
    target = write_stub(save(old, tmp_path), tmp_path / "net.py")
    path, before = save(new, tmp_path), target.read_bytes()
    assert check(path, target) == 1
    assert text in capsys.readouterr().out and target.read_bytes() == before
    with pytest.raises(sf.ModelError, match="does not fit Net") as caught:
        import_stub(target)(path)
    assert text in str(caught.value)


def test_check_consults_the_graph(tmp_path, capsys):
    target = write_stub(save(samples.identity(), tmp_path), tmp_path / "net.py")
    assert check(save(twice(["n"]), tmp_path), target) == 1
    model = samples.linear()
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "d"
    path = save(model, tmp_path)
    assert check(path, write_stub(path, target, ('"n d"', '"n 4"'))) == 0
    assert check(path, write_stub(path, target, ('"n d"', '"n 5"'))) == 1
    assert "with the class's inputs" in capsys.readouterr().out


def test_check_reads_hand_edits_and_runs_nothing(tmp_path):
    path = save(samples.linear(), tmp_path)
    extra = (
        "from typing import Literal\nimport jaxtyping as jt\nimport absent\n"
        f"open({str(tmp_path / 'ran')!r}, 'w')\n"
        'Picture = jt.Float[sf.Tensor[Literal["Image"]], "Batch=n 4"]\n\nclass NetOutputs'
    )
    edits = ("class NetOutputs", extra), ('Float32[Array, "n 4"]', '"Picture"')
    target = write_stub(path, tmp_path / "net.py", *edits)
    target.write_bytes(b"\xef\xbb\xbf" + target.read_bytes().replace(b"\n", b"\r\n"))
    assert check(path, target) == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        (('"n 4"', '"n, 4"'), "commas"),
        (('Float32[Array, "n 4"]', "make()"), "cannot tell what make() is"),
        (("class Net(", "class Net(("), "is not valid Python"),
        (("input_names", "names"), "has no stub"),
        (('("x",)', '"x"'), "must be a tuple of strings"),
        (('("x",)', '("x", "y")'), "lists 2, but __call__ annotates 1"),
        (('("logits", "best")', '("best", "logits")'), "must list logits where __call__ has it"),
        (('TypeVar("Array", np.ndarray, Tensor)', "list[Array]"), "names itself"),
    ],
)
def test_a_broken_stub_gets_one_line(tmp_path, capsys, edit, text):
    path = save(samples.linear(), tmp_path)
    assert check(path, write_stub(path, tmp_path / "net.py", edit)) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert text in line


def test_a_failed_write_changes_nothing(tmp_path, capsys):
    path = save(samples.linear(), tmp_path)
    target, before = write_stub(path, tmp_path / "net.py"), path.read_bytes()
    text = target.read_text()
    assert main(["stub", str(target), "-o", str(target)]) == 2
    assert main(["stub", str(path), "-o", str(path)]) == 2
    assert main(["stub", str(path), "-o", str(tmp_path / "no" / "net.py")]) == 2
    assert main(["stub", str(path), "--name", "x = 1", "-o", str(target)]) == 2
    assert (path.read_bytes(), target.read_text()) == (before, text)
    assert sorted(tmp_path.iterdir()) == [path, target]
    assert main(["stub", str(path), "--name", "Net"]) == 0
    assert capsys.readouterr().out == text


def test_an_edited_stub_is_replaced_only_by_force(tmp_path, capsys):
    path, target = save(samples.identity(), tmp_path), tmp_path / "net.py"
    command = ["stub", str(path), "-o", str(target)]
    assert main([*command, "--name", "Old"]) == main(command) == 0
    written = target.read_text()
    assert "Old" not in written
    for own in (
        written + "# A note.\n",
        written.replace("Float32[", "Float["),
        "print('my own module')\n",
    ):
        target.write_text(own)
        assert main(command) == 2
        assert "--force" in capsys.readouterr().err and target.read_text() == own
    assert main([*command, "--force"]) == 0
    assert target.read_text() == written


def test_a_stub_with_no_module_goes_by_cloudpickle(tmp_path):
    cloudpickle = pytest.importorskip("cloudpickle")
    path, script = save(samples.with_names(["x"], ["y", "z"]), tmp_path), {"__name__": "__main__"}
    exec(write_stub(path, tmp_path / "net.py").read_text(), script)
    net, x = script["Net"](path), ones(2)
    code = "import pickle, sys; net, x = pickle.load(sys.stdin.buffer); print(net(x).z.shape)"
    sent = cloudpickle.dumps((net, x))
    found = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True)
    assert found.stdout.strip() == b"(2,)", found.stderr.decode()
