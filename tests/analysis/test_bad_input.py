"""Input that is broken, endless or huge: the analysis ends, and says nothing wrong."""
# ruff: noqa: E501

import sys
from textwrap import dedent, indent

import pytest

from shapeful.analysis import operators, run
from shapeful.project import Project
from tests.analysis import truth

HEADER = """\
import copy, itertools, math, re
import numpy as np
from jaxtyping import Float32
"""
MISTAKE = "def mistake():\n    return np.zeros(2) + np.zeros(3)\n"


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(run, "MAX_STEPS", 5000)


def nested(header, depth, last="size += 1"):
    lines = [" " * at + header for at in range(depth)]
    return "\n".join([*lines, " " * depth + last])


def doubled(step, use):
    return f"x = 1\nfor _ in range(70):\n    x = {step}\n{use}"


# Each is the body of a function, which may leave any `size` but the 1 that it starts with.
BODIES = {
    "endless recursion": "def f(n):\n    return f(n + 1) + 1\nsize = f(0)",
    "endless recursion, twice a call": "def f(n):\n    return f(n + 1) + f(n + 2)\nsize = f(0)",
    "recursion on an unknown": "def f(n):\n    return f(n - 1) + f(n - 2) if n > 0 else 1\nsize = f(k)",
    "a generator of itself": "def f():\n    yield 1\n    yield from f()\n    yield from f()\nsize = sum(f())",
    "a hook that needs itself": "class A:\n    def __getattr__(self, n):\n        return self.a + self.b\nsize = A().c",
    "a class that calls itself": "class A:\n    pass\nA.__call__ = A()\nsize = A()()",
    "an endless loop": "size = 2\nwhile k:\n    size += 1\n    while True:\n        size *= 2",
    "an endless generator": "size = len(list(x for x in itertools.count()))",
    "a huge loop": "for _ in range(10**12):\n    size += 1",
    "a loop that feeds itself": "xs = [1]\nfor x in xs:\n    xs.append(x)\n    size += 1",
    "nested known loops": nested("for _ in (1, 2, 3, 4):", 19),
    "nested unknown loops": nested("for _ in range(k):", 19),
    "nested while loops": nested("while size < k:", 19),
    "nested branches": nested("if size < k:", 95),
    "nested finally": "".join(f"{' ' * at}try: size += k // k\n{' ' * at}finally:\n" for at in range(18)) + " " * 18 + "size += 1",
    "nested comprehensions": "size = len([0 " + "for _ in range(9) " * 18 + "])",
    "a long sum": "size = " + " + ".join(["1"] * 2000),
    "a long condition": "size = 2 if " + " or ".join(f"k == {n}" for n in range(300)) + " else 3",
    "nested brackets": "size = np.array(" + "[" * 150 + "]" * 150 + ").ndim",
    "a tuple that doubles": doubled("(x, x)", "size = np.array(x).ndim + (x == copy.deepcopy(x)) + len({x: str(x)}) + len(k.f(x))"),
    "a list that doubles": doubled("[x, x]", "size = np.array(x).ndim + (x == copy.deepcopy(x)) + len('%s' % x)"),
    "a dict that doubles": doubled("{1: x, 2: x}", "size = (x == copy.deepcopy(x)) + len('%s' % x) + 1"),
    "a list that holds itself": "x, y = [], []\nx += x, x\ny += y, y\nsize = np.array(x).ndim + (x == y) + len(sorted(x))",
    "a join of lists that hold each other": "x, y = [], [1]\nx += x, y\ny += y, x\nsize = len(x if k else y)",
    "text that doubles": doubled("str(x) + str(x)", "size = len(x)"),
    "text that squares": doubled("str(x).replace('1', str(x) + '1')", "size = len(x)"),
    "joined text": "size = len(('a' * 9999 * 99).join('b' * 4000))",
    "a number that squares": doubled("(x + 1) * (x + 1)", "size = x % 7 + 2"),
    "a size that squares": doubled("(x + k) * (x + k) // 3", "size = x"),
    "huge powers": "size = 9**9**9 + (1 << 10**12) + math.factorial(10**9) + round(5, -(10**9))",
    "huge containers": "size = len([0] * 10**12 + list(range(10**12))) + len('a' * 10**12) + len(bytes(10**12))",
    "huge padding": "size = len(f'{1:999999999999}' + '%999999999999d' % 1 + format(1.5, '.999999999f'))",
    "a huge product": "size = len(list(itertools.product(range(999), repeat=8)))",
    "a catastrophic pattern": "size = 2 + bool(re.match('(a+)+$', 'a' * 50 + 'b'))",
    "a slow compiled pattern": "size = 2 + bool(re.compile('.*' * 12 + 'b').search('a' * 300))",
    "a pattern with many choices": "size = 2 + bool(re.match('a?' * 50 + 'a' * 50, 'a' * 50))",
    "wrong arguments": "size = 2\nfor f in (range, slice, iter, sorted, zip, dict, type, super, max):\n    try:\n        f(1, 2, 3, 4), f(None), f(k)\n    except TypeError:\n        pass",
}  # fmt: skip


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_the_rest_of_the_file_is_still_checked(body, tmp_path):
    function = (
        f"def function(k):\n    size = 1\n{indent(body, '    ')}\n    return np.zeros(size)\n"
    )
    (file := tmp_path / "bad.py").write_text(text := HEADER + function + MISTAKE)
    report = truth.analyse(file)
    assert [each.span.line for each in truth.errors(report)] == [text.count("\n")]
    is_deep = any("nests too deeply" in each.message for each in report.findings)
    # Python itself runs out of stack on these two.
    endless = BODIES["a class that calls itself"], BODIES["a list that holds itself"]
    assert is_deep == (body in endless)
    site = truth.sites(report, file).get(text.count("\n") - 2)
    assert not site or [each.type.shape for each in site.types] != [(1,)]


