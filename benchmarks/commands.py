"""Timing whole commands on files in a scratch folder."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Other work on the machine disturbs this less."""


@contextmanager
def folder_with(files: Mapping[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        for path, text in files.items():
            Path(name, path).parent.mkdir(exist_ok=True)
            Path(name, path).write_text(text)
        yield Path(name)


def cost_of(folder: Path, program: str, *arguments: str, may_find_errors: bool = False) -> Cost:
    """Run a program that is installed beside this Python."""
    command = [str(Path(sys.executable).with_name(program)), *arguments]
    variables = os.environ | {"XDG_CACHE_HOME": str(folder / ".cache")}
    before, start = _cpu_seconds(), time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    cost = Cost(time.perf_counter() - start, _cpu_seconds() - before)
    if done.returncode not in (0, may_find_errors) or "a bug in it" in done.stdout:
        raise RuntimeError(done.stdout[:2000] + done.stderr)
    return cost


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
