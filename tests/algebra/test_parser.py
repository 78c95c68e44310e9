import re
from contextlib import suppress
from random import Random

import numpy as np
import pytest
from jaxtyping import Float, jaxtyped

from shapeful.algebra.parser import MAX_DEPTH, ShapeSyntaxError, parse_shape, parse_size
from shapeful.algebra.size import MAX_TEXT, UNKNOWN, substitute
from shapeful.algebra.types import MAX_RANK


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("", ""),
        ("  n\t3\nh ", "n 3 h"),
        ("0 007 1_000", "0 7 1000"),
        ("_ _ignored rows=_", "_ _ rows=_"),
        ("... c", "... c"),
        ("*_ c", "... c"),
        ("*_rest c", "... c"),
        ("_*rest c", "... c"),
        ("_* c", "... c"),
        ("*batch c", "*batch c"),
        ("*#batch", "*#batch"),
        ("#*batch", "*#batch"),
        ("#n #3 #1 #n+1", "#n #3 1 #n+1"),
        ("Batch=n Channel=3", "Batch=n Channel=3"),
        ("#rows=n rows=#n lead=*batch", "rows=#n rows=#n lead=*batch"),
        ("in-channels=3 2d=n", "3 n"),
        ("1+n n*2 n-n (h+1)//2 h%2 n**2 -n+2*n", "n+1 2*n 0 (h+1)//2 h%2 n*n n"),
        ("min(t,8) max(2,3,1)", "min(t,8) 3"),
        ("in in+1 lambda*2 if//2", "in in+1 2*lambda if//2"),
        ("{heads} d//{heads} {k+1}", "{heads} d//{heads} {k}+1"),
        ("{self.width} {x.shape[-1]} {len(names)}", "{self.width} {x.shape[-1]} {len(names)}"),
        ("höhe 2*höhe", "höhe 2*höhe"),
    ],
)
def test_the_whole_syntax(text, canonical):
    assert Float[np.ndarray, text].dim_str == text.strip()
    assert parse_shape(text).shape_text(exact=True) == canonical
    assert parse_shape(canonical) == parse_shape(text)


def test_a_name_is_the_same_alone_and_in_an_expression():
    alone, doubled = parse_shape("\N{MICRO SIGN} 2*\N{MICRO SIGN}").shape
    assert doubled == 2 * alone


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("n, 3", "separate axes with spaces, not commas"),
        ("...n", "write `...` on its own, with spaces around it"),
        ("2 * h", "write each size with no spaces inside it, such as `2*h+1`"),
        ("h +1", "write each size with no spaces inside it, such as `2*h+1`"),
        ("a=b=3", 'write "a=b=3" as `Label=size`, such as `Channel=3`'),
        ("Channel=", 'write "Channel=" as `Label=size`, such as `Channel=3`'),
        ("##n", 'write `*` and `#` at most once in "##n"'),
        ("*4", "write a name after `*`, such as `*batch`"),
        ("*a ...", "write at most one of `*name` and `...`"),
        ("-1", "a size cannot be -1; write `_` for one that is not known"),
        ("h/2", "write `//` for division, since sizes are whole numbers"),
        ("h//0", "a size is divided by 0"),
        ("3x", '"3x" is not an expression such as `2*h+1`'),
        ("?n", '"?n" is not an expression such as `2*h+1`'),
        ("n#", "write `#` before the size, such as `#n`"),
        ("1.5", '"1.5" is not a size: use names, whole numbers,'),
        ("True+1", '"True" is not a size'),
        ("open('file')", "\"open('file')\" is not a size"),
        ("9" * 30, "a number is too large for a size"),
        ("n*2**60*2**60", "a number is too large for a size"),
    ],
)
def test_a_malformed_string_says_what_to_write(text, advice):
    with pytest.raises(ShapeSyntaxError, match=re.escape(f'Malformed shape "{text}": {advice}')):
        parse_shape(text)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("n " * (MAX_RANK + 1), f"more than {MAX_RANK} axes"),
        ("n " * 10**6, f"more than {MAX_RANK} axes"),
        ("n" * 10**6, f"longer than {MAX_TEXT} characters"),
        ("n+" * 10**6 + "1", f"longer than {MAX_TEXT} characters"),
        ("-" * (MAX_DEPTH + 1) + "n", f"nests more than {MAX_DEPTH} deep"),
        ("n+" * 900 + "1", f"nests more than {MAX_DEPTH} deep"),
        ("(" * 900 + "n" + ")" * 900, "is not an expression"),
    ],
    ids=range(7),
)
def test_limits_refuse_with_a_short_message(text, limit):
    with pytest.raises(ShapeSyntaxError, match=limit) as caught:
        parse_shape(text)
    assert len(str(caught.value)) < 300


