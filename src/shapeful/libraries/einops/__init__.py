"""The types of einops' calls.

    rearrange(x, "n t (h d) -> n h t d", h=4)     # "n t 64" gives "n 4 t 16"

`patterns` reads the pattern, `calls` has the table, and `library` joins it to the interpreter.
"""

from shapeful.libraries.einops.calls import TABLE, parse_shape

__all__ = ["TABLE", "parse_shape"]
