"""A call whose result is remembered gives what following it would."""

import pytest

from shapeful.project import Project

HEAD = "import numpy as np\nfrom shapeful import reveal_shape\nW = np.ones(6)\nrows = [W]\n"


def said(tmp_path, text):
    (tmp_path / "m.py").write_text(HEAD + text)
    found = Project([], root=tmp_path).analyse(tmp_path / "m.py").findings
    return [each.code or each.message for each in found if each.code != "unknown-shape"]


def test_calls_that_double_are_followed_to_the_end(tmp_path):
    links = "".join(f"def f{n}(x): return f{n + 1}(x) + f{n + 1}(x + 1)\n" for n in range(60))
    found = said(tmp_path, f"{links}def f60(x): return x[None]\nreveal_shape(f0(W))")
    assert found == ['Float64[np.ndarray, "1 6"]']


@pytest.mark.parametrize(
    ("body", "after", "shape"),
    [
        ("return x + 1", "a = f(W + 1); b = f(W + 1); a.shape = 2, 3", "6"),
        ("return x", "b = W + 1; f(b).shape = 2, 3", "2 3"),
        ("return W", "b = W; f(W + 1).shape = 2, 3", "2 3"),
        ("y = x + 1; return y, y", "a, b = f(W + 1); a.shape = 2, 3", "2 3"),
        ("return np.stack(rows)", "rows.append(W); b = f(W + 1)", "2 6"),
        ("rows.append(x)", "f(W + 1); b = np.stack(rows)", "5 6"),
        ("return x[:2]", "b = f(np.ones((6, 1)))", "2 1"),
    ],
)
def test_a_fourth_call(tmp_path, body, after, shape):
    text = f"def f(x): {body}\nf(W + 1); f(W + 1); f(W + 1)\n{after}\nreveal_shape(b)"
    assert said(tmp_path, text) == [f'Float64[np.ndarray, "{shape}"]']


def test_each_call_of_another_files_mistake_is_reported(tmp_path):
    (tmp_path / "other.py").write_text("def f(x): x.reshape(5)")
    assert said(tmp_path, "from other import f\n" + "f(W)\n" * 4) == ["shape"] * 4


def test_a_table_tells_equal_numbers_apart(tmp_path):
    text = "".join(f"reveal_shape(np.full(2, {each}))\n" for each in ("1", "1.0", "True"))
    assert [each.partition("[")[0] for each in said(tmp_path, text)] == ["Int64", "Float64", "Bool"]
