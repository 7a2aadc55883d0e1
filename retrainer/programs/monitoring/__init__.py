"""Measures what a model was given in service, and how well it did.

Runs in retrainer's own environment, on Python 3.11.
"""
