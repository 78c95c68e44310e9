"""The types of Pillow's calls. `pictures` says how an image is described.

    np.asarray(Image.open(path).convert("L").resize((256, 144)))     # uint8 "144 256"

`calls` has the table, and `library` joins it to the interpreter.
"""

from shapeful.libraries.pillow.calls import TABLE

__all__ = ["TABLE"]
