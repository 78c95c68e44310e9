"""Programs that call models and read files: what the analysis says, against what they really do."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest

from shapeful.algebra.size import UNKNOWN
from shapeful.analysis.interpreter import Interpreter
from shapeful.libraries.onnxruntime import cache
from shapeful.project import Project
from tests.models import samples, test_conditions
from tests.models.samples import ones, parsed, write_stub

HEADER = """
import json, os, pathlib, importlib.resources
import numpy as np, onnxruntime as ort, shapeful as sf
x = np.ones((5, 4), np.float32)
def load(name):
    return ort.InferenceSession(name)
"""
RATE = "g (float[n] x, int64 rate) => (float[n] y) { c = Cast <to = 1> (rate)  y = Mul(x, c) }"
COMMIT = "a" * 40


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setattr(Interpreter, "raise_faults", True)
    linear = samples.linear()
    onnx.helper.set_model_props(linear, {"labels": "cat\ndog\nfox"})
    for name, model in {
        "linear": linear,
        "add": samples.add(),
        "default": samples.with_default(),
        "classifier": samples.classifier(),
        "unet": test_conditions.u_net(),
        "cached": parsed(test_conditions.CACHED, table=ones(8, 4)),
        "rate": parsed(RATE),
    }.items():
        onnx.save(model, f"{name}.onnx")
    return tmp_path


def analyse(folder, source, **models):
    """The errors, and the types that `y` has."""
    path = folder / "program.py"
    path.write_text(HEADER + textwrap.dedent(source))
    report = Project([*map(Path, sys.path)], root=folder, models=models).analyse(path)
    errors = [f"{e.message} [{e.code}]" for e in report.findings if e.code != "unknown-shape"]
    return errors, [seen.type for site in report.values if site.name == "y" for seen in site.types]


def run(folder):
    path = folder / "program.py"
    exec(compile(path.read_text(), path, "exec"), names := {"__file__": str(path)})
    return np.asarray(names["y"])


def assert_foreseen(folder, source):
    errors, types = analyse(folder, source)
    real = run(folder)
    assert (errors, [(min(x.dtype), x.shape) for x in types]) == (
        [],
        [(real.dtype.name, real.shape)],
    )


@pytest.mark.parametrize(
    "source",
    [
        'y, best = load("linear.onnx").run(None, {"x": x})',
        'y = load("linear.onnx").run(["best"], input_feed=dict(x=x))[0]',
        'y = load("linear.onnx").run([], {"x": [[1, 2, 3, 4]], "speaker": None})[0]',
        'y = load("linear.onnx").run(None, {"x": [np.ones(4), np.ones(4)]})[1]',
        'y = load("rate.onnx").run(None, {"x": x[0], "rate": np.array(8)})[0]',
        'y = load("default.onnx").run(None, {"a": x[:, :3]})[0]',
        'y = load("classifier.onnx").run(None, {"x": x[:, :2]})[0]',
        'y = load("unet.onnx").run(None, {"x": np.ones((2, 1, 8, 4), "float32")})[0]',
        'y = load("cached.onnx").run(None, {"x": x[None], "past": x[0, :0]})[0]',
        's = load("linear.onnx"); y = s.run(None, {e.name: x for e in s.get_inputs()})[0]',
        'y = np.ones(load("linear.onnx").get_inputs()[0].shape[1:])',
        'y = np.ones(load("linear.onnx").get_outputs()[0].shape[-1])',
        'y = np.ones(3 if load("linear.onnx").get_inputs()[0].type == "tensor(float)" else 2)',
        'y = np.ones(len(load("default.onnx").get_overridable_initializers()))',
        'm = load("linear.onnx").get_modelmeta().custom_metadata_map\n'
        'y = np.ones(len(m["labels"].splitlines()))',
        "class Mine(ort.InferenceSession):\n"
        '    def __init__(self): super().__init__("linear.onnx")\n'
        'y = Mine().run(None, {"x": x})[0]',
        'y = sf.Model("linear.onnx")(x).best',
        'y = sf.Model("add.onnx")(x[:, :3], **{"b": x[:, 1:]})',
        'y = sf.Model("rate.onnx")((1, 2, 3), rate=8)',
        'y = load("linear.onnx").run(None, {"x": ort.OrtValue.ortvalue_from_numpy(x)})[0]',
        'import onnx; m = onnx.load("linear.onnx"); onnx.checker.check_model(m)\n'
        'y = load(m.SerializeToString()).run(None, {"x": x})[0]',
        's = load("linear.onnx"); b = s.io_binding(); b.bind_cpu_input("x", x)\n'
        'b.bind_output("best"); s.run_with_iobinding(b); y = b.get_outputs()[0].numpy()',
        "v = ort.OrtValue.ortvalue_from_numpy(x)\n"
        'y = load("linear.onnx").run_with_ort_values(None, {"x": v})[0].numpy()',
        'y = sf.Model("linear.onnx")(sf.ones((3, 4))).logits.numpy()',
        'with sf.Model(load("linear.onnx")) as m:\n    y = m.run(m.output_names[1:], {"x": x})[0]',
    ],
)
def test_a_call_gives_what_is_foreseen(folder, source):
    assert_foreseen(folder, source)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ('load("linear.onnx").run(None, {"x": x.T})', 'linear.onnx: x "4 5" has 5 on axis 1'),
        ('load("linear.onnx").run(None, {"x": x * np.ones(4)})', "[dtype]"),
        ('load("linear.onnx").run(None, {"input": x})', "missing 'x'; unexpected 'input'"),
        ('load("linear.onnx").run(["scores"], {"x": x})', "no output 'scores'"),
        ('load("linear.onnx").run(None, {"x": [1, 2, 3, 4]})', "has 1 axis"),
        ('load("linear.onnx").run(None, {"x": tuple(x)})', "a tuple"),
        ('load("linear.onnx").run(None, {"x": sf.tensor(x)})', ".numpy()"),
        ('load("linear.onnx").run(None, {"x": x})[2]', "only 2"),
        ('a, b, c = load("linear.onnx").run(None, {"x": x})', "into 3 names"),
        ('load("rate.onnx").run(None, {"x": x[0], "rate": 8})', "a Python number"),
        ('load("rate.onnx").run(None, {"x": x[0], "rate": np.int64(8)})', "a NumPy scalar"),
        ('load("unet.onnx").run(None, {"x": x[None, None]})', "h must be a multiple of 4"),
        ('sf.Model("cached.onnx")(x[None], np.ones(7, "float32"))', "p+s must be at most 8"),
        ('sf.Model("rate.onnx")(x[0], 0.5)', "[dtype]"),
        ('sf.Model("linear.onnx")(x, x)', "2 inputs are given"),
        ('sf.Model("add.onnx")(a=x[:, :3])', "missing 'b'. Its inputs are 'a', 'b' [feed]"),
    ],
)
def test_a_call_that_fails_is_flagged(folder, call, error):
    (found,), _ = analyse(folder, call)
    assert error in found
    with pytest.raises(Exception, match=r"\w") as caught:
        run(folder)
    assert caught.type is not KeyError


def test_a_call_with_a_callback_is_checked(folder):
    (found,), _ = analyse(folder, 'load("linear.onnx").run_async(None, {"x": x.T}, print, None)')
    assert 'x "4 5" has 5 on axis 1' in found


DOUBTFUL = """
session = load("linear.onnx")
def step(flag):
    if flag:
        ({}).run(None, dict(x=x.T))
    {}
