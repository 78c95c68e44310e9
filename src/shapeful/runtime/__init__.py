"""Tensors, eager calls and run-time checks."""
