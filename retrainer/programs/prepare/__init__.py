"""Checks, profiles and splits a table. Runs on Python 3.11, as retrainer does."""
