"""Scores rows with a saved model. Runs on Python 3.8, which a model's own environment may have."""
