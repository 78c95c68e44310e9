"""Our values on the workers of a real cluster."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pytest
from dask.distributed import Client, LocalCluster
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op
from tests.models import samples

X = sf.tensor(np.ones((3, 4), np.float32), axes=("Batch", None), denotation="Text")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dask"))
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster, Client(cluster) as it:
        yield it


def test_values_functions_and_errors_travel(client, tmp_path, monkeypatch):
    for process in (this := psutil.Process(), *this.children()):
        assert {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"} <= {
            "127.0.0.1"
        }

    found = client.submit(op.Transpose, client.scatter(X)).result(60)
    assert (found.shape, found.axes) == ((4, 3), (None, "Batch"))
    assert client.submit(op.Identity, X).result(60).denotation == "Text"

    @sf.checked
    def double(x: Float32[Tensor, "Batch=n 4"]) -> Float32[Tensor, "Batch=n 4"]:
        return x * 2

    for function in (double, sf.fuse(double), sf.fuse(double, engine="openvino")):
        found = client.submit(function, X).result(60)
        assert (found.tolist(), found.axes) == ([[2] * 4] * 3, X.axes)
        wrong = {
            sf.ShapeError: sf.ones((3, 5)),
            sf.DTypeError: X.astype(np.int32),
            sf.DenotationError: sf.tensor(X.numpy(), axes=("Channel", None)),
        }
        for error, x in wrong.items():
            with pytest.raises(error, match="double"):
                client.submit(function, x).result(60)

    path = samples.save(samples.linear(), tmp_path)
    client.upload_file(str(samples.write_stub(path, tmp_path / "uploaded_net.py")))
    monkeypatch.syspath_prepend(tmp_path)
    stub = import_module("uploaded_net").Net
    models = [sf.Model(path), sf.Model(path.read_bytes(), engine="openvino"), stub(path)]
    path.unlink()

    def which_load(model, _):
        program = model._loaded._compute.__self__
        return os.getpid(), vars(program).setdefault("mark", os.urandom(8))

    for model in models:
        found = client.submit(model, X).result(60)
        assert (type(found.logits), found.logits.tolist()) == (Tensor, [[12, 16]] * 3)
        with pytest.raises(sf.ShapeError, match="5"):
            client.submit(model, sf.ones((3, 5))).result(60)
        loads = {client.submit(which_load, model, turn).result(60) for turn in range(5)}
        assert len(loads) == len(dict(loads)) and os.getpid() not in dict(loads)


def test_the_manuals_script(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "batch-inference.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"(?s)```py\n(.*?)```", page)
    (tmp_path / "score.py").write_text(script, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "score.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "scored 8000 rows\n", done.stderr
    x, labels = np.load(tmp_path / "shard-7.npy"), np.load(tmp_path / "shard-7.labels.npy")
    assert labels.tolist() == np.c_[x, -x.sum(1)].argmax(1).tolist()
