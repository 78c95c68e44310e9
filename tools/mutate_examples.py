"""Plant every small mistake in the examples, and count how many of those that fail mypy catches.

    python -m tools.mutate_examples [EXAMPLE ...]

Mutants come from the syntax tree, not from a list. Annotations are left as they are, and so is the
code that only reads the command line or makes weights. A mutant fails if it raises on small inputs
whose sizes all differ. The pipelines run their real models, which are downloaded.
"""

import argparse
import ast
import copy
import os
import re
import runpy
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, Final, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download

import shapeful as sf
from shapeful.workspace.settings import CODES
from tools.example_inputs import gpt2_weights, minilm_weights, resnet18_weights

EXAMPLES: Final = Path(__file__).parent.parent / "examples"
GOAL: Final = 0.95
WITHOUT_THE_HUB: Final = "[mypy-huggingface_hub.*]\nfollow_imports = skip\n"
"""For mypy.ini. That package, and those it mentions, would take most of mypy's time."""
_NOT_RUN: Final = ("main", "pretrained", "untrained", "tokenizer_of")
_OTHER_DTYPE: Final = {"float32": "float64", "int64": "int32"}
_FLAGS: Final = ("keepdims", "transA", "transB")


class Mutant(NamedTuple):
    example: str
    kind: str
    line: int
    change: str
    source: str
    excerpt: str
    """The source without the bodies that the change cannot affect, which saves mypy's time."""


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
    if within == "expect" and isinstance(node, ast.Call):
        skipped = [*node.args[1:]]
    for child in ast.iter_child_nodes(node):
        if child not in skipped:
            yield from _places(child, within)


def _source(tree: ast.Module, replacements: dict[Any, Any]) -> str:
    return ast.unparse(copy.deepcopy(tree, {id(old): new for old, new in replacements.items()}))


def mutants(example: str, source: str) -> Iterator[Mutant]:
    tree = ast.parse(source)
    functions = [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)]
    owned: list[tuple[ast.FunctionDef | None, ast.stmt]] = [
        (None, each)
        for each in tree.body
        if isinstance(each, ast.Assign) and not isinstance(each.value, ast.Subscript)
    ]
    owned += [(f, each) for f in functions if f.name not in _NOT_RUN for each in f.body]
    empty = ast.parse("raise NotImplementedError").body
    for owner, statement in owned:
        others = {
            each: _changed(each, body=empty)
            for each in functions
            if each.name in _NOT_RUN or owner not in (each, None)
        }
        for node, within in _places(statement):
            for kind, new in _changes(node, within):
                if ast.dump(new) != ast.dump(node):
                    change = f"{ast.unparse(node)}  ->  {ast.unparse(new)}"
                    whole, excerpt = _source(tree, {node: new}), _source(tree, others | {node: new})
                    yield Mutant(example, kind, node.lineno, change, whole, excerpt)


def _load(path: Path) -> Any:
    return SimpleNamespace(**runpy.run_path(str(path)))