def analysed(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_bytes(text if type(text) is bytes else dedent(text).encode())
    return Project([], root=folder).analyse(folder / "main.py")


@pytest.mark.parametrize(
    "text", ["def (", "x = 1\0", b"x = '\xff'", "x = " + "(" * 999, "-" * 10**5]
)
def test_what_cannot_be_parsed(text, tmp_path):
    assert [each.code for each in analysed(tmp_path, main=text).findings] == ["syntax"]
    report = analysed(tmp_path, broken=text, main=f"{HEADER}import broken\nbroken.f()\n{MISTAKE}")
    assert [each.code for each in truth.errors(report)] == ["shape"]


def test_import_cycles_and_stars(tmp_path):
    report = analysed(
        tmp_path,
        first="from second import *\nfrom main import *\nfrom second import loop\nWIDTH = 3",
        second="from first import *\nfrom first import loop\nHEIGHT = 2",
        main=f"{HEADER}from first import *\nloop, absent\nnp.zeros(WIDTH) + np.zeros(HEIGHT)",
    )
    assert [(each.span.line, each.code) for each in truth.errors(report)] == [(6, "shape")]


def test_unknown_shape_says_which_budget_ran_out(tmp_path):
    text = f"""{HEADER}
def deeper(x, n):
    return deeper(x, n + 1)
def function(x: Float32[np.ndarray, "n"]):
    y = deeper(x, 0)
"""
    messages = [each.message for each in analysed(tmp_path, main=text).findings]
    assert any("calls nest more than 120 deep (main.py:6)" in each for each in messages)


def test_unknown_shape_says_which_loop_was_too_long(tmp_path):
    loops = nested("for i in range(100):", 5, "x = x + x[i % 2]")
    text = HEADER + _function(f"{loops}\ny = x\n")
    messages = [each.message for each in analysed(tmp_path, main=text).findings]
    assert any("the loop is too long to follow" in each for each in messages)


def test_a_fault_of_ours_costs_one_function_and_one_note(tmp_path, monkeypatch):
    monkeypatch.setattr(operators, "unary", lambda *_: 1 / 0)
    report = analysed(tmp_path, main=f"{HEADER}def function(x):\n    return -x\n{MISTAKE}")
    assert [(each.span.line, each.severity) for each in report.findings] == [
        (4, "note"),
        (7, "error"),
    ]


def _function(body):
    return f'def f(x: Float32[np.ndarray, "n 3"], k):\n{indent(body, "    ")}    return x\n'


def _each(template, count):
    return "".join(template.format(at=at, next=at + 1) + "\n" for at in range(count))


_HELPER = 'def f{at}(x: Float32[np.ndarray, "n 3"]):\n    return '
SCALED = {
    "statements": lambda n: _function(_each("y{at} = x + {at}", n)),
    "one try": lambda n: _function(
        f"try:\n{_each('    y{at} = x + {at}', n)}except OSError:\n    pass\n"
    ),
    "many tries": lambda n: _function(_each("try:\n    x = x + 1\nexcept OSError:\n    x = -x", n)),
    "branches": lambda n: _function(_each("if k[{at}]:\n    y{at} = x = x + 1", n)),
    "branches on sizes": lambda n: _function(_each("if len(x) > {next}:\n    x = x + 1", n)),
    "a chain of elif": lambda n: _function(
        "if k:\n    pass\n" + _each("elif k == {at}:\n    x = x + {at}", n)
    ),
    "returns": lambda n: _function(_each("y{at} = x + 1\nif k[{at}]:\n    return y{at}", n)),
    "appends": lambda n: _function("xs = []\n" + _each("if k[{at}]:\n    xs.append(x + 1)", n)),
    "loops": lambda n: _function(_each("for row{at} in x:\n    x = x + row{at}", n)),
    "unknown calls": lambda n: _function(_each("xs{at} = [x]\nk(xs{at})\nxs{at}.append(x)", n)),
    "deep calls": lambda n: _each(_HELPER + "f{next}(x + 1)", n) + f"f{n} = abs\n",
    "doubling calls": lambda n: _each(_HELPER + "f{next}(x) + f{next}(-x)", n) + f"f{n} = abs\n",
    "deep calls without annotations": lambda n: _each(
        "def f{at}(x):\n    return f{next}(x + 1)", 5 * n
    ),
    "methods": lambda n: (
        f"class A:\n    def __init__(self):\n{_each('        self.w{at} = np.zeros(3)', n)}"
        + _each("    def f{at}(self):\n        return self.w{at} + 1", n)
    ),
}


def work(file, text):
    """The number of calls that the analysis makes, which stands for its time and has no noise."""
    file.write_text(HEADER + text)
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        assert not truth.errors(truth.analyse(file))
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("code", SCALED.values(), ids=SCALED)
def test_ten_times_the_code_takes_at_most_fifteen_times_the_work(code, tmp_path, monkeypatch):
    monkeypatch.undo()
    sizes = {"warm": 1, "small": 10, "large": 100}
    _, small, large = (work(tmp_path / f"{name}.py", code(n)) for name, n in sizes.items())
    assert large < 15 * small
