"""Our own `Tensor` and `op`, and the annotations of jaxtyping.

    x: Float32[Tensor, "n 3"]    # `markers` makes a value of the annotation
    op.Relu(x)                   # `inputs` reads the arguments, and `operators` applies the rule
    x.mean(axis=1)               # `tensors` has the methods

`library` gives each of these its name, and `models` has `sf.Model`.
"""
