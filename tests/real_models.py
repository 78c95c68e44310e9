"""Models that other people exported. Tests that download one are marked `slow`."""

from pathlib import Path

import numpy as np
import onnx

HUB_FILES = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-quantized": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
LIGHT_MODELS = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/*.onnx"))
"""Whole networks without their weights, from the onnx wheel."""


def download(name):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(*HUB_FILES[name]))


def feed(name, length, batch=1):
    """Inputs for a downloaded model. The voices speak one sentence at a time."""
    random = np.random.default_rng(length)
    ids = random.integers(1, 100, (batch, length))
    if name == "piper":
        scales = np.array([0, 1, 0], np.float32)
        return {"input": ids, "input_lengths": np.full(batch, length), "scales": scales}
    if name == "kokoro":
        style = random.normal(0, 0.1, (1, 256)).astype(np.float32)
        return {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
