"""Finds or builds the Python environment of a local job."""
