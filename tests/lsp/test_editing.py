"""Diagnostics while a file is edited."""

import random
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from benchmarks.editor import memory_over_edits
from tests.lsp.helpers import HEAD, MODEL

SOUND = (
    HEAD
    + """
WIDTH = sf.ones((4, 8)).shape[1]

def first(x: Float32[Tensor, "n 4"], k: Float32[Tensor, "4 8"]) -> Float32[Tensor, "n 8"]:
    y = x @ k
    return y

class Second:
    @staticmethod
    def halve(x: Float32[Tensor, "n 2*d"]) -> Float32[Tensor, "n d"]:
        n, d = x.shape
        half = x[:, : d // 2]
        wide = sf.zeros((n, WIDTH))
        return half
"""
)
WRONG = SOUND.replace("x @ k", "k @ x")


def test_a_mistake_is_shown_and_withdrawn_without_touching_the_disk(editor, project):
    before = {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}
    assert editor.problems(SOUND) == []
    assert editor.problems(WRONG) == [("shape", "k @ x")]
    (found,) = editor.diagnostics(MODEL)
    assert found.source == "shapeful"
    assert found.message.startswith("MatMul")
    link = urlsplit(found.code_description.href)
    assert f"\n## {link.fragment}\n" in Path(url2pathname(link.path)).read_text()
    assert editor.problems(SOUND) == []
    assert before == {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}


def test_only_what_is_about_tensors_is_published(editor):
    text = SOUND.replace(
        "return y", "z: int = ''\n    reveal_type(z)\n    sf.reveal_shape(y)\n    return x"
    )
    assert editor.problems(text) == [(None, "sf.reveal_shape(y)"), ("shape", "return x")]
    assert editor.problems(text.replace("return x", "return x  # type: ignore[shape]")) == [
        (None, "sf.reveal_shape(y)")
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("start", ["", "\ufeff", "# coding: latin-1\n"])
def test_positions_are_right_in_any_text(editor, start, newline):
    text = start + "import shapeful; 一 = shapeful.ones((2,))  # \f\u2028\n" + SOUND
    text = text.replace("\n", newline)
    assert editor.problems(text) == []
    text = text.replace("y = x @ k", "s = '😀é'; größe = x.T; y = größe @ k; s = '中'")
    assert editor.problems(text) == [("shape", "größe @ k")]
    hints = editor.hints(text)
    assert hints["s = '😀é'; größe = x.T"] == 'Float32 "4 n"'
    assert any(line.endswith("一 = shapeful.ones((2,))") for line in hints)
    assert editor.hover(text, "größe @") == ("größe", 'Float32[Tensor, "4 n"]')


@pytest.mark.parametrize("typed", ["z = op.Relu(", "if x", "'", "\0"])
def test_what_was_known_stays_in_place_while_the_text_does_not_parse(editor, typed):
    hints = editor.hints(WRONG)
    broken = WRONG.replace("    y = ", f"    {typed}\n\n    y = ").replace("d // 2", "d // 3")
    assert editor.problems(broken) == [("shape", "k @ x")]
    del hints["half = x[:, : d // 2]"]
    assert editor.hints(broken) == hints
    assert editor.hover(broken, "wide") == ("wide", 'Float32[Tensor, "n 8"]')
    assert editor.problems(SOUND) == []


def test_a_burst_of_edits_is_checked_less_often_than_it_is_typed(editor):
    editor.edit(MODEL, SOUND)
    before = len(editor.published)
    for number in range(60):
        editor.send(MODEL, f"{SOUND}N = {number}\n")
    assert editor.problems(WRONG) == [("shape", "k @ x")]
    assert len(editor.published) - before < 30


def test_after_many_edits_the_answers_are_those_of_a_new_file(editor):
    lines = [
        "x = x.T", "x = op.Concat(x, x, axis=0)", "bad = x @ x", "", "# note", "m = x.shape[0]",
        "z = sf.ones((m, WIDTH))", "assert x.shape[0] == 4", "x + x.T  # type: ignore[shape]",
        "for _ in 'ab': x = x[1:]", "é = x[0] if x.ndim else x[1]", "return x",
    ]  # fmt: skip
    chance, bodies = random.Random(0), {"    y = x @ k\n": [], "        n, d = x.shape\n": []}
    for turn in range(5):
        for _ in range(5):
            body = chance.choice(list(bodies.values()))
            at = chance.randint(0, len(body))
            body[at : at + chance.randint(0, 1)] = chance.choices(lines, k=chance.randint(0, 2))
            text = SOUND
            for anchor, added in bodies.items():
                indent = anchor.removesuffix(anchor.lstrip())
                text = text.replace(anchor, anchor + "".join(f"{indent}{n}\n" for n in added))
            edited = editor.edit(MODEL, text), editor.hints_now(text)
        new = f"new_{turn}.py"
        assert edited == (editor.edit(new, text), editor.hints_now(text, new))
        editor.close(new)


def test_an_edit_to_one_function_shows_in_another(editor):
    text = HEAD + (
        "def sizes():\n    return [2, 3, 4]\n"
        'def make() -> Float32[Tensor, "2 3 4"]:\n    return sf.ones(sizes())\n'
    )
    assert editor.problems(text) == []
    assert editor.problems(text.replace("3, 4]", "3]")) == [("shape", "return sf.ones(sizes())")]


def test_torchs_default_dtype_follows_the_text(editor):
    for line, dtype in (("", 32), ("torch.set_default_dtype(torch.float64)", 64), ("", 32)):
        text = f"import torch\n{line}\nx = torch.ones(2)\n"
        assert editor.hints(text) == {"x = torch.ones(2)": f'Float{dtype} "2"'}


LONG = SOUND + (
    "def step(x):\n    return x + sf.ones((4,))\n"
    "def many():\n    for _ in range(150):\n        step(sf.ones((4,)))\n"
    "def other():\n    sf.ones((2, 4)) @ sf.ones((3, 4))\n"
)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("x @ k", "k @ x"),
        ("x + sf.ones((4,))", "x + sf.ones((5,))"),
        ("    y = ", "    x @ x\n    y = "),
    ],
)
def test_a_long_analysis_shows_errors_early_and_ends_as_a_new_one_would(editor, right, wrong):
    def settle(name, text):
        editor.hints(text, name)
        return editor.diagnostics(name)

    (old,) = settle("long.py", LONG)
    text = LONG.replace(right, wrong)
    start = len(editor.published)
    edited = settle("long.py", text)
    early = editor.published[start].diagnostics
    assert sorted(early, key=lambda each: each.range.start) == list(edited)
    assert edited == settle("new.py", text) and len(edited) == 2
    assert list(settle("long.py", LONG)) == [old]
    editor.close("long.py", "new.py")


@pytest.mark.slow
def test_memory_is_flat(editor):
    # Every third edit is outside a function, and no two have the same sizes.
    texts = (WRONG.replace("d // 2", f"d // {n}") + f"N = sf.ones(({n // 3},))\n" for n in count(2))
    # The first thousand fill the algebra's caches, which are bounded.
    _, sizes = (memory_over_edits(editor, MODEL, texts) for _ in range(2))
    assert max(sizes[5:]) < max(sizes[:5]) * 1.01
