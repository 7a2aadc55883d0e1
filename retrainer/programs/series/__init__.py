"""Finds the series in a table, and what is wrong with them. Runs on Python 3.10."""
