"""Shapes stated and mistakes found in four of torchvision's models, beside Pyrefly and torchtyc.

It times nothing, and runs on request: `python -m benchmarks.peers`. Each model gets an entry
function in a scratch copy of torchvision's folder. Real runs give the right answers.
"""

import ast
import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any, Final

from benchmarks.commands import folder_with

Shapes = dict[tuple[str, int], set[str]]
"""The shapes that a line assigns, such as "[2, 1000]", by its module and number."""

_MODELS: Final = {
    "resnet": "resnet18",
    "squeezenet": "squeezenet1_1",
    "mobilenetv2": "mobilenet_v2",
    "vision_transformer": "vit_b_32",
}
_FILES: Final = {module: f"torchvision/models/{module}.py" for module in _MODELS}
# The models are independent, so each round plants one mistake in all four.
_ROUNDS: Final = (
    {
        "resnet": ("conv2 = conv3x3(planes, planes)", "conv2 = conv3x3(inplanes, planes)"),
        "squeezenet": ("self.expand3x3(x))], 1", "self.expand3x3(x))], 2"),
        "mobilenetv2": ("self.stride == 1 and inp == oup", "self.stride == 1"),
        "vision_transformer": ("x.permute(0, 2, 1)", "x.permute(0, 1, 2)"),
    },
    {
        "resnet": ("torch.flatten(x, 1)", "torch.flatten(x, 2)"),
        "squeezenet": ("kernel_size=3, padding=1", "kernel_size=3"),
        "mobilenetv2": ("avg_pool2d(x, (1, 1))", "avg_pool2d(x, (2, 2))"),
        "vision_transformer": ("[batch_class_token, x], dim=1", "[batch_class_token, x], dim=2"),
    },
)
_FORWARD: Final = ("forward", "_forward_impl", "_process_input")
_JAXTYPING: Final = ('Float32[Tensor, "2 3 224 224"]', 'Float32[Tensor, "2 1000"]')
_PYREFLY: Final = ("Tensor[[2, 3, 224, 224]]", "Tensor[[2, 1000]]")
_ENTRY: Final = """from jaxtyping import Float32
from torch import Tensor
from torchvision.models.{0} import {1}

def entry(x: {2}) -> {3}:
    return {1}()(x)
"""
_CONTROL: Final = """from torch import Tensor, nn

def control(x: Tensor[[2, 3, 224, 224]]):
    reveal_type(nn.Conv2d(3, 8, 3)(x))
"""
_REAL_RUN: Final = """import builtins, importlib, json, sys, torch

def record(value):
    if isinstance(value, torch.Tensor):
        shapes.append((module, sys._getframe(1).f_lineno, str(list(value.shape))))

builtins.reveal_type, shapes, raised = record, [], []
torch.set_grad_enabled(False)
for module in sys.argv[1:]:
    try:
        importlib.import_module(f"jaxtyping_{module}").entry(torch.zeros(2, 3, 224, 224))
    except RuntimeError:
        raised.append(module)
print(json.dumps({"shapes": shapes, "raised": raised}))
"""


@contextmanager
def _project(models: Mapping[str, str]) -> Iterator[Path]:
    files = {"real_run.py": _REAL_RUN, "control.py": _CONTROL}
    files["pyrefly.toml"] = f"python-interpreter-path = {sys.executable!r}\n"
    for module, builder in _MODELS.items():
        files[f"jaxtyping_{module}.py"] = _ENTRY.format(module, builder, *_JAXTYPING)
        files[f"pyrefly_{module}.py"] = _ENTRY.format(module, builder, *_PYREFLY)
    with folder_with(files) as folder:
        for part in _installed("").glob("torchvision*"):
            shutil.copytree(part, folder / part.name)
        for module, source in models.items():
            (folder / _FILES[module]).write_text(source)
        yield folder


def _installed(path: str) -> Path:
    return Path(str(distribution("torchvision").locate_file(path)))


def _json_from(folder: Path, *arguments: str) -> Any:
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not done.stdout:
        raise RuntimeError(done.stdout[:2000] + done.stderr)
    return json.loads(done.stdout)


def _pyrefly(folder: Path, *files: str) -> Any:
    options = ("--output-format=json", "--min-severity=info")
    return _json_from(folder, "pyrefly", "check", *options, *files)["errors"]


