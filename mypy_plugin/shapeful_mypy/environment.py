"""What the plugin changes in mypy's options, and what makes mypy's cache stale."""

import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final

from mypy.build import State
from mypy.modulefinder import get_search_dirs
from mypy.options import Options

import shapeful

_HERE: Final = Path(__file__).parent
SHADOWED: Final = {
    "jaxtyping/_indirection.py": _HERE / "stubs/jaxtyping_markers.pyi",
    "shapeful/annotations.py": _HERE / "stubs/shapeful_markers.pyi",
}


def prepare(options: Options) -> None:
    # The checked code may live in another environment than mypy does.
    roots = {Path(root) for root in get_search_dirs(options.python_executable)[0]}
    for spec in map(find_spec, ("jaxtyping", "shapeful")):
        if spec and spec.origin:
            roots.add(Path(spec.origin).parent.parent)
    shadows = list(options.shadow_file or [])
    for name, stub in SHADOWED.items():
        pairs = ([str(root / name), str(stub)] for root in sorted(roots) if (root / name).is_file())
        shadows += [pair for pair in pairs if pair not in shadows]
    options.shadow_file = shadows
    if options.native_parser and not hasattr(State, "requires_read"):
        _shadow_for_the_native_parser(shadows)
    # `x = op.Conv(x, k)` gives x a new type.
    for each in (options, *(options._per_module_cache or {}).values()):
        if each.local_partial_types and not each.allow_redefinition_old:
            each.allow_redefinition = True


def _shadow_for_the_native_parser(shadows: list[list[str]]) -> None:
    """Before mypy 2.4, the parser that `-n` uses reads the real file, and no shape is seen."""
    import ast_serialize

    parse = ast_serialize.parse
    stubs = {Path(source).resolve(): stub for source, stub in shadows}

    def parse_shadow(path: str, *args: Any, **kwargs: Any) -> Any:
        return parse(stubs.get(Path(path).resolve(), path), *args, **kwargs)

    setattr(ast_serialize, "parse", parse_shadow)  # noqa: B010 (mypy refuses an assignment)


@cache
def digest() -> str:
    """mypy watches only the plugin's entry file, but results depend on all of these."""
    package = Path(shapeful.__file__).parent
    files = [
        path
        for folder in (_HERE, package / "algebra", package / "rules")
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".py", ".pyi", ".json") and path.parent != _HERE / "lsp"
    ]
    return hashlib.sha1(b"".join(path.read_bytes() for path in files)).hexdigest()