step(np.random.rand(2).tobytes() < b"a")
"""


@pytest.mark.parametrize(
    ("model", "otherwise", "count"),
    [
        ("session", "", 1),
        ("session", "session.run(None, dict(x=x))", 0),
        ("session if os.getpid() else load(os.getcwd())", "", 0),
    ],
)
def test_a_doubtful_call_counts_if_the_model_never_works(folder, model, otherwise, count):
    helper, call = DOUBTFUL.format(model, otherwise).strip().rsplit("\n", 1)
    (folder / "helper.py").write_text(HEADER + helper)
    assert len(analyse(folder, f"from helper import step\n{call}")[0]) == count


def test_what_other_methods_may_bind_is_not_missing(folder):
    source = """
    class Runner:
        def __init__(self):
            self.session = load("linear.onnx")
            self.binding = self.session.io_binding()
            self.binding.bind_output("best")
        def give(self, x):
            self.binding.bind_cpu_input("x", x)
        def go(self):
            self.session.run_with_iobinding(self.binding)
    runner = Runner()
    def go():
        runner.session.run_with_iobinding(runner.binding)
    """
    assert analyse(folder, source)[0] == []


def test_what_may_be_right_is_not_flagged(folder):
    source = """
    def maybe(extra, more, names, flag, speaker):
        session = load("add.onnx")
        session.run(None, {"a": x[:, :3], **extra})
        session.run(names, more)
        feed = {"a": x[:, :3], "speaker": speaker}
        if flag:
            feed["b"] = x[:, 1:]
        session.run(None, feed)
        load("rate.onnx").run(None, {"x": x[0], "rate": np.ones(4, np.int64)})
        sf.Model("add.onnx")(*more)
        load("missing.onnx").run(None, {"x": 1})
        load("program.py").run(None, {"x": 1})
        import onnx
        edited, passed = onnx.load("linear.onnx"), onnx.load("linear.onnx")
        edited.graph.input[0].name = "z"
        onnx.compose.add_prefix(passed, "a_", inplace=True)
        load(edited.SerializeToString()).run(None, {"z": x})
        load(passed.SerializeToString()).run(None, {"a_x": x})
    """
    assert analyse(folder, source)[0] == []


def test_a_stubs_call_is_held_to_the_files_conditions(folder):
    write_stub("unet.onnx", folder / "net.py")
    call = 'import net\ny = net.Net("unet.onnx")(np.ones((1, 1, %d, 8), "float32"))'
    errors, (y,) = analyse(folder, call % 4)
    assert (errors, y.shape) == ([], (1, 2, 4, 8))
    assert "multiple of 4" in analyse(folder, call % 6)[0][0]


@pytest.mark.parametrize(
    "path",
    [
        'pathlib.Path(__file__).parent / "assets" / "m.onnx"',
        'os.path.join(os.path.dirname(os.path.abspath(__file__)), "assets", "m.onnx")',
        'str(importlib.resources.files("assets").joinpath("m.onnx"))',
        'importlib.resources.path("assets", "m.onnx").__enter__()',
        'pathlib.Path("assets/m.onnx").read_bytes()',
        'open("assets/m.onnx", "rb").read()',
        'pathlib.Path(__file__).resolve().parents[0] / "assets/m.onnx"',
        'pathlib.Path.cwd() / "assets/m.onnx"',
        'os.path.join(os.getcwd(), "assets", os.pardir, "assets", "m.onnx")',
        'importlib.import_module("assets").__path__[0] + "/m.onnx"',
    ],
)
def test_paths_that_can_be_computed(folder, path):
    samples.save(samples.linear(), folder / "assets", "m.onnx")
    (folder / "assets" / "__init__.py").touch()
    errors, types = analyse(folder, f"y = load({path}).run(None, dict(x=x))[0]")
    assert (errors, [each.shape for each in types]) == ([], [(5, 2)])


def test_a_relative_path_is_tried_from_three_folders_in_turn(folder, monkeypatch):
    places = [folder / name for name in ("working", "root", "root/package")]
    for classes, place in enumerate(places, 1):
        samples.save(samples.linear(4, classes), place, "m.onnx")
    program = places[2] / "program.py"
    program.write_text(HEADER + 'y = load("m.onnx").run(None, {"x": x})[0]')
    monkeypatch.chdir(places[0])
    for classes, place in enumerate(places, 1):
        report = Project([], root=places[1]).analyse(program)
        assert [e.types[0].type.shape for e in report.values if e.name == "y"] == [(5, classes)]
        assert {str(each / "m.onnx") for each in places[:classes]} <= report.read
        (place / "m.onnx").unlink()


def test_a_cached_download(folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(folder))
    repository = folder / "models--owner--name"
    for part in ("refs", f"snapshots/{COMMIT}"):
        (repository / part).mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    samples.save(samples.linear(), repository / "snapshots" / COMMIT / "onnx", "m.onnx")
    from huggingface_hub import try_to_load_from_cache

    assert try_to_load_from_cache("owner/name", "onnx/m.onnx", cache_dir=folder)
    source = """
    from huggingface_hub import hf_hub_download
    y = load(hf_hub_download("owner/%s", "m.onnx", subfolder="onnx")).run(None, {"x": x})[0]
    """
    assert analyse(folder, source % "name")[1][0].shape == (5, 2)
    assert analyse(folder, source % "other") == ([], [])


WRAPPER = """
class Net:
    def __init__(self, args):
        self.session = ort.InferenceSession(args.model)%s
    def __call__(self):
        return self.session.run(None, {"x": x.T})%s