def _runs(folder: Path) -> dict[str, Callable[[Any], object]]:
    """How to run all of each example's code."""
    ids = np.arange(1, 36).reshape(5, 7)
    pixels = np.zeros((37, 70, 3), np.uint8)
    resnet, gpt2, minilm = map(cache, (resnet18_weights, gpt2_weights, minilm_weights))

    @cache
    def exported(name: str, network: str, stub: str, model: str) -> Any:
        example = _load(EXAMPLES / f"{name}.py")
        sf.export(getattr(example, network)(example.pretrained()), folder / f"{name}.onnx")
        return getattr(_load(EXAMPLES / f"{stub}_stub.py"), model)(folder / f"{name}.onnx")

    @cache
    def encoder() -> tuple[Any, Any]:
        example, name = _load(EXAMPLES / "text_pipeline.py"), "Xenova/all-MiniLM-L6-v2"
        return example.MiniLM(hf_hub_download(name, "onnx/model.onnx")), example.tokenizer_of(name)

    def image_pipeline(example: Any) -> None:
        example.classify(exported("resnet18", "ResNet18", "resnet18", "ResNet18"), pixels)
        example.detections(np.ones((1, 84, 11), np.float32))

    def text_pipeline(example: Any) -> None:
        example.embed(*encoder(), ["One", "Two words", "Here are three"])
        example.generate(exported("gpt2", "GPT2", "distilgpt2", "DistilGPT2"), ids, 2)

    def resnet18(example: Any) -> None:
        model = example.ResNet18(resnet())
        model(sf.ones((5, 3, 37, 70)))
        example.classify(model, sf.tensor(pixels))

    return {
        "resnet18": resnet18,
        "gpt2": lambda m: list(m.generate(m.GPT2(gpt2()), sf.tensor(ids), 2)),
        "minilm": lambda m: m.MiniLM(minilm())(sf.tensor(ids), sf.ones(ids.shape, np.int64)),
        "unet": lambda m: m.UNet(m.untrained(classes=7))(sf.ones((5, 3, 36, 44))),
        "image_pipeline": image_pipeline,
        "text_pipeline": text_pipeline,
    }


def _failure(run: Callable[[Any], object], source: str, path: Path) -> str | None:
    path.write_text(source)
    try:
        run(_load(path))
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


def _error_codes(sources: list[str], folder: Path) -> list[set[str]]:
    """What mypy reports in each source, in one run."""
    folder.mkdir()
    for number, source in enumerate(sources):
        (folder / f"mutant_{number}.py").write_text(source)
    settings = f"[mypy]\nstrict = True\nplugins = shapeful_mypy\n{WITHOUT_THE_HUB}"
    (folder / "mypy.ini").write_text(settings)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--cache-dir", os.devnull, "."],
        cwd=folder,
        env={**os.environ, "MYPYPATH": str(EXAMPLES)},
        capture_output=True,
        text=True,
    )
    if done.returncode > 1:
        raise RuntimeError(done.stdout + done.stderr)
    found = defaultdict(set)
    for name, code in re.findall(r"^mutant_(\d+)\.py:\d+: error: .*\[(.+)\]$", done.stdout, re.M):
        found[int(name)].add(code)
    return [found[number] for number in range(len(sources))]


def _report(results: list[tuple[Mutant, str | None, set[str]]]) -> float:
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
    ours = set(CODES)
    plain = sum(bool(failure and found and not found & ours) for _, failure, found in results)
    print(f"\n{plain} were caught as ordinary type errors. Without them the share is", end=" ")
    print(f"{(caught - plain) / max(failing - plain, 1):.1%}.")
    return share


def main() -> int:
    sys.path.insert(0, str(EXAMPLES))
    with TemporaryDirectory() as name:
        folder = Path(name)
        runs = _runs(folder)
        parser = argparse.ArgumentParser(description="Count the mutants that mypy catches.")
        parser.add_argument("examples", nargs="*", metavar="EXAMPLE", help=", ".join(runs))
        chosen = parser.parse_args().examples or list(runs)
        if unknown := sorted(set(chosen) - set(runs)):
            parser.error(f"no example is called {unknown[0]}")
        originals = [(EXAMPLES / f"{each}.py").read_text() for each in chosen]
        for each in chosen:
            runs[each](_load(EXAMPLES / f"{each}.py"))
        planted = [each for pair in zip(chosen, originals, strict=True) for each in mutants(*pair)]
        found = _error_codes([*(each.excerpt for each in planted), *originals], folder / "checked")
        if any(found[len(planted) :]):
            raise RuntimeError("mypy flags an example as it is, so its mutants would say nothing")
        failures = [_failure(runs[m.example], m.source, folder / "mutant.py") for m in planted]
    return int(_report(list(zip(planted, failures, found, strict=False))) < GOAL)


if __name__ == "__main__":
    sys.exit(main())
