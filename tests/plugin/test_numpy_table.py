"""Every name in the NumPy table through mypy itself, against what NumPy really returns.

tests/numpy_calls shows that the table is right. This shows that each call reaches it.
"""

import os
import re
from collections import defaultdict
from itertools import islice
from string import ascii_letters

import numpy as np
from mypy.operators import op_methods, reverse_op_methods, unary_op_methods

from shapeful.algebra import dtypes
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.types import TensorType
from shapeful.libraries.numpy import NAMES, call
from tests.numpy_calls.draws import draw_call
from tests.numpy_calls.test_against_numpy import View, agrees, run
from tests.plugin.cases import run_mypy

DRAWS = int(os.environ.get("SHAPEFUL_DRAWS", "1"))
HEADER = """\
import copy
from pathlib import Path

import numpy as np
{}
"""
OPT_IN = "import jaxtyping as jt; from shapeful import reveal_shape"
LEGAL_BUT_SUSPECT = ("reshape-order", "outer-broadcast")
FORMS = {
    **{method: f"{{0}} {sign} {{1}}" for sign, method in op_methods.items()},
    **{
        reverse_op_methods[method]: f"{{1}} {sign} {{0}}"
        for sign, method in op_methods.items()
        if reverse_op_methods.get(method, "").startswith("__r")
    },
    **{f"__i{method[2:]}": f"{{0}} {sign}= {{1}}" for sign, method in op_methods.items()},
    **{method: f"{sign}{{0}}" for sign, method in unary_op_methods.items()},
    "__abs__": "abs({0})",
    "__divmod__": "divmod({0}, {1})",
    "__rdivmod__": "divmod({1}, {0})",
    "__copy__": "copy.copy({0})",
    "__getitem__": "{0}[{1}]",
    "__setitem__": "{0}[{1}] = {2}",
}


class Source:
    """One call as a function, whose parameters are the call's arrays."""

    def __init__(self, name, args, kwargs):
        self.parameters = ['shaped: jt.Bool[np.ndarray, "n"]']
        self.call = self.written(name, args, kwargs)

    def parameter(self, annotation):
        self.parameters.append(f"p{len(self.parameters)}: {annotation}")
        return f"p{len(self.parameters) - 1}"

    def value(self, value):
        if isinstance(value, np.ndarray):
            return self.parameter("jt." + View()(value).annotation("np.ndarray"))
        if isinstance(value, np.generic):
            return self.parameter(f"np.{value.dtype.name}")
        if isinstance(value, np.dtype):
            return f"np.dtype(np.{value.name})"
        if isinstance(value, type):
            return "np." * issubclass(value, np.generic) + value.__name__
        if isinstance(value, list | tuple):
            items = "".join(f"{self.value(item)}, " for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        return f"({value!r})".replace("PosixPath", "Path")

    def written(self, name, args, kwargs):
        owner, _, member = name.rpartition(".")
        texts = [*map(self.value, args), *(f"{k}={self.value(v)}" for k, v in kwargs.items())]
        if member == "__getitem__" and owner != "ndarray":
            return f"np.{owner}[{texts[0]}]"
        if member in FORMS:
            return FORMS[member].format(*texts)
        if owner == "ndarray":
            called = callable(getattr(np.ndarray, member))
            return f"{texts[0]}.{member}" + f"({', '.join(texts[1:])})" * called
        if owner.startswith("random."):
            return f"{self.parameter(f'np.{owner}')}.{member}({', '.join(texts)})"
        return f"np.{name}({', '.join(texts)})"


class Case:
    """A valid call, and for each array that it gives, NumPy's own and the table's type."""

    def __init__(self, name, args, kwargs, real):
        source = Source(name, args, kwargs)
        told = call(name, View()(args), {key: View()(each) for key, each in kwargs.items()})
        if name.endswith("__setitem__"):
            real, told = args[0], View()(args[0])
        self.name, self.results, first = name, {"r": (real, told)}, f"r = {source.call}"
        if re.match("ndarray.__(set|i(?!nvert))", name):
            self.results, first = {"p1": (real, told)}, source.call
        elif type(told) in (tuple, list) and told:
            self.results = {f"r{at}": pair for at, pair in enumerate(zip(real, told, strict=True))}
            first = f"{', '.join(self.results)}, = {source.call}"
        self.lines = [
            f"({', '.join(source.parameters)}) -> None:",
            f"    {first}",
            *(f"    reveal_shape({each})" for each in self.results),
        ]

    def faults(self, messages, refused_anyway):
        """The arguments hold each line's messages, with the plugin's shapes and without."""
        if refused_anyway[1]:
            return
        yield from (text for code, text in messages[1] if code not in LEGAL_BUT_SUSPECT)
        if messages[1]:
            return
        for (real, told), [(_, note), *_] in zip(self.results.values(), messages[2:], strict=True):
            shown = re.fullmatch(r'(\w+)\[np.ndarray, "(.*)"\]', note)
            if isinstance(told, TensorType) and (told.shape or len(told.dtype) == 1):
                wanted = told.annotation("np.ndarray")
                # NumPy's classes do not spell every family of dtypes.
                if not note.endswith(
                    wanted.lstrip(ascii_letters) if len(told.dtype) > 1 else wanted
                ):
                    yield f"{note}, but the table says {wanted}"
            if shown:
                tensor = parse_shape(shown[2]).with_dtype(dtypes.MARKERS[shown[1]])
                if not agrees(tensor, np.asarray(real), View(), exact=False):
                    yield f"{note}, but NumPy gives {View()(real)!r}"


def cases_of(name):
    for seed in range(DRAWS * 200):
        args, kwargs = draw_call(name, seed)
        real = run(name, args, kwargs)
        if not isinstance(real, Exception) and real is not NotImplemented:
            yield Case(name, args, kwargs, real)


def test_every_call_reaches_the_table(tmp_path):
    cases = [each for name in sorted(NAMES) for each in islice(cases_of(name), DRAWS)]
    text = "".join(f"def case_{at}" + "\n".join(each.lines) + "\n" for at, each in enumerate(cases))
    (tmp_path / "shaped.py").write_text(HEADER.format(OPT_IN) + text)
    # The same calls as they are checked without the plugin, since the stubs refuse a few.
    plain = re.sub(r'jt.\w+\[np.ndarray, ".*?"\]', "np.ndarray", text)
    (tmp_path / "plain.py").write_text(HEADER.format("reveal_shape = print") + plain)
    (tmp_path / "mypy.ini").write_text("[mypy]\nplugins = shapeful_mypy\n")
    messages = defaultdict(list)
    for file, line, *message in run_mypy(tmp_path, "shaped.py", "plain.py"):
        messages[file, line].append(message)
    wrong, first = [], HEADER.count("\n") + 1
    for case in cases:
        lines = range(first, first := first + len(case.lines))
        found = ([messages[file, at] for at in lines] for file in ("shaped.py", "plain.py"))
        wrong += [f"{case.lines[1].strip()}  {case.lines[0]}\n    {x}" for x in case.faults(*found)]
    assert not wrong, "\n".join(wrong)
