from contextlib import nullcontext

import numpy as np
import pytest
from onnx import parser

from shapeful.algebra import dtypes
from shapeful.algebra.facts import Facts, current_facts, equal
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN, symbol
from shapeful.algebra.types import OptionalType, SequenceType, TensorType, literal_type
from shapeful.errors import DTypeError, ShapeError
from shapeful.graph.inference import body_of
from shapeful.rules import infer
from tests.rules.oracle import agree, array, assert_both_kinds, sizes, spoil

FLAG = TensorType(dtypes.BOOL, ())
COUNT = TensorType(dtypes.INT64, ())


def floats(shape):
    return parse_shape(shape).with_dtype(dtypes.FLOAT32)


def graph(text):
    """A graph attribute as the oracle takes it."""
    proto = parser.parse_graph(text)
    return proto, body_of(proto, {"": 21})


def giving(*results):
    return lambda inputs: results


def failing(inputs):
    raise ShapeError("wrong")


def test_if():
    def branch(shape):
        sizes = ",".join(map(str, shape))
        return graph(
            f"g () => (y) {{ s = Constant<value_ints=[{sizes}]>() y = ConstantOfShape(s) }}"
        )

    def draw(random):
        cond = array(spoil(random, (1,), 0.4), bool, random.random() < 0.5)
        one, other = (branch(sizes(random, random.randint(1, 3), 1, 2)) for _ in range(2))
        return agree("If", cond, then_branch=one, else_branch=other, opset=21)

    assert_both_kinds(draw, 30)


def test_if_joins_its_branches():
    one, other = giving(floats("Batch=n 3 h")), giving(floats("Batch=n 4 h"))
    assert infer("If", FLAG, then_branch=one, else_branch=other) == (floats("Batch=n _ h"),)
    with pytest.raises(DTypeError, match="output 0 is float32 and then int64"):
        infer("If", FLAG, then_branch=one, else_branch=giving(COUNT))
    with pytest.raises(ShapeError, match="the branches give 1 and 2 outputs"):
        infer("If", FLAG, then_branch=one, else_branch=giving(COUNT, COUNT))


def test_if_guards_a_branch_that_cannot_run():
    sound = giving(floats("n"))
    assert infer("If", FLAG, then_branch=failing, else_branch=sound) == (floats("n"),)
    assert infer("If", literal_type(True), then_branch=sound, else_branch=failing) == (floats("n"),)
    for cond, other in [(FLAG, failing), (literal_type(True), sound)]:
        with pytest.raises(ShapeError, match="If: wrong"):
            infer("If", cond, then_branch=failing, else_branch=other)


def test_if_keeps_contents_and_leaks_no_facts():
    shape = TensorType(dtypes.INT64, (2,), value=(symbol("n"), 3))

    def assuming(inputs):
        current_facts().assume_equal(symbol("n"), 4)
        return [shape]

    with Facts().in_force():
        assert infer("If", FLAG, then_branch=assuming, else_branch=giving(shape)) == (shape,)
        assert not equal(symbol("n"), 4)


@pytest.mark.parametrize(
    ("step", "grows"),
    [("u = Add(x, k)", False), ("u = Concat<axis=0>(x, k)", True)],
)
def test_loop(step, grows):
    body = graph(f"""g (int64 i, bool c, float[] x, float[] k) => (bool d, u, l, s) {{
        d = Identity(c) {step} l = Identity(k) s = Relu(k) }}""")

    def draw(random):
        shape = (random.randint(2, 3),) * 2
        turns = random.randint(1, 3)
        x, k = array(shape), array(spoil(random, shape, 0.5))
        if k.ndim != 2:
            return None
        going = random.choice([None, np.array(True)])
        call = {"outputs": 3, "opset": 21, "data_dependent": grows}
        return agree("Loop", np.array(turns), going, x, k, body=body, **call)

    assert_both_kinds(draw, 30)


def test_loop_whose_counter_is_declared_with_an_axis():
    body = graph("g (int64[1] i, bool[1] c) => (d, s) { d = Identity(c) s = Neg(i) }")
    assert agree("Loop", np.array(3), np.array(True), body=body, opset=21)


def test_loop_with_no_turn():
    body = graph("g (int64 i, bool c, float[] x) => (d, y, s) { d = Not(c) y = Neg(x) s = Abs(x) }")
    results = infer("Loop", COUNT, literal_type(False), floats("n"), body=body[1])
    assert results == (floats("n"), floats("..."))


def test_loop_finds_a_fixed_point():
    def growing(inputs):
        _, going, cache, x = inputs
        return [going, *infer("Concat", cache, x, axis=1), x, x]

    turns = COUNT._replace(value=(symbol("k"),))
    results = infer("Loop", turns, None, floats("n p d"), floats("n 1 d"), body=growing)
    assert [each.shape_text() for each in results] == ["n _ d", "n 1 d", "k n 1 d"]


