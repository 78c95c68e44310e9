"""Subgraphs, functions, opsets, and graphs that are put together wrongly."""

import numpy as np
import onnx
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType
from shapeful.errors import ModelError, ShapeError
from shapeful.graph.inference import body_of, check_model
from shapeful.rules.registry import RULES, rule
from tests.check.graphs import assert_holds, check, faults, model_of, shape


def codes(report):
    return [each.code for each in report.problems]


def function(name, body, attributes=""):
    return f'<domain: "local", opset_import: ["": 18]> {name} {attributes} (a) => (b) {{ {body} }}'


def test_one_mistake_gives_one_error():
    report = check("""g (float[2,3] x) => (float[4,4] z) <int64[1] s = {4}> {
        [flatten] y = Reshape(x, s)
        w = MatMul(y, y)
        parts = SplitToSequence(w)
        z = ConcatFromSequence<axis = 0>(parts)
    }""")
    assert faults(report) == [
        """node 'flatten': Reshape: data "2 3" has 6 elements, but "4" has 4 elements [shape]"""
    ]


def test_wrong_dtypes():
    assert codes(check("g (float[2] a, int64[2] b) => (y) { y = Add(a, b) }")) == ["dtype"]


def test_an_unknown_operator_gives_a_value_of_any_kind():
    report = check("""g (float[2] x, int64 at) => (float[7] y) {
        a = custom.Mystery(x)
        y = SequenceAt(a, at)
    }""")
    assert (faults(report), shape(report, "y")) == ([], "...")
    assert "'custom.Mystery'" in report.notes[0].message


@pytest.mark.parametrize(
    ("nodes", "fault"),
    [
        ("y = Add(x, ghost) z = Neg(ghost)", "defines its input 'ghost'"),
        ("z = Neg(x)", "output 'y': no node"),
        ("y = Neg(x) y = Abs(x)", "'y' is already defined"),
        ("y = Neg(z) z = Neg(y) w = Neg(z)", "depends on its own output"),
        ("y = Softmax<axis = 0.5>(x)", "attribute axis must be of type int, not float"),
        ("y = Softmax<axes = 0>(x)", "no attribute 'axes' at opset 18"),
        ("y = Gelu(x)", "Gelu needs opset 20"),
        ("y = Add(x)", "input B is missing"),
        ("y = Max(x, , x)", "input data_0 is missing"),
        ("y = com.microsoft.MatMulNBits<K = 2, N = 1, block_size = 0>(x, b, x)", "at least 1"),
        ("y, z = Neg(x)", "outputs, not 2"),
    ],
)
def test_a_malformed_graph(nodes, fault):
    (found,) = faults(check(f"g (float[2] x, uint8[1] b) => (y) {{ {nodes} }}"))
    assert fault in found


def test_a_constant_whose_data_is_cut_short():
    model = model_of("g (float[6] x) => (y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }")
    del model.graph.initializer[0].int64_data[1]
    assert faults(check_model(model)) == [
        """initializer 's': its data does not fit its shape, "2" [shape]"""
    ]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "e", "f", "d"]
)
def test_small_constants_are_read_as_onnx_reads_them(dtype, raw):
    array = np.array([0, 1, -3, 100]).astype(dtype)
    number = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    model = model_of("g () => (y) { y = Identity(c) }")
    model.graph.initializer.append(onnx.helper.make_tensor("c", number, [4], array, raw))
    assert check_model(model).values["c"].value == tuple(array.tolist())


def test_unsorted_nodes_are_a_note():
    report = assert_holds(model_of("g (float[n] x) => (y) { y = Neg(z) z = Abs(x) }"), {"n": 2})
    assert (shape(report, "y"), len(report.notes)) == ("n", 1)


@pytest.mark.parametrize("opset", [7, 9, 12])
def test_old_opsets(opset):
    text = "g (float[n,3] x) => (y) { u = Unsqueeze<axes = [0]>(x) y = ReduceSum<axes = [1]>(u) }"
    assert shape(assert_holds(model_of(text, opset), {"n": 2}), "y") == "1 1 3"


def test_before_opset_7_only_unchanged_operators_are_known():
    text = (
        "g (float[2,3] x, float[2] b) => (y) { y = Add<broadcast = 1, axis = 0>(x, b) r = Relu(x) }"
    )
    report = check(text, opset=6)
    assert (faults(report), shape(report, "y"), shape(report, "r")) == ([], "...", "2 3")


def test_onnxruntimes_operators():
    text = """g (float[n,t,8] x, float[8] gain) => (y) {
        normal = LayerNormalization(x, gain, gain)
        y, , , sum = com.microsoft.SkipLayerNormalization(normal, x, gain)
    }"""
    assert shape(assert_holds(model_of(text, opset=12), {"n": 2, "t": 3}), "sum") == "n t 8"


def test_a_sparse_input_is_a_tensor():
    text = """g (sparse_tensor(float[2,3]) a, float[3,4] b) => (y) {
        y = com.microsoft.SparseToDenseMatMul(a, b)
    }"""
    report = check(text)
    assert (faults(report), report.values["y"].dtype) == ([], dtypes.FLOAT32)


def test_a_rule_that_breaks_is_told_and_the_rest_is_checked(monkeypatch):
    monkeypatch.setitem(RULES, ("tests.check", "Broken"), [])

    @rule("Broken", domain="tests.check")
    def broken(x: TensorType) -> TensorType:
        return x.with_dims([x.shape[5]])

    report = check("g (float[2,3] x) => (y) { a = tests.check.Broken(x) y = MatMul(x, x) }")
    assert codes(report) == ["shape"]
    assert "Broken: not checked" in report.notes[0].message


