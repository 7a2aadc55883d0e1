"""Checks of the spec and the data, made before anything is paid for."""
