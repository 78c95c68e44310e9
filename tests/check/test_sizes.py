"""What is stated about sizes, and what a graph needs of its inputs."""

from itertools import product

import numpy as np
import pytest

from shapeful.errors import ModelError
from tests.check.graphs import assert_holds, check, faults, model_of, shape


def notes(report):
    return list(map(str, report.notes))


def test_values_are_carried_through_shape_gather_and_concat():
    model = model_of("""g (float[n,t,12] x) => (y) <int64 one = {1}, int64[1] zero = {0}> {
        s = Shape(x)
        t = Gather(s, one)
        ts = Unsqueeze(t, zero)
        rest = Constant<value_ints = [-1, 4]>()
        target = Concat<axis = 0>(ts, rest)
        y = Reshape(x, target)
    }""")
    assert shape(assert_holds(model, {"n": 2, "t": 5}), "y") == "t 3*n 4"


def test_every_part_of_a_split_shape_is_carried():
    model = model_of("""g (float[n,h,w] x) => (y) {
        s = Shape(x)
        a, b, c = Split<num_outputs = 3>(s)
        target = Concat<axis = 0>(c, a, b)
        y = Reshape(x, target)
    }""")
    assert shape(assert_holds(model, {"n": 2, "h": 3, "w": 5}), "y") == "w n h"


@pytest.mark.parametrize(
    ("step", "number", "rounding", "size"),
    [
        ("Mul", 0.5, "Floor", "h//2"),
        ("Mul", 1.5, "Identity", "h+h//2"),
        ("Div", 3.0, "Ceil", "(h+2)//3"),
        ("Div", 7.0, "Identity", "h//7"),
        ("Mul", 0.7, "Floor", "_"),
        ("Div", 2.0, "Round", "_"),
    ],
)
def test_a_size_scaled_in_floats(step, number, rounding, size):
    model = model_of(f"""g (float[h] x) => (y) <float k = {{{number}}}> {{
        s = Shape(x)
        f = Cast<to = 1>(s)
        scaled = {step}(f, k)
        whole = {rounding}(scaled)
        target = Cast<to = 7>(whole)
        y = ConstantOfShape(target)
    }}""")
    assert shape(assert_holds(model, *({"h": h} for h in range(1, 30))), "y") == size


def test_a_broadcast_does_not_make_two_symbols_equal():
    model = model_of("""g (float[n,4] a, float[m,4] b) => (float[n,4] y, z) {
        y = Add(a, b)
        again = Mul(y, b)
        z = Concat<axis = 0>(a, b)
    }""")
    report = assert_holds(model, {"n": 1, "m": 3}, {"n": 3, "m": 1}, {"n": 2, "m": 2})
    assert (shape(report, "again"), shape(report, "z")) == ("max(m,n) 4", "m+n 4")
    assert notes(report) == [
        "node for 'y': Add: m must equal n, unless m or n is 1 and is broadcast"
    ]


def test_a_broadcast_of_sizes_that_may_be_empty_is_unknown():
    model = model_of("""g (float[n] a, float[m] b) => (y) <int64[1] one = {1}, int64[1] end = {9}> {
        rest = Slice(a, one, end)
        y = Add(rest, b)
    }""")
    assert shape(assert_holds(model, {"n": 1, "m": 1}, {"n": 2, "m": 5}), "y") == "_"


def test_symbols_that_must_be_equal_are_one_note():
    report = check("""g (float[2,k] a, float[j,3] b) => (float[2,3] y, z) {
        y = MatMul(a, b)
        z = MatMul(a, b)
    }""")
    assert faults(report) == []
    assert notes(report) == ["node for 'y': MatMul: j must equal k"]


def test_a_size_that_must_be_even_is_a_note():
    report = check("""g (float[1,1,h] x) => (y) <float[3] twice = {1, 1, 2}> {
        small = MaxPool<kernel_shape = [2], strides = [2]>(x)
        large = Resize(small, , twice)
        y = Concat<axis = 1>(x, large)
    }""")
    assert (faults(report), notes(report)) == (
        [],
        ["node for 'y': Concat: h must be a multiple of 2"],
    )


@pytest.mark.parametrize(
    ("node", "needs"),
    [
        ("Reshape(x, fixed)", "n = 3"),
        ("Concat<axis = 1>(x, three)", "n = 3"),
        ("Add(x, three)", "n = 3 (or n = 1, to broadcast)"),
        ("Squeeze(x, zero)", "n = 1"),
    ],
)
def test_a_dynamic_axis_that_is_fixed_inside_is_one_fault(node, needs):
    report = check(f"""g (float[n,2] x, float[3,2] three) => (y, again)
        <int64[2] fixed = {{2, 3}}, int64[1] zero = {{0}}> {{
        y = {node}
        negated = Neg(x)
        again = {node.replace("(x", "(negated")}
    }}""")
    (fault,) = faults(report)
    assert fault.endswith(
        f"axis 0 of input 'x' (n) is declared dynamic, but this node needs {needs} [fixed-axis]"
    )


def test_sizes_that_never_match_are_a_fault():
    text = """g (float[n,2] x, float[2,2] two) => (y) {
        longer = Concat<axis = 0>(x, two)
        y = %s(x, longer)
    }"""
    assert [each.code for each in check(text % "Concat<axis = 1>").problems] == ["shape"]
    assert [each.code for each in check(text % "Add").problems] == ["fixed-axis"]


def test_unnamed_axes_are_unrelated():
    model = model_of("g (float[?,2] a, float[unk__1,2] b) => (y) { y = Concat<axis = 0>(a, b) }")
    feed = {"a": np.ones((2, 2), "f"), "b": np.ones((5, 2), "f")}
    assert shape(assert_holds(model, feed), "y") == "a.shape[0]+b.shape[0] 2"


