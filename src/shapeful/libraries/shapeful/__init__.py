"""Our own `Tensor` and `op`, and the annotations of jaxtyping."""
