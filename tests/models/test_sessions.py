"""A Model in place of an InferenceSession, and the other forms in which a model may come."""

import os
import pickle
import pickletools

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import shapeful as sf
from shapeful.cli import main
from tests.models import samples
from tests.models.samples import import_stub, ones, parsed, save, write_stub


def test_a_session_is_wrapped_and_not_made_again(tmp_path):
    session = ort.InferenceSession(save(samples.linear(), tmp_path))
    model = sf.Model(session)
    assert model.session is session and model.get_providers() == session.get_providers()
    assert [each.name for each in model.get_outputs()] == ["logits", "best"]
    assert model.get_inputs()[0].shape == ["n", 4] and model.operators["MatMul"] == 1
    assert pickle.loads(pickle.dumps(model))(ones(1, 4)).logits.tolist() == [[12, 16]]
    with pytest.raises(TypeError, match="already"):
        sf.Model(session, providers=["CPUExecutionProvider"])
    model.close()
    assert session.run(["best"], {"x": ones(1, 4)})[0] == 1


@pytest.mark.parametrize("change", [os.remove, lambda path: onnx.save(samples.linear(5), path)])
def test_a_session_whose_file_is_gone_speaks_for_itself(tmp_path, change):
    session = ort.InferenceSession(path := save(samples.linear(), tmp_path))
    change(path)
    model = sf.Model(session)
    assert model(ones(1, 4)).logits.tolist() == [[12, 16]]
    with pytest.raises(sf.ShapeError, match="needs 4"):
        model(ones(1, 5))


@pytest.mark.parametrize("names", [None, [], ["best"], ["best", "logits"], ["best", "best"]])
@pytest.mark.parametrize("options", [None, ort.RunOptions()])
def test_run_gives_what_a_session_gives(tmp_path, names, options):
    path = save(samples.linear(), tmp_path)
    feed = {"x": ones(2, 4)}
    expected = ort.InferenceSession(path).run(names, feed, options)
    for model in (sf.Model(path), import_stub(write_stub(path, tmp_path / "net.py"))(path)):
        for each in (
            feed,
            feed | {"unused": None},
            {"x": ort.OrtValue.ortvalue_from_numpy(feed["x"])},
        ):
            found = model.run(names, each, options)
            assert type(found) is list
            assert [x.tolist() for x in found] == [x.tolist() for x in expected]


def test_run_checks_its_feed_and_heeds_its_options():
    model, options = sf.Model(samples.linear()), ort.RunOptions()
    with pytest.raises(sf.FeedError, match="no output 'scores'"):
        model.run(["scores"], {"x": ones(1, 4)})
    with pytest.raises(sf.FeedError, match="missing 'x'; unexpected 'y'"):
        model.run(None, {"y": ones(1, 4)})
    with pytest.raises(sf.ShapeError, match="needs 4"):
        model.run(["best"], {"x": ort.OrtValue.ortvalue_from_numpy(ones(1, 5))})
    options.terminate = True
    with pytest.raises(sf.EngineError, match="terminate"):
        model.run(None, {"x": ones(1, 4)}, options)


@pytest.mark.parametrize("provider", ["MissingExecutionProvider", ("MissingExecutionProvider", {})])
def test_a_missing_provider_is_not_replaced_by_the_cpu(provider):
    with pytest.raises(sf.EngineError, match="'MissingExecutionProvider' is not installed"):
        sf.Model(samples.linear(), providers=[provider, "CPUExecutionProvider"])


@pytest.mark.filterwarnings("ignore:.*experimental")
@pytest.mark.parametrize("suffix", ["onnxtxt", "txtpb", "json"])
def test_text_formats(tmp_path, suffix):
    path = save(samples.linear(), tmp_path, f"model.{suffix}")
    assert main(["check", str(path)]) == 0
    model = sf.Model(path, providers=["CPUExecutionProvider"])
    assert model(ones(1, 4)).logits.tolist() == [[12, 16]]
    for text, fault in (("{ nonsense", "is not a model in ONNX's"), ("(" * 10**5, "nests")):
        path.write_text(text)
        with pytest.raises(sf.ModelError, match=fault):
            sf.Model(path)


