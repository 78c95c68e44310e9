"""Plant every small mistake in the examples, and count how many of those that fail are caught.

    python -m tools.mutate_examples [EXAMPLE ...]

Mutants come from the syntax tree, not from a list. Annotations are left as they are, and so is the
code that only reads the command line or loads weights. A mutant fails if it raises on small inputs
whose sizes all differ. The run and the analysis get the same small random weights, from a
temporary copy of Hugging Face's cache. The text pipeline's encoder is real, and is downloaded.
"""

import argparse
import ast
import copy
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, Final, NamedTuple

import numpy as np

import shapeful as sf
from shapeful.analysis.report import Abandoned, Finding
from shapeful.project import Project
from shapeful.workspace.environment import search_path
from tools import example_inputs as inputs

EXAMPLES: Final = Path(__file__).parent.parent / "examples"
GOAL: Final = 0.95
WITHOUT_THE_HUB: Final = """
[mypy-huggingface_hub.*,onnxruntime.*]
follow_imports = skip
ignore_missing_imports = True
"""
"""For mypy.ini. The first would take most of mypy's time, and the second has no types."""
_NOT_RUN: Final = ("main", "pretrained", "untrained", "tokenizer_of")
_OTHER_DTYPE: Final = {"float32": "float64", "int64": "int32"}
_BY_MYPY: Final = "an ordinary type error"
_FLAGS: Final = ("keepdims", "transA", "transB")


class Mutant(NamedTuple):
    example: str
    kind: str
    line: int
    change: str
    source: str


Result = tuple[Mutant, str | None, set[str]]
"""With what it raises when it runs, and the codes of the errors that the analysis finds."""


def _swaps(items: list[ast.expr]) -> Iterator[list[ast.expr]]:
    for at in range(len(items) - 1):
        yield [*items[:at], items[at + 1], items[at], *items[at + 2 :]]


def _changed(node: ast.AST, **fields: object) -> ast.AST:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def _changes(node: ast.AST, within: str) -> Iterator[tuple[str, ast.AST]]:
    """Each kind of mistake that can be made in the node, with the node that makes it."""
    match node:
        case ast.Constant(value=bool(flag)):
            if within in _FLAGS:
                yield "axis", ast.Constant(not flag)
        case ast.Constant(value=int()) | ast.UnaryOp(operand=ast.Constant(value=int())):
            kind = {"axis": "axis", "axes": "axis", "perm": "perm", "transpose": "perm"}
            for step in (-1, 1):
                yield kind.get(within, "size"), ast.Constant(ast.literal_eval(node) + step)
        case ast.Attribute(attr=name) if name in _OTHER_DTYPE:
            yield "dtype", _changed(node, attr=_OTHER_DTYPE[name])
        case ast.Attribute(attr="T", value=array):
            yield "perm", array
        case ast.Tuple(elts=items):
            for swapped in _swaps(items):
                yield "perm" if within == "perm" else "swap", _changed(node, elts=swapped)
        case ast.Call(func=callee, args=arguments):
            permutes = isinstance(callee, ast.Attribute) and callee.attr == "transpose"
            for swapped in _swaps(arguments):
                yield "perm" if permutes else "swap", _changed(node, args=swapped)
        case ast.BinOp(left=left, op=ast.MatMult(), right=right):
            yield "swap", _changed(node, left=right, right=left)


def _places(node: ast.AST, within: str = "") -> Iterator[tuple[ast.expr, str]]:
    """Each expression, with the keyword or the method that it is passed to."""
    if isinstance(node, ast.expr):
        yield node, within
    skipped: list[object] = []
    match node:
        case ast.keyword(arg=str(name)) | ast.Call(func=ast.Attribute(attr=name)):
            within = name
        case ast.Subscript():
            within = ""
        case ast.AnnAssign(annotation=annotation):
            skipped = [annotation]
        case ast.UnaryOp(operand=ast.Constant() as number):
            skipped = [number]
    for child in ast.iter_child_nodes(node):
        if child not in skipped:
            yield from _places(child, within)


def mutants(example: str, source: str) -> Iterator[Mutant]:
    tree = ast.parse(source)
    statements: list[ast.stmt] = [
        each
        for each in tree.body
        if isinstance(each, ast.Assign) and not isinstance(each.value, ast.Subscript)
    ]
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef) and function.name not in _NOT_RUN:
            statements += function.body
    for node, within in (place for each in statements for place in _places(each)):
        for kind, new in _changes(node, within):
            if ast.dump(new) != ast.dump(node):
                change = f"{ast.unparse(node)}  ->  {ast.unparse(new)}"
                whole = ast.unparse(copy.deepcopy(tree, {id(node): new}))
                yield Mutant(example, kind, node.lineno, change, whole)


def _load(source: str) -> Any:
    module = sys.modules["mutant"] = ModuleType("mutant")
    exec(source, vars(module))
    return module


def _original(example: str) -> str:
    return (EXAMPLES / f"{example}.py").read_text()


