"""`shapeful check` passes just the models that onnxruntime loads and runs."""

import json

import onnx
import onnxruntime as ort
import pytest

from shapeful.graph.inference import check_model
from tests.check.graphs import faults, model_of, ones
from tests.node_cases import node_cases
from tests.rules.test_generation import DECODER
from tools import generate_kernels

X = "g (float[2,3] x, bool c) => (y) "
IMAGE = "g (float[1,4,8,8] x) => (y) "
SEARCH = """g (int32[b, s] ids) => (y)
<int32[1] most = {9}, int32[1] one = {1}, float[1] penalty = {1}> {
    y = com.microsoft.BeamSearch <eos_token_id = 0, pad_token_id = 0, decoder = %s>
        (ids, most, one, one, one, penalty) }"""


def branches(then, otherwise="(v) { v = Relu(x) }", before=""):
    graphs = f"then_branch = a () => {then}, else_branch = b () => {otherwise}"
    return X + f"{{ {before} y = If({'sure' if 'sure' in before else 'c'}) <{graphs}> }}"


def untaken(body):
    sure = "sure = Constant <value = bool {1}> ()"
    return branches("(t) { t = Neg(x) }", f"(v) {{ {body} }}", sure)


def engine_runs(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = ort.InferenceSession(model.SerializeToString(), options)
        session.run(None, ones(model, b=2, s=3))
    except Exception:
        return False
    return True


def found(model):
    return faults(check_model(model).with_refusals())


# A model, its opset, the text of it that is wrong and what mends that, and a part of the message.
MISTAKES = [
    (X + "{ y = Rellu(x) }", 18, "Rellu", "Relu", "Did you mean Relu? [graph]"),
    (X + "{ y = FastGelu(x) }", 18, "Fast", "com.microsoft.Fast", "It is in com.microsoft"),
    (X + "{ y = com.microsoft.Gellu(x) }", 18, "Gellu", "Gelu", "Did you mean Gelu?"),
    (X + "<float[2] s = {1, 2}> { y = Upsample(x, s) }", 10, "Upsample", "Resize", "withdrawn"),
    (X + "{ y = Affine(x) }", 10, "Affine", "Relu", "withdrawn at opset 10"),
    (X + "{ [a] t = Neg(x) [a] y = Relu(t) }", 18, "[a] y", "y", "the same name"),
    (X + "<double[2,3] t> { t = Neg(x) y = Relu(t) }", 18, "double", "float", "as float64"),
    (X + "<int64[1] k = {1}> { y = TopK(x, k) }", 18, "y = ", "y, i = ", "Indices is missing"),
    (X + "{ y = Softmax <axis = 0, axis = 1> (x) }", 18, ", axis = 1", "", "given twice"),
    (X + "{ y = com.microsoft.Gelu <fast = 1> (x) }", 18, "<fast = 1>", "", "no attribute 'fast'"),
    (X + '{ y = Gelu <approximate = "fast"> (x) }', 20, "fast", "tanh", "must be one of"),
    ("g (x) => (y) { y = Relu(x) }", 18, "g (x)", "g (float[2] x)", "it has no type"),
    (untaken("v = Rellu(x)"), 18, "Rellu", "Relu", "no operator 'Rellu'"),
    (untaken("v = Relu(lost)"), 18, "lost", "x", "defines its input 'lost'"),
    (untaken("v = Relu <a = 1> (x)"), 18, "<a = 1>", "", "no attribute 'a'"),
    (branches("(x) {}"), 18, "(x) {}", "(t) { t = Identity(x) }", "through an Identity"),
    (branches("(t) { t = Neg(x) }", before="t = Abs(x)"), 18, "t = Abs", "u = Abs", "already"),
    (branches("(double[2,3] t) { t = Neg(x) }"), 18, "double", "float", "as float64"),
    (SEARCH % DECODER.replace("{2}", "{8}"), 18, "{8}", "{2}", "in decoder of node"),
    (SEARCH.replace("most, one", 'most, ""') % DECODER, 18, '""', "one", "min_length [engine]"),
    ("g (double[2] x) => (y) { y = Asinh(x) }", 18, "double", "float", "with float64 [engine]"),
    (X + "{ y = Add(x, x) }", 6, "Add(x, x)", "Neg(x)", "no kernel for it at opset 6"),
    (X + "{ y = RandomNormalLike(x) }", 22, "RandomNormalLike", "Neg", "at opset 22"),
    (X + "{ y = Mod(x, x) }", 18, "Mod", "Mod <fmod = 1>", "needs fmod=1"),
    ("g (int64[2] x) => (y) <int64 z = {0}> { y = Div(x, z) }", 18, "{0}", "{2}", "by zero"),
    (IMAGE + "{ y = LRN <size = 2> (x) }", 18, "= 2", "= 3", "odd size"),
    (IMAGE + "{ y = MaxPool <kernel_shape = [2, 2], pads = [2, 0, 0, 0]> (x) }",
     18, "[2, 0", "[1, 0", "smaller than kernel_shape"),
    (X + '<int64[4] p = {0, 3, 0, 0}> { y = Pad <mode = "reflect"> (x, p) }',
     18, "0, 3", "0, 2", "cannot reflect 3"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "opset", "wrong", "right", "said"), MISTAKES)
def test_one_mistake_is_one_fault(text, opset, wrong, right, said):
    broken, mended = (model_of(each, opset) for each in (text, text.replace(wrong, right)))
    assert (engine_runs(broken), engine_runs(mended)) == (False, True)
    (fault,) = found(broken)
    assert said in fault
    assert found(mended) == []


@pytest.mark.parametrize("header", [{"opset": 99}, {"ir_version": 99}])
def test_versions_that_are_too_new(header):
    model = model_of(X + "{ y = Relu(x) }", **header)
    (fault,) = found(model)
    assert not engine_runs(model)
    assert " 99, and onnxruntime" in fault


@pytest.mark.parametrize(
    "text",
    [
        X + "{ y = local.FromALibrary(x) }",
        X + "{ y = com.microsoft.FastGeluOfALaterRelease(x) }",
        "g (bfloat16[2] x) => (y) { y = Add(x, x) }",
    ],
)
def test_what_a_library_or_another_provider_may_run_passes(text):
    assert found(model_of(text)) == []


def test_no_node_case_that_runs_is_refused():
    refused = 0
    for case in node_cases():
        if "_mean" in case.model.graph.name and "scatter" in case.model.graph.name:
            continue  # It is new at opset 29. At 28, onnxruntime runs it as if it were "none".
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        model.ir_version = min(model.ir_version, 13)
        for each in model.opset_import:
            each.version = min(each.version, 28)
        if said := list(check_model(model).refusals()):
            refused += 1
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                ort.InferenceSession(model.SerializeToString()).run(None, case.feeds)
                pytest.fail(f"{case.model.graph.name}: {said}")
    assert refused > 20


def test_the_table_of_kernels_is_current():
    stored, current = json.loads(generate_kernels.TARGET.read_text()), generate_kernels.render()
    if stored["release"] != json.loads(current)["release"]:
        pytest.skip("the table is of another release: run `make generate`")
    assert stored["operators"].keys() == json.loads(current)["operators"].keys()
