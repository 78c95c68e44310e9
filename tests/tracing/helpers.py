"""Holding a function's fused and exported forms against its eager results."""

import inspect
import tempfile
from pathlib import Path

import numpy as np
import onnx

import shapeful as sf
from shapeful.engines.onnxruntime import ort
from shapeful.graph.inference import check_model
from shapeful.tracing.trees import flatten

OPSETS = (13, 17, 21, None)


def rand(*shape, dtype=np.float32, seed=0):
    values = np.random.default_rng([seed, *shape]).normal(size=shape) * 3
    return sf.tensor(np.asarray(values).astype(dtype))


def exported(function, opset=None):
    """The model, once onnx's checker and ours have passed it."""
    with tempfile.TemporaryDirectory() as folder:
        sf.export(function, path := Path(folder, "model.onnx"), opset=opset)
        model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert not check_model(model).problems
    assert opset in (None, next(each.version for each in model.opset_import if not each.domain))
    return model


def session(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(model.SerializeToString(), options)


def leaves(value):
    flatten(value, found := [])
    return [each for each in found if each is not None]


def assert_same(found, wanted, tolerance=1e-4):
    for ours, theirs in zip(leaves(found), leaves(wanted), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if theirs.dtype.kind == "f":
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def run_bare(bare, arguments):
    pairs = zip(bare.get_inputs(), leaves(arguments), strict=True)
    return bare.run(None, {each.name: np.asarray(value) for each, value in pairs})


def agree(function, *calls, opsets=OPSETS, tolerance=1e-4):
    """Each call is a tuple of arguments, or a lone one."""
    calls = [call if type(call) is tuple else (call,) for call in calls]
    wanted = [function(*call) for call in calls]
    fused = sf.fuse(function)
    assert str(inspect.signature(fused)) == str(inspect.signature(function))
    for call, result in [*zip(calls, wanted, strict=True)] * 2:
        found = fused(*call)
        assert flatten(found, []) == flatten(result, [])
        assert list(map(type, leaves(found))) == list(map(type, leaves(result)))
        assert_same(found, result, tolerance)
    for opset in opsets:
        bare = session(exported(function, opset))
        for call, result in zip(calls, wanted, strict=True):
            assert_same(run_bare(bare, call), result, tolerance)
    return fused