def test_input_at_the_limits_is_read():
    assert parse_shape("n " * MAX_RANK).rank == MAX_RANK
    assert parse_size("+".join("n" * 50)) == parse_size("50*n")


@pytest.mark.parametrize("text", ["9**9**9**9", "2**_", "(a+b+c+d+e+f)**64", "((a+b)**64)**64"])
def test_a_size_that_would_explode_is_unknown(text):
    assert parse_size(text) is UNKNOWN


@pytest.mark.parametrize(
    ("text", "value"),
    [("2**n", 8), ("n**n", 27), ("(2**n)**n", 512), ("2**2**n", 256), ("99//2**(n-1)-2**n", 16)],
)
def test_a_power_waits_for_its_exponent(text, value):
    size = parse_size(text)
    assert size.vague and parse_size(str(size)) == size
    assert substitute(size, {"n": 3}) == value
    assert substitute(size, {"n": 10**9}) is UNKNOWN


def test_control_characters_do_not_reach_a_message():
    with pytest.raises(ShapeSyntaxError) as caught:
        parse_shape("n\x1b[2J\x00")
    assert str(caught.value).isprintable()


def expression(random, depth):
    if not depth or random.random() < 0.2:
        return random.choice(["n", "h", "in_", "1", "2", "3", "7"])
    a, b = expression(random, depth - 1), expression(random, depth - 1)
    forms = ["({}+{})", "({}-{})", "{}*{}", "({})//({})", "({})%({})", "min({},{})", "max({},{})"]
    return random.choice(forms).format(a, b)


def test_expressions_mean_what_they_mean_to_jaxtyping():
    random, compared = Random(0), 0
    for _ in range(300):
        text = expression(random, 3)
        values = {name: random.randint(1, 9) for name in ("n", "h", "in_")}
        try:
            size = substitute(parse_size(text), values)
        except ShapeSyntaxError:
            continue
        if isinstance(size, int) and 0 <= size < 10**6:
            array = np.broadcast_to(0.0, (*values.values(), size))
            with jaxtyped("context"), suppress(ZeroDivisionError):
                assert isinstance(array, Float[np.ndarray, f"n h in_ {text}"]), (text, values)
                compared += 1
    assert compared > 150


PIECES = [
    *"nh_*#?=+-/%(){}[],.:'\"\\ \t\n\x00\x1b\ud800é²٣0127@~<!",
    *["...", "//", "**", "min(", "max(", "len(", "in", "if", "lambda", "None", "1e9", "0x", "64"],
    *["9" * 19, "2**64", "{x}", "x.y", "f'", "await", "__kw", ":="],
]


def test_fuzzed_strings_raise_only_our_error(recwarn):
    random, read = Random(0), 0
    for _ in range(6000):
        text = random.choice(["", expression(random, 3)])
        for _ in range(random.randint(1, 6)):
            at = random.randint(0, len(text))
            text = text[:at] + random.choice(PIECES) + text[at + random.randint(0, 1) :]
        with suppress(ShapeSyntaxError):
            shape = parse_shape(text)
            read += 1
            assert parse_shape(shape.shape_text(exact=True)).rank == shape.rank, text
    assert read > 300
    assert not recwarn.list
