"""Stubs: subclasses of `sf.Model` whose annotations say what one model takes and gives.

`shapeful stub net.onnx` makes one with `writing`. When it loads a file, `from_class` reads its
annotations, and `fitting` holds the file against them. `shapeful stub --check` does the same with
`from_source`, which reads the stub without running it.
"""
