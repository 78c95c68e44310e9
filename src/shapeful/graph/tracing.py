"""The names under which version 0.1.0 pickled a fused function. Only `pickle` imports this."""

import sys
from importlib import import_module

for _name in ("blueprint", "fusing", "guards", "parameters", "recording", "trees", "variants"):
    sys.modules[f"{__name__}.{_name}"] = import_module(f"shapeful.tracing.{_name}")
