"""Models that other people exported, and one past protobuf's limit."""

import pickle

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

import shapeful as sf
from shapeful.cli import main
from tests.models.samples import INT64, build, import_stub, node, save, value, write_stub
from tests.real_models import HUB_FILES, LIGHT_MODELS, download, feed


def loaded_stub(path, folder):
    target = write_stub(path, folder / "net.py")
    assert main(["stub", str(path), "-o", str(target), "--check"]) == 0
    assert main(["inspect", str(path)]) == 0
    return import_stub(target)(path)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(p, marks=() if "squeezenet" in p.name else pytest.mark.slow)
        for p in LIGHT_MODELS
    ],
    ids=lambda path: path.stem,
)
def test_light_models(path, tmp_path):
    net = loaded_stub(path, tmp_path)
    (output,) = net.outputs.values()
    assert net(np.ones((1, 3, 224, 224), np.float32)).shape == output.shape
    with pytest.raises(sf.ShapeError, match="channels-last"):
        net(np.ones((1, 224, 224, 3), np.float32))


@pytest.mark.slow
@pytest.mark.parametrize("name", HUB_FILES)
def test_downloaded_models(name, tmp_path):
    path = download(name)
    bare, net = onnxruntime.InferenceSession(path), loaded_stub(path, tmp_path)
    for model in (net, sf.Model(path)):
        for length, batch in ((5, 1), (12, 1 if name == "kokoro" else 2)):
            inputs = feed(name, length, batch)
            np.testing.assert_allclose(model(**inputs), bare.run(None, inputs)[0], atol=1e-4)


@pytest.mark.slow
def test_a_model_over_2_gb(tmp_path, capsys):
    rows = 600_000
    proto = build(
        [node("Gather", ["table", "ids"], ["y"])],
        [value("ids", ["n"], INT64)],
        [value("y", ["n", 1024])],
    )
    table = proto.graph.initializer.add(
        name="table", data_type=TensorProto.FLOAT, dims=[rows, 1024]
    )
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek((rows - 1) * 4096)
        file.write(np.full(1024, 7, np.float32).tobytes())
    net = pickle.loads(pickle.dumps(loaded_stub(save(proto, tmp_path), tmp_path)))
    assert "2.5 GB" in capsys.readouterr().out
    assert net([0, rows - 1])[:, 0].tolist() == [0, 7]
    assert net.parameters["table"].numpy()[-1, -1] == 7
