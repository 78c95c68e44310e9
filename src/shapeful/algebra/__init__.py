"""Sizes, tensor types, shape strings and binding. Imports only the standard library.

>>> from shapeful.algebra.size import symbol
>>> h = symbol("h")
>>> h // 2 + (h + 1) // 2 == h
True

`size` has that arithmetic, and `facts` compares sizes. `types` puts them into tensor types,
`parser` reads those from shape strings, and `binding` matches a call's arguments to them.
"""
