"""Reading model files, sound and unsound, and `shapeful inspect`."""

import ast
import os
import subprocess
import sys
from random import Random

import pytest
from onnx import helper

import shapeful as sf
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.types import MapType, OptionalType, SequenceType
from shapeful.cli import main
from shapeful.onnx_files.loading import MAX_SUBGRAPH_DEPTH, read_model, read_outline
from shapeful.onnx_files.protos import read_dtype, read_size, read_type, write_type
from tests.models import samples
from tests.models.samples import build, node, save, value

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
SOUND = samples.linear(2000).SerializeToString()


def assert_refused(path, text, capsys):
    for command in ("inspect", "stub"):
        assert main([command, str(path)]) == 2
        out, err = capsys.readouterr()
        assert not out and err.count("\n") == 1 and text in err and path.name in err
    for read in (sf.Model, read_model):
        with pytest.raises(sf.ModelError, match=text):
            read(path)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"", "is empty"),
        (SOUND[:3000], "is truncated"),
        (SOUND[:-6], "is truncated"),
        (b"<!DOCTYPE html><html>", "is not an ONNX model"),
        (b"PK\3\4" + bytes(100), "is not an ONNX model"),
        (LFS, "Git LFS pointer"),
    ],
    ids=range(6),
)
def test_unusable_contents(tmp_path, capsys, data, text):
    (tmp_path / "m.onnx").write_bytes(data)
    assert_refused(tmp_path / "m.onnx", text, capsys)


def test_unusable_paths(tmp_path, capsys):
    assert_refused(tmp_path / "m.onnx", "does not exist", capsys)
    assert_refused(tmp_path, "is a directory", capsys)


def test_unusable_external_data(tmp_path, capsys):
    path = save(samples.linear(), tmp_path / "in", external=True)
    weights = path.with_name("weights.bin")
    with pytest.raises(sf.ModelError, match="by its path"):
        sf.Model(path.read_bytes())
    model = read_model(path)
    assert not model.graph.initializer[0].raw_data
    weights.rename(tmp_path / "outside.bin")
    assert_refused(path, "is missing", capsys)
    weights.write_bytes(bytes(5))
    assert_refused(path, "is truncated", capsys)
    weights.write_bytes(LFS[:30])
    assert_refused(path, "Git LFS pointer", capsys)
    weights.unlink()
    weights.symlink_to("../outside.bin")
    assert_refused(path, "outside its folder", capsys)
    for location in ("../outside.bin", str(tmp_path / "outside.bin")):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert_refused(path, "outside its folder", capsys)


@pytest.mark.parametrize("depth", [MAX_SUBGRAPH_DEPTH, MAX_SUBGRAPH_DEPTH + 1, 200])
def test_nesting_is_limited(depth):
    model = samples.identity()
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=5).g
    graph.node.add(op_type="Relu")
    if depth <= MAX_SUBGRAPH_DEPTH:
        assert read_outline(model.SerializeToString()) == model
    else:
        with pytest.raises(sf.ModelError, match="nests subgraphs"):
            read_outline(model.SerializeToString())


def test_an_outline_lacks_only_large_weights():
    model = samples.linear(2000)
    model.graph.initializer.append(helper.make_tensor("typed", 1, [2000], [0.5] * 2000))
    model.graph.initializer.append(helper.make_tensor("small", 7, [2], [3, 4]))
    outline = read_outline(model.SerializeToString())
    model.graph.initializer[0].ClearField("raw_data")
    model.graph.initializer[1].ClearField("float_data")
    assert outline == model


def test_types_survive_writing_and_reading():
    shape = parse_shape("Batch=n Channel=3 Height=(h+1)//2 _")
    x = shape._replace(dtype=read_dtype(1), denotation="Image")
    for each in (x, SequenceType(x), OptionalType(SequenceType(x)), MapType(read_dtype(8), x)):
        assert read_type(write_type(each)) == each
    labels = [dim.denotation for dim in write_type(x).tensor_type.shape.dim]
    assert (write_type(x).denotation, labels) == (
        "IMAGE",
        ["DATA_BATCH", "DATA_CHANNEL", "Height", ""],
    )


def test_any_dim_param_can_be_written_in_a_shape_string():
    random = Random(0)
    parts = [*'ab_12 +-*/()%,.#?{}="\\\n\0é²', "//", "**", "in", "min", "Max(", "None", "ﬁ"]
    for _ in range(3000):
        size = read_size("".join(random.choices(parts, k=random.randint(1, 6))))
        assert str(size).isprintable() and not set(str(size)) & set(' "\\')
        assert size.vague or parse_shape(str(size)).shape == (size,)
    assert len({read_size(text) for text in ("a.b", "a/b", "a b", "a_b", "a:b")}) == 5


def test_inspect(tmp_path, capsys):
    assert main(["inspect", str(save(samples.linear(1000), tmp_path, external=True))]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert set(lines) >= {
        "Opsets ai.onnx 21",
        'x float32 "n 1000"',
        'best int64 "n"',
        "Operators: 2 nodes",
        "MatMul 1",
        "Parameters: 2,000 values in 1 tensor, 8.0 kB",
        "in external data: 'weights.bin'",
        'w float32 "1000 2" 8.0 kB',
    }


def test_inspect_keeps_names_from_the_terminal(tmp_path, capsys):
    name = "\x1b[2J\u202e\n"
    model = build(
        [node(name, [name], ["y"], domain=name)], [value(name, [name])], [value("y", [1])]
    )
    assert main(["inspect", str(save(model, tmp_path))]) == 0
    out = capsys.readouterr().out
    assert r"\x1b[2J\u202e\n" in out and out.replace("\n", "").isprintable()


def test_a_closed_pipe_is_quiet(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "shapeful", "inspect", save(samples.linear(), tmp_path)]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def damaged(data, random):
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 4))):
        at = random.randrange(len(data))
        data[at] = random.choice((random.randrange(256), data[at] ^ 1 << random.randrange(8), 0, 2))
    return data[: random.randrange(len(data))] if random.random() < 0.05 else data


@pytest.mark.parametrize("rounds", [150, pytest.param(5000, marks=pytest.mark.slow)])
def test_damaged_files_give_only_our_errors(tmp_path, rounds):
    makers = (samples.linear, samples.classifier, samples.sequences, samples.with_default)
    sound = [
        make().SerializeToString() for make in (*makers, samples.with_map, samples.with_optional)
    ]
    path, stub = save(samples.linear(), tmp_path, external=True), tmp_path / "net.py"
    sound.append(path.read_bytes())
    random = Random(rounds)
    for _ in range(rounds):
        path.write_bytes(damaged(random.choice(sound), random))
        assert main(["inspect", "--all", str(path)]) in (0, 2)
        if main(["stub", str(path), "-o", str(stub)]) != 2:
            ast.parse(stub.read_bytes())
            assert main(["stub", str(path), "-o", str(stub), "--check"]) == 0, stub.read_text()
