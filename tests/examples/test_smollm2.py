"""The SmolLM2 example writes the same text eagerly, fused and exported."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import smollm2
from numpy.testing import assert_allclose

import shapeful as sf
from tests.examples import references
from tools.example_inputs import smollm2_config, smollm2_weights

IDS = np.array([[5, 17, 3, 99, 42, 8, 61], [23, 1, 77, 50, 9, 14, 30]])
FORMS = ["eager", "fused", "exported"]
WITH_TRANSFORMERS = """
import json, sys, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
ids = transformers.AutoTokenizer.from_pretrained(sys.argv[1])(sys.argv[2], return_tensors="pt")
text = model.generate(**ids, max_new_tokens=24, min_new_tokens=24, do_sample=False)
print(json.dumps(text.tolist()))
"""


def step_of(model, form, folder):
    example = sf.tensor(IDS), model.empty_cache(2)
    if form != "exported":
        return model if form == "eager" else sf.fuse(model, example=example)
    sf.export(model, folder / "smollm2.onnx", example=example)
    graph = sf.Model(folder / "smollm2.onnx")

    def step(ids, cache):
        logits, *flat = graph(ids, *(each for pair in cache for each in pair))
        return logits, list(zip(flat[::2], flat[1::2], strict=True))

    return step


@pytest.mark.parametrize("form", FORMS)
def test_steps_with_a_cache_agree_with_numpy_without(form, tmp_path):
    weights = smollm2_weights(layers=3)
    model = smollm2.SmolLM2(smollm2_config(layers=3), weights)
    step, cache = step_of(model, form, tmp_path), model.empty_cache(2)
    for start, end in [(0, 4), (4, 6), (6, 7)]:
        logits, cache = step(sf.tensor(IDS[:, start:end]), cache)
        wanted = [references.smollm2(weights, ids[:end], 3) for ids in IDS]
        assert_allclose(logits, wanted, atol=1e-4, rtol=0)
    ids = list(IDS[0])
    for token in smollm2.generate(step, sf.tensor(IDS[:1]), model.empty_cache(1), 4):
        ids.append(references.smollm2(weights, ids, 3).argmax())
        assert token.tolist() == ids[-1:]


@pytest.fixture(scope="module")
def text_by_transformers():
    """It runs apart, because transformers needs an older `tokenizers` than the examples do."""
    python = ["uv", "run", "--no-project", "--python", sys.executable, "--with", "transformers"]
    prompt = "The best way to learn a language is"
    command = [*python, "python", "-c", WITH_TRANSFORMERS, smollm2.REPOSITORY, prompt]
    return np.array(json.loads(subprocess.check_output(command).splitlines()[-1]))


@pytest.fixture(scope="module")
def pretrained():
    return smollm2.pretrained()


@pytest.mark.slow
@pytest.mark.skipif(not (find_spec("torch") and shutil.which("uv")), reason="needs torch and uv")
@pytest.mark.parametrize("form", FORMS)
def test_real_weights_generate_what_transformers_does(
    form, pretrained, text_by_transformers, tmp_path
):
    prompt = text_by_transformers[:, :-24]
    step = step_of(pretrained, form, tmp_path)
    tokens = smollm2.generate(step, sf.tensor(prompt), pretrained.empty_cache(1), 24)
    assert sf.stack(list(tokens), axis=1).tolist() == text_by_transformers[:, -24:].tolist()
