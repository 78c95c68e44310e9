"""`make demo`: check a small network, show a mistake being caught, and run the correct version."""

import subprocess
import sys
import tempfile
from pathlib import Path

NETWORK = Path(__file__).parent.parent / "examples/tiny_network.py"
TRANSPOSE = "    x = op.Transpose(x, perm=(0, 3, 1, 2))\n"


def step(title: str, folder: Path, *arguments: str) -> int:
    print(f"\n== {title}", flush=True)
    return subprocess.run([sys.executable, *arguments], cwd=folder, check=False).returncode


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), NETWORK.read_text()
        (folder / "mypy.ini").write_text("[mypy]\nstrict = True\nplugins = shapeful_mypy\n")
        (folder / NETWORK.name).write_text(source)
        (folder / "mistake.py").write_text(source.replace(TRANSPOSE, ""))
        statuses = (
            step(f"mypy checks examples/{NETWORK.name}", folder, "-m", "mypy", NETWORK.name),
            step(f"Without `{TRANSPOSE.strip()}`", folder, "-m", "mypy", "mistake.py"),
            step("onnxruntime runs the correct version", folder, NETWORK.name),
        )
    return int(statuses != (0, 1, 0))


if __name__ == "__main__":
    sys.exit(main())
