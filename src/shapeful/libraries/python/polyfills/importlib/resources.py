from contextlib import nullcontext
from importlib.resources import files
from typing import Any


def as_file(path: Any) -> Any:
    return nullcontext(path)


def path(package: Any, *names: str) -> Any:
    return nullcontext(files(package).joinpath(*names))


def read_binary(package: Any, *names: str) -> Any:
    return files(package).joinpath(*names).read_bytes()


def read_text(package: Any, *names: str, **_: Any) -> Any:
    return files(package).joinpath(*names).read_text()
