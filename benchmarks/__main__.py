"""`python -m benchmarks [NAME ...]` prints one table.

`python -m benchmarks.peers` runs on request: it scores shapes and mistakes beside other checkers.
"""

import sys
from importlib import import_module

from benchmarks.harness import report

SUBJECTS = (
    "eager",
    "decoding",
    "checked",
    "model",
    "fused",
    "check",
    "sources",
    "typechecking",
    "scaling",
    "editor",
)

report(
    row
    for subject in sys.argv[1:] or SUBJECTS
    for row in import_module(f"benchmarks.{subject}").measure()
)
