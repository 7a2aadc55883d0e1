"""Measures new rows beside the champion's. Runs on Python 3.8, which a model's own environment may have."""
