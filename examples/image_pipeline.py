"""Plain NumPy around an InferenceSession. shapeful reads what the model takes from its file.

The annotations say what no file can: which axis is the height, and what a detector gives.

python export.py resnet18
python image_pipeline.py photo.jpg
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from jaxtyping import Float32, Int64, UInt8
from onnxruntime import InferenceSession
from PIL import Image, ImageOps

MEAN = np.array([0.485, 0.456, 0.406], dtype=np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], dtype=np.float32)


def preprocess(image: UInt8[np.ndarray, "h w 3"]) -> Float32[np.ndarray, "3 h w"]:
    x = (image.astype(np.float32) / 255 - MEAN) / DEVIATION
    return x.transpose(2, 0, 1)


def classify(session: InferenceSession, image: np.ndarray) -> np.ndarray:
    (logits,) = session.run(None, {"images": np.expand_dims(preprocess(image), axis=0)})
    scores = np.exp(logits[0] - logits.max())
    return np.asarray(scores / scores.sum())


def candidates(
    output: Float32[np.ndarray, "1 84 n"],
) -> tuple[Float32[np.ndarray, "n 4"], Float32[np.ndarray, "n 80"]]:
    """The boxes and class scores in a YOLOv8 detector's output. YOLOv5's was "1 n 85"."""
    boxes, scores = output[0, :4].T, output[0, 4:].T
    centres, sizes = boxes[:, :2], boxes[:, 2:]
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1), scores


def detections(
    output: Float32[np.ndarray, "1 84 n"], threshold: float = 0.25
) -> tuple[Float32[np.ndarray, "_ 4"], Int64[np.ndarray, "_"]]:
    """The corners and class of each confident box. Overlapping ones are all kept."""
    corners, scores = candidates(output)
    confident = scores.max(axis=1) > threshold
    return corners[confident], scores.argmax(axis=1)[confident]


def main() -> None:
    parser = argparse.ArgumentParser(description="Name what a picture shows.")
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    image = ImageOps.cover(Image.open(arguments.image).convert("RGB"), (224, 224))
    probabilities = classify(InferenceSession("resnet18.onnx"), np.asarray(image))
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {names['id2label'][str(index)]}")

    # No detector runs here: this is a made-up output, with one box of class 15 among 8400.
    output = np.zeros((1, 84, 8400), np.float32)
    output[0, [0, 1, 2, 3, 4 + 15], 7] = 320, 240, 100, 60, 0.9
    print("Decoded from a synthetic detector output:", *detections(output))


if __name__ == "__main__":
    main()
