"""Model files: reading them, and applying the rules to their graphs.

`loading` reads a file, and `structure` puts its nodes in order. `walk` carries types through them,
calling `node_rules` for each, while `condition_finder` notes what they need of the inputs' sizes.
`inference` puts that together as a report, and `proofs` as a signature. `refusals` adds what keeps
onnxruntime from loading a model at all.
"""
