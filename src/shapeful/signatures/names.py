"""Python names for the names in a model file."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import count
from typing import Final

_MAX_LENGTH: Final = 60


def identifiers(names: Iterable[str], stem: str, reserved: Collection[str] = ()) -> list[str]:
    """A different identifier for each name: `gpu_0/data_0:0` becomes `gpu_0_data_0_0`.

    A name that can be used as it is stays so. `stem` goes before one that starts with no letter.
    """
    pairs = [(name, _identifier(name, stem, reserved)) for name in names]
    taken = {name for name, clean in pairs if name == clean}
    unclaimed = set(taken)
    suffixes = {clean: count(2) for _, clean in pairs}
    found = []
    for name, clean in pairs:
        choice = clean
        while choice in taken and name not in unclaimed:
            choice = f"{clean}_{next(suffixes[clean])}"
        unclaimed.discard(name)
        taken.add(choice)
        found.append(choice)
    return found


def _identifier(name: str, stem: str, reserved: Collection[str]) -> str:
    # Python compares identifiers in this normal form.
    text = unicodedata.normalize("NFKC", name)
    text = "".join(c if f"a{c}".isidentifier() and c.isprintable() else " " for c in text)
    text = re.sub(" +", "_", text.strip()).lstrip("_")
    if text != name:
        text = text[-_MAX_LENGTH:].lstrip("_")
    if not text.isidentifier():
        text = f"{stem}_{text}".rstrip("_")
    text = unicodedata.normalize("NFKC", text)
    return text + "_" * (keyword.iskeyword(text) or text in reserved)


def label(name: str) -> str:
    """A name from a file as a message mentions it."""
    return name if name.isidentifier() and name.isprintable() else repr(name)


def listed(names: Iterable[str], most: int = 12) -> str:
    """Names from a file as a message lists them."""
    quoted = list(map(repr, names))
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest or "none"
