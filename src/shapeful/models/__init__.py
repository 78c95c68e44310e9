"""`sf.Model`: a model file as a checked function.

A call goes from `model` to `loaded`, which remembers the types that have passed. New ones are held
against the declared inputs in `feeds` and against the graph's conditions in `guard`. Then the
engine runs.
"""
