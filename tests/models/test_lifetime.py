"""What a Model holds, and how it is closed, copied and sent."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import shapeful as sf
from tests.models import samples
from tests.models.samples import ones, save

WIDE = 2**19 + 1
"""`linear` of this width is too large for a Model to keep a copy of."""


def test_it_describes_itself(tmp_path):
    proto = samples.linear()
    helper.set_model_props(proto, {"names": "cat dog"})
    model = sf.Model(save(proto, tmp_path))
    assert (model.inputs["x"].dtype, model.inputs["x"].shape) == (np.float32, ("n", 4))
    assert repr(model.outputs["best"]) == 'Int64[Tensor, "n"]'
    assert (model.input_names, model.output_names) == (("x",), ("logits", "best"))
    assert (model.opsets, model.metadata) == ({"": 21}, {"names": "cat dog"})
    assert model.operators == {"MatMul": 1, "ArgMax": 1}
    assert model.nodes[0] == ("product", "MatMul", "", ("x", "w"), ("logits",), {})
    assert model.nodes[1].attributes == {"axis": 1, "keepdims": 0}
    assert list(model.parameters) == ["w"] and model.parameters["w"].tolist()[1] == [2, 3]
    assert model.to_proto() == proto
    assert repr(model).startswith("""<model.onnx ('x': float32 "n 4") -> ('logits': """)


def test_sparse_parameters_are_filled_in():
    proto = samples.linear()
    del proto.graph.initializer[:]
    parts = numpy_helper.from_array(ones(1), "w"), numpy_helper.from_array(np.array([[1, 1]]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [4, 2]))
    weight = sf.Model(proto.SerializeToString()).parameters["w"]
    assert weight.tolist() == [[0, 0], [0, 1], [0, 0], [0, 0]]


def test_closing_and_dropping_free_the_session():
    data = samples.linear().SerializeToString()
    gc.disable()
    try:
        with sf.Model(data) as model:
            model(ones(1, 4))
            session = weakref.ref(model._loaded._compute.__self__)
        assert session() is None
        session = weakref.ref(sf.Model(data)._loaded._compute.__self__)
        assert session() is None
    finally:
        gc.enable()
    model.close()
    with pytest.raises(sf.ModelError, match="is closed"):
        model(ones(1, 4))


@pytest.mark.parametrize("width", [4, WIDE])
def test_a_pickle_needs_no_file(tmp_path, width):
    path = save(samples.linear(width), tmp_path)
    data = pickle.dumps(sf.Model(path))
    path.unlink()
    assert pickle.loads(data)(ones(1, width)).logits.shape == (1, 2)


def test_a_file_that_has_changed_is_never_read_as_the_loaded_one(tmp_path):
    small = sf.Model(save(samples.linear(), tmp_path))
    large = sf.Model(save(samples.linear(WIDE), tmp_path))
    save(samples.add(), tmp_path)
    assert small.parameters["w"].shape == (4, 2)
    assert large(ones(1, WIDE)).best.shape == (1,)
    with pytest.raises(sf.ModelError, match="has changed or gone"):
        pickle.dumps(large)


def test_options_and_providers_pass_through_and_pickle():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [("CPUExecutionProvider", {})]
    model = sf.Model(
        samples.linear().SerializeToString(), providers=providers, session_options=options
    )
    for each in (model, pickle.loads(pickle.dumps(model))):
        used = each._loaded._compute.__self__._session.session_options
        assert used.intra_op_num_threads == 1
        assert used.graph_optimization_level == options.graph_optimization_level
        assert used.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_a_model_whose_options_replace_a_weight_is_not_pickled():
    proto = samples.parsed("g (float[2] x) => (y) { y = Add(x, w) }", w=samples.ones(2))
    options = onnxruntime.SessionOptions()
    pickle.dumps(sf.Model(proto, session_options=options))
    value = onnxruntime.OrtValue.ortvalue_from_numpy(np.full(2, 5, np.float32))
    options.add_initializer("w", value)
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    for model in (sf.Model(proto, session_options=options), sf.Model(session)):
        assert model(samples.ones(2)).tolist() == [6, 6]
        with pytest.raises(sf.ModelError, match="replace the initializer 'w'"):
            pickle.dumps(model)


def test_external_data_behind_links_from_any_directory(tmp_path, monkeypatch):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    save(samples.linear(), blobs, "1a", external=True)
    (blobs / "weights.bin").rename(blobs / "2b")
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to("../blobs/1a")
    (snapshot / "weights.bin").symlink_to("../blobs/2b")
    monkeypatch.chdir(snapshot)
    model = sf.Model("model.onnx")
    monkeypatch.chdir(tmp_path)
    assert model.parameters["w"].tolist()[3] == [6, 7]
    assert pickle.loads(pickle.dumps(model))(ones(1, 4)).logits.tolist() == [[12, 16]]


def test_a_spawned_process_runs_it(tmp_path):
    model = sf.Model(save(samples.linear(), tmp_path))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(model, sf.ones((1, 4))).result(120).logits.tolist() == [[12, 16]]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_runs_the_same_model_or_none(tmp_path):
    small = sf.Model(save(samples.linear(), tmp_path))
    large = sf.Model(save(samples.linear(WIDE), tmp_path))
    save(samples.linear(WIDE, 3), tmp_path)

    def child():
        assert small(ones(1, 4)).logits.tolist() == [[12, 16]]
        with pytest.raises(sf.EngineError, match="has changed"):
            large(ones(1, WIDE))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_threads_share_a_model_whose_verdicts_stay_bounded():
    model = sf.Model(samples.identity().SerializeToString())
    sizes = [*range(1500), *range(500)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: model(sf.ones(n)).shape[0], sizes)) == sizes
    assert len(model._loaded._verdicts) < 1100


def test_loading_imports_no_onnx_and_leaves_it_importable(tmp_path):
    script = (
        "import sys, shapeful as sf; model = sf.Model(sys.argv[1]); model([[1, 2, 3, 4]])\n"
        "assert not {'onnx', 'jaxtyping', 'beartype'} & set(sys.modules)\n"
        "import onnx; onnx.checker.check_model(model.to_proto()); assert len(model.nodes) == 2"
    )
    subprocess.run([sys.executable, "-c", script, save(samples.linear(), tmp_path)], check=True)


def test_a_refused_model_says_why():
    with pytest.raises(sf.ModelError, match=r"is faulty: .*Add"):
        sf.Model(samples.add([2], [3], [3]).SerializeToString())
    proto = samples.build(
        [samples.node("Mine", ["x"], ["y"], domain="my")],
        [samples.value("x", [1])],
        [samples.value("y", [1])],
        my=1,
    )
    with pytest.raises(sf.EngineError, match="Mine"):
        sf.Model(proto.SerializeToString())
