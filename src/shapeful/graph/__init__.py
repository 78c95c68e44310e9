"""Whole models: loading, checking and stubs."""
