"""The methods of a Tensor that take several operators, written once for calls and traces."""
