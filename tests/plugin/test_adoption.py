"""Code that has nothing to do with Tensors checks with the plugin as it does without."""

from textwrap import dedent

import pytest

from tests.plugin.cases import configure, run_mypy
from tools.check_adoption import compare

OTHER_ARRAYS = """
    from collections.abc import Callable
    from dataclasses import dataclass
    from typing import Any, Generic, TypeAlias, TypeVar, cast

    import jaxtyping as jt
    import numpy as np
    from jaxtyping import AbstractDtype, Float, Float32, Int, Key, PyTree, Shaped, jaxtyped

    T = TypeVar("T")

    class Array:
        shape: tuple[int, ...]
        def __matmul__(self, other: "Array") -> "Array": return self

    class Foreign:
        def __array__(self) -> np.ndarray: return np.zeros(1)

    def mixed(x: Foreign, y: Float32[np.ndarray, "n"]) -> None:
        reveal_type(x + y)

    class Box(Generic[T]): ...

    class Bytes(AbstractDtype):
        dtypes = ["uint8", "int8"]

    Image = Float[Array, "c h w"]
    Batch: TypeAlias = Float[Image, "*b"]
    Either = Float[Array, "n m"] | Int[Array, "n m"]

    @dataclass
    class State:
        x: Float[Array, "n d"]
        key: Key[Array, ""] | None = None

    @jaxtyped(typechecker=None)
    def product(a: Float[Array, "n k"], b: jt.Float32[Array, "k m"]) -> Float[Array, "n m"]:
        return a @ b

    def same(x: Shaped[T, "..."]) -> Shaped[T, "..."]:
        return x

    def uses(x: Batch, y: Either, z: Float["Array", " n"], box: Int[Box[str], "a b"]) -> None:
        reveal_type((x, y, z, box, same(1), product(z, x), State(x).key))
        reveal_type(cast(Float[Array, "a b"], 1))
        product(x, "text")
        x.missing

    def loose(x: Float[Any, "a b"], f: Callable[[Image], list[Image]], n: Float[float, ""]) -> int:
        reveal_type((x, f, n))
        return f(x)

    def odd_strings(x: Float[Array, "a-b {self.n+1} min(a,b) ?k #*c"]) -> Float32[Array, "a ... b"]:
        return x

    def trees(tree: PyTree[Float[Array, "?n d"], "T"], plain: PyTree[int]) -> None:
        reveal_type((tree, plain))

    def custom(x: Bytes[Array, "h w"]) -> None:
        reveal_type(x)

    def tests(x: object) -> None:
        if isinstance(x, Image):
            reveal_type(x)
"""
NOT_OPTED_IN = """
    import numpy as np

    import other_arrays

    def plain(x: np.ndarray[tuple[int, int], np.dtype[np.float32]]) -> None:
        reveal_type((x.T, x[0], x.shape, x.sum(), x / 2, np.zeros((2, 3)), [2] * x, list(x)))
        reveal_type(np.moveaxis(x, 0, 1))
        np.zeros(2) + np.zeros(3)
        reveal_type(((len(x),) * 2, len(x) ** 30, 2 ** -len(x), list(zip(x, x.shape))))
        x.missing
"""
REASSIGNED = """
    from typing import Any

    import jaxtyping
    import numpy as np

    def summary() -> dict[str, object]: return {}
    def pair() -> tuple[dict[str, Any], int]: return {}, 1

    def display(known: bool) -> dict[str, object]:
        if known:
            found = summary()
        else:
            found = {"name": None, "valid": False}
        return found

    def unpacked(into: dict[str, dict[str, str]]) -> None:
        try:
            found, _ = pair()
        except OSError:
            found = {"installed": False, "error": [1]}
        into["key"] = found

    def silenced(items: list[int], again: bool) -> list[int]:
        if again:
            items = ["a"]  # type: ignore
        return items

    def untyped(value, other: str | int) -> None:
        value = str(value)
        value.replace(other, "")

    def flagged_above_a_body(value) -> None:
        value = str(value)
        count: int
        for count in ["a"]:
            print(value)

    def flagged_as_before(known: bool) -> None:
        found = summary()
        found.missing
        found = {"name": None}
"""
MISTAKEN = """
    import jaxtyping
    import numpy as np

    def scalar(again: bool) -> int:
        found = 1
        if again:
            found = "a"
        return found

    def display(again: bool) -> list[int]:
        found = [1]
        if again:
            found = ["a"]
        return found
"""


def test_other_code_checks_as_before(tmp_path):
    (tmp_path / "other_arrays.py").write_text(dedent(OTHER_ARRAYS))
    (tmp_path / "not_opted_in.py").write_text(dedent(NOT_OPTED_IN))
    (tmp_path / "reassigned.py").write_text(dedent(REASSIGNED))
    runs = []
    for plugins in ("", "shapeful_mypy"):
        configure(tmp_path, plugins)
        runs.append(run_mypy(tmp_path, "other_arrays.py", "not_opted_in.py", "reassigned.py"))
    assert {"arg-type", "attr-defined", "return-value"} <= {code for _, _, code, _ in runs[0]}
    assert runs[1] == runs[0]


def test_a_wrong_reassignment_is_flagged_where_the_variable_is_used(tmp_path):
    (tmp_path / "mistaken.py").write_text(dedent(MISTAKEN))
    configure(tmp_path)
    found = [(line, code) for _, line, code, _ in run_mypy(tmp_path, "mistaken.py")]
    assert found == [(9, "return-value"), (15, "return-value")]


@pytest.mark.slow
def test_the_tool_lists_only_new_errors(tmp_path):
    package = tmp_path / "site/package"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("import numpy as np\nnp.zeros(2) + np.zeros(3)\nlen(1)\n")
    report = compare([package], tmp_path / "copy")
    assert (report.lines, report.before, report.from_redefinition) == (3, 1, {})
    assert list(report.new) == [("package/__init__.py", 2)]
