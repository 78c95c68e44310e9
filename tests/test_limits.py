"""Input past a stated limit is refused at once, and a deep network stays far below the limits."""

import subprocess
import sys
from functools import reduce
from pathlib import Path
from random import Random

import numpy as np
import pytest
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op
from shapeful.algebra import dtypes
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import substitute
from shapeful.cli import main
from shapeful.graph.inference import check_model
from shapeful.onnx_files.protos import read_size
from shapeful.rules.operator import infer
from shapeful.rules.shape_functions import evaluate
from tests.algebra.test_parser import PIECES, expression
from tests.check.graphs import model_of
from tests.models import samples
from tests.tracing.helpers import assert_same, exported, rand

CAPPED = """
import os, resource
from tests.test_limits import refuse_runaway_input, sf
sf.op.Relu(sf.ones(1))
used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(os.times()[:2])) + 20,) * 2)
refuse_runaway_input()
"""


def refuse_runaway_input():
    """Each of these would take more memory or time than there is."""
    for text in ("n " * 10**6, "n*" * 10**6 + "n", "(" * 10**6, "-" * 1000 + "n", "2**64*2"):
        with pytest.raises(sf.ShapeError, match="Malformed"):
            parse_shape(text)
    for text in ("9**9**9**9", "(a+b+c+d+e+f)**64", "*".join(f"(a{i}+b{i})" for i in range(60))):
        assert parse_shape(text).shape_text() == "_"
        assert len(str(read_size(text * 1000))) < 100
    for text in ("x, (1,) * 10**12", "x, ((1,) * 64,) * 64 * 64 * 64", "Reverse(" * 500 + "x"):
        with pytest.raises(sf.TensorTypeError):
            evaluate("TiledShape", text, {"x": parse_shape("n")})

    one, nested = sf.ones(1), reduce(lambda inner, _: [inner], range(10**4), 1.0)
    for call in (
        lambda: sf.ones((1,) * 65),
        lambda: sf.tensor(nested),
        lambda: op.Relu(nested),
        lambda: op.Reshape(one, (1,) * 10**5),
        lambda: op.Unsqueeze(one, range(10**5)),
        lambda: one[(None,) * 10**5],
        lambda: op.Split(one, num_outputs=10**12),
    ):
        with pytest.raises(sf.ShapeError):
            call()
    with pytest.raises(MemoryError):
        op.Expand(one, (10**9, 10**9))

    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    doubling = "".join(
        f"{header} F{at} (a) => (b) {{ c = local.F{at + 1}(a) b = local.F{at + 1}(c) }}"
        for at in range(40)
    )
    with pytest.raises(sf.ModelError, match="1,000,000 nodes"):
        check_model(model_of("g (float[2] x) => (y) { y = local.F0(x) }" + doubling))
    deep = samples.identity()
    graph = deep.graph
    for _ in range(200):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=5).g
    with pytest.raises(sf.ModelError, match="nests subgraphs"):
        sf.Model(deep)
    squares = " ".join(f"s{at + 1} = Mul(s{at}, s{at}) t{at} = Add(s{at}, s0)" for at in range(200))
    report = check_model(
        model_of(f"g (float[n] x) => (y) {{ s0 = Shape(x) {squares} y = Expand(x, s200) }}")
    )
    assert report.values["y"].shape_text() == "_"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_runaway_input_is_refused_under_a_cap_on_memory_and_time():
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]


def layers():
    """200 convolutions, of which some halve the image and some crop or pad it."""
    for at in range(200):
        stride, pad = 2 if at % 50 == 25 else 1, {10: 2, 11: 0}.get(at % 20, 1)
        yield {"strides": (stride, stride), "pads": (pad,) * 4}


def test_a_deep_network_through_the_rules_a_trace_and_check():
    x, k = (parse_shape(text).with_dtype(dtypes.FLOAT32) for text in ("n 1 h w", "1 1 3 3"))
    for attributes in layers():
        (x,) = infer("Conv", x, k, **attributes)
    assert x.shape_text() == "n 1 (h+15)//16 (w+15)//16"

    kernel = sf.full((1, 1, 3, 3), 1 / 7)

    def net(x: Float32[Tensor, "n 1 h w"]) -> Float32[Tensor, "n 1 (h+15)//16 (w+15)//16"]:
        for attributes in layers():
            x = op.Tanh(op.Conv(x, kernel, **attributes))
        return x

    fused, model = sf.fuse(net), exported(net)
    report = check_model(model)
    assert report.resolved(model) == (400, 400) and report.values["output"].shape == x.shape
    for h, w in ((1, 16), (33, 47)):
        image = rand(2, 1, h, w)
        assert_same(found := fused(image), net(image))
        assert found.shape == tuple(substitute(size, {"n": 2, "h": h, "w": w}) for size in x.shape)


def test_fuzzed_sizes_in_a_model_give_only_our_errors(tmp_path, capsys):
    random, statuses, stub = Random(0), set(), str(tmp_path / "net.py")

    def size():
        text = expression(random, 2)
        for _ in range(random.choice((0, 0, 1, 3))):
            at = random.randint(0, len(text))
            text = text[:at] + random.choice(PIECES) + text[at + random.randint(0, 1) :]
        return text.replace("\ud800", "")

    for _ in range(120):
        path = str(samples.save(samples.add(*([size(), "n"] for _ in range(3))), tmp_path))
        statuses.add(main(["check", path]))
        assert main(["inspect", path]) == main(["stub", path, "-o", stub]) == 0
        assert main(["stub", path, "-o", stub, "--check"]) == 0, Path(stub).read_text()
        assert "bug in shapeful" not in capsys.readouterr().out
        x = np.ones((random.randint(0, 4), 2), np.float32)
        try:
            assert sf.Model(path)(x, x).shape == x.shape
        except sf.ShapeError:
            statuses.add("refused")
    assert statuses == {0, 1, "refused"}
