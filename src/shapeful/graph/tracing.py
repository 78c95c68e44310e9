"""The names under which version 0.1.0 pickled a fused function. Only `pickle` imports this."""

import sys
from importlib import import_module

for _name, _module in import_module("shapeful.tracing.old_pickles").MODULES.items():
    sys.modules[f"{__name__}.{_name}"] = _module
