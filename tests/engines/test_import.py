"""Importing OpenVINO through us starts no telemetry, and leaves the package whole."""

import os
import subprocess
import sys

import pytest

RECORDER = """
import sys
from unittest import mock

attempts = []


def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        attempts.append(event)
        raise OSError("no connection is made in this test")


sys.addaudithook(forbid)
"""
USE = """
import shapeful as sf

with sf.using("openvino"):
    assert (sf.ones(2) + 1).tolist() == [2, 2]
"""


def run(script, home):
    # With none of the variables by which telemetry would turn itself off.
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    homes = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(home))
    subprocess.run([sys.executable, "-c", RECORDER + script], env=kept | homes, check=True)


def test_nothing_is_imported_sent_or_written(tmp_path):
    consent = tmp_path / "intel" / "openvino_telemetry"
    consent.parent.mkdir()
    consent.write_text("1")
    checks = """
assert not attempts
assert not [name for name in sys.modules if name.startswith(("openvino_tele", "openvino.tools"))]
"""
    run(USE + checks, tmp_path)
    assert set(tmp_path.rglob("*")) == {consent.parent, consent}
    assert consent.read_text() == "1"


@pytest.mark.parametrize("name", ["convert_model", "tools.ovc.convert_model"])
def test_the_host_program_still_gets_the_converter(tmp_path, name):
    mocked = """
sys.modules["openvino_telemetry"] = telemetry = mock.MagicMock()
sys.modules["openvino_telemetry.backend"] = telemetry.backend
"""
    host = f"""
import io, openvino

assert not telemetry.mock_calls and not hasattr(openvino, "nothing")
graph = openvino.{name}(io.BytesIO(sf.op_model("Relu", sf.ones(2))))
assert openvino.compile_model(graph, "CPU")(sf.ones(2).numpy())[0].tolist() == [1, 1]
# The mock would have seen ours too.
assert telemetry.Telemetry().send_event.called and not attempts
"""
    run(mocked + USE + host, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_missing_package_says_what_to_install(tmp_path):
    script = """
import pytest, shapeful as sf

sys.modules["openvino"] = None
with pytest.raises(ImportError, match=r"pip install 'shapeful\\[openvino\\]'"):
    sf.Model(sf.op_model("Relu", sf.ones(2)), engine="openvino")
with pytest.raises(ImportError, match="pip install"), sf.using("openvino"):
    pass
"""
    run(script, tmp_path)
