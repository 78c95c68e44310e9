"""Python itself: its builtins, and the parts of its standard library that model code uses.

    len(layers)                  # a handler, registered in one of these modules
    itertools.pairwise(widths)   # a polyfill: the interpreter runs polyfills/itertools.py

`library` gathers the modules' handlers.
"""
