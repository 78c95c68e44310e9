"""Timing two things side by side."""

import gc
import os
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# An installed package has its bytecode, so the commands that are timed should have it too.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Row(NamedTuple):
    """One comparison. `ours` and `peer` are in seconds."""

    work: str
    peer_name: str
    ours: float
    peer: float
    goal: float | None = None
    """The most that `ours / peer` should be."""
    in_bytes: bool = False
    """The two are amounts of memory instead."""


def side_by_side(*calls: Callable[[], object], rounds: int = 15, span: float = 0.02) -> list[float]:
    """Each call's best time. The rounds are interleaved, so that noise falls on all alike."""

    def timed(call: Callable[[], object], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    for call in calls:
        call()
    # Or each full collection would walk all the libraries that earlier benchmarks have loaded.
    gc.collect()
    gc.freeze()
    repeats = [max(1, round(span / timed(call, 1))) for call in calls]
    times = [list(map(timed, calls, repeats)) for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def _duration(seconds: float) -> str:
    scale, unit = next(p for p in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= p[0])
    return f"{seconds / (scale or 1e-6):.3g} {unit}"


def report(rows: Iterable[Row]) -> None:
    """Print a Markdown table."""
    print("| Work | Peer | Ours | Peer's | Ratio | Goal |\n|---|---|---|---|---|---|")
    for row in rows:
        ratio = row.ours / row.peer
        goal = "" if row.goal is None else f"{row.goal:.3g}" + ", missed" * (ratio > row.goal)
        ours, peer = (f"{x / 1e6:.0f} MB" if row.in_bytes else _duration(x) for x in row[2:4])
        cells = (row.work, row.peer_name, ours, peer, f"{ratio:.3g}")
        print("|", " | ".join((*cells, goal)), "|", flush=True)
