"""What the analysis says of random programs, held against running them.

A program grows by one drawn statement at a time, and keeps those with which it still runs.
`SHAPEFUL_PROGRAMS=500 pytest tests/analysis/test_random_programs.py` looks deeper.
"""

import ast
import os
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from random import Random
from textwrap import indent

import numpy as np
import pytest

import shapeful as sf
from tests.analysis import truth
from tests.analysis.grammars import GRAMMARS

PROGRAMS = int(os.environ.get("SHAPEFUL_PROGRAMS", 25))
EXACT = {"known": 0.95, "open": 0.7, "forked": 0.4, "numpy": 0.75, "tensors": 0.75}
HEADER = """\
import contextlib, copy, dataclasses, functools, itertools, math, operator
import numpy as np
import shapeful as sf
from shapeful import Float32, Tensor, op
from tests.analysis.program_helpers import *
COUNT, SHARED = 0, [1]
def tick():
    global COUNT
    COUNT += 1
    return COUNT
def program(a: Float32[X, "n h w"], b: Float32[X, "h w"], c: Float32[X, "n 4"], k: int, flag: bool):
"""
MISTAKE = "def mistake():\n    np.zeros(2) + np.zeros(7777)\n"
SIZES = [
    dict(zip(("n", "h", "w", "{k}", "flag"), each, strict=True))
    for each in [
        (5, 8, 6, 2, True), (6, 7, 9, 3, False), (4, 11, 10, 4, True), (7, 6, 13, 5, False),
        (9, 12, 4, 3, False), (4, 4, 12, 7, True),
    ]
]  # fmt: skip
EXTREMES = [
    {"n": 1, "h": 2, "w": 3, "{k}": 0, "flag": True},
    {"n": 2, "h": 1, "w": 1, "{k}": -3, "flag": False},
]
"""For the programs that cut no arrays, since a named size is taken to be long enough for a cut."""


class Guard:
    """Stops a program that runs for long, or whose values grow large."""

    left = 0

    def step(self, _=None):
        self.left -= 1
        if self.left < 0:
            raise TimeoutError
        return True

    def watch(self, frame):
        names = ("i", "j", "xs", "ys", "a", "b", "c", "parts")
        if frame.f_code.co_name == "program" and not all(
            _is_modest(frame.f_locals.get(name)) for name in names
        ):
            self.left = 0
        self.step()


def draw(random, rules, kind, depth=0, nesting=0):
    if kind == "B":
        lines = random.choice((1, 1, 2))
        return "\n".join(draw(random, rules, "S", 0, nesting + 1) for _ in range(lines))
    choices = rules[kind]
    if nesting >= 2 and kind == "S":
        choices = [each for each in choices if "<B>" not in each]
    if depth > 1:
        choices = [e for e in choices if depth < 3 or not re.search("<[A-Z]>", e)] or choices[:1]
        choices = random.choice((choices, [e for e in choices if f"<{kind}>" not in e]))
    text = re.sub(r"(?m)^ +", lambda found: found[0] * 4, random.choice(choices))
    for name in sorted(set(re.findall(r"\$(\w)", text))):
        text = text.replace(f"${name}", random.choice(rules[name]))

    def filled(found):
        return indent(draw(random, rules, found[2], depth + 1, nesting), found[1] or "")

    return re.sub(r"(?m)(^ +)?<(\w+)>", filled, text)


def runs(text, file, grammar):
    """For each entry of the sizes: it, the lines that ran, and the shapes that they gave."""
    guard = Guard()
    # A program may swallow what a tracer raises, so its loops ask the guard themselves.
    guarded = re.sub(r"(?m)^( *while )(.*):$", r"\1guard.step() and (\2):", text)
    guarded = re.sub(r"(?m)^( *for .*? in )(.*):$", r"\1filter(guard.step, \2):", guarded)
    module = {"__name__": __name__, "guard": guard}
    exec(compile(guarded, str(file), "exec"), module)
    zeros = sf.zeros if grammar.array == "Tensor" else partial(np.zeros, dtype=np.float32)
    for sizes in SIZES[:3] + EXTREMES if "Box" in grammar.start else SIZES:
        n, h, w, k, flag = sizes.values()
        call = partial(module["program"], zeros((n, h, w)), zeros((h, w)), zeros((n, 4)), k, flag)
        guard.left = 2000
        found = truth.observe(call, file, text.splitlines(), guard.watch)
        guard.step()
        yield sizes, *found


