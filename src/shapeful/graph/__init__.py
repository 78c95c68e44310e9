"""Whole models: loading, checking, tracing and stubs."""
