"""The `Library` that the other modules here fill in, and its classes."""

from pathlib import Path
from typing import Final

from shapeful.analysis.library import Library

_REPLACED: Final = ("torch.nn.modules.module", "torch.nn.modules.lazy")
_FOLLOWED: Final = ("torch.nn", "torch.nn.functional", "torch.nn.init", "torch.nn.common_types")
_REBUILDING: Final = (
    "torch.ao.",
    "torch.quantization.",
    "torch.distributed.",
    "torch.utils.swap",
    "torch.multiprocessing.",
)
"""These may change the layers or the tensors that they are given."""


def _follows(module: str) -> bool:
    """The layers, and torchvision, are Python over the table's calls, and so are interpreted."""
    is_layers = ".".join(module.split(".")[:3]) == "torch.nn.modules" and module.count(".") <= 3
    if module.partition(".")[0] == "torchvision":
        return True
    return module in _FOLLOWED or (is_layers and module not in _REPLACED)


LIBRARY: Final = Library(
    polyfills=Path(__file__).parent / "polyfills",
    follows=_follows,
    changes=lambda name: name.startswith(_REBUILDING),
)
TENSOR: Final = LIBRARY.define("torch.Tensor", display="torch.Tensor")
PARAMETER: Final = LIBRARY.define("torch.nn.Parameter", TENSOR, display="torch.Tensor")
DTYPE: Final = LIBRARY.define("torch.dtype")
DEVICE: Final = LIBRARY.define("torch.device")
