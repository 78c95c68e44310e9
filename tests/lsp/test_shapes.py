"""Hints, hover and the quick fix."""

import pytest

from tests.lsp.helpers import HEAD, MODEL

NETWORK = (
    HEAD
    + """
MEAN = np.zeros((3,), np.float32)

class Net:
    scale: Float32[Tensor, "16"]

    def __init__(self, anything: Tensor) -> None:
        self.scale = anything

    def run(self, x: Float32[Tensor, "Batch=n 3 h w"], k: Float32[Tensor, "16 3 3 3"]) -> None:
        n, _, h, w = x.shape
        x = op.Conv(x, k, pads=(1, 1, 1, 1))
        x = op.MaxPool(x, kernel_shape=(2, 2), strides=(2, 2))
        a, b = op.Split(x, axis=1, num_outputs=2)
        first, count, raw = k[0], h * w, k.numpy()
        either = k if input(count) else k[:4]
        first += k
        for row in raw:
            print(total := row.sum(axis=0))

        def inner() -> None:
            turned = k.T

def untyped():
    ones = sf.ones((2, 5))
"""
)


def test_each_assignment_of_an_array_has_a_hint(editor):
    assert editor.hints(NETWORK) == {
        "MEAN = np.zeros((3,), np.float32)": 'Float32 "3"',
        "self.scale = anything": 'Float32 "16"',
        "x = op.Conv(x, k, pads=(1, 1, 1, 1))": 'Float32 "Batch=n 16 h w"',
        "x = op.MaxPool(x, kernel_shape=(2, 2), strides=(2, 2))": 'Float32 "Batch=n 16 h//2 w//2"',
        "a, b = op.Split(x, axis=1, num_outputs=2)": 'a, b: Float32 "Batch=n 8 h//2 w//2"',
        "first, count, raw = k[0], h * w, k.numpy()": (
            'first: Float32 "3 3 3"; raw: Float32 "16 3 3 3"'
        ),
        "either = k if input(count) else k[:4]": 'Float32 "_ 3 3 3"',
        "first += k": 'Float32 "16 3 3 3"',
        "for row": 'Float32 "3 3 3"',
        "print(total := row.sum(axis=0)": 'Float32 "3 3"',
        "turned = k.T": 'Float32 "3 3 3 16"',
        "ones = sf.ones((2, 5))": 'Float32 "2 5"',
    }


def test_a_loop_shows_what_holds_on_every_turn(editor):
    text = HEAD + (
        'def grow(x: Float32[Tensor, "n t"]) -> None:\n'
        "    while input():\n"
        "        x = op.Concat(x, x, axis=1)\n"
    )
    assert list(editor.hints(text).values()) == ['Float32 "n _"']


@pytest.mark.parametrize(
    ("parameter", "sizes", "hint"),
    [
        ("x", [2], 'Float32 "4 2"'),
        ("x: Tensor", [2, 3, 2], 'Float32 "4 2" | Float32 "4 3"'),
        ("x", [2, 3, 5, 6], 'Float32 "4 _"'),
        ('x: Float32[Tensor, "n d"]', [2, 3], 'Float32 "d n"'),
    ],
)
def test_a_helper_shows_what_its_callers_give_it(editor, parameter, sizes, hint):
    text = HEAD + f"def turn({parameter}):\n    y = x.T\n"
    text += "".join(f"turn(sf.ones(({size}, 4)))\n" for size in sizes)
    assert editor.hints(text) == {"y = x.T": hint}
    if '"n d"' not in parameter:
        listed = "\n".join(f'Float32[Tensor, "4 {size}"]' for size in dict.fromkeys(sizes))
        assert editor.hover(text, "y = x.T") == ("y", listed)


def test_tuples_and_lists_of_arrays_have_hints(editor):
    text = HEAD + "x = sf.ones((2, 3))\npair = x.T, 1\nrows = [x[0], x[1]]\nsizes = 2, 3\n"
    assert list(editor.hints(text).values())[1:] == [
        'tuple[Float32 "3 2", int]',
        'list[Float32 "3"]',
    ]


@pytest.mark.parametrize(
    ("part", "covers", "shown"),
    [
        ("x = op.MaxPool", "x", 'Float32[Tensor, "Batch=n 16 h//2 w//2"]'),
        ("x, kernel_shape", "x", 'Float32[Tensor, "Batch=n 16 h w"]'),
        ("Conv(", "op.Conv(x, k, pads=(1, 1, 1, 1))", 'Float32[Tensor, "Batch=n 16 h w"]'),
        ("k: Float32", 'k: Float32[Tensor, "16 3 3 3"]', 'Float32[Tensor, "16 3 3 3"]'),
        ("numpy()", "k.numpy()", 'Float32[np.ndarray, "16 3 3 3"]'),
        ("count) else", "count", 'size "h*w"'),
        ("shape\n", "x.shape", 'sizes "n 3 h w"'),
    ],
)
def test_hover(editor, part, covers, shown):
    editor.send(MODEL, NETWORK)
    assert editor.hover(NETWORK, part) == (covers, shown)


