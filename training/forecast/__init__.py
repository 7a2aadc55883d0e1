"""Fits the model of many series that `portable.forecast` defines."""
