"""`make demo`: a mistake caught in unedited inference code, and one in a typed network."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op

PIPELINE = """\
import numpy as np
import onnxruntime as ort


def prepare(frame):
    x = frame[::4, ::4] / 255
    return x.transpose(2, 0, 1)[None]


session = ort.InferenceSession("net.onnx")
frame = np.zeros((576, 1024, 3), np.uint8)
print(session.run(None, {"images": prepare(frame)}))
"""
FIX = ("::4] / 255", "::4].astype(np.float32) / 255")
NETWORK = Path(__file__).parent.parent / "examples/tiny_network.py"
TRANSPOSE = "    x = op.Transpose(x, perm=(0, 3, 1, 2))\n"


def net(images: Float32[Tensor, "n 3 144 256"]) -> Float32[Tensor, "n 4"]:
    """The model that the pipeline runs."""
    features = op.Conv(images, sf.ones((4, 3, 3, 3), np.float32))
    return op.Softmax(features.mean(axis=(2, 3)))


def step(title: str, folder: Path, command: str) -> int:
    print(f"\n== {title}\n$ {command}", flush=True)
    program, *arguments = command.split()
    module = [] if program == "python" else ["-m", program]
    return subprocess.run([sys.executable, *module, *arguments], cwd=folder, check=False).returncode


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), NETWORK.read_text()
        sf.export(net, folder / "net.onnx")
        files = {
            "app.py": PIPELINE,
            "fixed.py": PIPELINE.replace(*FIX),
            "mypy.ini": "[mypy]\nstrict = True\nplugins = shapeful_mypy\n",
            NETWORK.name: source,
            "mistake.py": source.replace(TRANSPOSE, ""),
        }
        for file, text in files.items():
            (folder / file).write_text(text)
        print(f"== app.py is inference code that has never heard of shapeful\n\n{PIPELINE}", end="")
        statuses = (
            step(
                "shapeful reads it and the model, and runs neither", folder, "shapeful check app.py"
            ),
            step(
                "With `.astype(np.float32)` before the division", folder, "shapeful check fixed.py"
            ),
            step("onnxruntime runs the fixed version", folder, "python fixed.py"),
            step("The mypy plugin proves a typed network", folder, f"mypy {NETWORK.name}"),
            step(f"Without `{TRANSPOSE.strip()}`", folder, "mypy mistake.py"),
        )
    return int(statuses != (1, 0, 0, 0, 1))


if __name__ == "__main__":
    sys.exit(main())
