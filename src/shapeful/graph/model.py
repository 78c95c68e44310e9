"""The names in version 0.1.0's pickles of a Model, and in all pickles of its results."""

from typing import Any

from shapeful.models.loaded import Loaded, Recipe, from_plain_data, outputs_tuple
from shapeful.models.model import Model, title_of

_outputs = outputs_tuple


def _received(identity: bytes, kind: type[Model], *recipe: Any) -> Loaded:
    data = {"version": 0, "identity": identity, "title": title_of(kind, recipe[0]), "files": {}}
    return from_plain_data(kind, data | Recipe(*recipe)._asdict())
