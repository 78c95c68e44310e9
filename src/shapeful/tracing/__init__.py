"""`fuse` and `export`: running a function on symbols, to get its graph.

    def pool(x: Float32[Tensor, "n t"]):
        assert x.shape[1] % 2 == 0
        return x[:, ::2] + x[:, 1::2]

1. `parameters` reads the annotations, and `variants` chooses the dtypes and ranks to trace for.
2. `blueprint` calls the function with an `x` from `traced_tensors`, which has a type and no data.
3. `tracer` takes each operator call, and adds a node to the `recording`. The assert is answered by
   `asserts`, and becomes one of the `guards`, which every later call must pass.
4. `repeating` makes sure that the function has kept no state.
5. `drafting` makes an ONNX model of the result, by way of `safeguards`, `opsets` and `to_onnx`.
6. `exporting` saves that, or `fusing` has it compiled.
"""
