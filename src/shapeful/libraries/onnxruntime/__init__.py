"""Calls of ONNX models, checked against their files.

    session = ort.InferenceSession("net.onnx")      # `finding` finds it, and `cache` describes it
    session.run(None, {"images": x})                # `feeding` checks x, and gives the outputs

`library` has onnxruntime's names, and `polyfills` says the other ways to run a session in terms of
`run`. `sf.Model` uses the same parts.
"""
