"""Replays a spec over the history in its own data, beside always shipping and never retraining."""
