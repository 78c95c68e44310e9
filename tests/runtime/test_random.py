"""Random operators without a seed never repeat in a copy or a fork."""

import multiprocessing
import os
import pickle

import pytest
from onnx import parser

import shapeful as sf
from shapeful import Float32, Tensor, op

BODY = "g () => (float[4] y) { y = RandomUniform <shape = [4]> () }"
X = sf.ones(4)


def noise(x: Float32[Tensor, "n"]):
    return op.RandomUniformLike(x)


def in_a_body(_):
    body = parser.parse_graph(BODY)
    return op.If(True, then_branch=body, else_branch=body)


@pytest.fixture(params=["eager", "body", "fused", "model"])
def draw(request, tmp_path):
    if request.param == "model":
        sf.export(noise, tmp_path / "noise.onnx")
        return sf.Model(tmp_path / "noise.onnx")
    return {"eager": noise, "body": in_a_body, "fused": sf.fuse(noise)}[request.param]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forks_draw_their_own_numbers(draw):
    context = multiprocessing.get_context("fork")
    results, found = context.Queue(), [draw(X).tolist()]
    for _ in range(2):
        child = context.Process(target=lambda: results.put(draw(X).tolist()))
        child.start()
        found.append(results.get(timeout=60))
        child.join()
    assert len(set(map(tuple, found))) == 3


@pytest.mark.parametrize("draw", ["fused", "model"], indirect=True)
def test_copies_draw_their_own_numbers(draw):
    copies = [draw, *(pickle.loads(pickle.dumps(draw)) for _ in range(2))]
    assert len({tuple(each(X).tolist()) for each in copies}) == 3
