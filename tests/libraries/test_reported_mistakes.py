"""Mistakes of the kinds that people ask about, in programs as they write them.

Each program is run too: it works as it stands, and raises with the mistake.
"""

import textwrap

import cv2
import numpy as np
import onnx
import pytest

from tests.libraries.test_onnxruntime import analyse, folder, run  # noqa: F401
from tests.models.samples import parsed

MODELS = {
    "detector": "g (float[1,3,32,48] images) => (float[1,3,32,48] boxes) { boxes = Relu(images) }",
    "digits": "g (float[1,1,28,28] pixels) => (float[1,1,28,28] y) { y = Relu(pixels) }",
    "keras": "g (float[n,24,24,3] input_1) => (float[n,24,24,3] y) { y = Relu(input_1) }",
    "half": "g (float16[n,4] x) => (float16[n,4] y) { y = Identity(x) }",
    "table": "g (float[1,4] float_input) => (float[1,4] y) { y = Relu(float_input) }",
    "bert": "g (int64[b,s] input_ids, int64[b,s] attention_mask) => (int64[b,s] y)"
    "{ y = Mul(input_ids, attention_mask) }",
}

# Each is a program, a piece of it, the mistake in that piece's place, and part of the message.
REPORTS = {
    "mean and std make doubles": (
        """
        img = cv2.resize(cv2.imread("cat.png"), (48, 32)).astype(np.float32) / 255
        img = (img - np.array([0.485, 0.456, 0.406])) / np.array([0.229, 0.224, 0.225])
        y = load("detector.onnx").run(None, {"images": img.transpose(2, 0, 1)[None].astype("f4")})
        """,
        '.astype("f4")', "", "is float64, but must be float32",
    ),
    "width and height from the model": (
        """
        class Detector:
            def __init__(self, path):
                self.session = ort.InferenceSession(path, providers=ort.get_available_providers())
                self.input = self.session.get_inputs()[0]
                self.h, self.w = self.input.shape[2:]
            def detect(self, frame):
                blob = cv2.dnn.blobFromImage(frame, 1 / 255, (self.w, self.h), swapRB=True)
                return self.session.run(None, {self.input.name: blob})
        y = Detector("detector.onnx").detect(cv2.imread("cat.png"))
        """,
        "(self.w, self.h)", "(self.h, self.w)", 'images "1 3 48 32" has 48 on axis 2',
    ),
    "a grey picture has no channel axis": (
        """
        from PIL import Image
        digit = np.asarray(Image.open("cat.png").convert("L").resize((28, 28)), dtype="float32")
        y = load("digits.onnx").run(None, {"pixels": digit[None, None]})
        """,
        "[None, None]", "[None]", "has 3 axes",
    ),
    "channels first for a Keras model": (
        """
        from tqdm.auto import tqdm
        session = load("keras.onnx")
        for name in tqdm([each for each in os.listdir() if each.endswith("png")], desc="faces"):
            face = cv2.resize(cv2.imread(name), (24, 24)).astype("float32")
            y = session.run(None, {"input_1": np.expand_dims(face, 0)})
        """,
        "(face, 0)", "(face.transpose(2, 0, 1), 0)", '"1 3 24 24" has 3 on axis 1',
    ),
    "the size in a settings file": (
        """
        import yaml
        with open("settings.yaml") as f:
            cfg = yaml.load(f, Loader=yaml.FullLoader)
        img = cv2.resize(cv2.imread("cat.png"), tuple(cfg["test"]["size"]))
        y = load(cfg["weights"]).run(None, {"images": np.float32(img.transpose(2, 0, 1)[None])})
        """,
        '"test"', '"train"', '"1 3 64 64" has 64 on axis 2',
    ),
    "a model of half precision": (
        'y = load("half.onnx").run(None, {"x": np.random.rand(2, 4).astype(np.float16)})',
        "float16", "float32", "is float32, but must be float16",
    ),
    "a batch for a model of one row": (
        """
        rows = np.random.default_rng().normal(size=(38, 4)).astype(np.float32)
        sess = load("table.onnx")
        y = sess.run([sess.get_outputs()[0].name], {sess.get_inputs()[0].name: rows[:1]})
        """,
        "rows[:1]", "rows", "has 38 on axis 0",
    ),
    "tokens of 32 bits": (
        """
        def encode(text):
            ids = np.array([[101] + [ord(c) for c in text] + [102]], dtype=np.int64)
            return {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        y = load("bert.onnx").run(None, encode(str(os.getpid())))
        """,
        "int64", "int32", "is int32, but must be int64",
    ),
    "an input that the export dropped": (
        """
        encoded = dict(input_ids=[[1, 2]], token_type_ids=[[0, 0]], attention_mask=[[1, 1]])
        encoded.pop("token_type_ids")
        y = load("bert.onnx").run(None, {k: np.array(v) for k, v in encoded.items()})
        """,
        ".pop(", ".get(", "unexpected 'token_type_ids'",
    ),
    "a command with options": (
        """
        import click
        @click.command()
        @click.option("--picture", default="cat.png")
        def main(picture):
            img = cv2.resize(cv2.imread(picture), (24, 24))
            return load("keras.onnx").run(None, {"input_1": img[None].astype("float32")})
        y = main([], standalone_mode=False)
        """,
        '.astype("float32")', "", "is uint8, but must be float32",
    ),
    "frames that a reader may not give": (
        """
        class Stage:
            def __init__(self):
                self.session = load("keras.onnx")
            def step(self, name):
                if not name.endswith(os.environ.get("SUFFIX", "png")):
                    return None
                frame = np.float32(cv2.resize(cv2.imread(name), (24, 24)))
                return self.session.run(None, {"input_1": frame[None]})
        y = Stage().step("cat.png")
        """,
        "frame[None]", "frame", "has 3 axes",
    ),
    "IO binding": (
        """
        session = load("keras.onnx")
        binding = session.io_binding()
        batch = ort.OrtValue.ortvalue_from_numpy(np.zeros((2, 24, 24, 3), np.float32))
        binding.bind_input(name="input_1", device_type="cpu", device_id=0, element_type=np.float32,
                           shape=batch.shape(), buffer_ptr=batch.data_ptr())
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        y = binding.copy_outputs_to_cpu()
        """,
        "24, 24, 3", "3, 24, 24", "has 3 on axis 1",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("program", "right", "wrong", "message"), REPORTS.values(), ids=REPORTS)
def test_the_mistake_is_named(folder, program, right, wrong, message):  # noqa: F811
    for name, text in MODELS.items():
        onnx.save(parsed(text), f"{name}.onnx")
    cv2.imwrite("cat.png", np.zeros((20, 30, 3), np.uint8))
    settings = "weights: detector.onnx\ntrain: {size: [64, 64]}\ntest: {size: [48, 32]}\n"
    (folder / "settings.yaml").write_text(settings)
    program = "import cv2\n" + textwrap.dedent(program)
    assert analyse(folder, program)[0] == []
    run(folder)
    (found,), _ = analyse(folder, program.replace(right, wrong))
    assert message in found
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT|Got invalid"):
        run(folder)
