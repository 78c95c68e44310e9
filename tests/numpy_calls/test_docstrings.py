"""The examples in NumPy's own docstrings: what the analysis says of each, against a real run."""

import ast
import contextlib
import doctest
import io
import re
import warnings

import numpy as np
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.size import Variadic
from shapeful.project import Project

OWNERS = {
    "np": np,
    "linalg": np.linalg,
    "fft": np.fft,
    "random": np.random,
    "Generator": np.random.Generator,
    "ndarray": np.ndarray,
    "stride_tricks": np.lib.stride_tricks,
}
OUTSIDE = re.compile(
    r"http|plt\b|matplotlib|\bos\.|ctypes|np\.(set|test|info|show_)|memmap|tempfile"
)
"""Examples that reach beyond their own variables."""


def statements(docstring):
    """With a name for the value of each expression."""
    for example in doctest.DocTestParser().get_examples(docstring):
        with contextlib.suppress(SyntaxError):
            for node in ast.parse(example.source).body:
                if not OUTSIDE.search(example.source) and doctest.SKIP not in example.options:
                    yield "value = " * isinstance(node, ast.Expr) + ast.unparse(node)


def real_run(docstring):
    """The statements that ran, and what each line left in the variables."""
    lines, left, variables = ["import numpy as np"], {}, {"np": np}
    for statement in statements(docstring):
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
            exec(statement, variables)
            if "\n" not in statement:
                left[len(lines) + 1] = {name: described(x) for name, x in variables.items()}
            lines += statement.splitlines()
    return "\n".join(lines), left


def described(value):
    is_array = isinstance(value, np.ndarray | np.generic)
    return (value.dtype.name, value.shape) if is_array else type(value).__name__


def fits(tensor, real):
    if isinstance(real, str):
        # An array of which nothing is known claims nothing.
        return tensor.dtype == dtypes.ANY and all(type(size) is Variadic for size in tensor.shape)
    dtype, shape = real
    sizes = list(tensor.shape)
    if (at := tensor.variadic_at) is not None:
        sizes[at : at + 1] = [None] * (len(shape) - len(sizes) + 1)
    return (
        (dtype in tensor.dtype or tensor.dtype == dtypes.ANY)
        and len(sizes) == len(shape)
        and all(type(size) is not int or size == n for size, n in zip(sizes, shape, strict=True))
    )


@pytest.mark.parametrize("owner", OWNERS)
def test_no_wrong_type_and_no_false_error(owner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project, wrong, exact, arrays = Project([], root=tmp_path), [], 0, 0
    members = {name: x for name, x in vars(OWNERS[owner]).items() if name[0] != "_"}
    for name in sorted(
        name for name, member in members.items() if not isinstance(member, type(np))
    ):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            source, left = real_run(str(members[name].__doc__))
        path = tmp_path / f"example_{name}.py"
        path.write_text(source)
        report, lines = project.analyse(path), source.splitlines()
        wrong += [
            f"{name}: {lines[each.span.line - 1]}: {each.message}"
            for each in report.findings
            if each.code != "unknown-shape"
        ]
        arrays += sum(
            type(each.get("value")) is tuple and "value =" in lines[n - 1]
            for n, each in left.items()
        )
        for site in report.values:
            real = left.get(site.line, {}).get(site.name)
            types = [each.type for each in site.types] if real else []
            if types and not any(fits(each, real) for each in types):
                wrong.append(f"{name}: {lines[site.line - 1]}: {site.types[0]}, but it is {real}")
            exact += site.name == "value" and any(
                (*each.dtype, each.shape) == real for each in types
            )
    assert wrong == []
    assert exact > arrays / 2
    print(f"{owner}: {exact} of {arrays} exact")
