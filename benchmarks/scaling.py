"""The analysis's time and memory on ten times the code, for each way in which code can grow."""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import indent

from benchmarks.commands import folder_with
from benchmarks.harness import Row, report
from benchmarks.programs import numpy_code
from shapeful.project import Project
from shapeful.workspace.environment import search_path

_HEAD = "import numpy as np\nfrom jaxtyping import Float32\n"
_ENTRY = 'def entry(x: Float32[np.ndarray, "n 8"], flags: list[bool]):\n'


def _body(step: str) -> Callable[[int], str]:
    """One function that repeats the step, in which `{n}` counts up."""
    return lambda count: (
        _HEAD + _ENTRY + indent("".join(step.format(n=n) for n in range(count)), "    ")
    )


def _chain(result: str) -> Callable[[int], str]:
    """Functions that each call the next, which is `{f}`."""

    def program(count: int) -> str:
        links = (f"def f{n}(x):\n    return {result.format(f=f'f{n + 1}')}\n" for n in range(count))
        return f"{_HEAD}{''.join(links)}def f{count}(x):\n    return x\n{_ENTRY}    return f0(x)\n"

    return program


PROGRAMS: dict[str, tuple[Callable[[int], str], int]] = {
    "functions": (numpy_code, 5),
    "lines in a function": (_body("y{n} = x + {n}\nx = y{n}.T.T\n"), 100),
    "try blocks": (_body("try:\n    y{n} = x + 1\nexcept ValueError:\n    y{n} = x\n"), 50),
    "branches": (_body("if flags[{n}]:\n    y{n} = x = x * 2\nelse:\n    y{n} = x[:, :1]\n"), 50),
    "early returns": (_body("y{n} = x + 1\nif flags[{n}]:\n    return y{n}\n"), 50),
    "loops": (_body("y{n} = x\nfor flag in flags:\n    y{n} = y{n} + x\n"), 50),
    "calls deep": (_chain("{f}(x + 1)"), 20),
    "doubling calls": (_chain("{f}(x) + {f}(x + 1)"), 10),
}


def _analyse(path: Path) -> float:
    gc.collect()
    start = time.process_time()
    found = Project(search_path(path.parent), root=path.parent).analyse(path).findings
    seconds = time.process_time() - start
    if problems := [each for each in found if each.code != "unknown-shape"]:
        raise RuntimeError(problems[:3])
    return seconds


def _peak_bytes(path: Path) -> int:
    tracemalloc.start()
    _analyse(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def measure() -> Iterator[Row]:
    for name, (program, count) in PROGRAMS.items():
        files = {"large.py": program(10 * count), "small.py": program(count)}
        with folder_with(files) as folder:
            paths = [folder / each for each in files]
            large, small = (min(_analyse(path) for _ in range(3)) for path in paths)
            work, peer = f"{10 * count:,} {name}", f"{count} of them"
            yield Row(f"Time, {work}", peer, large, small, 15)
            large, small = map(_peak_bytes, paths)
            yield Row(f"Memory, {work}", peer, large, small, 15, in_bytes=True)


if __name__ == "__main__":
    report(measure())
