"""Show what the plugin changes in mypy's output, on code that was written without it.

    python -m tools.check_adoption path/to/site-packages/skimage/filters ...

The packages are copied, and every module gets `import jaxtyping` after its last line, so that all
checks are on. mypy's own messages must stay as they are. Each finding of ours is listed for review.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final, NamedTuple

from shapeful.workspace.settings import CODES

_SETTINGS: Final = """[mypy]
strict = True
ignore_missing_imports = True
follow_imports = silent
"""
_OPT_IN: Final = b"\nimport jaxtyping\n"


class Message(NamedTuple):
    file: str
    line: int
    code: str | None
    text: str


class Comparison(NamedTuple):
    lines: int
    before: list[Message]
    """What mypy says without the plugin."""
    findings: list[Message]
    vanished: list[Message]
    appeared: list[Message]
    """Those with none of our codes, such as a note that the analysis failed."""


def opted_in_copy(source: Path, folder: Path) -> list[Path]:
    """Copy the whole package that holds `source`. Gives the copies of the modules in `source`."""
    root = source = source.resolve()
    while (root.parent / "__init__.py").exists():
        root = root.parent
    modules = []
    for path in (root, *root.rglob("*")):
        if path.suffix in (".py", ".pyi") and "tests" not in path.relative_to(root).parts:
            copy = folder / path.relative_to(root.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
            if path.suffix == ".py":
                copy.write_bytes(copy.read_bytes() + _OPT_IN)
                if path.is_relative_to(source) and not path.with_suffix(".pyi").exists():
                    modules.append(copy)
    return modules


def messages(folder: Path, name: str, setting: str, modules: Iterable[Path]) -> Counter[Message]:
    (folder / f"{name}.ini").write_text(f"{_SETTINGS}cache_dir = .{name}\n{setting}\n")
    files = [str(each.relative_to(folder)) for each in modules]
    command = [sys.executable, "-P", "-m", "mypy", f"--config-file={name}.ini", "--output=json"]
    done = subprocess.run([*command, *files], cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        sys.exit(f"mypy did not finish the run '{name}':\n{done.stdout[-2000:]}{done.stderr}")
    return Counter(
        Message(each["file"], each["line"], each["code"], f"{each['message']} {each['hint'] or ''}")
        for each in map(json.loads, filter(None, done.stdout.splitlines()))
    )


def compare(sources: Sequence[Path], folder: Path) -> Comparison:
    modules = sorted({each for source in sources for each in opted_in_copy(source, folder)})
    before = messages(folder, "plain", "", modules)
    after = messages(folder, "plugin", "plugins = shapeful_mypy", modules)
    return Comparison(
        sum(each.read_bytes().count(b"\n") - _OPT_IN.count(b"\n") for each in modules),
        list(before.elements()),
        [each for each in after - before if each.code in CODES],
        list(before - after),
        [each for each in after - before if each.code not in CODES],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sources", nargs="+", type=Path, help="packages, or parts of them")
    parser.add_argument("--keep", type=Path, help="a folder for the copies and mypy's caches")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        found = compare(options.sources, folder)
        changes = {"ours": found.findings, "vanished": found.vanished, "new": found.appeared}
        for title, group in changes.items():
            for file, line, code, text in group:
                source = (folder / file).read_bytes().splitlines()[line - 1]
                print(f"{title}: {file}:{line}: {text} [{code}]\n    {source.strip()!r}")
    print(
        f"{found.lines} lines, and {len(found.findings)} findings. Of mypy's {len(found.before)} "
        f"messages {len(found.vanished)} vanish, and {len(found.appeared)} others appear"
    )
    return any(changes.values())


if __name__ == "__main__":
    sys.exit(main())
