"""Sizes, tensor types, shape strings and binding. Imports only the standard library."""
