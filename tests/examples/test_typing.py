"""What type checkers make of the examples, as they are and with a mistake planted."""

import shutil
import subprocess
import sys
from contextlib import chdir

import gpt2
import minilm
import pytest
import resnet18
import smollm2
import text_pipeline

import shapeful as sf
from tests.plugin.cases import configure, run_mypy
from tools import example_inputs as inputs
from tools.mutate_examples import EXAMPLES, WITHOUT_THE_HUB, mutants

PUBLISHED = [resnet18, gpt2, minilm, smollm2]
MISTAKES = {
    "channels_last": (
        "image_pipeline",
        "preprocess(image), axis=0",
        "image.astype(np.float32), axis=0",
        "layout",
    ),
    "no_batch_axis": (
        "image_pipeline",
        "np.expand_dims(preprocess(image), axis=0)",
        "preprocess(image)",
        "shape",
    ),
    "float64_mean": ("image_pipeline", "0.406], dtype=np.float32)", "0.406])", "dtype"),
    "height_and_width": ("image_pipeline", "transpose(2, 0, 1)", "transpose(2, 1, 0)", "shape"),
    "reshape_for_transpose": (
        "image_pipeline",
        "x.transpose(2, 0, 1)",
        "x.reshape(3, x.shape[0], x.shape[1])",
        "reshape-order",
    ),
    "decoded_as_1_n_85": (
        "image_pipeline",
        "output[0, :4].T, output[0, 4:].T",
        "output[0, :, :4], output[0, :, 5:] * output[0, :, 4:5]",
        "shape",
    ),
    "int32_ids": (
        "text_pipeline",
        "encodings], dtype=np.int64",
        "encodings], dtype=np.int32",
        "dtype",
    ),
    "mask_not_grown": (
        "text_pipeline",
        "mask = np.concatenate([mask, np.ones((len(mask), 1), np.int64)], axis=1)",
        "pass",
        "shape",
    ),
    "right_only_for_one_text": ("text_pipeline", "(len(mask), 1)", "(1, len(mask))", "shape"),
    "mask_not_grown_in_a_loop": (
        "gpt2",
        "mask = op.Concat(mask, sf.ones((n, 1), np.int64), axis=1)",
        "pass",
        "shape",
    ),
    "size_that_cannot_be_halved": ("unet", "(1, 3, 8, 12)", "(1, 3, 30, 30)", "shape"),
    "queries_split_wrongly": ("smollm2", "(0, 2, 3, 1, 4)", "(0, 2, 1, 3, 4)", "shape"),
}


def copy_examples(folder):
    for path in EXAMPLES.glob("*.py"):
        # mypy would take a minute to read torch.
        if path.stem not in ("tiny_network", "torch_export"):
            shutil.copy(path, folder)


def put_models(folder):
    """The files that the analysis reads, with small weights."""
    with chdir(folder):
        weights = {each: inputs.publish(each.__name__, each.REPOSITORY) for each in PUBLISHED}
        inputs.borrow(text_pipeline.ENCODER, "onnx/model.onnx")
        sf.export(resnet18.ResNet18(weights[resnet18]), "resnet18.onnx")
        sf.export(gpt2.GPT2(inputs.gpt2_weights(d=768)), "distilgpt2.onnx")


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    copy_examples(folder)
    put_models(folder)
    for name, (example, old, new, _) in MISTAKES.items():
        source = (EXAMPLES / f"{example}.py").read_text()
        assert source.count(old) == 1, name
        (folder / f"{name}.py").write_text(source.replace(old, new))
    configure(folder, extra=WITHOUT_THE_HUB)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", str(folder / inputs.HUB))
        return run_mypy(folder, ".")


def test_the_examples_pass(messages):
    assert [each for each in messages if each[0].removesuffix(".py") not in MISTAKES] == []


@pytest.mark.parametrize("name", MISTAKES)
def test_a_planted_mistake_is_caught(name, messages):
    found = [code for file, _, code, _ in messages if file == f"{name}.py"]
    assert found[:1] == [MISTAKES[name][3]]


def test_no_example_silences_mypy():
    for path in EXAMPLES.glob("*.py"):
        assert "type: ignore" not in path.read_text() and "cast(" not in path.read_text(), path


def test_mypy_without_the_plugin_reports_nothing(tmp_path):
    copy_examples(tmp_path)
    configure(tmp_path, plugins="", extra=WITHOUT_THE_HUB)
    assert run_mypy(tmp_path, ".") == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npx"), reason="needs Node.js")
def test_pyright_reports_nothing(tmp_path):
    copy_examples(tmp_path)
    command = ["npx", "--yes", "pyright", "--warnings", "--pythonpath", sys.executable, "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_mutants_change_one_thing_in_code_and_nothing_in_annotations():
    source = "def f(x: A[3]):\n    return g(x.T, np.int64, axis=-1)\n"
    found = list(mutants("sample", source))
    assert [(each.kind, each.source.splitlines()[1].strip()) for each in found] == [
        ("swap", "return g(np.int64, x.T, axis=-1)"),
        ("perm", "return g(x, np.int64, axis=-1)"),
        ("dtype", "return g(x.T, np.int32, axis=-1)"),
        ("axis", "return g(x.T, np.int64, axis=-2)"),
        ("axis", "return g(x.T, np.int64, axis=0)"),
    ]


@pytest.mark.slow
def test_nearly_every_mutant_that_fails_is_caught():
    command = [sys.executable, "-m", "tools.mutate_examples"]
    done = subprocess.run(command, cwd=EXAMPLES.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
