"""Applying the rules to the graph of a model file.

    report = inference.check_model(read_outline("net.onnx"))     # each value's type, and the faults

`structure` puts the nodes in order. `walk` carries types through them, calling `node_rules` for
each, while `condition_finder` notes what they need of the inputs' sizes.
`inference` puts that together as a report, and `proofs` as a signature. `refusals` adds what keeps
onnxruntime from loading a model at all.
"""
