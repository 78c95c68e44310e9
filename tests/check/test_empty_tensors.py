"""Stated shapes hold where a computed size is 0."""

import pytest

from tests.check.graphs import assert_holds, check, faults, model_of, shape

ONE = "int64[1] one = {1}, int64[1] two = {2}, int64[1] rest = {-1}"


def reshaped(size, after):
    return model_of(f"""g (float[n, 6] x) => (y) <{ONE}, int64[1] twelve = {{12}}> {{
        n = Shape <end = 1> (x)  size = {size}  target = Concat <axis = 0> (size, {after})
        y = Reshape(x, target) }}""")


def test_a_computed_zero_copies_an_axis():
    report = assert_holds(reshaped("Div(n, two)", "rest"), {"n": 1}, {"n": 4})
    assert shape(report, "y") == "_ _"


def test_a_size_stays_known_if_no_run_can_succeed_with_it_zero():
    report = assert_holds(reshaped("Div(n, two)", "twelve"), {"n": 2}, {"n": 4})
    assert shape(report, "y") == "n//2 12"


def test_the_positions_of_a_window_are_not_zero():
    text = f"""g (float[1, 4, t] x, float[4, 4, 9] w) => (y) <{ONE}> {{
        c = Conv(x, w)  length = Shape <start = 2> (c)  twice = Mul(length, two)
        target = Concat <axis = 0> (twice, rest)  y = Reshape(c, target) }}"""
    assert shape(assert_holds(model_of(text), {"t": 9}), "y") == "2*t-16 2"


@pytest.mark.parametrize("order", ["tail, b", "b, tail"])
def test_an_input_that_may_be_empty_need_not_fit_a_concat(order):
    text = f"""g (float[n, p] a, float[m, q] b) => (y) <{ONE}, int64[1] end = {{1000000000000}}> {{
        tail = Slice(a, one, end)  y = Concat <axis = 0> ({order}) }}"""
    feeds = {"n": 1, "p": 5, "m": 2, "q": 3}, {"n": 3, "p": 3, "m": 2, "q": 3}
    report = assert_holds(model_of(text), *feeds)
    assert (shape(report, "y").split()[1], report.notes) == ("q", [])


def test_an_empty_cache_may_have_any_batch():
    text = "g (float[a, p, 4] past, float[b, s, 4] x) => (y) { y = Concat <axis = 1> (past, x) }"
    report = check(text, {"past": (1, 0, 4), "x": (3, 2, 4)})
    assert (faults(report), shape(report, "y")) == ([], "3 2 4")
    assert faults(check(text, {"past": (1, 1, 4), "x": (3, 2, 4)}))


def test_what_would_follow_from_a_zero_is_not_learnt():
    text = f"""g (float[n, t, 4] x, bool[t] keep) => (y) <{ONE}, int64[2] rows = {{-1, 4}}> {{
        some = Compress <axis = 1> (x, keep)  target = Shape(some)
        flat = Reshape(some, rows)  y = Reshape(flat, target) }}"""
    assert shape(assert_holds(model_of(text), {"n": 2, "t": 3}), "y") == "n _ 4"


@pytest.mark.parametrize(("by", "rows"), [(3, "(t-3)//6"), (4, "_")])
def test_a_size_that_a_window_keeps_above_zero(by, rows):
    """The window needs t >= 9, where the second size is still 0."""
    text = f"""g (float[1, 12, t] x, float[12, 12, 9] w) => (y) <{ONE}, int64[1] d = {{{by}}}> {{
        c = Conv <strides = [2]> (x, w)  length = Shape <start = 2> (c)  more = Add(length, two)
        rows = Div(more, d)  target = Concat <axis = 0> (rows, rest)  y = Reshape(c, target) }}"""
    report = assert_holds(model_of(text), {"t": 9}, {"t": 11}, {"t": 15})
    assert shape(report, "y").split()[0] == rows
