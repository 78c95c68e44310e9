"""The analysis infers the shapes and dtypes of ONNX's own operator tests."""

import re
from collections import defaultdict

import numpy as np
import onnx
import pytest

from shapeful import op
from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.types import TensorType
from shapeful.errors import TensorTypeError
from shapeful.rules import find_operator
from shapeful.rules.schema import find_schema
from tests.node_cases import node_cases
from tests.plugin.cases import run_check

DATA_DEPENDENT = {
    "Compress", "ImageDecoder", "Loop", "NonMaxSuppression", "NonZero", "StringNormalizer",
    "StringSplit", "Unique",
}  # fmt: skip
HEADER = """\
from math import inf, nan
from typing import Any

import ml_dtypes
import numpy as np

import shapeful as sf
from shapeful import Tensor, op, reveal_shape

opaque: Any
"""


def type_of(array):
    name = "string" if array.dtype.kind in "OU" else array.dtype.name
    return TensorType(dtypes.BY_NAME[name], array.shape)


def annotation(value):
    return "list[Tensor]" if isinstance(value, list) else f"sf.{type_of(value).annotation()}"


def literal(array):
    data = repr(array.tolist())
    if array.dtype in (np.int64, np.float32, np.bool_, np.object_):
        return data
    home = "np" if hasattr(np, array.dtype.name) else "ml_dtypes"
    return f"sf.tensor({data}, {home}.{array.dtype.name})"


def function_of(case):
    """Its source, without the name."""
    operator = find_operator(case.op_type, case.domain, case.opset)
    parameters, arguments = [], []

    def parameter(value):
        parameters.append(f"x{len(parameters)}: {annotation(value)}")
        return f"x{len(parameters) - 1}"

    for index, value in enumerate(case.inputs):
        if isinstance(value, list) and value:
            arguments.append(f"[{', '.join(map(parameter, value))}]")
        elif isinstance(value, np.ndarray) and value.size <= 16 and operator.reads_value(index):
            arguments.append(literal(value))
        else:
            arguments.append("None" if value is None else parameter(value))
    for name, value in case.attributes.items():
        if isinstance(value, onnx.TensorProto):
            text = parameter(onnx.numpy_helper.to_array(value))
        else:
            text = repr(value) if isinstance(value, int | float | str | tuple) else "opaque"
        arguments.append(f"{name}={text}")
    function = getattr(op.ml if case.domain else op, case.op_type, None)
    if function and operator.schema == find_schema(case.op_type, case.domain):
        callee = f"op.{'ml.' if case.domain else ''}{case.op_type}"
    else:
        function, callee = None, "sf.call_op"
        arguments = [repr(case.op_type), *arguments, f"opset={case.opset}, domain={case.domain!r}"]
    count = len(case.expected)
    if function is None or "outputs" in function.__annotations__:
        arguments.append(f"outputs={count}")
    lines = [f"({', '.join(parameters)}) -> None:", f"y = {callee}({', '.join(arguments)})"]
    for index, wanted in enumerate(case.expected):
        output = "y" if count == 1 and case.op_type != "Split" else f"y[{index}]"
        items = [f"[{at}]" for at in range(len(wanted))] if isinstance(wanted, list) else [""]
        lines += [f"reveal_shape({output}{item})" for item in items if wanted is not None]
    return "\n    ".join(lines) + "\n"


def verdict_on(note, array):
    found = re.fullmatch(r'(\w+)\[Tensor, "(.*)"\]', note)
    if not found:
        return "vague"
    revealed, wanted = parse_shape(found[2]).with_dtype(dtypes.MARKERS[found[1]]), type_of(array)
    try:
        Binding().match([("the output", revealed, wanted)])
    except TensorTypeError:
        return "wrong"
    return "exact" if revealed[:2] == wanted[:2] else "vague"


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """For each verdict, the cases that get it, with what was said."""
    cases = [case for case in node_cases() if case.domain in ("", "ai.onnx.ml")]
    sources = {case.name: function_of(case) for case in cases}
    text, lines = HEADER, {}
    for number, source in enumerate(dict.fromkeys(sources.values())):
        first = text.count("\n") + 1
        lines[source] = range(first, first + source.count("\n"))
        text += f"def case_{number}{source}"
    folder = tmp_path_factory.mktemp("nodes")
    (folder / "nodes.py").write_text(text)
    said = defaultdict(list)
    # Some of the tests do permute sizes with Reshape.
    for _, line, code, message in run_check(folder, "--ignore=reshape-order", "nodes.py"):
        said[line].append((code, message))
    found = defaultdict(dict)
    for case in cases:
        messages = [each for line in lines[sources[case.name]] for each in said[line]]
        wanted = [each if isinstance(each, list) else [each] for each in case.expected]
        arrays = [each for output in wanted for each in output if each is not None]
        if any(code for code, _ in messages) or len(messages) != len(arrays):
            verdict = "flagged"
        else:
            each = set(map(verdict_on, (note for _, note in messages), arrays))
            verdict = "wrong" if "wrong" in each else "vague" if "vague" in each else "exact"
        if verdict in ("exact", "vague") and case.op_type in DATA_DEPENDENT:
            verdict = "data-dependent"
        found[verdict][case.name] = messages
    print({verdict: len(cases) for verdict, cases in found.items()})
    return found


def test_none_is_flagged(verdicts):
    assert not verdicts["flagged"]


def test_none_is_wrong(verdicts):
    assert not verdicts["wrong"]


def test_99_in_100_are_exact(verdicts):
    exact, vague = len(verdicts["exact"]), len(verdicts["vague"])
    assert exact > 1200
    assert exact >= 0.99 * (exact + vague), verdicts["vague"]
