"""The `Library` that the modules here add their names to."""

from pathlib import Path
from typing import Final

from shapeful.analysis.library import Library
from shapeful.analysis.values import CLASSES

_READ_ONLY: Final = (
    "logging.", "warnings.", "os.", "sys.", "time.", "json.", "re.", "inspect.", "typing.",
    "typing_extensions.", "pprint.", "math.", "pathlib.", "textwrap.", "traceback.", "abc.",
    "importlib.", "hashlib.", "pickle.dump", "builtins.print", "builtins.repr", "builtins.id",
    "builtins.hash", "builtins.dir", "builtins.format", "builtins.str", "builtins.int",
    "builtins.float", "builtins.len", "builtins.isinstance", "builtins.issubclass",
    "builtins.type", "builtins.hasattr", "builtins.open", "builtins.range",
    "loguru.", "matplotlib.", "rich.print", "click.echo", "yaml.", "onnx.checker.", "platform.",
)  # fmt: skip

LIBRARY: Final = Library(
    polyfills=Path(__file__).parent / "polyfills",
    changes=lambda name: not name.startswith(_READ_ONLY),
)
LIBRARY.values.update(CLASSES)
LIBRARY.aliases |= {
    f"tqdm.{module}.{name}": f"tqdm.{name}"
    for module in ("auto", "autonotebook", "notebook", "rich", "std")
    for name in ("tqdm", "trange")
}
