"""Judges the rows that are new since the champion's data, before a training job is paid for."""
