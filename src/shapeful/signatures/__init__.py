"""What a model takes and gives, as plain data.

It imports only the algebra and the standard library, so that the static analysis can check a call
without onnx or NumPy. `graph/` works a signature out from a file.
"""
