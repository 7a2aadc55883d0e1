"""Checks that a workspace can carry a spec out, and tries the smallest lifecycle on it."""