def test_sizes_from_data_cancel_and_are_solved():
    model = model_of("""g (float[n,4] x, bool[n] keep) => (y) <int64[1] flat = {-1}> {
        some = Compress<axis = 0>(x, keep)
        other = Compress<axis = 1>(x, keep)
        line = Reshape(some, flat)
        s = Shape<end = 1>(some)
        target = Concat<axis = 0>(s, flat)
        back = Reshape<allowzero = 1>(line, target)
        y = Concat<axis = 0>(other, x)
    }""")
    report = assert_holds(model, {"n": 4})
    assert [shape(report, name) for name in ("some", "back", "other")] == ["_ 4", "_ 4", "n 4"]


def test_two_calls_on_equal_types_do_not_share_a_size_from_data():
    model = model_of("""g (bool[n] a, bool[n] b, float[2] two) => (y) {
        i = Compress(a, a)
        j = Compress(a, b)
        si = Shape(i)
        sj = Shape(j)
        more = Sub(si, sj)
        y = ConstantOfShape(more)
    }""")
    feed = {"a": np.ones(3, bool), "b": np.zeros(3, bool), "two": np.ones(2, "f")}
    assert shape(assert_holds(model, feed), "y") == "_"


def test_no_size_is_stated_where_onnxruntime_leaves_the_spec():
    model = model_of("""g (float[1,2,8] x) => (y) {
        y = MaxPool<kernel_shape = [3], dilations = [2], auto_pad = "SAME_UPPER">(x)
    }""")
    assert shape(assert_holds(model, {}), "y") == "1 2 _"


def test_a_scalar_stands_for_a_list_where_onnxruntime_lets_it():
    model = model_of("g (float[n] x) => (y) <int64 one = {1}> { y = Unsqueeze(x, one) }")
    assert shape(assert_holds(model, {"n": 3}), "y") == "n 1"


def test_an_initializer_that_can_be_overridden_has_no_known_value():
    text = "g (float[6] x, int64[2] s) => (y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }"
    feed = {"x": np.ones(6, "f"), "s": np.array([3, 2])}
    assert shape(assert_holds(model_of(text), feed), "y") == "_ _"
    assert shape(check(text, ir_version=3), "y") == "2 3"


def test_given_sizes_reach_other_inputs_and_the_outputs():
    text = "g (float[n,k] a, float[n,3] b) => (float[n,3] y) { y = Add(a, b) }"
    report = check(text, {"a": (5, 3)})
    assert (faults(report), shape(report, "b"), shape(report, "y")) == ([], "5 3", "5 3")
    assert [each.code for each in check(text, {"a": (5, 2)}).problems] == ["shape"]
    for given in ({"a": (5,)}, {"b": (5, 4)}, {"a": (5, 3), "b": (4, 3)}, {"c": (1,)}):
        with pytest.raises(ModelError, match=r"does not take|no tensor input 'c'"):
            check(text, given)


@pytest.mark.parametrize(
    ("declared", "fault"),
    [
        ("float[n,5]", "4 on axis 1, not 5"),
        ("float[m,4]", "n on axis 0, not m"),
        ("float[1,4]", "n on axis 0, not 1"),
        ("float[n]", "2 axes, not 1"),
        ("int64[n,4]", "declared as int64, but the graph gives float32"),
        ("seq(float)", "declared as a sequence, but the graph gives a tensor"),
        ("float[rows,columns]", None),
        ("float[?,4]", None),
    ],
)
def test_declared_outputs(declared, fault):
    found = faults(check(f"g (float[n,4] x, float[m] u) => ({declared} y) {{ y = Relu(x) }}"))
    assert [each.endswith(f"{fault} [output]") for each in found] == [True] * bool(fault)


def test_a_deep_network_on_symbolic_sizes():
    lines = []
    for at in range(200):
        stride = 2 if at % 40 == 0 else 1
        lines.append(f"c{at} = Conv<strides = [{stride}, {stride}], pads = [1, 1, 1, 1]>(v{at}, k)")
        lines.append(f"s{at} = Shape(c{at})")
        lines.append(f"v{at + 1} = Resize(c{at}, , {'up' if at % 80 == 20 else 'same'})")
    model = model_of(
        """g (float[1,1,h,w] v0, float[1,1,3,3] k) => (v200)
        <float[4] up = {1, 1, 3, 2}, float[4] same = {1, 1, 1, 1}> {%s}""".replace(
            "%s", "\n".join(lines)
        )
    )
    report = assert_holds(model, *({"h": h, "w": w} for h, w in product((5, 33), (8, 47))))
    assert report.resolved(model) == (600, 600)


def test_floors_that_never_merge_do_not_blow_up():
    lines = [
        f"c{at} = Conv<strides = [2]>(v{at}, k) s{at} = Shape(c{at}) "
        f"v{at + 1} = Resize(c{at}, , up)"
        for at in range(12)
    ]
    header = "g (float[1,1,h] v0, float[1,1,3] k) => (v12) <float[3] up = {1, 1, 3}>"
    report = assert_holds(model_of(f"{header} {{ {' '.join(lines)} }}"), {"h": 9}, {"h": 50})
    assert "h" in shape(report, "v4")


def test_a_name_that_cancels_in_a_condition():
    report = check("""g (float[n,2] a, float[k,2] c) => (y) {
        both = Concat<axis = 0>(c, a)  y = Sum(c, both, a) }""")
    assert [each.code for each in report.problems] == ["fixed-axis"]
