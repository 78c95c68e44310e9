"""What a graph needs of its inputs' sizes: found, worded and enforced."""

import os
import re
from random import Random

import numpy as np
import pytest
from jaxtyping import Float32
from onnx import helper

import shapeful as sf
from shapeful.algebra.comparison import Comparison
from shapeful.algebra.parser import parse_shape, parse_size
from shapeful.cli import main
from shapeful.graph.inference import check_model
from shapeful.graph.proofs import proved_signature
from shapeful.signatures.conditions import Condition
from shapeful.signatures.wording import allowed_values, sentences
from tests.models.samples import import_stub, ones, parsed, save, write_stub

U_NET = """g (float[n, 1, h, w] x) => (float[n, 2, h, w] y) <float[4] two = {1, 1, 2, 2}> {
    half = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    quarter = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (half)
    up = Resize(quarter, , two)  [inner] middle = Concat <axis = 1> (up, half)
    whole = Resize(middle, , two)  [outer] both = Concat <axis = 1> (whole, x)
    y = Conv(both, k) }"""
CACHED = """g (float[b, s, 4] x, float[p] past) => (float[b, s, 4] y) {
    new = Shape <start = 1, end = 2> (x)  old = Shape(past)  end = Add(old, new)
    rows = Slice(table, old, end)  y = Add(x, rows) }"""
LOOKED_UP = """g (float[b, t, 4] x) => (float[b, t, 4] y) <int64 zero = {0}, int64 one = {1}> {
    s = Shape(x)  t = Gather(s, one)  places = Range(zero, t, one)  later = Add(places, one)
    rows = Gather(table, later)  y = Add(x, rows) }"""
TOTAL = """g (float[b, new] x, float[b, total] mask, float[b, old] past)
    => (float[b, total] present, float[b, 1] seen) <int64[1] one = {1}> {
    present = Concat <axis = 1> (past, x)  seen = ReduceSum(mask, one) }"""
STRIP = """g (float[1, 4, h, w] x) => (y) <int64[3] flat = {1, 4, -1}, int64[3] lead = {1, 4, 1}> {
    p = MaxPool <kernel_shape = [3, 5], strides = [3, 2]> (x)  f = Reshape(p, flat)
    width = Shape <start = 3> (p)  target = Concat <axis = 0> (lead, width)
    y = Reshape(f, target) }"""


def u_net():
    return parsed(U_NET, k=ones(2, 3, 1, 1))


def model_of(text, **weights):
    return sf.Model(parsed(text, **weights))


def test_the_conditions_on_one_size_make_one_sentence():
    model = sf.Model(u_net())
    assert model.conditions == ("h must be a multiple of 4", "w must be a multiple of 4")
    assert model(ones(1, 1, 8, 4)).shape == (1, 2, 8, 4)
    text = "w must be a multiple of 4, but w = 6 (axis 3 of x). This is needed by node 'inner'"
    with pytest.raises(sf.ShapeError, match=re.escape(text)):
        model(ones(1, 1, 8, 6))


def test_check_inspect_and_stubs_all_say_them(tmp_path, capsys):
    proto = u_net()
    for side in (proto.graph.input, proto.graph.output):
        side[0].type.tensor_type.shape.dim[2].dim_param = "p2o.DynamicDimension.1"
        side[0].type.tensor_type.shape.dim[3].dim_param = "image width"
    helper.set_model_props(proto, {"names": "cat dog"})
    path = save(proto, tmp_path)
    for command in ("check", "inspect", "stub"):
        assert main([command, str(path)]) == 0
        said = capsys.readouterr().out
        assert "x_dim2 must be a multiple of 4" in said
        assert "image_width must be a multiple of 4" in said
        assert ("names  cat dog" in said) == (command == "inspect")
    net = import_stub(write_stub(path, tmp_path / "net.py", ("x_dim2 image", "rows image")))(path)
    with pytest.raises(sf.ShapeError, match="multiple of 4"):
        net(ones(1, 1, 6, 8))


def test_a_table_that_is_too_short_is_refused_even_where_it_would_broadcast():
    model = model_of(CACHED, table=ones(8, 4))
    assert model.conditions == ("p+s must be at most 8",)
    assert [model(ones(1, s, 4), ones(p)).shape[1] for s, p in ((8, 0), (3, 5))] == [8, 3]
    for s, p in ((3, 7), (1, 8), (9, 0), (4, 6)):
        with pytest.raises(sf.ShapeError, match="at most 8"):
            model(ones(1, s, 4), ones(p))


