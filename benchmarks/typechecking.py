"""mypy's time with the plugin, beside its time without."""

import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.harness import Row, report

_HEAD = "from jaxtyping import Float32\nfrom shapeful import Tensor, op\n"
_CALLS_PER_FUNCTION = 20


def dense_code(calls: int, seed: int = 0) -> str:
    """Functions that are nothing but operator calls, with sizes drawn afresh for each."""
    random = Random(seed)
    lines = [_HEAD]
    for number in range(calls // _CALLS_PER_FUNCTION):
        c, m, classes = (random.randrange(2, 512) for _ in range(3))
        k = random.choice((1, 3, 5, 7))
        pads = (k // 2,) * 4
        lines.append(f"""
def network_{number}(
    x: Float32[Tensor, "n {c} h w"],
    first: Float32[Tensor, "{m} {c} {k} {k}"],
    second: Float32[Tensor, "{m} {m} {k} {k}"],
    gain: Float32[Tensor, "{m} 1 1"],
    head: Float32[Tensor, "{m} {classes}"],
) -> Float32[Tensor, "n {classes}"]:
    a = op.Relu(op.Conv(x, first, strides=(2, 2), pads={pads}))
    b = op.Sigmoid(op.Conv(a, second, pads={pads})) * gain
    c = op.MaxPool(op.Add(a, b), kernel_shape=(2, 2), strides=(2, 2))
    c = op.Tanh(op.Conv(c, second, pads={pads})) + c
    d = op.Concat(c, op.Neg(c), axis=2)
    e = op.Transpose(op.Reshape(d, (0, 0, -1)), perm=(0, 2, 1))
    f = op.Softmax(e @ head)
    g = op.ReduceMean(f, axes=(1,), keepdims=False)
    return op.Log(op.Abs(g) / 2.0)
""")
    return "".join(lines)


def _plain_code() -> dict[str, str]:
    """Real code that has no tensors: pytest's own."""
    import _pytest

    root = Path(_pytest.__file__).parent
    return {f"plain/{path.name}": path.read_text() for path in root.glob("*.py")}


def _seconds(folder: Path, config: str, *, cold: bool) -> float:
    """The CPU time of one run, which other work on the machine disturbs less than the clock."""
    cache = folder / f"cache_{config}"
    if cold:
        shutil.rmtree(cache, ignore_errors=True)
    command = [sys.executable, "-m", "mypy", f"--config-file={config}.ini", f"--cache-dir={cache}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*command, "."], cwd=folder, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode and (done.returncode > 1 or not (folder / "plain").exists()):
        raise RuntimeError(done.stdout[:2000] + done.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _compare(work: str, files: dict[str, str], goal: float, rounds: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        configs = {"with.ini": "[mypy]\nplugins = shapeful_mypy\n", "without.ini": "[mypy]\n"}
        for path, text in (files | configs).items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text)
        for cold in (True, False):
            times = [
                [_seconds(folder, config, cold=cold) for config in ("with", "without")]
                for _ in range(rounds if cold else 9)
            ]
            ours, peer = map(min, zip(*times, strict=True))
            label = f"{'Cold' if cold else 'Warm'} mypy, {work}"
            yield Row(label, "mypy without the plugin", ours, peer, goal if cold else 1.1)


def measure() -> Iterator[Row]:
    small = list(_compare("10,000 operator calls", {"dense.py": dense_code(10_000)}, 1.25, 3))
    modules = {f"dense_{seed}.py": dense_code(10_000, seed) for seed in range(10)}
    large = list(_compare("100,000 operator calls", modules, 1.25, 1))
    yield from small + large
    more, less = (rows[0].ours - rows[0].peer for rows in (large, small))
    yield Row("What the plugin adds on 100,000 calls", "ten times 10,000", more, 10 * less, 1.25)
    yield from _compare("code without tensors", _plain_code(), 1.03, 3)


if __name__ == "__main__":
    report(measure())