"""


@pytest.mark.parametrize("places", [(1, 0), (0, 1)])
def test_a_comment_names_the_file(folder, places):
    comments = tuple("  # shapeful: model=linear.onnx" * each for each in places)
    assert "needs 4" in analyse(folder, WRAPPER % comments)[0][0]


@pytest.mark.parametrize("key", ["args.model", "program", "program.Net", "program.Net.__init__"])
def test_the_settings_name_the_file(folder, key):
    source, path = WRAPPER % ("", ""), str(folder / "linear.onnx")
    assert "needs 4" in analyse(folder, source, **{key: path})[0][0]
    assert analyse(folder, source, **{f"{key}s": path})[0] == []


def test_the_settings_replace_a_path_that_is_not_there(folder):
    source = 'y = load("/srv/models/net.onnx").run(None, {"x": x})[0]'
    assert analyse(folder, source, **{"net.onnx": str(folder / "linear.onnx")})[1][0].shape == (
        5,
        2,
    )


@pytest.mark.parametrize(
    "writing",
    [
        'import onnx; onnx.save(made, "linear.onnx")',
        'open("linear.onnx", "wb").write(made)',
        'sf.export(made, "linear.onnx")',
        'import torch; torch.onnx.export(made, (), "linear.onnx")',
    ],
)
def test_a_file_that_the_program_writes_is_not_believed(folder, writing):
    source = f'def f(made):\n    {writing}\n    load("linear.onnx").run(None, {{"other": x}})'
    assert analyse(folder, source)[0] == []


@pytest.mark.parametrize("checked_first", [[], ["writer.py"]])
@pytest.mark.parametrize(("use", "codes"), [("", ["feed"]), ("from writer import n; n + 1", [])])
def test_only_its_own_program_can_write_a_file(folder, checked_first, use, codes):
    (folder / "writer.py").write_text('n = 1\nopen("linear.onnx", "wb")')
    call = 'def f():\n    load("linear.onnx").run(None, {"other": x})'
    (folder / "program.py").write_text(f"{HEADER}{use}\n{call}")
    project = Project([folder], root=folder)
    *_, report = [project.analyse(folder / each) for each in [*checked_first, "program.py"]]
    assert [each.code for each in report.findings if each.code != "unknown-shape"] == codes


def test_a_signature_is_cached_by_content_and_not_by_weights(folder, monkeypatch):
    wide = samples.linear(4096)
    onnx.save(wide, "first.onnx")
    first = cache.description_of("first.onnx")
    wide.graph.initializer[0].raw_data = bytes(4 * 4096 * 2)
    onnx.save(wide, "retrained.onnx")
    with monkeypatch.context() as patch:
        patch.delattr("shapeful.graph.describing.describe")
        assert cache.description_of("retrained.onnx") == first
    for entry in (folder / ".cache").rglob("*.json"):
        entry.write_text("[[1]]")
    assert cache.description_of("first.onnx") == first
    onnx.save(samples.linear(7), "first.onnx")
    assert cache.description_of("first.onnx").inputs[0].shape == ("n", 7)


def test_a_check_from_the_cache_imports_nothing_heavy(folder):
    analyse(folder, 'load("linear.onnx").run(None, {"x": x.T})')
    script = """import sys; from shapeful.cli import main