def test_loop_that_may_stop_early_or_never_start():
    body = giving(FLAG, floats("4"), floats("d"))
    assert infer("Loop", literal_type(3), None, floats("2"), body=body) == (
        floats("4"),
        floats("_ d"),
    )
    assert infer("Loop", COUNT, None, floats("2"), body=body)[0] == floats("_")
    assert infer("Loop", literal_type(0), None, floats("2"), body=body)[0] == floats("2")


def test_loop_follows_a_change_that_takes_many_turns():
    def shifting(inputs):
        return [inputs[1], floats("5"), *inputs[2:-1]]

    results = infer("Loop", COUNT, None, *[floats("2")] * 8, body=shifting)
    assert not any(each.shape == (2,) for each in results)


@pytest.mark.parametrize(("item", "expected"), [("n d", "_ n d"), (None, "_ _")])
def test_loop_fills_a_sequence(item, expected):
    part = floats(item) if item else TensorType(dtypes.FLOAT32, (symbol("?found"),))

    def appending(inputs):
        return [inputs[1], *infer("SequenceInsert", inputs[2], part)]

    (items,) = infer("Loop", COUNT, None, *infer("SequenceEmpty"), body=appending)
    assert infer("ConcatFromSequence", items, axis=0, new_axis=1) == (floats(expected),)


def test_loop_may_fill_an_optional():
    items = SequenceType(floats("d"))
    assert infer("Loop", COUNT, None, OptionalType(items), body=giving(FLAG, items)) == (items,)


def test_loop_refuses_a_body_that_does_not_fit():
    for body, message in [
        (giving(FLAG), "must give a condition and 1 carried values"),
        (giving(FLAG, COUNT), "carried value 0 is float32 and then int64"),
        (giving(COUNT, floats("2")), "first output is the condition"),
        (giving(FLAG, SequenceType(floats("2"))), "not the same kind of value"),
    ]:
        with pytest.raises((ShapeError, DTypeError), match=message):
            infer("Loop", COUNT, None, floats("2"), body=body)


@pytest.mark.parametrize("fails", [False, True])
def test_nested_loops_do_not_multiply_without_end(fails):
    calls = []

    def nested(depth):
        def body(inputs):
            calls.append(depth)
            if depth:
                infer("Loop", COUNT, None, *[floats("*batch 2")] * 8, body=nested(depth - 1))
            elif fails:
                raise ShapeError("wrong")
            return [FLAG, floats("5"), *inputs[2:-1]]

        return body

    with pytest.raises(ShapeError) if fails else nullcontext():
        nested(20)([])
    assert 0 < calls.count(0) <= 40


@pytest.mark.parametrize("opset", [8, 9, 21])
def test_scan(opset):
    body = graph("""g (float[] s, float[] a, float[] b) => (float[?] t, float[?] y) {
        t = Add(s, a) y = Mul(b, b) }""")

    def draw(random):
        batch, steps, width, other = (2,) * (opset == 8), *sizes(random, 3, 2, 5)
        state, a, b = (*batch, width), (*batch, steps, width), (*batch, steps, other)
        call = {"body": body, "num_scan_inputs": 2, "outputs": 2, "opset": opset, "exact": True}
        if opset > 8 and random.random() < 0.6:
            a, call["scan_input_axes"] = a[::-1], [1 if opset == 9 else -1, 0]
            call["scan_output_axes"] = [random.randint(0 if opset == 9 else -2, 2)]
        a = tuple(size + (random.random() < 0.12) for size in a)
        return agree("Scan", *[None] * (opset == 8), *map(array, (state, a, b)), **call)

    assert_both_kinds(draw, 30)


def test_scan_keeps_labels_and_variadics():
    state, x = floats("*batch d"), floats("Time=t *batch d")
    assert infer("Scan", state, x, body=list, num_scan_inputs=1) == (state, x)
    with pytest.raises(ShapeError, match=r'turns the state .* "2" into "3"'):
        infer("Scan", floats("2"), x, body=giving(floats("3")), num_scan_inputs=1)


def test_sequence_map():
    body = graph("g (float[] a, float[] b) => (float[] y) { y = Add(a, b) }")

    def draw(random):
        shape, count = sizes(random, 2, 2, 4), random.randint(1, 3)
        other = array(spoil(random, shape))
        other = random.choice([other, [other] * count, [other] * (count + 1)])
        call = {"forbidden": isinstance(other, list) and len(other) != count, "reference": True}
        return agree("SequenceMap", [array(shape)] * count, other, body=body, opset=21, **call)

    assert_both_kinds(draw, 20)


def test_what_is_known_without_the_graph():
    x, items = floats("t d"), SequenceType(floats("d"), 3)
    assert infer("If", FLAG, then_branch=UNKNOWN, else_branch=UNKNOWN) == ()
    results = infer("Loop", COUNT, None, x, body=UNKNOWN, outputs=2)
    assert (results[0], results[1].shape_text()) == (floats("..."), "_ ...")
    results = infer("Scan", floats("d"), x, body=UNKNOWN, num_scan_inputs=1, outputs=2)
    assert (results[0], results[1].shape_text()) == (floats("d"), "t ...")
    assert infer("SequenceMap", items, body=UNKNOWN, outputs=1)[0].length == 3
