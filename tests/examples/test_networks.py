"""The networks that are written with `op`, against other implementations."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import gpt2
import minilm
import numpy as np
import pytest
import resnet18
import unet
from numpy.testing import assert_allclose
from PIL import Image

import shapeful as sf
from tests.examples import references
from tools.example_inputs import gpt2_weights, minilm_weights, resnet18_weights

IDS = np.array([[5, 17, 3, 99, 42, 8, 61], [23, 1, 77, 50, 9, 14, 30]])


def images(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def generated(model, ids, steps):
    return np.stack([each.numpy() for each in gpt2.generate(model, sf.tensor(ids), steps)], 1)


@pytest.mark.parametrize("load", [resnet18_weights, resnet18.pretrained])
def test_resnet18_agrees_with_numpy(load):
    weights, x = load(), images(2, 3, 45, 70)
    logits = resnet18.ResNet18(weights)(sf.tensor(x))
    assert_allclose(logits, references.resnet18(weights, x), atol=1e-3, rtol=0)


def test_resnet18_names_a_picture_from_outside_the_checkout(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "noise.png")
    command = [sys.executable, shutil.copy(resnet18.__file__, tmp_path), "noise.png"]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    x = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    logits = references.resnet18(resnet18.pretrained(), np.moveaxis(x, 2, 0)[None])
    best = np.sort(references.softmax(logits[0]))[:-6:-1]
    assert_allclose([float(line.split("%")[0]) / 100 for line in lines], best, atol=1e-3)
    assert all(line.split()[1][0].isalpha() for line in lines)


def test_weights_that_do_not_fit_are_refused_as_they_load():
    weights = unet.untrained(5)
    with pytest.raises(sf.ShapeError, match="merge"):
        unet.UNet({**weights, "up1.merge": weights["up2.merge"]})


def test_unet_agrees_with_numpy():
    weights, x = unet.untrained(5), images(2, 3, 12, 20)
    assert_allclose(unet.UNet(weights)(sf.tensor(x)), references.unet(weights, x), atol=1e-4)


def test_unet_refuses_a_size_that_cannot_be_halved_twice():
    with pytest.raises(sf.ShapeError, match="30"):
        unet.UNet(unet.untrained(5))(sf.ones((1, 3, 30, 30)))


@pytest.mark.parametrize(
    "load", [gpt2_weights, pytest.param(gpt2.pretrained, marks=pytest.mark.slow)]
)
def test_gpt2_with_padding_and_a_cache_agrees_with_numpy_without(load):
    weights = load()
    model, mask = gpt2.GPT2(weights), np.ones_like(IDS)
    mask[1, :2] = 0
    cache = sf.zeros((6, 2, 2, 12, 0, model.tokens.shape[1] // 12))
    for start, end in [(0, 4), (4, 6), (6, 7)]:
        logits, cache = model(sf.tensor(IDS[:, start:end]), sf.tensor(mask[:, :end]), cache)
        wanted = [references.gpt2(weights, ids) for ids in (IDS[0, :end], IDS[1, 2:end])]
        assert_allclose(logits, wanted, atol=1e-3, rtol=0)


def test_gpt2_generates_the_likeliest_tokens():
    weights, ids = gpt2_weights(), list(IDS[0])
    for _ in range(4):
        ids.append(references.gpt2(weights, ids).argmax())
    assert generated(gpt2.GPT2(weights), IDS, 4)[0].tolist() == ids[-4:]


def test_minilm_with_padding_agrees_with_numpy_without():
    weights, mask = minilm_weights(), np.ones_like(IDS)
    mask[1, 4:] = 0
    vectors = minilm.MiniLM(weights)(sf.tensor(IDS), sf.tensor(mask))
    wanted = [references.minilm(weights, ids) for ids in (IDS[0], IDS[1, :4])]
    assert_allclose(vectors, wanted, atol=1e-5)


@pytest.mark.slow
@pytest.mark.skipif(not (find_spec("torch") and shutil.which("uv")), reason="needs torch and uv")
def test_real_weights_agree_with_transformers(tmp_path):
    x = images(2, 3, 224, 200)
    np.savez(tmp_path / "in.npz", images=x, ids=IDS)
    python = ["uv", "run", "--no-project", "--python", sys.executable, "--with", "transformers"]
    script = Path(__file__).with_name("with_transformers.py")
    subprocess.run([*python, script, "in.npz", "out.npz"], cwd=tmp_path, check=True)
    wanted = np.load(tmp_path / "out.npz")
    ids, mask = sf.tensor(IDS), sf.ones(IDS.shape, np.int64)
    writer = gpt2.GPT2(gpt2.pretrained())
    found = {
        "resnet18": resnet18.ResNet18(resnet18.pretrained())(sf.tensor(x)),
        "gpt2": writer(ids, mask, sf.zeros((6, 2, 2, 12, 0, 64)))[0],
        "generated": generated(writer, IDS, 8),
        "minilm": minilm.MiniLM(minilm.pretrained())(ids, mask),
    }
    for name, value in found.items():
        assert_allclose(value, wanted[name], atol=1e-3, rtol=0, err_msg=name)
