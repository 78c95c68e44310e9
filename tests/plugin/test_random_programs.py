"""What mypy says of random programs, held against running them.

`SHAPEFUL_PROGRAMS=2000 pytest tests/plugin/test_random_programs.py` looks deeper.
"""

import os
import re
import sys
from collections import defaultdict
from random import Random
from textwrap import indent

import pytest

import shapeful as sf
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN, Variadic, substitute
from tests.plugin.cases import configure, run_mypy

PROGRAMS = int(os.environ.get("SHAPEFUL_PROGRAMS", 40))
HEADER = """\
import math
from dataclasses import dataclass

import shapeful as sf
from shapeful import Float32, Reverse, Tensor, op, reveal_shape


@dataclass
class Config:
    width: int
    step: int = 2

    @property
    def padded(self) -> int:
        return self.width + self.step


def half(size: int) -> int:
    return (size + 1) // 2


def odd_rows(x: Float32[Tensor, "r *rest"]) -> Float32[Tensor, "r//2 *rest"]:
    return x[1::2]


@sf.checked
def first_half(x: Float32[Tensor, "*lead 2*m"]) -> Float32[Tensor, "*lead m"]:
    return x[..., : x.shape[-1] // 2]


def widen(x: Float32[Tensor, "*lead m"], by: int = 1) -> Float32[Tensor, "*lead m+{by}"]:
    return op.Pad(x, (0, by), axes=(-1,))


def flip(x: Tensor) -> Reverse[Tensor, "x"]:
    return x.T


"""
SHAPES = {"a": "n h w", "b": "h w", "c": "n 4"}
SIGNATURE = ", ".join(f'{name}: Float32[Tensor, "{shape}"]' for name, shape in SHAPES.items())
START = "i, j = b.shape\nparts = [a]\n"
SIZES = [
    dict(zip(("n", "h", "w", "{k}", "flag"), each, strict=True))
    for each in [
        (5, 8, 6, 2, True), (6, 7, 9, 3, False), (4, 11, 10, 4, True), (7, 6, 13, 5, False),
        (9, 12, 4, 3, False), (8, 5, 7, 2, True), (4, 4, 12, 7, False), (11, 9, 5, 6, True),
    ]
]  # fmt: skip

# T is a tensor, I an int, X an axis, S a subscript and C a condition. Each $ is one variable.
GRAMMAR = {
    "I": [
        "i", "j", "k", "i", "j", "1", "2", "3", "len(<v>)", "<v>.shape[<X>]", "(<I> + <I>)",
        "(<I> - 1)", "(<I> * 2)", "(<I> // 2)", "(<I> % 3 + 1)", "half(<I>)", "min(<I>, <I>)",
        "math.ceil(<I> / 3)", "int(<I> * 1.5)", "Config(<I>).padded", "Config(1, <I>).step",
        "len(parts)", "(<I> if flag else <I>)",
    ],
    "X": ["0", "1", "-1", "-2"],
    "S": [
        ":", "0", "-1", "None", "1:", ":-1", "::2", "1::2", "::-1", ":<I>", "<I>:", "-<I>:",
        "<I>:<I>", "i : i + 1", "i * 2 : i * 2 + 2", "i - 1 : i",
    ],
    "v": list(SHAPES),
    "T": [
        "<v>", "<v>.T", "<v>[<S>]", "<v>[<S>, <S>]", "<v>[..., <S>]", "(<T> + <T>)", "($ * $)",
        "(<T> @ <T>)", "($.T @ $)", "op.Concat($, $, axis=<X>)", "op.Concat(<T>, <T>, axis=<X>)",
        "op.ReduceSum(<T>, (<X>,), keepdims=False)", "op.ReduceMax(<T>, [<X>])", "op.Flatten(<T>)",
        "op.Pad(<T>, (1, <I>), axes=(<X>,))", "op.Split(<T>, axis=<X>, num_outputs=2)[1]",
        "op.MaxPool(<T>, kernel_shape=(2,), strides=(2,))", "sf.zeros((<I>, <I>))",
        "$.reshape(len($), -1)", "$.reshape(-1, 2)", "<T>.reshape(<v>.shape)", "odd_rows(<T>)",
        "first_half(<T>)", "widen(<T>)", "widen(<T>, <I>)", "flip(<T>)", "(<T> if flag else <T>)",
        "parts[0]", "parts[-1]", "op.Concat(*parts, axis=<X>)", "[<T>, <T>][1]",
        "op.Concat(*[<v>[<S>] for i in range(<I>)], axis=<X>)", "op.Concat(*[<v>] * <I>, axis=0)",
        "sf.ones([size // 2 + 1 for size in <v>.shape])", "op.Tile($, [2] * $.ndim)",
    ],
    "C": [
        "flag", "not flag", "<I> % 2 == 0", "<I> > <I>", "<I> == <I>", "<v>.ndim == 2",
        "<v>.shape == <v>.shape", "flag and len(<v>) % 2",
    ],
    "simple": [
        *["$ = <T>\nreveal_shape($)"] * 5, "reveal_shape(<T>)", "i = <I>", "j = <I>", "j += <I>",
        "i, j = j, i", "*_, j = <v>.shape", "parts.append(<T>)", "parts.append(<T>)",
        "parts = [<T>]", "a, b = b, a",
    ],
    "header": [
        "if <C>:", "if <C>:", "for _ in range(2):", "for i in range(<I>):", "for j in (1, 2):",
        "for i in range(len(<v>)):", "for c in [<T>, <T>]:", "for b in <v>:",
    ],
}  # fmt: skip


