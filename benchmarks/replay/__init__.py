"""Replays real histories, as they are and with one period spoiled."""
