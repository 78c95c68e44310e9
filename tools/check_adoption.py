"""List the errors that the plugin adds to NumPy code that was written without it.

    python -m tools.check_adoption path/to/site-packages/skimage/filters ...

The packages are copied, and every module opts in by an import added after its last line.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final, NamedTuple

_SETTINGS: Final = """[mypy]
check_untyped_defs = True
ignore_missing_imports = True
follow_imports = silent
"""
_OPT_IN: Final = b"\nimport jaxtyping\n"
_GAVE_UP: Final = "shapeful could not follow"

Line = tuple[str, int]


class Report(NamedTuple):
    lines: int
    before: int
    """The number of lines that mypy flags without the plugin."""
    new: dict[Line, str]
    from_redefinition: dict[Line, str]
    """New too, but `allow_redefinition`, which the plugin switches on, gives them by itself."""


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


def flagged(folder: Path, name: str, setting: str, modules: Iterable[Path]) -> dict[Line, str]:
    """The first error on each line, or the plugin's note that it failed there."""
    (folder / f"{name}.ini").write_text(f"{_SETTINGS}cache_dir = .{name}\n{setting}\n")
    files = [str(each.relative_to(folder)) for each in modules]
    command = [sys.executable, "-m", "mypy", f"--config-file={name}.ini", "--output=json", *files]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        sys.exit(f"mypy did not finish the run '{name}':\n{done.stdout[-2000:]}{done.stderr}")
    found: dict[Line, str] = {}
    for record in map(json.loads, filter(None, done.stdout.splitlines())):
        line, text = (record["file"], record["line"]), record["message"]
        if _GAVE_UP in f"{text}{record['hint']}":
            found[line[0], -line[1]] = f"{text} {record['hint'] or ''}"
        elif record["severity"] == "error":
            found.setdefault(line, f"{text}  [{record['code']}]")
    return found


def compare(sources: Sequence[Path], folder: Path) -> Report:
    modules = sorted({each for source in sources for each in opted_in_copy(source, folder)})
    before = flagged(folder, "plain", "", modules)
    after = flagged(folder, "plugin", "plugins = shapeful_mypy", modules)
    new = {line: text for line, text in after.items() if line not in before}
    alone = flagged(folder, "redefinition", "allow_redefinition = True", modules) if new else {}
    return Report(
        sum(each.read_bytes().count(b"\n") - _OPT_IN.count(b"\n") for each in modules),
        len(before),
        {line: text for line, text in new.items() if line not in alone},
        {line: text for line, text in new.items() if line in alone},
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sources", nargs="+", type=Path, help="packages, or parts of them")
    parser.add_argument("--keep", type=Path, help="a folder for the copies and mypy's caches")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        report = compare(options.sources, folder)
        for title, errors in (("new", report.new), ("redefinition", report.from_redefinition)):
            for (file, line), text in errors.items():
                source = (folder / file).read_bytes().splitlines()[abs(line) - 1]
                print(f"{title}: {file}:{abs(line)}: {text}\n    {source.strip()!r}")
    print(
        f"{report.lines} lines, {report.before} flagged without the plugin, {len(report.new)} new, "
        f"and {len(report.from_redefinition)} more from allow_redefinition"
    )
    return bool(report.new or report.from_redefinition)


if __name__ == "__main__":
    sys.exit(main())
