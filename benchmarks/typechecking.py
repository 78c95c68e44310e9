"""mypy's CPU time with the plugin, beside its time without."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import _pytest

from benchmarks.commands import cost_of, folder_with
from benchmarks.harness import Row, report
from benchmarks.programs import numpy_code, operator_code

_SETTINGS = "[mypy]\ncheck_untyped_defs = True\n"
_CONFIGS = {"with.ini": f"{_SETTINGS}plugins = shapeful_mypy\n", "without.ini": _SETTINGS}


def _plain_code() -> dict[str, str]:
    """Real code that has no arrays: pytest's own, less the module that handles NumPy's."""
    root = Path(_pytest.__file__).parent
    texts = {f"plain/{path.name}": path.read_text() for path in root.glob("*.py")}
    return {name: text for name, text in texts.items() if "from numpy import" not in text}


def _seconds(folder: Path, config: str, *, cold: bool) -> float:
    cache = folder / f".{config}.cache"
    if cold:
        shutil.rmtree(cache, ignore_errors=True)
    arguments = (f"--config-file={config}", f"--cache-dir={cache}", ".")
    return cost_of(folder, "mypy", *arguments, may_find_errors=True).cpu_seconds


def _compare(work: str, files: dict[str, str], goal: float) -> Iterator[Row]:
    with folder_with(files | _CONFIGS) as folder:
        for cold in (True, False):
            rounds = range(2 if cold else 5)
            times = [[_seconds(folder, each, cold=cold) for each in _CONFIGS] for _ in rounds]
            ours, peer = map(min, zip(*times, strict=True))
            label = f"{'Cold' if cold else 'Warm'} mypy, {work}"
            yield Row(label, "mypy without the plugin", ours, peer, goal if cold else 1.1)


def measure() -> Iterator[Row]:
    yield from _compare("10,000 operator calls", {"dense.py": operator_code(10_000)}, 1.25)
    yield from _compare("3,000 lines of NumPy", {"arrays.py": numpy_code(100)}, 1.25)
    yield from _compare("code without arrays", _plain_code(), 1.03)


if __name__ == "__main__":
    report(measure())
