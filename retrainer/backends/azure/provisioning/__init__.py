"""Compute targets, with their sizes, quota and prices."""
