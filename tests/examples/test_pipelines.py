"""The NumPy pipelines, around their real models."""

import sys

import export
import gpt2
import image_pipeline
import minilm
import numpy as np
import pytest
import resnet18
import text_pipeline
from numpy.testing import assert_allclose
from PIL import Image

import shapeful as sf


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run an example's `main` in an empty folder, and give what it prints."""
    monkeypatch.chdir(tmp_path)

    def run(example, *arguments):
        monkeypatch.setattr(sys, "argv", [example.__file__, *arguments])
        example.main()
        return capsys.readouterr().out

    return run


def test_the_exported_resnet18_classifies_as_the_eager_one(run):
    Image.effect_mandelbrot((224, 224), (-2, -1, 1, 1), 50).save("set.png")
    run(export, "resnet18")
    *names, boxes = run(image_pipeline, "set.png").splitlines()
    assert names == run(resnet18, "set.png").splitlines()
    assert boxes.endswith("[[270. 210. 370. 270.]] [15]")


def test_xenovas_export_of_minilm_agrees_with_the_one_written_in_op(run):
    sentences = ["A cat sleeps on the sofa.", "The kitten naps.", "Rates rose again."]
    assert run(text_pipeline, *sentences) == run(minilm, *sentences)
    path = text_pipeline.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokenizer = text_pipeline.tokenizer_of(minilm.REPOSITORY)
    vectors = text_pipeline.embed(sf.Model(path), tokenizer, sentences)
    encodings = tokenizer.encode_batch(sentences)
    ids, mask = (
        sf.tensor([getattr(e, name) for e in encodings]) for name in ("ids", "attention_mask")
    )
    assert_allclose(minilm.MiniLM(minilm.pretrained())(ids, mask), vectors, atol=1e-5)
    assert np.argsort(vectors @ vectors[0]).tolist() == [2, 1, 0]


@pytest.mark.slow
def test_the_exported_distilgpt2_writes_as_the_eager_one(run):
    prompt = "The best way to learn a language is"
    run(export, "distilgpt2")
    text = run(text_pipeline, "--generate", prompt)
    assert text == run(gpt2, prompt)
    assert text.startswith(f"{prompt} to learn it")
