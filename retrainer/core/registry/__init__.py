"""Registers a model, after a verdict or by hand."""
