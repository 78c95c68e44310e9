"""What `checked` and `expect` are made of.

`reader` turns a hint into a `Spec` (`specs`, `arrays`), which finds the arrays in a value.
`matching` holds those against one `Binding`. `contract` does all this for a function, `wrapper`
writes the code that remembers its verdicts, and `streams` follows iterators.
"""