def draw(random, kind, depth=0):
    choices = GRAMMAR[kind]
    if depth > 2:
        choices = [each for each in choices if f"<{kind}>" not in each]
    text = random.choice(choices).replace("$", random.choice(GRAMMAR["v"]))
    return re.sub(r"<(\w+)>", lambda found: draw(random, found[1], depth + 1), text) + (
        "\n" if kind in ("simple", "header") else ""
    )


def statement(random, depth=0):
    if depth == 2 or random.random() < 0.7:
        return draw(random, "simple")
    header = draw(random, "header")
    body = "".join(statement(random, depth + 1) for _ in range(random.randint(1, 2)))
    if depth and random.random() < 0.2 and header.startswith("if"):
        body += random.choice(("break\n", "continue\n"))
    text = header + indent(body, "    ")
    if header.startswith("if") and random.random() < 0.5:
        text += "else:\n" + indent(statement(random, depth + 1), "    ")
    return text


def arguments(sizes):
    tensors = {
        name: sf.zeros([substitute(size, sizes) for size in parse_shape(shape).shape])
        for name, shape in SHAPES.items()
    }
    return tensors | {"k": sizes["{k}"], "flag": sizes["flag"]}


def after(text, states):
    """Each state after the text, if it runs in all, keeps to modest sizes and has no dead line."""
    reached = defaultdict(int)

    def trace(frame, event, _):
        if frame.f_code.co_filename == "<drawn>":
            reached[frame.f_lineno] += 1
            modest(frame.f_globals["parts"][-1], *map(frame.f_globals.get, SHAPES))
            if max(abs(frame.f_globals[name]) for name in "ij") > 64:
                raise ValueError
            return trace

    def modest(*tensors):
        if not all(0 < each.size < 5000 and max(each.shape, default=0) < 100 for each in tensors):
            raise ValueError

    states = [{**each, "parts": list(each["parts"]), "reveal_shape": modest} for each in states]
    tracer = sys.gettrace()
    try:
        code = compile(text, "<drawn>", "exec")
        sys.settrace(trace)
        for state in states:
            exec(code, state)
    except (SyntaxError, TypeError, ValueError, IndexError, sf.EngineError):
        return None
    finally:
        sys.settrace(tracer)
    lines = [at for at, line in enumerate(text.splitlines(), 1) if line.strip() != "else:"]
    return states if all(reached[at] >= 4 for at in lines) else None


def program(seed, helpers):
    random, text = Random(seed), START
    states = [helpers | arguments(sizes) for sizes in SIZES]
    for state in states:
        exec(START, state)
    while text.count("\n") < 24:
        if later := after(drawn := statement(random), states):
            states, text = later, text + drawn
    return f"def program_{seed}({SIGNATURE}, k: int, flag: bool) -> None:\n{indent(text, '    ')}"


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """The source's lines, mypy's messages, and the sizes and shape at each run of a reveal."""
    helpers = {"__name__": __name__}
    exec(HEADER, helpers)
    source = HEADER + "".join(program(seed, helpers) for seed in range(PROGRAMS))
    folder = tmp_path_factory.mktemp("programs")
    configure(folder, extra="disable_error_code = reshape-order, outer-broadcast")
    (folder / "programs.py").write_text(source)
    exec(source, helpers)
    seen = defaultdict(list)
    for sizes in SIZES:
        helpers["reveal_shape"] = lambda x, sizes=sizes: seen[sys._getframe(1).f_lineno].append(
            (sizes, x.shape)
        )
        for seed in range(PROGRAMS):
            helpers[f"program_{seed}"](**arguments(sizes))
    return ["", *source.splitlines()], run_mypy(folder, "programs.py"), seen


def axes_in(note):
    found = re.fullmatch(r'\w+\[Tensor, "(.*)"\]', note)
    assert found, note
    return parse_shape(found[1]).shape


def fits(axes, sizes, shape):
    stars = [at for at, size in enumerate(axes) if isinstance(size, Variadic)]
    if stars and len(shape) >= len(axes) - 1:
        axes = (*axes[: stars[0]], *[UNKNOWN] * (len(shape) - len(axes) + 1), *axes[stars[0] + 1 :])
    return len(axes) == len(shape) and all(
        size is UNKNOWN or substitute(size, sizes) == real
        for size, real in zip(axes, shape, strict=True)
    )


def test_no_program_is_flagged(checked):
    lines, messages, _ = checked
    assert not [(at, lines[at].strip(), text) for _, at, code, text in messages if code]


def test_no_size_is_wrong(checked):
    _, messages, seen = checked
    assert not [
        (at, note, *wrong[0])
        for _, at, code, note in messages
        if not code and (wrong := [run for run in seen[at] if not fits(axes_in(note), *run)])
    ]


def test_most_shapes_are_known(checked):
    notes = [axes_in(note) for _, _, code, note in checked[1] if not code]
    known = [axes for axes in notes if not any(str(size) in ("_", "...") for size in axes)]
    assert len(known) > len(notes) / 2 > 2 * PROGRAMS