@pytest.mark.parametrize("part", ["print(", "class Net", "2, 2), strides"])
def test_hover_is_silent_on_other_things(editor, part):
    editor.send(MODEL, NETWORK)
    assert editor.hover(NETWORK, part) is None


def test_text_from_the_file_stays_text(editor):
    text = HEAD + 'x = sf.tensor([1.0], denotation="```\\n![](a) \\x1b")\n'
    editor.send(MODEL, text)
    assert editor.hover(text, "x =") == (
        "x",
        'Float32[Tensor[Literal["```\\n![](a) \\x1b"]], "1"]',
    )


SIGNATURE = 'def f(x: Float32[Tensor, "n d"], é: int = (1))'


@pytest.mark.parametrize(
    ("declared", "body", "annotation"),
    [
        ("", "return x.T", 'Float32[Tensor, "d n"]'),
        (' -> Float32[Tensor, "n d"]', "return x.T", 'Float32[Tensor, "d n"]'),
        (" -> Tensor", "return x if input() else x[:, :1]", 'Float32[Tensor, "n _"]'),
        ("", "if é:\n        return x.numpy()", 'Float32[np.ndarray, "n d"] | None'),
        ("", "return x[0], é", 'tuple[Float32[Tensor, "d"], int]'),
        ("", 'return sf.expect(x[x > 0], Float32[Tensor, "k"])', 'Float32[Tensor, "_"]'),
        ("", "return sf.zeros((é, 2))", 'Float32[Tensor, "{é} 2"]'),
    ],
)
def test_the_fix_writes_an_annotation_that_checks(editor, declared, body, annotation):
    fixed = editor.fixed(f"{HEAD}{SIGNATURE}{declared}:\n    {body}\n", "return")
    assert fixed == f"{HEAD}{SIGNATURE} -> {annotation}:\n    {body}\n"
    assert editor.problems(fixed) == []
    assert editor.fixed(fixed, "def f") is None


def test_the_fix_uses_the_names_at_hand_and_imports_the_rest(editor):
    lines = [
        "import shapeful as s",
        "def f(",
        "    n: int,",
        "):  # (:",
        "    return s.ones((3,)) > 0",
    ]
    text = "\r\n".join(lines)
    assert editor.fixed(text, "def f") == text.replace("):  #", ') -> s.Bool[s.Tensor, "3"]:  #')
    text = text.replace("import shapeful as s", "from shapeful import ones").replace("s.o", "o")
    assert editor.fixed(text, "def f") == text.replace(
        "import ones", "import ones\r\nfrom jaxtyping import Bool\r\nfrom shapeful import Tensor"
    ).replace("):  #", ') -> Bool[Tensor, "3"]:  #')


def test_the_fix_declares_what_holds_for_any_caller(editor):
    text = HEAD + (
        'Rows = Float32[Tensor, "n d"]\n'
        "def f(x: Rows):\n    return x.T\n"
        "def g(x):\n    return x.T\n"
        "f(g(sf.ones((2, 3))))\n"
    )
    assert editor.fixed(text, "def f") == text.replace("Rows):", 'Rows) -> Float32[Tensor, "d n"]:')
    assert editor.fixed(text, "def g") is None


def test_the_fix_uses_only_names_that_a_caller_can_know(editor):
    text = HEAD + (
        'from typing import Generic, TypeVar\nD = TypeVar("D")\n'
        "class Layer(Generic[D]):\n"
        '    weight: Float32[Tensor, "D"]\n'
        "    def __init__(self, rows: int):\n        self.table = sf.ones((rows, 1))\n"
        "    def run(self):\n        return self.table * self.weight\n"
    )
    declared = 'run(self) -> Float32[Tensor, "_ D"]'
    assert editor.fixed(text, "def run") == text.replace("run(self)", declared)


def test_an_exact_annotation_that_holds_is_left_alone(editor):
    text = HEAD + 'N = 3\ndef f() -> Float32[Tensor, "{N}"]:\n    return sf.ones((N,))\n'
    assert editor.fixed(text, "def f") is None


@pytest.mark.parametrize("body", ["return 1", "yield x", "return x if é else 'no'", "pass"])
def test_no_fix_without_an_array_to_declare(editor, body):
    assert editor.fixed(f"{HEAD}{SIGNATURE}:\n    {body}\n", "def f") is None