assert main(["check", "program.py"]) == 1
assert not {"onnx", "numpy", "onnxruntime", "google", "shapeful.graph.walk"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    "source",
    [
        'with open("c.json") as f:\n    y = np.ones(json.load(f)["size"])',
        'y = np.ones(len(json.loads(pathlib.Path("c.json").read_text())["labels"]))',
        'y = np.load("a.npy", mmap_mode="r")',
        'with np.load("both.npz") as f:\n    y = f[f.files[1]]',
        'from safetensors.numpy import load_file\ny = load_file("w.safetensors")["b"]',
        'from safetensors import safe_open\nwith safe_open("w.safetensors", framework="np") as f:\n'
        "    y = f.get_tensor(f.keys()[0])",
    ],
)
def test_other_files(folder, source):
    from safetensors.numpy import save_file

    arrays = {"a": ones(2, 3, dtype=np.int16), "b": ones(4, dtype=bool)}
    (folder / "c.json").write_text(json.dumps({"size": [3, 2], "labels": {"0": "a", "1": "b"}}))
    np.save("a.npy", arrays["a"])
    np.savez_compressed("both.npz", **arrays)
    save_file(arrays, "w.safetensors")
    assert_foreseen(folder, source)


@pytest.mark.parametrize(
    "data",
    [b"", b"PK\3\4", b"[" * 10**5, b"\x93NUMPY\1\0\5\0{1:2}\n", b"\2" + bytes(7) + b"[]", None],
)
def test_a_damaged_or_special_file_is_unknown(folder, data):
    if data is not None:
        (folder / "file").write_bytes(data)
    elif hasattr(os, "mkfifo"):
        os.mkfifo(folder / "file")
    source = """
    from safetensors.numpy import load_file
    y = np.load("file")
    y = load_file("file")["a"]
    y = load("file").run(None, {})[0]
    y = np.ones((json.load(open("file"))["n"], 2))
    """
    errors, types = analyse(folder, source)
    assert errors == [] and all(each.shape[0] is UNKNOWN or each.shape[0].vague for each in types)
