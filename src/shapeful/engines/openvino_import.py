"""The openvino package, imported without its telemetry.

`import openvino` ends by importing its converter, which at once writes an identifier under the
home folder and reports the import. Nothing else in the package reports, and it does without the
converter if that import fails. So the converter is put off until the host program asks for it.
"""

import sys
from importlib import import_module
from typing import Any, Final

_CONVERTER: Final = "openvino.tools.ovc"


def _converter_on_demand(name: str) -> Any:
    if name == "convert_model":
        return import_module(_CONVERTER).convert_model
    if name == "tools":
        import_module(_CONVERTER)
        return sys.modules["openvino.tools"]
    raise AttributeError(f"module 'openvino' has no attribute {name!r}")


def _import_quietly() -> Any:
    if sys.modules.get("openvino"):
        return import_module("openvino")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        package = import_module("openvino")
    except ImportError as error:
        raise ImportError(
            "the engine 'openvino' needs its package: pip install 'shapeful[openvino]'"
        ) from error
    finally:
        del sys.modules[_CONVERTER]
    vars(package)["__getattr__"] = _converter_on_demand
    return package


ov: Final = _import_quietly()