def test_what_one_branch_needs_does_not_hold_outside_it():
    model = model_of("""g (float[n,2] x) => (y, after) <int64[1] zero = {0}, int64[1] one = {1}> {
        s = Shape<end = 1>(x)
        single = Equal(s, one)
        y = If(single) <
            then_branch = a () => (p) { row = Squeeze(x, zero) p = Unsqueeze(row, zero) },
            else_branch = b () => (q) { q = Neg(x) }
        >
        after = Concat<axis = 0>(x, x)
    }""")
    report = assert_holds(model, {"n": 1}, {"n": 3})
    assert (shape(report, "after"), shape(report, "row"), report.notes) == ("2*n 2", "2", [])


BRANCHES = """g (float[n,2] x, bool flag) => (y) <bool never = {0}> {
    [choice] y = If(%s) <
        then_branch = a () => (p) { [square] p = MatMul(x, x) bad = Transpose<perm = [0]>(x) },
        else_branch = b () => (q) { q = Neg(x) }
    >
}"""


def test_a_fault_in_a_branch_names_its_place():
    (fault,) = faults(check(BRANCHES % "flag"))
    assert fault.startswith("node for 'bad' in then_branch of node 'choice': Transpose")


def test_a_branch_that_is_never_taken_is_not_checked():
    report = check(BRANCHES % "never")
    assert (faults(report), shape(report, "y")) == ([], "n 2")


def test_given_sizes_need_only_fit_one_branch():
    report = check(BRANCHES % "flag", {"x": (3, 2)})
    assert (faults(report), shape(report, "y")) == ([], "3 2")
    assert "this branch cannot run" in report.notes[0].message


def test_a_loop_whose_value_grows():
    model = model_of("""g (float[n,2] x) => (y, rows) <int64 turns = {3}, bool go = {1}> {
        y, rows = Loop(turns, go, x) <body = b (i, c, float[] last) => (c2, next, row) {
            c2 = Identity(c)
            next = Concat<axis = 0>(last, x)
            row = Neg(x)
        }>
    }""")
    report = check_model(model)
    assert [shape(report, name) for name in ("y", "rows", "next")] == ["_ 2", "3 n 2", "_ 2"]


def test_functions_take_attributes_and_have_defaults():
    model = model_of(
        "g (float[n,3] x) => (y, z) { y = local.Outer<along = 0>(x) z = local.Twice(x) }"
        + function("Outer", "b = local.Twice<axis: int = @along>(a)", "<along>")
        + function("Twice", "b = Concat<axis: int = @axis>(a, a)", "<axis: int = 1>")
    )
    report = check_model(model)
    assert (faults(report), shape(report, "y"), shape(report, "z")) == ([], "2*n 3", "n 6")


def test_a_fault_in_a_function_is_told_once_with_its_caller():
    report = check(
        "g (float[2,3] x) => (y, z) { [first] y = local.Square(x) z = local.Square(x) }"
        + function("Square", "b = MatMul(a, a)")
    )
    (fault,) = faults(report)
    assert fault.startswith("node for 'b' in function 'Square', called by node 'first': MatMul")


@pytest.mark.parametrize(
    ("count", "body", "refusal"),
    [
        (2, "b = local.F0(a)", "recursive call in function 'F0'"),
        (60, "b = local.NEXT(a)", "more than 48 deep"),
        (40, "c = local.NEXT(a) b = local.NEXT(c)", "more than 1,000,000 nodes"),
    ],
)
def test_runaway_functions_are_refused(count, body, refusal):
    functions = [function(f"F{at}", body.replace("NEXT", f"F{at + 1}")) for at in range(count)]
    with pytest.raises(ModelError, match=refusal):
        check("g (float[2] x) => (y) { y = local.F0(x) }" + "".join(functions))


def test_loops_nested_as_deeply_as_a_file_allows():
    body = "w0 = Concat<axis = 0>(v0, v0)"
    for at in range(30):
        graph = f"b (i{at}, c{at}, v{at}) => (c{at}, w{at}) {{ {body} }}"
        body = f"w{at + 1} = Loop(turns, go, v{at + 1}) <body = {graph}>"
    report = check(f"g (float[n] v30, int64 turns, bool go) => (w30) {{ {body} }}")
    assert (faults(report), report.values["w30"].dtype) == ([], dtypes.FLOAT32)


def test_a_graph_as_a_body():
    body = body_of(model_of("g (x) => (y) { y = MatMul(x, x) }").graph, {"": 18})
    square = TensorType(dtypes.FLOAT32, (2, 2))
    assert list(body([square])) == [square]
    with pytest.raises(ShapeError, match="node for 'y': MatMul"):
        body([TensorType(dtypes.FLOAT32, (2, 3))])


def test_fifty_thousand_nodes_in_the_wrong_order():
    model = model_of("g (float[n] v0) => (v50000) {}")
    for at in reversed(range(50_000)):
        model.graph.node.add(op_type="Neg", input=[f"v{at}"], output=[f"v{at + 1}"])
    assert check_model(model).resolved(model) == (50_000, 50_000)


def test_a_flag_is_0_or_1():
    (fault,) = faults(check("g (float[2,3] x) => (y) { y = ReduceSum<keepdims = 2>(x) }"))
    assert "ReduceSum: keepdims must be 0 or 1, not 2" in fault
