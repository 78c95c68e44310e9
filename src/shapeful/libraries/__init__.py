"""What the calls of each library mean.

To add a library, give it a folder whose `library.py` has a `LIBRARY`, and a line in `_FOLDERS`.

* `analysis/library.py` says how names get their meaning: a handler, a constant, a class, a polyfill
  written in Python, or the library's own installed source.
* Calls that only compute shapes go in a `table.Table`, which works on plain values. `bridge` joins
  such a table to the interpreter, and `arrays` has what all array classes share.
  `opencv/library.py` is a short example, and docs/internals.md has a whole library.
* A handler raises `ShapeError` or `DTypeError` for a mistake, and `CannotTell` if it has no answer.
"""

import sys
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from shapeful.analysis.library import Library

_NOT_FOLLOWED: Final = (
    "click", "httpx", "importlib_resources", "loguru", "matplotlib", "omegaconf", "onnx", "pandas",
    "pkg_resources", "pydantic", "pydantic_settings", "requests", "rich", "ruamel", "sklearn",
    "toml", "tomli", "tomlkit", "tqdm", "typer", "urllib3", "yaml",
)  # fmt: skip
"""Following their source takes seconds, and tells no shape. `python` has their few rules."""
_FOLDERS: Final = {
    **dict.fromkeys((*sys.stdlib_module_names, "typing_extensions", *_NOT_FOLLOWED), "python"),
    "jaxtyping": "shapeful",
    "beartype": "shapeful",
    "shapeful": "shapeful",
    "numpy": "numpy",
    "onnxruntime": "onnxruntime",
    "safetensors": "safetensors",
    "huggingface_hub": "huggingface_hub",
    "cv2": "opencv",
    "PIL": "pillow",
    "einops": "einops",
    "tokenizers": "tokenizers",
    "torch": "torch",
    "torchvision": "torch",
}
"""By the name that is imported. A folder is loaded only when a program uses its library."""
ARRAY_PACKAGES: Final = frozenset(name for name, folder in _FOLDERS.items() if folder != "python")
"""Code that imports none of these, even through other modules, has nothing to check."""


@cache
def library_for(package: str) -> "Library | None":
    if package not in _FOLDERS:
        return None
    library: Library = import_module(f"{__name__}.{_FOLDERS[package]}.library").LIBRARY
    return library