def test_check_holds_given_sizes_against_the_table():
    model = parsed(CACHED, table=ones(8, 4))
    assert check_model(model, {"x": (1, 3, 4), "past": (5,)}).problems == []
    (fault,) = check_model(model, {"x": (1, 3, 4), "past": (7,)}).problems
    assert "p+s must be at most 8" in fault.message


def test_a_sum_under_an_unrelated_name_stops_no_call():
    text = TOTAL.replace("total", "frames").replace("mask", "sound")
    assert [each.code for each in check_model(parsed(text)).problems] == ["output"]
    assert model_of(text)(ones(1, 2), ones(1, 9), ones(1, 3)).present.shape == (1, 5)


def test_a_slice_of_one_row_is_no_table():
    text = """g (float[n] x) => (float[n] y) <int64[1] zero = {0}, int64[1] one = {1}> {
        first = Slice(x, zero, one)  y = Sub(x, first) }"""
    assert model_of(text)(ones(5)).tolist() == [0] * 5


def test_a_table_that_is_looked_up_by_a_range():
    model = model_of(LOOKED_UP, table=ones(200, 4))
    assert model.conditions == ("t must be at most 199",)
    assert model(ones(1, 199, 4)).shape == (1, 199, 4)
    with pytest.raises(sf.ShapeError, match="t = 200"):
        model(ones(1, 200, 4))


def test_a_total_is_a_condition_and_no_fault():
    assert check_model(parsed(TOTAL)).problems == []
    model = model_of(TOTAL)
    assert model(ones(1, 2), ones(1, 2), ones(1, 0)).seen.tolist() == [[2]]
    with pytest.raises(sf.ShapeError, match=r"total must equal new\+old"):
        model(ones(1, 2), ones(1, 2), ones(1, 3))


@pytest.mark.parametrize(("name", "faults"), [("head_dim", 0), ("batch", 1)])
def test_a_named_width_is_no_broken_promise(name, faults):
    text = f"g (float[n, {name}] x) => (y) {{ y = Concat <axis = 0> (x, more) }}"
    report = check_model(parsed(text, more=ones(1, 16)))
    assert len(report.problems) == faults
    assert [each.text for each in sentences(report.conditions)] == [f"{name} must be 16"]


def test_a_free_axis_is_not_blamed_for_its_neighbour():
    (fault,) = check_model(parsed(STRIP)).problems
    assert "axis 3" not in fault.message and fault.message.endswith("needs h to be from 3 to 5")
    unnamed = check_model(parsed(STRIP.replace("4, h, w", "4, ?, w")))
    assert unnamed.problems == []
    assert unnamed.notes[0].message == "Reshape: x.shape[2] must be from 3 to 5"


def test_what_a_rule_takes_to_divide_is_a_condition():
    model = model_of("g (float[1, 1, h, 4] x) => (y) { y = SpaceToDepth <blocksize = 4> (x) }")
    assert model.conditions == ("h must be a multiple of 4",)


def test_what_only_a_loop_needs_is_not_enforced():
    model = model_of("""g (float[n] a, float[m] b, int64 turns) => (float[?] y) {
        y = Loop(turns, , a) <body = f (int64 i, bool go, float[?] v) => (bool on, float[?] z) {
            on = Identity(go)  d = MatMul(a, b)  z = Mul(v, d) }> }""")
    assert model(ones(2), ones(3), 0).tolist() == [1, 1]


def test_an_initializer_that_is_fed_lifts_the_conditions_that_rest_on_it():
    model = model_of("g (float[n] x, float[m] k) => (float y) { y = MatMul(x, k) }", k=ones(3))
    assert model(ones(5), ones(5)) == 5


def test_any_other_refusal_is_explained_by_the_rules():
    model = model_of("g (float[1, 1, t] x) => (y) { [conv] y = Conv(x, k) }", k=ones(1, 1, 5))
    with pytest.raises(sf.ShapeError, match=r"node 'conv': Conv: .*\"1 1 3\".* The engine says"):
        model(ones(1, 1, 3))


def test_a_refusal_that_no_rule_explains_is_the_engines():
    model = model_of("g (string[n] x) => (float[n] y) { y = Cast <to = 1> (x) }")
    with pytest.raises(sf.EngineError):
        model(["one"])


