"""The whole table: the types of torch's calls, on plain values. It never imports torch."""

from shapeful.libraries.torch import (  # noqa: F401
    creation,
    layers,
    linear,
    losses,
    pointwise,
    reductions,
    selection,
    structure,
    windows,
)
from shapeful.libraries.torch.structure import RESHAPING
from shapeful.libraries.torch.table import FIELDS, TABLE

__all__ = ["BROADCASTING", "FIELDS", "RESHAPING", "TABLE"]

BROADCASTING = losses.BROADCASTING | pointwise.BROADCASTING
"""The calls that broadcast their first two arguments against each other."""