def _is_modest(value):
    if isinstance(value, list):
        return len(value) < 40 and all(map(_is_modest, value[-1:]))
    if isinstance(value, np.ndarray | sf.Tensor):
        return 0 < value.size < 5000 and max(value.shape, default=0) < 100
    return not isinstance(value, int) or abs(value) < 64


def program(seed, file, grammar):
    """Its text and its runs. Every line runs, so that every error is a false one."""
    random, body, found = Random(seed), grammar.start, []
    header = HEADER.replace("[X,", f"[{grammar.array},")
    for _ in range(80):
        drawn = "".join(draw(random, grammar.rules, kind) + "\n" for kind in "SP")
        text = header + indent(body + drawn, "    ")
        try:
            done = list(runs(text, file, grammar))
        except Exception:
            continue
        reached = Counter(line for _, lines, _ in done for line in lines)
        lines = list(enumerate(text.splitlines(), 1))[header.count("\n") :]
        often = 1 if "Box" in grammar.start else 3
        if all(
            reached[at] >= often or re.match(r" *(else|finally|nonlocal)", e) for at, e in lines
        ):
            body, found = body + drawn, done
        if body.count("\n") - grammar.start.count("\n") > 24:
            break
    return header + indent(body, "    "), found


def judge(seed, folder, kind):
    """How often the analysis was exact and vague, and a description of each of its mistakes."""
    file = folder / f"{kind}_{seed}.py"
    text, done = program(seed, file, GRAMMARS[kind])
    file.write_text(text)
    report = truth.analyse(file)
    sites, grades = truth.sites(report, file), Counter()
    mistakes = {
        f"{file}:{each.span.line}: {each.message}"
        for each in truth.errors(report)
        if each.code not in ("reshape-order", "outer-broadcast", "layout")
    }
    for sizes, _, shapes in done:
        for line, shape in ((line, shape) for line, seen in shapes.items() for shape in seen):
            grades[grade := truth.grade(site := sites.get(line), shape, sizes)] += 1
            if grade == "wrong":
                said = site and [str(each) for each in site.types]
                mistakes.add(f"{file}:{line}: was {shape} with {sizes}, but said {said}")
    return grades, sorted(mistakes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", GRAMMARS)
def test_nothing_is_wrong_and_much_is_exact(kind, tmp_path):
    results = [judge(seed, tmp_path, kind) for seed in range(PROGRAMS)]
    assert not [mistakes[0] for _, mistakes in results if mistakes]
    grades = sum((grades for grades, _ in results), Counter())
    assert grades["exact"] > EXACT[kind] * grades.total() > 10 * PROGRAMS


def nonsense(seed):
    """A program that need not run: any kind of value may stand where another belongs."""
    random, grammar = Random(seed), GRAMMARS["open"]
    odd = ["None", "a", "a.shape", "'text'", "1.5", "k", "Box", "np", "hidden", "Mode", "b[0, 0]"]
    values = [*odd, *(f"(<{kind}>)" for kind in "ICLNGDOF")]
    rules = grammar.rules | {
        kind: grammar.rules[kind] + values * (1 + len(grammar.rules[kind]) // 40)
        for kind in "ICLNGDOF"
    }
    body = grammar.start
    for _ in range(12):
        drawn = f"for _ in [0]:\n    try:\n{indent(draw(random, rules, 'S'), ' ' * 8)}\n"
        drawn += "    except Exception:\n        pass\n"
        with suppress(SyntaxError):
            ast.parse(drawn)
            body += drawn
    return HEADER.replace("[X,", "[np.ndarray,") + indent(body, "    ")


@pytest.mark.filterwarnings("ignore")
def test_nonsense_is_analysed_to_its_end(tmp_path):
    for seed in range(2 * PROGRAMS):
        (file := tmp_path / f"nonsense_{seed}.py").write_text(nonsense(seed) + MISTAKE)
        assert "7777" in truth.errors(truth.analyse(file))[-1].message
