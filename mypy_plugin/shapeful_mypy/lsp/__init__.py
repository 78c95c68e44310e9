"""Shapes for editors and for `shapeful show`, read from mypy's fine-grained build.

Only `server` and `protocol` import pygls.
"""
