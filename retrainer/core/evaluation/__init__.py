"""Judges the challenger against the champion. `evaluate.py` is the way in, and `gate.py` decides."""
