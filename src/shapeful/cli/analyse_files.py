"""Getting the results for many files: from the cache, or else on all cores."""

import gc
import os
import signal
import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Final

from shapeful.errors import ModelError
from shapeful.workspace.checkers import Checkers
from shapeful.workspace.results import Result

_BYTES_PER_PROCESS: Final = 50_000
"""Less source than this is checked sooner than another process starts."""
_BATCHES_PER_PROCESS: Final = 16

_worker_checkers: Checkers


def analyse_files(files: Sequence[str], checkers: Checkers, jobs: int | None) -> dict[str, Result]:
    """The files are named by absolute paths."""
    results = {file: found for file in files if (found := checkers.of(file).recall(file))}
    stale = [file for file in files if file not in results]
    worthwhile = min(len(stale), sum(map(os.path.getsize, stale)) // _BYTES_PER_PROCESS)
    processes = min(jobs or _cores(), worthwhile)
    fresh = _in_parallel(stale, checkers, processes) if processes > 1 else _here(stale, checkers)
    shows_progress = sys.stderr.isatty() and len(stale) > 1
    try:
        with closing(fresh):
            for file, result in fresh:
                results[file] = result
                if shows_progress:
                    _show(f"Checked {len(results)} of {len(files)} files")
    finally:
        if shows_progress:
            _show("")
    return results


def _show(status: str) -> None:
    print(f"\r{status:40}\r", end="", file=sys.stderr, flush=True)


def _cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _here(files: Sequence[str], checkers: Checkers) -> Generator[tuple[str, Result], None, None]:
    # Syntax trees are kept to the end, and looking among them for cycles is a waste.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 30, 30)
    try:
        yield from ((file, checkers.of(file).analyse(file)) for file in files)
    finally:
        gc.set_threshold(*thresholds)


def _in_parallel(
    files: Sequence[str], checkers: Checkers, processes: int
) -> Generator[tuple[str, Result], None, None]:
    # These take longer to load than a small check takes.
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
    from multiprocessing import active_children, get_context

    # Neighbours import the same modules, so they go to the same process.
    size = max(1, len(files) // (processes * _BATCHES_PER_PROCESS))
    batches = [files[start : start + size] for start in range(0, len(files), size)]
    # A new Python would otherwise import the user's `signal.py`, if the working folder had one.
    os.environ["PYTHONSAFEPATH"] = "1"
    others = set(active_children())
    with ProcessPoolExecutor(processes, get_context("spawn"), _start_worker, (checkers,)) as pool:
        try:
            for done in as_completed([pool.submit(_work, batch) for batch in batches]):
                yield from done.result()
        except BrokenExecutor:
            raise ModelError("a process was killed, perhaps for memory. Try --jobs 1") from None
        except BaseException:
            for worker in set(active_children()) - others:
                worker.terminate()
            raise


def _start_worker(checkers: Checkers) -> None:
    global _worker_checkers
    _worker_checkers = checkers
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _work(files: Sequence[str]) -> list[tuple[str, Result]]:
    return list(_here(files, _worker_checkers))