def _runs() -> dict[str, Callable[[Any], object]]:
    """How to run all of each example's code. The first run leaves the files that it reads."""
    ids = np.arange(1, 36).reshape(5, 7)
    pixels = np.zeros((37, 70, 3), np.uint8)

    @cache
    def weights(example: str) -> inputs.Weights:
        return inputs.publish(example, _load(_original(example)).REPOSITORY)

    @cache
    def exported(example: str, network: str, file: str) -> sf.Model:
        wide = inputs.gpt2_weights(d=768) if example == "gpt2" else weights(example)
        sf.export(getattr(_load(_original(example)), network)(wide), file)
        return sf.Model(file)

    @cache
    def encoder() -> tuple[sf.Model, Any]:
        example = _load(_original("text_pipeline"))
        model = sf.Model(inputs.borrow(example.ENCODER, "onnx/model.onnx"))
        return model, example.tokenizer_of(example.ENCODER)

    def image_pipeline(example: Any) -> None:
        example.classify(exported("resnet18", "ResNet18", "resnet18.onnx").session, pixels)
        example.detections(np.ones((1, 84, 11), np.float32))

    def text_pipeline(example: Any) -> None:
        example.embed(*encoder(), ["One", "Two words", "Here are three"])
        example.generate(exported("gpt2", "GPT2", "distilgpt2.onnx"), ids, 2)

    def resnet18(example: Any) -> None:
        example.pretrained = lambda: weights("resnet18")
        example.ResNet18(example.pretrained())(sf.ones((5, 3, 37, 70)))
        example.classify(sf.tensor(pixels))

    def minilm(example: Any) -> None:
        example.pretrained = lambda: weights("minilm")
        example.embed(sf.tensor(ids))

    def smollm2(example: Any) -> None:
        model = example.SmolLM2(inputs.smollm2_config(), weights("smollm2"))
        list(example.generate(model, sf.tensor(ids), model.empty_cache(5), 2))

    return {
        "resnet18": resnet18,
        "gpt2": lambda m: list(m.generate(m.GPT2(weights("gpt2")), sf.tensor(ids), 2)),
        "minilm": minilm,
        "unet": lambda m: m.UNet(m.untrained(classes=7))(sf.ones((5, 3, 36, 44))),
        "smollm2": smollm2,
        "image_pipeline": image_pipeline,
        "text_pipeline": text_pipeline,
    }


def _failure(run: Callable[[Any], object], source: str) -> str | None:
    try:
        run(_load(source))
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


class _Caught(Abandoned):
    """Ends an analysis at its first errors, whose codes it holds."""


def _stop_at_errors(findings: Iterable[Finding]) -> None:
    if codes := {each.code for each in findings} - {"", "unknown-shape"}:
        raise _Caught(*codes)


def _error_codes(project: Project, source: str) -> set[str]:
    path = Path("mutant.py").absolute()
    project.changed([path], {str(path): source})
    try:
        _stop_at_errors(project.analyse(path, listener=_stop_at_errors).findings)
    except _Caught as caught:
        return set(caught.args)
    return set()


def _results(example: str, run: Callable[[Any], object]) -> Iterator[Result]:
    source, folder = _original(example), Path.cwd()
    run(_load(source))
    project = Project(search_path(folder), root=folder)
    if _error_codes(project, source):
        raise RuntimeError(f"{example} is flagged as it is, so its mutants would say nothing")
    for each in mutants(example, source):
        yield each, _failure(run, each.source), _error_codes(project, each.source)


def _add_type_errors(results: list[Result]) -> None:
    """A swap of a dict and a string is mypy's to find. It sees only the mutants that escaped."""
    escaped = [(each, found) for each, failure, found in results if failure and not found]
    Path("escaped").mkdir()
    sources = [each.source for each, _ in escaped]
    originals = [_original(name) for name in {each.example for each, _ in escaped}]
    for number, source in enumerate(sources + originals):
        Path(f"escaped/mutant_{number}.py").write_text(source)
    Path("mypy.ini").write_text(f"[mypy]\nstrict = True{WITHOUT_THE_HUB}")
    done = subprocess.run([sys.executable, "-m", "mypy", "escaped"], capture_output=True, text=True)
    for number in map(int, re.findall(r"mutant_(\d+)\.py:\d+: error", done.stdout)):
        if number >= len(escaped):
            raise RuntimeError(f"mypy flags an example as it is:\n{done.stdout}")
        escaped[number][1].add(_BY_MYPY)


def _report(results: list[Result]) -> float:
    for title, fails in (("Flagged, though they run", False), ("Escapes", True)):
        print(f"{title}:")
        for each, failure, found in results:
            if bool(failure) == fails != bool(found):
                print(f"  {each.example}.py:{each.line}: {each.change}")
                print(f"      {failure or ', '.join(sorted(found))}")
    counts: defaultdict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for group in (lambda each: each.example, lambda each: each.kind, lambda each: "all"):
        for each, failure, found in results:
            counts[group(each)][bool(failure), bool(found)] += 1
    print(f"\n{'':16}{'mutants':>8}{'fail':>8}{'caught':>8}{'share':>8}  flagged, though they run")
    for name, count in counts.items():
        caught, failing = count[True, True], count[True, True] + count[True, False]
        share = caught / max(failing, 1)
        print(f"{name:16}{count.total():8}{failing:8}{caught:8}{share:8.1%}{count[False, True]:8}")
    plain = sum(_BY_MYPY in found for _, _, found in results)
    print(f"\n{plain} were caught as ordinary type errors. Without them the share is", end=" ")
    print(f"{(caught - plain) / max(failing - plain, 1):.1%}.")
    return share


def main() -> int:
    runs = _runs()
    parser = argparse.ArgumentParser(description="Count the mutants that shapeful catches.")
    parser.add_argument("examples", nargs="*", metavar="EXAMPLE", help=", ".join(runs))
    chosen = parser.parse_args().examples or list(runs)
    if unknown := sorted(set(chosen) - set(runs)):
        parser.error(f"no example is called {unknown[0]}")
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ["HF_HUB_CACHE"] = os.path.abspath(inputs.HUB)
        results = [result for each in chosen for result in _results(each, runs[each])]
        _add_type_errors(results)
    return int(_report(results) < GOAL)


if __name__ == "__main__":
    sys.exit(main())