def test_an_exports_requirements_hold_for_every_call(tmp_path):
    def head(x: Float32[sf.Tensor, "n"], y: Float32[sf.Tensor, "m"], k: int):
        if x.shape[0] != y.shape[0] or k < 1 or k > x.shape[0]:
            raise ValueError
        return (x + y)[:k]

    sf.export(head, path := tmp_path / "head.onnx")
    for model in (sf.Model(path), import_stub(write_stub(path, tmp_path / "net.py"))(path)):
        assert model(ones(3), ones(3), np.array(2)).tolist() == [2, 2]
        assert [each for each in model.conditions if "equal" in each] == ["n must equal m"]
        for m, k in ((1, 2), (3, 4), (3, -1)):
            with pytest.raises(sf.ShapeError, match="needed by the exported function"):
                model(ones(3), ones(m), np.array(k))
    assert main(["check", str(path), "--input", "x=3", "--input", "y=1"]) == 1


@pytest.mark.parametrize(
    ("requires", "said"),
    [
        ("n%2 == 0 or n < 4", ("n must be a multiple of 2, or n must be at most 3",)),
        ("x.shape[1] >= n", ("x.shape[1] must be at least n",)),
        ("numpy>=2; __import__('os') == 1; n; ?3 == 1", ()),
    ],
)
def test_reading_requires(requires, said):
    proto = parsed("g (float[n, ?] x) => (y) { y = Relu(x) }")
    helper.set_model_props(proto, {"requires": requires})
    assert sf.Model(proto).conditions == said


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        ("(float[t, n, 2] x) => (h) { y, h = GRU <hidden_size = 4> (x, w, r) }", [ones(3, 0, 2)]),
        (
            """(float[t, 1, 2] x) => (h) <int64[1] two = {2}, int64[1] far = {9999999999}> {
            rest = Slice(x, two, far)  y, h = GRU <hidden_size = 4> (rest, w, r) }""",
            [ones(2, 1, 2)],
        ),
        ("(int64[n] a, int64[n] b) => (y) { y = Div(a, b) }", [[-(2**63)], [-1]]),
        ("(int64[n] a, int64[n] b) => (y) { c = Neg(a)  y = Mod(c, b) }", [[1], [0]]),
        ("(int32[n] a) => (y) <int32 b = {-1}> { y = Div(a, b) }", [[-(2**31)]]),
    ],
)
def test_inputs_that_would_kill_the_process_are_refused(body, inputs):
    if not (child := os.fork()):
        try:
            model_of(f"g {body}", w=ones(1, 12, 2), r=ones(1, 12, 4))(*inputs)
        except (sf.ShapeError, sf.EngineError) as error:
            os._exit(0 if re.search("kill the process|at least|holds a 0", str(error)) else 2)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_signature_checks_types_whose_sizes_are_symbols():
    signature = proved_signature(u_net())
    assert str(signature.outputs_for({"x": parse_shape("b 1 4*k 8")})[0]) == '"b 2 4*k 8"'
    with pytest.raises(sf.ShapeError, match=r"h = 4\*k\+1"):
        signature.outputs_for({"x": parse_shape("b 1 4*k+1 8")})


def values_meant_by(phrase, limit):
    numbers = list(map(int, re.findall(r"\d+", phrase)))
    if cycle := re.search(r"multiple of (\d+)", phrase):
        period = int(cycle[1])
        less, more = (re.search(rf"(\d+) {word}(?! than)", phrase) for word in ("less", "more"))
        span = range(-int(less[1]) if less else 0, int(more[1]) + 1 if more else 1)
        span = range(numbers[0], numbers[-2] + 1) if "more than" in phrase else span
        return {x for x in range(limit) if any((x - each) % period == 0 for each in span)}
    least = 0 if "at most" in phrase else numbers[0]
    return set(range(least, limit if "at least" in phrase else numbers[-1] + 1))


def test_each_phrase_names_exactly_the_values_that_fit():
    random, worded = Random(0), 0
    for _ in range(300):
        a, b, c, d = (random.randint(1, 6) for _ in range(4))
        left = parse_size(random.choice([f"{b}*((h+{a})//{b})", f"(h+{a})//{b}//{c}", f"h%{b}"]))
        right = parse_size(random.choice(["h", f"{d}", f"{c}*((h+{d})//{c})"]))
        comparison = Comparison(left, random.choice(["==", "<=", ">", "!="]), right)
        if phrase := allowed_values(comparison):
            worded += 1
            fitting = {h for h in range(400) if comparison.given({"h": h}).verdict()}
            assert values_meant_by(phrase, 400) == fitting, (comparison, phrase)
            assert sentences([Condition((comparison,), "")])[0].text == f"h must be {phrase}"
    assert worded > 80
