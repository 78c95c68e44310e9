"""`shapeful check` beside onnx-shape-inference, and beside itself on a tenth of the nodes."""

import sys
from collections.abc import Iterator
from functools import partial

import onnx
import onnx_ir
from huggingface_hub import hf_hub_download
from onnx_shape_inference import infer_symbolic_shapes

from benchmarks.harness import Row, report, side_by_side
from shapeful.cli.check_model_file import check_uncollected
from shapeful.graph.inference import check_model
from shapeful.onnx_files.loading import read_model

MODELS = {
    "MiniLM": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "MiniLM, quantised": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "Piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "Kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def _check_afresh(model: onnx.ModelProto) -> None:
    """The command runs once, so it gains nothing from what an earlier run remembered."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("shapeful.algebra", "shapeful.graph")):
            for each in vars(module).values():
                if hasattr(each, "cache_clear"):
                    each.cache_clear()
    check_uncollected(model, {})


def _peer(model: onnx.ModelProto) -> None:
    infer_symbolic_shapes(onnx_ir.from_proto(model), warn_on_missing=False)


def _growing_chain(count: int) -> onnx.ModelProto:
    """Every node gives a new shape, so no call of a rule repeats."""
    nodes = [
        onnx.helper.make_node("Concat", [f"v{at}", "v0"], [f"v{at + 1}"], axis=0)
        for at in range(count)
    ]
    first = onnx.helper.make_tensor_value_info("v0", onnx.TensorProto.FLOAT, ["n", 4])
    return onnx.helper.make_model(onnx.helper.make_graph(nodes, "chain", [first], []))


def measure() -> Iterator[Row]:
    for name, location in MODELS.items():
        model = read_model(hf_hub_download(*location))
        known, made = check_model(model).resolved(model)
        ours, peer = side_by_side(partial(_check_afresh, model), partial(_peer, model), rounds=3)
        work = f"Check {name} ({known / made:.1%} of shapes resolved)"
        yield Row(work, "onnx-shape-inference", ours, peer, 0.5)
    chains = (partial(_check_afresh, _growing_chain(count)) for count in (50_000, 5_000))
    long, short = side_by_side(*chains, rounds=2)
    yield Row("Check 50,000 nodes", "ten times 5,000 nodes", long, 10 * short, 1.25)


if __name__ == "__main__":
    report(measure())