def test_an_ort_file_runs_and_is_checked_by_its_declared_types(tmp_path, capsys):
    options = ort.SessionOptions()
    options.optimized_model_filepath = path = str(tmp_path / "model.ort")
    ort.InferenceSession(samples.classifier().SerializeToString(), options)
    model = sf.Model(path)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each(ones(1, 2)).scores == [{10: 1, 20: 1}]
    with pytest.raises(sf.ShapeError, match="needs 2"):
        model(ones(1, 3))
    assert main(["inspect", path]) == 2 and "own format" in capsys.readouterr().err


def test_rewritten_external_data_is_noticed_and_a_copy_is_not(tmp_path):
    path, weights = save(samples.linear(), tmp_path, external=True), tmp_path / "weights.bin"
    model = sf.Model(path)
    sent = pickle.dumps(model)
    os.utime(weights, (1, 1))
    with pickle.loads(sent) as copy:
        assert copy(ones(1, 4)).logits.tolist() == [[12, 16]]
    ones(8).tofile(weights)
    for use in (lambda: model(ones(1, 4)), lambda: pickle.loads(sent), lambda: model.parameters):
        with pytest.raises(sf.ModelError, match=r"weights\.bin has changed"):
            use()


def test_a_pickle_names_only_the_public_class_and_has_a_version():
    model = sf.Model(samples.linear())
    texts = [each for _, each, _ in pickletools.genops(pickle.dumps(model)) if type(each) is str]
    assert [each for each in texts if "shapeful" in each] == ["shapeful"]
    state = model.__getstate__()
    state["_loaded"]["version"] += 1
    with pytest.raises(sf.ModelError, match="newer shapeful"):
        object.__new__(sf.Model).__setstate__(state)


def test_a_stub_takes_the_files_names_and_any_form_of_a_scalar(tmp_path):
    text = """g (float[n] "input:0", int64 rate) => (float[n] y) {
        c = Cast <to = 1> (rate)  y = Mul("input:0", c) }"""
    path = save(parsed(text), tmp_path)
    net = import_stub(write_stub(path, tmp_path / "net.py"))(path)
    for rate in (8, [8], np.array([8]), np.int64(8)):
        assert net(**{"input:0": ones(1), "rate": rate}).tolist() == [8]
    assert net(ones(1), np.array([[8]])).tolist() == [[8]]
    with pytest.raises(sf.FeedError, match="both its names"):
        net(**{"input:0": ones(1), "input_0": ones(1), "rate": 8})


def test_a_stub_takes_an_initializer_that_decides_a_shape(tmp_path):
    text = "g (float[6] x, int64[2] s) => (y) { y = Reshape(x, s) }"
    path = save(parsed(text, s=np.array([2, 3])), tmp_path)
    net = import_stub(write_stub(path, tmp_path / "net.py"))(path)
    assert (net(ones(6)).shape, net(ones(6), s=[3, 2]).shape) == ((2, 3), (3, 2))
    assert main(["stub", str(path), "-o", str(tmp_path / "net.py"), "--check"]) == 0


def test_numbered_axes_are_names_and_not_subtractions():
    proto = samples.identity(shape=("dim-0", "dim-1"))
    assert sf.Model(proto)(ones(2, 5)).shape == (2, 5)
    assert sf.Model(proto).outputs["y"].shape == ("x_dim0", "x_dim1")
    with pytest.raises(sf.ShapeError):
        sf.Model(samples.identity(shape=("n", "n-1", "n-2")))(ones(3, 2, 2))


@pytest.mark.parametrize(
    ("declared", "given", "hint", "never"),
    [
        ([1, 3, 4, 8], ones(1, 3, 8, 4), "mend the resize", "transpose"),
        ([1, 3, 5, 8], ones(1, 8, 5, 3), r"perm=\(0, 3, 1, 2\).*mend the resize", "3, 2, 1"),
        ([5, 8], ones(8, 5), "sizes swapped", "Transpose"),
        (["n"], ones(2, dtype=np.uint8), "/ 255", "convert it"),
        (["n", 3], np.array([ones(3), ones(2)], object), "np.stack", "astype"),
    ],
)
def test_a_hint_does_not_hide_the_mistake(declared, given, hint, never):
    with pytest.raises(sf.TensorTypeError, match=hint) as caught:
        sf.Model(samples.identity(shape=declared))(given)
    assert never not in str(caught.value)
