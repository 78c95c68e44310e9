"""The example networks, fused and exported, on both engines."""

from functools import partial
from runpy import run_path

import numpy as np
import onnx
import pytest
from jaxtyping import Float32, Int64

import shapeful as sf
from shapeful import Tensor, op
from shapeful.cli import main
from tests import real_models
from tests.tracing.helpers import assert_same, exported, rand, run_bare, session
from tools import example_inputs
from tools.mutate_examples import EXAMPLES


def ids(n, t):
    return sf.tensor(np.random.default_rng(t).integers(0, 100, (n, t)))


def mask(n, t):
    return sf.tensor(np.arange(t) >= np.arange(n)[:, None], np.int64)


def resnet18(example, real):
    weights = example["pretrained"]() if real else example_inputs.resnet18_weights()
    return example["ResNet18"](weights), [(rand(1, 3, 33, 47) / 3,), (rand(2, 3, 64, 20) / 3,)]


def unet(example, real):
    return example["UNet"](example["untrained"](5)), [(rand(1, 3, 4, 8),), (rand(2, 3, 20, 12),)]


def minilm(example, real):
    model = example["MiniLM"](example["pretrained"]() if real else example_inputs.minilm_weights())
    return model, [(ids(n, t), mask(n, t)) for n, t in ((1, 1), (3, 9))]


def gpt2(example, real):
    model = example["GPT2"](example["pretrained"]() if real else example_inputs.gpt2_weights())
    width = model.tokens.shape[1] // 12
    sizes = ((2, 0, 5), (1, 4, 1), (2, 3, 2))
    return model, [
        (ids(n, t), mask(n, p + t), rand(6, 2, n, 12, p, width) / 9) for n, p, t in sizes
    ]


@pytest.mark.parametrize(
    ("make", "real"),
    [
        *((make, False) for make in (resnet18, unet, minilm, gpt2)),
        *(pytest.param(make, True, marks=pytest.mark.slow) for make in (resnet18, minilm, gpt2)),
    ],
)
def test_an_example_agrees_with_its_eager_form(make, real, tmp_path):
    model, calls = make(run_path(str(EXAMPLES / f"{make.__name__}.py")), real)
    fused = sf.fuse(model)
    runners = [fused, sf.fuse(fused, engine="openvino")]
    for opset in (13, 17, None) if real else (13,):
        sf.export(fused, path := tmp_path / f"{opset}.onnx", opset=opset)
        onnx.checker.check_model(path, full_check=True)
        assert main(["check", str(path)]) == 0
        runners.append(partial(lambda bare, *call: run_bare(bare, call), session(onnx.load(path))))
    if real:
        runners += [sf.Model(tmp_path / f"{n}.onnx", engine="openvino") for n in (13, None)]
    for call in calls:
        wanted = model(*call)
        for run in runners:
            assert_same(run(*call), wanted, 2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "minilm-quantized"])
def test_a_downloaded_model_and_its_pooling_become_one_file(name):
    model = sf.Model(real_models.download(name))

    def embed(tokens: Int64[Tensor, "n t"]) -> Float32[Tensor, "n 384"]:
        states = model(tokens, sf.ones(tokens.shape, np.int64), tokens * 0)
        return op.LpNormalization(op.ReduceMean(states, axes=(1,), keepdims=False))

    fused, bare = sf.fuse(embed), session(exported(embed, 13))
    for x in (ids(1, 5), ids(3, 17)):
        for found in (fused(x), run_bare(bare, x)):
            assert_same(found, embed(x), 2e-2 if "quantized" in name else 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("path", real_models.LIGHT_MODELS, ids=lambda path: path.stem)
def test_the_light_models_are_inlined(path):
    model = sf.Model(path)

    def f(x: Float32[Tensor, "3 224 224"]):
        return model(x[None] / 2)

    assert_same(run_bare(session(exported(f)), x := rand(3, 224, 224)), f(x))
