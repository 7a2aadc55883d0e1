"""Samples and schedules the trials of a local sweep."""