def _revealing(source: str) -> str:
    """Ends each assignment of the forward methods with `reveal_type`, on the same line."""
    lines = source.split("\n")
    for method in ast.walk(ast.parse(source)):
        if isinstance(method, ast.FunctionDef) and method.name in _FORWARD:
            for node in ast.walk(method):
                if isinstance(node, ast.Assign | ast.AugAssign):
                    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                    first = target.elts[0] if isinstance(target, ast.Tuple) else target
                    lines[node.lineno - 1] += f"; reveal_type({ast.unparse(first)})"
    return "\n".join(lines)


def _print_exact_shapes(models: Mapping[str, str]) -> None:
    real: Shapes = defaultdict(set)
    stated: dict[str, Shapes] = {"shapeful": defaultdict(set), "Pyrefly": defaultdict(set)}
    with _project({module: _revealing(source) for module, source in models.items()}) as folder:
        control = str(_pyrefly(folder, "control.py"))
        assert "revealed type: Tensor[[2, 8, 222, 222]]" in control, "Pyrefly has no shape stubs"
        run = _json_from(folder, "real_run", *_MODELS)
        assert not run["raised"]
        for module, line, shape in run["shapes"]:
            real[module, line].add(shape)
        for note in _pyrefly(folder, *_FILES.values()):
            if found := re.fullmatch(r"revealed type: Tensor\[(\[.*\])\]", note["description"]):
                stated["Pyrefly"][Path(note["path"]).stem, note["line"]].add(found[1])
    with _project(models) as folder:
        for module in _MODELS:
            shown = _json_from(folder, "shapeful", "show", "--json", f"jaxtyping_{module}.py")
            for value in shown["values"]:
                shapes = {str(each["shape"]) for each in value["types"]}
                if value["name"] != "_":
                    stated["shapeful"][Path(value["file"]).stem, value["line"]] |= shapes
    for checker, lines in stated.items():
        exact = sum(lines[place] == shapes for place, shapes in real.items())
        print(f"{checker}: {exact} of {len(real)} assignments have their exact shapes")


def _reports(folder: Path) -> set[tuple[str, str, str]]:
    """Each report's checker, model and text."""
    entries = [f"jaxtyping_{module}.py" for module in _MODELS]
    traced = _json_from(folder, "torchtyc.cli", "check", "--format=json", "--timeout=300", *entries)
    assert traced["checked_functions"] == len(entries) and not traced["worker_error"], traced
    failures = [each for each in traced["diagnostics"] if each["severity"] == "error"]
    reports = set()
    for module, entry in zip(_MODELS, entries, strict=True):
        shown = _json_from(folder, "shapeful", "show", "--json", entry)
        reports |= {("shapeful", module, each["message"]) for each in shown["problems"]}
        errors = _pyrefly(folder, f"pyrefly_{module}.py", _FILES[module])
        reports |= {("Pyrefly", module, each["description"]) for each in errors}
        errors = [each for each in failures if module in each["path"]]
        reports |= {("torchtyc", module, each["message"]) for each in errors}
    return reports


def _print_mistakes_found(models: Mapping[str, str]) -> None:
    with _project(models) as folder:
        before = _reports(folder)
    for checker, module, text in sorted(before):
        print(f"  unmodified {module}, {checker}: {text.splitlines()[0]}")
    found = dict.fromkeys(("shapeful", "Pyrefly", "torchtyc"), 0)
    for mistakes in _ROUNDS:
        with _project({name: models[name].replace(*mistakes[name]) for name in models}) as folder:
            assert _json_from(folder, "real_run", *_MODELS)["raised"] == list(_MODELS)
            new = {(checker, module): text for checker, module, text in _reports(folder) - before}
        for (checker, module), text in sorted(new.items()):
            print(f"  {mistakes[module][1]}, {checker}: {text.splitlines()[0]}")
            found[checker] += 1
    for checker, count in found.items():
        print(f"{checker}: {count} of {len(_ROUNDS) * len(_MODELS)} mistakes found")


if __name__ == "__main__":
    packages = ("pyrefly", "pyrefly-torch-stubs", "torchtyc", "torch", "torchvision")
    print(", ".join(f"{package} {version(package)}" for package in packages))
    sources = {module: _installed(path).read_text() for module, path in _FILES.items()}
    _print_exact_shapes(sources)
    _print_mistakes_found(sources)
