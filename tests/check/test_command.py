import json
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import onnx
import pytest

from shapeful.cli import main
from tests.check.damage import flipped, mutated
from tests.check.graphs import model_of

SOUND = """g (float[n,3,h,w] x, float[4,3,3,3] k) => (float[n,4,rows,columns] y, found) {
    y = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, k)
    found = NonZero(y)
    lost = custom.Mystery(y)
}"""
FAULTY = "g (float[2,3] x) => (y) { [square] y = MatMul(x, x) }"
VARIED = """g (float[n,3,h,w] x, float[4,3,3,3] k, bool flag) => (float[n,?] y, z)
    <int64[2] s = {0, -1}, int64[1] one = {1}, int64[1] two = {2}, float[4] up = {1, 1, 2, 2}> {
    c = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, k)
    p = MaxPool<kernel_shape = [2, 2]>(c)
    r = Resize(p, , up)
    a, b = Split<axis = 1, num_outputs = 2>(r)
    size = Shape(a)
    e = Expand(b, size)
    f = local.Twice<axis = 1>(e)
    y = Reshape(f, s)
    t = If(flag) <
        then_branch = a () => (u) { u = Slice(y, one, two, one) },
        else_branch = b () => (v) { v = ReduceSum(y, one) }
    >
    z = Loop(two, flag, t) <body = b (i, go, last) => (go, next) { next = Add(last, t) }>
}
<domain: "local", opset_import: ["": 18]>
Twice <axis> (a) => (b) { b = Concat<axis: int = @axis>(a, a) }"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(SOUND), "sound.onnx")
    onnx.save(model_of(FAULTY), "faulty.onnx")

    def run(*arguments):
        return main(["check", *arguments]), *capsys.readouterr()

    return run


def test_a_sound_model(run):
    status, out, _ = run("sound.onnx")
    assert status == 0
    assert out.endswith("sound.onnx: no faults; the shapes of 1 of 3 values are known\n")


def test_every_model_is_checked_and_the_worst_status_wins(run):
    status, out, _ = run("faulty.onnx", "sound.onnx")
    assert status == 1
    assert out.startswith("faulty.onnx: error: node 'square': MatMul: ")
    status, out, err = run("gone.onnx", "faulty.onnx")
    assert (status, err) == (2, "shapeful: gone.onnx does not exist\n")
    assert "1 fault;" in out


def test_json(run):
    status, out, err = run("sound.onnx", "--json")
    printed = json.loads(out)
    assert (status, list(printed), printed["problems"]) == (0, ["values", "problems"], [])
    assert [printed["values"][name] for name in ("y", "found", "lost")] == [
        {"dtype": "float32", "shape": ["n", 4, "(h+1)//2", "(w+1)//2"]},
        {"dtype": "int64", "shape": [4, None]},
        {"dtype": None, "shape": None},
    ]
    assert "custom.Mystery" in err
    (problem,) = json.loads(run("faulty.onnx", "--json")[1])["problems"]
    assert (problem["code"], problem["node"]) == ("shape", "square")


def test_given_sizes(run):
    _, out, _ = run("sound.onnx", "--json", "--input", "x=1,3,224,223")
    assert json.loads(out)["values"]["y"]["shape"] == [1, 4, 112, 112]


@pytest.mark.parametrize(
    "arguments",
    [
        "--input x=1,4,8,8",
        "--input image=1",
        "--input x=1,-3",
        "--input x",
        "--input x=1,3,8,8 --input x=2,3,8,8",
        "--ignore shapes",
        "--annotate sound.onnx",
        "--annotate sound.onnx --force",
        "--annotate no/folder.onnx",
        "faulty.onnx --annotate out.onnx",
    ],
)
def test_unusable_arguments(run, arguments):
    status, _, err = run("sound.onnx", *arguments.split())
    assert status == 2
    assert err


def dims(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def test_annotate(run):
    model = model_of(VARIED)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(5000, "f"), "weights"))
    onnx.save(model, "varied.onnx")
    assert run("varied.onnx", "--annotate", "out.onnx")[0] == 0
    graph = onnx.load("out.onnx").graph
    assert dims(graph.value_info[0]) == ["n", 4, "(h+1)//2", "(w+1)//2"]
    assert dims(graph.node[8].attribute[1].g.output[0]) == ["n", 1]
    assert graph.initializer == model.graph.initializer
    run("out.onnx", "--annotate", "fixed.onnx", "--input", "x=1,3,8,8")
    graph = onnx.load("fixed.onnx").graph
    assert [dims(graph.input[0]), dims(graph.output[0])] == [[1, 3, 8, 8], [1, 144]]
    assert len({info.name for info in graph.value_info}) == len(graph.value_info)


def test_annotate_replaces_only_its_own_unchanged_output(run):
    other = Path("faulty.onnx").read_bytes()
    status, out, err = run("--annotate", "faulty.onnx", "sound.onnx")
    assert (status, out, Path("faulty.onnx").read_bytes()) == (2, "", other)
    assert "--force" in err

    assert run("sound.onnx", "--annotate", "out.onnx")[0] == 0
    assert run("sound.onnx", "--annotate", "out.onnx")[0] == 0
    assert run("out.onnx", "--annotate", "again.onnx")[0] == 0
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()

    edited = onnx.load("out.onnx")
    edited.graph.node[0].name = "edited"
    onnx.save(edited, "out.onnx")
    assert run("sound.onnx", "--annotate", "out.onnx")[0] == 2
    assert onnx.load("out.onnx") == edited
    assert run("sound.onnx", "--annotate", "out.onnx", "--force")[0] == 0
    assert onnx.load("out.onnx") != edited


def test_an_annotated_copy_never_takes_another_models_weights(run):
    Path("other").mkdir()
    for path, weight in (("other/b.onnx", 2), ("a.onnx", 1)):
        model = model_of("g (float[999] x) => (y) { y = Mul(x, w) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(999, weight, "f"), "w"))
        onnx.save(model, Path(path).absolute(), save_as_external_data=True, location="w.data")
    assert run("a.onnx", "--annotate", "copy.onnx")[0] == 0
    assert run("a.onnx", "--annotate", "w.data", "--force")[0] == 2
    assert "other/w.data for its weights" in run("a.onnx", "--annotate", "other/copy.onnx")[2]


def test_ignored_faults_pass(run):
    status, out, _ = run("faulty.onnx", "--ignore", "dtype", "--ignore", "shape")
    assert (status, out.split(";")[0]) == (0, "faulty.onnx: no faults (1 ignored)")
    assert json.loads(run("faulty.onnx", "--ignore", "shape", "--json")[1])["problems"] == []
    assert run("faulty.onnx", "--ignore", "dtype")[0] == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["check", "inspect", "stub"])
def test_output_to_a_full_disk_is_one_line(run, command):
    arguments = [sys.executable, "-m", "shapeful", command, "sound.onnx"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "No space left" in done.stderr
        assert subprocess.run(arguments, stdout=full, stderr=full).returncode == 2


def test_text_from_the_file_stays_text(run):
    model = model_of(FAULTY)
    model.graph.node[0].name = "\x1b[2J\n\u202e"
    model.graph.node.add(op_type="\x1b]0;title\x07", domain="\r", output=["z"])
    model.graph.node.add(op_type="Einsum", input=["x"], output=["w"]).attribute.append(
        onnx.helper.make_attribute("equation", "\x1b[31m")
    )
    onnx.save(model, "odd.onnx")
    lines = run("odd.onnx")[1].removesuffix("\n").split("\n")
    assert len(lines) == 4
    assert all(line.isprintable() for line in lines)


def test_neither_onnx_nor_external_weights_are_loaded(run):
    model = model_of("g (float[6] x) => (y) { y = Reshape(x, s) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([4, 4]), "s"))
    onnx.save(model, "outside.onnx", save_as_external_data=True, size_threshold=0)
    script = (
        "import sys, shapeful.cli as cli;"
        "sys.exit(cli.main(['check', 'outside.onnx']) or 'onnx' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("seed", range(4))
def test_damaged_models_give_only_our_own_errors(run, tmp_path, seed):
    random, model, statuses = Random(seed), model_of(VARIED), set()
    for _ in range(100):
        data = mutated(model, random).SerializeToString()
        (tmp_path / "damaged.onnx").write_bytes(flipped(data, random) if seed % 2 else data)
        status, out, err = run("damaged.onnx", "--annotate", "out.onnx")
        assert "bug in shapeful" not in out
        assert err.count("\n") == (status == 2)
        statuses.add(status)
    assert {0, 1} <= statuses
